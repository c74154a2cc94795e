//! Running a program: from an argument vector, in a fixed environment, for a bounded time.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use pinfold_policy::text::shell_word;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use crate::Error;

const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
const MOST_OUTPUT: usize = 4 << 20;
/// How long a program that is told to end has to tidy up.
const GRACE: Duration = Duration::from_secs(3);
/// The Debian packages of programs that a small server may lack.
const PACKAGES: &[(&str, &str)] = &[
    ("fail2ban-client", "fail2ban"),
    ("free", "procps"),
    ("ip", "iproute2"),
    ("kill", "procps"),
    ("locale-gen", "locales"),
    ("logrotate", "logrotate"),
    ("ps", "procps"),
    ("resolvectl", "systemd-resolved"),
    ("rsyslogd", "rsyslog"),
    ("ss", "iproute2"),
    ("ssh-keygen", "openssh-client"),
    ("sshd", "openssh-server"),
    ("sudo", "sudo"),
    ("sysctl", "procps"),
    ("ufw", "ufw"),
    ("unattended-upgrade", "unattended-upgrades"),
    ("uptime", "procps"),
    ("visudo", "sudo"),
];

pub struct Finished {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// What it printed, if it succeeded.
    pub fn output(self) -> Result<String, Error> {
        let how = match self.code {
            Some(0) => return Ok(self.stdout),
            Some(code) => format!("failed with status {code}"),
            None => "was killed".into(),
        };
        let output = last_lines(&(self.stdout + &self.stderr));
        Err(Error::Command { command: self.command, how, output })
    }
}

/// The end of what a program printed, after the first errors that came earlier.
pub fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.trim().lines().collect();
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(12));
    let errors = earlier
        .iter()
        .filter(|line| line.starts_with("E: ") || line.to_lowercase().contains("error:"));
    let shortened = errors.take(4).chain(last).map(|line| line.chars().take(300).collect());
    shortened.collect::<Vec<String>>().join("\n")
}

/// The command as a person would type it.
pub fn line(argv: &[String]) -> String {
    argv.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

pub fn find(program: &str) -> Result<PathBuf, Error> {
    let mut places = PATH.split(':').map(|directory| Path::new(directory).join(program));
    places.find(|path| path.is_file()).ok_or_else(|| Error::MissingTool {
        program: program.to_owned(),
        package: PACKAGES.iter().find(|(name, _)| *name == program).map(|(_, package)| *package),
    })
}

/// Runs a program to its end. At the deadline, it and its process group are ended.
pub fn run(argv: &[String], input: Option<&str>, deadline: Instant) -> Result<Finished, Error> {
    let (program, arguments) = argv.split_first().ok_or(Error::Unfit("an empty command".into()))?;
    let path = find(program)?;
    let mut command = Command::new(&path);
    command.args(arguments).current_dir("/").process_group(0).env_clear().envs([
        ("PATH", PATH),
        ("HOME", "/root"),
        ("LC_ALL", "C.UTF-8"),
        ("DEBIAN_FRONTEND", "noninteractive"),
        // Ubuntu's needrestart would restart services that the preview did not name, this one among them.
        ("NEEDRESTART_SUSPEND", "1"),
    ]);
    let stdin = input.map_or(Ok(Stdio::null()), in_memory).map_err(Error::at(&path))?;
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(Error::at(&path))?;

    let mut streams =
        [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)]
            .map(|pipe| Stream { pipe: pipe.map(File::from), bytes: Vec::new() });
    let ended = follow(&child, &mut streams, deadline);
    if !matches!(ended, Ok(true)) {
        let group = Pid::from_child(&child);
        let _ = kill_process_group(group, Signal::TERM);
        let _ = follow(&child, &mut streams, Instant::now() + GRACE);
        let _ = kill_process_group(group, Signal::KILL);
        // A process stuck in the kernel, on a dead mount say, outlives even that, and must not hold the lock.
        std::thread::spawn(move || child.wait());
        ended.map_err(Error::at(&path))?;
        let output = last_lines(&streams.map(Stream::text).concat());
        return Err(Error::Command {
            command: line(argv),
            how: "took too long, and was ended".into(),
            output,
        });
    }
    let code = child.wait().map_err(Error::at(&path))?.code();
    let [stdout, stderr] = streams.map(Stream::text);
    Ok(Finished { command: line(argv), code, stdout, stderr })
}

fn in_memory(text: &str) -> io::Result<Stdio> {
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file.into())
}

struct Stream {
    pipe: Option<File>,
    bytes: Vec<u8>,
}

impl Stream {
    fn read(&mut self) {
        let mut buffer = [0; 16 << 10];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) if self.bytes.len() <= MOST_OUTPUT => {
                self.bytes.extend(buffer.iter().take(count));
            }
            Some(Ok(1..)) => {}
            _ => self.pipe = None,
        }
    }

    fn text(self) -> String {
        let cut = if self.bytes.len() > MOST_OUTPUT { "\n… the rest is left out\n" } else { "" };
        String::from_utf8_lossy(&self.bytes).into_owned() + cut
    }
}

/// Collects output, and says whether the child ended in time. A daemon that it started may keep the pipes open.
fn follow(child: &Child, streams: &mut [Stream; 2], deadline: Instant) -> io::Result<bool> {
    let process = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        let pipes = streams.iter().flat_map(|stream| &stream.pipe);
        let mut watched: Vec<_> = pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
        watched.push(PollFd::new(&process, PollFlags::IN));
        let left = Timespec::try_from(left).map_err(io::Error::other)?;
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&left)))?;
        let mut ready: Vec<_> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
        if ready.pop() == Some(true) && !ready.contains(&true) {
            return Ok(true);
        }
        let open = streams.iter_mut().filter(|stream| stream.pipe.is_some());
        for (stream, _) in open.zip(ready).filter(|(_, is_ready)| *is_ready) {
            stream.read();
        }
    }
    Ok(false)
}
