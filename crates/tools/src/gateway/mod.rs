//! `pinfold mcp wrap`: another MCP server, in a sandbox of its own, with each call of its tools decided.
//!
//! [`relay`] is one client's conversation, [`server`] the process behind it, [`catalogue`] what its tools may look
//! like, and [`pins`] what they looked like when they were accepted.

mod catalogue;
mod marks;
mod naming;
mod pins;
mod relay;
mod scrub;
mod server;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use pinfold_plumbing::url::Url;
use pinfold_policy::text::shell_word;
use pinfold_policy::{Action, Dirs, HostPattern, Network, Request, WebServer};
use pinfold_supervisor::workspaces::migrate_approvals;
use pinfold_supervisor::{Asking, Live, Location, Options, RunError};

use crate::error::SetupError;
use crate::jobs::{Headers, Job};
use crate::mcp::Front;
use crate::plain::Plain;
use crate::worker_pool::{WorkerPool, with_worker_pool};
use marks::Marks;
use pins::Pins;
use scrub::Scrubber;

/// The log starts again when it reaches this.
const LOG_BYTES: u64 = 1 << 20;

/// The server to wrap.
#[derive(Clone)]
pub enum Upstream {
    /// A program and its arguments, spoken to over pipes.
    Command(Vec<OsString>),
    /// A server that speaks streamable HTTP.
    Url {
        /// Its endpoint.
        url: Uri,
        /// Sent with every request.
        headers: Headers,
    },
}

/// A server, and how the gateway runs it.
pub struct Wrapped {
    /// Where it is.
    pub upstream: Upstream,
    /// By default it is taken from the command or the URL.
    pub name: Option<String>,
    /// Whether the server gets the current project, or else an empty directory.
    pub has_workspace: bool,
    /// How long the server may leave a request with neither an answer nor progress.
    pub call_timeout: Duration,
}

/// What every conversation with one wrapped server shares.
struct Gateway {
    worker_pool: WorkerPool,
    name: String,
    upstream: Upstream,
    call_timeout: Duration,
    /// Whether a decision may wait for a person.
    waits: bool,
    pins: Pins,
    scrubber: Scrubber,
    log: PathBuf,
}

impl Upstream {
    /// A lone word that starts with `http://` or `https://` is a URL.
    pub fn new(command: Vec<OsString>, headers: &[String]) -> Result<Self, SetupError> {
        let first = command.first().and_then(|word| word.to_str()).unwrap_or_default();
        if !first.starts_with("http://") && !first.starts_with("https://") {
            return if headers.is_empty() {
                Ok(Self::Command(command))
            } else {
                Err(SetupError::Header)
            };
        }
        let refuse = |why| SetupError::Url { url: pinfold_vault::redact(first).into(), why };
        let url: Uri = first.parse().map_err(|_| refuse("it is not a valid URL"))?;
        if command.len() > 1 {
            return Err(refuse("a URL takes no arguments; put Pinfold's options before it"));
        } else if address(&url).is_none() {
            return Err(refuse(
                "it needs a host, and no user or password; send those with --header",
            ));
        }
        let header = |text: &String| {
            let (name, value) = text.split_once(':')?;
            hyper::Request::builder().header(name, value).body(()).ok()?;
            Some((name.to_owned(), value.trim().to_owned()))
        };
        Ok(Self::Url {
            url,
            headers: headers.iter().map(header).collect::<Option<_>>().ok_or(SetupError::Header)?,
        })
    }

    /// As it is shown and recorded. A URL's query may hold a key.
    fn words(&self) -> Vec<OsString> {
        match self {
            Self::Command(command) => command.clone(),
            Self::Url { url, .. } => {
                Vec::from_iter(url.to_string().split('?').next().map(Into::into))
            }
        }
    }

    fn line(&self) -> String {
        Vec::from_iter(
            self.words().iter().map(|word| shell_word(&word.to_string_lossy()).into_owned()),
        )
        .join(" ")
    }

    fn job(&self) -> Job {
        match self.clone() {
            Self::Command(command) => Job::Serve(command),
            Self::Url { url, headers } => Job::Bridge { url: url.to_string(), headers },
        }
    }
}

fn address(url: &Uri) -> Option<HostPattern> {
    let server = WebServer::of(Url::split(&url.to_string()))?;
    Some(HostPattern::exactly(server.host, server.port))
}

