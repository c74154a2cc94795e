//! Git over SSH. The user's own `ssh` runs outside, for git's two services only, and pushes are judged by ref.

use std::error::Error;
use std::io::{self, Read, Write};
use std::pin::Pin;
use std::process::{Child, Command, Stdio};
use std::task::{Context, Poll};

use pinfold_gate::GateError;
use pinfold_gate::git::{Push, Remote};
use pinfold_policy::{Action, Effect, Host, Request, Subject};
use tokio::io::{AsyncRead, ReadBuf};

use super::{Git, block_on};
use crate::Warden;
use crate::credentials::relay::{self, Call, STDERR, STDOUT, Served};
use crate::trusted_host::output_for;

const FETCH: &str = "git-upload-pack";
const PUSH: &str = "git-receive-pack";
const ONLY_GIT: &str = "SSH is lent to git only, to fetch and to push";

/// Whatever the user's own settings say: nothing is forwarded, asked, or left running.
const OPTIONS: &[&str] = &[
    "-aTx",
    "-oBatchMode=yes",
    "-oClearAllForwardings=yes",
    "-oConnectTimeout=30",
    "-oControlMaster=no",
    "-oEscapeChar=none",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "-oTunnel=no",
];

/// What git asked `ssh` for. Every part is checked, since it ends up in two command lines.
struct Session<'a> {
    git: &'a Git,
    user: Option<&'a str>,
    /// A host, or a name for one in the user's SSH settings.
    alias: &'a str,
    port: Option<u16>,
    service: &'a str,
    repository: &'a str,
    newest_protocol: bool,
}

pub(super) fn serve(git: &Git, warden: &Warden, call: Call) -> Served {
    let Call { arguments, mut input, reply } = call;
    let session = Session::parse(git, &arguments).ok_or(ONLY_GIT)?;
    let (host, port) = session.admit(warden)?;
    let mut ssh =
        session.start(session.service, session.newest_protocol && session.service == FETCH)?;
    let stdout = ssh.0.stdout.take();
    let stderr = ssh.0.stderr.take();
    let mut server = ssh.0.stdin.take().ok_or(ONLY_GIT)?;

    std::thread::scope(|scope| {
        scope.spawn(|| reply.forward(STDERR, stderr));
        let output =
            scope.spawn(|| reply.forward(STDOUT, stdout).inspect(|()| reply.stop_reading()));
        // Dropped on every way out, which ends the threads above.
        let mut ssh = ssh;
        if session.service == PUSH {
            let push = match block_on(Push::read(&mut Blocking(&mut input)))? {
                Ok(push) => push,
                // The server has said why it left.
                Err(_) if output.is_finished() => return Ok(1),
                Err(error) => return Err(format!("cannot judge the push: {error}").into()),
            };
            if !push.is_empty()
                && let Err(refusal) =
                    block_on(push.judge(warden, (&host, port), session.repository, &session))?
            {
                reply.send(STDOUT, &push.rejection(&GateError::from(refusal).explained()))?;
                // Git reads the answer once it has sent all of its pack.
                relay::copy(&mut input, &mut io::sink())?;
                return Ok(0);
            }
            server.write_all(&push.into_bytes())?;
        }
        let _ = relay::copy(&mut input, &mut server);
        drop(server);
        Ok(ssh.0.wait()?.code().and_then(|code| code.try_into().ok()).unwrap_or(255))
    })
}

impl<'a> Session<'a> {
    /// `[-o SendEnv=GIT_PROTOCOL] [-4|-6] [-p PORT] [USER@]HOST "SERVICE 'PATH'"`
    fn parse(git: &'a Git, arguments: &'a [String]) -> Option<Self> {
        let [options @ .., destination, command] = arguments else { return None };
        let mut options = options.iter().map(String::as_str);
        let mut port = None;
        let mut newest_protocol = false;
        while let Some(option) = options.next() {
            match option {
                "-o" if options.next()? == "SendEnv=GIT_PROTOCOL" => newest_protocol = true,
                "-p" => port = Some(options.next()?.parse().ok()?),
                "-4" | "-6" | "--" => {}
                _ => return None,
            }
        }
        let (user, alias) = destination
            .rsplit_once('@')
            .map_or((None, &**destination), |(user, host)| (Some(user), host));
        let (service, quoted) = command.split_once(' ')?;
        let repository = quoted.strip_prefix('\'')?.strip_suffix('\'')?;
        let is_plain = |text: &str, more: &str| {
            !text.is_empty()
                && !text.starts_with('-')
                && text
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-._".contains(c) || more.contains(c))
        };
        // A rule about one path must not be escaped by another spelling of it.
        let is_normal = !repository.contains("//")
            && !repository.split('/').any(|part| matches!(part, "." | ".."));
        let is_valid = [FETCH, PUSH].contains(&service)
            && user.is_none_or(|user| is_plain(user, "@+"))
            && is_plain(alias, ":")
            && is_plain(repository, "/~+@:,=% ")
            && is_normal;
        is_valid.then_some(Self { git, user, alias, port, service, repository, newest_protocol })
    }