/// Serves until the client leaves. The process must be the `pinfold` binary, and must not have started a thread.
pub fn wrap(mut options: Options, wrapped: Wrapped, front: Front) -> Result<(), SetupError> {
    let Wrapped { mut upstream, name, mut has_workspace, call_timeout } = wrapped;
    let name = name.map_or_else(|| Ok(naming::guess(&upstream)), naming::checked)?;
    if let Upstream::Url { url, .. } = &upstream {
        // The user has just named it.
        if let Network::Hosts(hosts) =
            options.flags.sandbox.allow_network.get_or_insert(Network::Hosts(Vec::new()))
        {
            hosts.extend(address(url));
        }
        has_workspace = false;
    }
    let here = Location::here()?;
    // Desktop clients start their servers in the home directory, or in `/`.
    if !has_workspace || here.dirs.home.starts_with(&here.workspace) {
        leave(&here, &name, &mut options, &mut upstream)?;
    }
    options.command = upstream.words();
    let waits = options.ask.is_some_and(|ask| ask != Asking::Never);
    with_worker_pool(options, Some(format!("mcp-{name}")), move |worker_pool, errors| {
        let own = worker_pool.live.location.private();
        let log = own.join("stderr.log");
        let file = File::create(&log)?;
        std::thread::Builder::new().spawn(move || keep_log(errors, file))?;
        let Live { location, warden, .. } = &worker_pool.live;
        migrate_approvals(&location.state(), &location.workspace, warden.ledger())?;
        let pins = Pins::new(warden.clone(), &own, &name, upstream.line());
        let scrubber = Scrubber::new(&worker_pool.live, &upstream, Marks::new()?);
        let gateway = Arc::new(Gateway {
            worker_pool,
            name,
            upstream,
            call_timeout,
            waits,
            pins,
            scrubber,
            log,
        });
        let shared = gateway.clone();
        front.serve(&gateway.worker_pool, move |client| relay::converse(shared.clone(), client))
    })?
}

/// Moves to a directory that is the server's alone. The program, and paths among the options, still start where the user was.
fn leave(
    here: &Location,
    name: &str,
    options: &mut Options,
    upstream: &mut Upstream,
) -> Result<(), SetupError> {
    if let Upstream::Command(words) = upstream
        && let Some(program) = words.first_mut().filter(|it| it.as_encoded_bytes().contains(&b'/'))
    {
        *program = here.program_path(program).into();
    }
    here.anchor(&mut options.flags);
    let absolute = |word: &str| Some(here.directory.join(word)).filter(|path| path.is_file());
    if let Some(file) =
        options.policy.as_deref().filter(|it| it.contains(['/', '.'])).and_then(absolute)
    {
        options.policy = Some(file.to_string_lossy().into());
    }
    let empty = here.dirs.home.join(Path::new(".cache/pinfold/mcp")).join(name);
    let entered = Dirs::create(&empty).and_then(|()| std::env::set_current_dir(&empty));
    Ok(entered.map_err(|source| RunError::State { path: empty, source })?)
}

/// The server's stderr goes to a file that no sandbox can see, and nowhere else.
fn keep_log(mut errors: PipeReader, mut file: File) -> io::Result<()> {
    let mut chunk = vec![0; 16 << 10];
    let mut plain = Plain::default();
    while let count @ 1.. = errors.read(&mut chunk)? {
        let mut text = Vec::new();
        plain.push(chunk.get(..count).unwrap_or_default(), &mut text);
        if file.stream_position().is_ok_and(|size| size >= LOG_BYTES) {
            let _ = file.set_len(0).and_then(|()| file.rewind());
        }
        // A full disk must not stall the server.
        let _ = file.write_all(&text);
    }
    Ok(())
}

impl Gateway {
    /// A host that it could not reach is the likeliest reason for a server to die, as when `npx` cannot fetch it.
    fn parked_hosts(&self) -> String {
        let warden = &self.worker_pool.live.warden;
        let mut asks = warden.ledger().pending().unwrap_or_default();
        asks.retain(|ask| {
            ask.asker.run.as_deref() == warden.run()
                && ask.question.request.action == Action::NetConnect
        });
        let line = |ask: &pinfold_ledger::Ask| {
            let host = &ask.question.request.target;
            let id = &ask.id;
            format!(" It was refused {host}, which `pinfold approve {id} --always` allows.")
        };
        asks.iter().take(3).map(line).collect()
    }

    /// Tells the user, now and in the ledger and the closing summary.
    fn report(&self, trouble: &str) {
        self.worker_pool.live.location.notice(trouble);
        self.worker_pool.live.warden.failed(&Request::new(Action::McpCall, &self.name), trouble);
    }
}