    fn ssh(&self, options: &[&str]) -> io::Result<Command> {
        let chosen = std::env::var("GIT_SSH_COMMAND").ok().filter(|command| !command.is_empty());
        let chosen = chosen.as_deref().or(self.git.settings.get("core.sshcommand"));
        let mut ssh = self.git.trusted_host.command(chosen.unwrap_or("ssh"))?;
        ssh.args(OPTIONS).args(options).env_remove("GIT_PROTOCOL");
        ssh.args(self.port.map(|port| format!("-p{port}")))
            .args(self.user.map(|user| format!("-l{user}")));
        ssh.args(["--", self.alias]);
        Ok(ssh)
    }

    /// Puts the host that the name stands for to the warden. Its key, which `ssh` checks, keeps a second
    /// lookup from leading elsewhere.
    fn admit(&self, warden: &Warden) -> Result<(Host, u16), Box<dyn Error>> {
        let trusted_host = &self.git.trusted_host;
        if trusted_host.is_writable(&trusted_host.home.join(".ssh/config")) {
            return Err(
                "SSH is not lent to a run that can write ~/.ssh/config, which can name programs"
                    .into(),
            );
        }
        let output = output_for(&mut self.ssh(&["-G", "-oCanonicalizeHostname=no"])?, b"")?;
        let settings = String::from_utf8_lossy(&output.stdout);
        let get =
            |key: &str| settings.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        let Some((host, port)) = get("hostname").zip(get("port")) else {
            return Err(format!(
                "cannot run ssh: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )
            .into());
        };
        let host: Host = host.parse()?;
        let port: u16 = port.parse()?;
        let is_own =
            self.git.own_remotes.has_ssh(self.user, self.alias, self.port, self.repository);
        let admitted = if get("proxyjump").or(get("proxycommand")).is_some() {
            // Only the far side of the jump may know the name.
            let request = Request::new(Action::NetConnect, host.with_port(port));
            let server = Some(host.clone());
            let subject = Subject { host: server, port: Some(port), ..Subject::for_git(is_own) };
            let effect = Effect::connect(host.clone(), port, None).about(subject);
            warden.decide(request, &[effect]).map(drop).map_err(GateError::from)
        } else {
            block_on(pinfold_gate::admit_for_git(warden, &host, port, is_own))?
        };
        Ok(admitted.map(|()| (host, port)).map_err(|error| error.explained())?)
    }

    fn start(&self, service: &str, newest_protocol: bool) -> io::Result<Ssh> {
        let mut ssh = self.ssh(&["-oSendEnv=GIT_PROTOCOL"])?;
        ssh.envs(newest_protocol.then_some(("GIT_PROTOCOL", "version=2")));
        if service != self.service {
            ssh.stderr(Stdio::null());
        }
        ssh.arg(format!("{service} '{}'", self.repository)).spawn().map(Ssh)
    }
}

impl Remote for Session<'_> {
    fn is_foreign(&self, host: &Host, repository: &str) -> bool {
        self.git.project.is_foreign(host, repository)
    }

    fn adopt(&self, host: &Host, repository: &str) {
        self.git.project.adopt(host, repository);
    }

    async fn upload_pack(
        &self,
        request: Option<Vec<u8>>,
    ) -> io::Result<impl AsyncRead + Unpin + Send> {
        let mut ssh = self.start(FETCH, false)?;
        let stdin = ssh.0.stdin.take();
        std::thread::Builder::new().spawn(move || {
            stdin.map(|mut stdin| stdin.write_all(request.as_deref().unwrap_or(b"0000")))
        })?;
        Ok(Blocking(ssh))
    }
}

/// Ends with its handle.
struct Ssh(Child);

impl Read for Ssh {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.stdout.as_mut().map_or(Ok(0), |stdout| stdout.read(buffer))
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Lets the gate's judge read a stream that blocks. The thread has nothing else to do.
struct Blocking<R>(R);

impl<R: Read + Unpin> AsyncRead for Blocking<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.read(buffer.initialize_unfilled()).map(|length| buffer.advance(length)))
    }
}
