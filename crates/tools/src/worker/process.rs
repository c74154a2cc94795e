//! Running a program within bounds, and ending everything that it started.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pinfold_sandbox::Signals;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal, WaitOptions};

use super::capture::Capture;
use super::files::cannot;
use super::{Failure, take_server_socket};
use crate::jobs::{End, Ran};

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_millis(200);
/// How long output is still taken from what a command left in the background.
const DRAIN: Duration = Duration::from_millis(250);
/// A process that outlasts this much of SIGKILL is stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
/// Less than a capture keeps in memory, so that output that is thrown away starts no spool.
const READ_BYTES: usize = 16 << 10;

/// The parent of one program at a time. It adopts every orphan below it, so nothing leaves its tree by detaching.
pub struct Parent {
    deaths: Signals,
    buffer: Vec<u8>,
    /// Standard output and error, each until its end.
    pipes: [Option<OwnedFd>; 2],
    captures: [Capture; 2],
    child: Option<Pid>,
    end: Option<End>,
}

impl Parent {
    pub fn new() -> io::Result<Self> {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let deaths = Signals::catch(&[Signal::CHILD])?;
        let buffer = vec![0; READ_BYTES];
        let (pipes, captures) = Default::default();
        Ok(Self { deaths, buffer, pipes, captures, child: None, end: None })
    }

    /// The supervisor cancels by hanging up.
    pub fn run(
        &mut self,
        script: &str,
        directory: Option<String>,
        limit: Duration,
        supervisor: &UnixStream,
    ) -> Result<Ran, Failure> {
        let mut bash = Command::new("bash");
        // One argument holds no more than 128 KiB, so a longer script goes in several.
        if script.len() < 100 << 10 {
            bash.args(["-c", "--", script]);
        } else {
            bash.args(["-c", r#"printf -v __script %s "$@"; set --; eval -- "$__script""#, "bash"]);
            let characters: Vec<_> = script.chars().collect();
            bash.args(characters.chunks(16 << 10).map(String::from_iter));
        }
        if let Some(directory) = &directory {
            std::fs::read_dir(directory).map_err(cannot("enter", directory))?;
            bash.current_dir(directory);
        }
        bash.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.start(bash).map_err(Failure::system("start bash"))?;
        let end = self.follow(Some(Instant::now() + limit), supervisor);
        if matches!(end, End::TimedOut | End::Cancelled) {
            self.end_all();
        }
        let drained = Instant::now() + DRAIN;
        while self.pipes.iter().any(Option::is_some) && Instant::now() < drained {
            self.wait(Some(drained), None);
        }
        let [stdout, stderr] = std::mem::take(&mut self.captures).map(Capture::finish);
        Ok(Ran { stdout, stderr, end, left_running: self.reap() })
    }

    /// Runs a server until it ends or the supervisor hangs up. Nothing outlives it.
    pub fn serve(&mut self, command: &[OsString], supervisor: &UnixStream) -> Result<End, Failure> {
        let (program, arguments) =
            command.split_first().ok_or(Failure::Told("no command".into()))?;
        let mut start = || {
            let socket = OwnedFd::from(take_server_socket()?);
            let mut server = Command::new(program);
            server.args(arguments).stdin(socket.try_clone()?).stdout(socket);
            self.start(server)
        };
        start().map_err(cannot("start", &program.to_string_lossy()))?;
        let end = self.follow(None, supervisor);
        self.end_all();
        Ok(end)
    }

    /// If the last command left processes behind, takes their output until they are gone, since a closed pipe
    /// would kill them.
    pub fn stays_with_leftovers(&mut self) -> bool {
        let has_leftovers = self.child.is_some();
        while self.reap() {
            self.wait(None, None);
            self.captures = Default::default();
        }
        has_leftovers
    }

    fn start(&mut self, mut command: Command) -> io::Result<()> {
        let mut child = command.process_group(0).spawn()?;
        self.pipes = [child.stdout.take().map(Into::into), child.stderr.take().map(Into::into)];
        self.child = Some(Pid::from_child(&child));
        self.end = None;
        Ok(())
    }

    fn follow(&mut self, deadline: Option<Instant>, supervisor: &UnixStream) -> End {
        loop {
            let hung_up = self.wait(deadline, Some(supervisor.as_fd()));
            match self.end {
                Some(end) => return end,
                None if hung_up => return End::Cancelled,
                None if deadline.is_some_and(|at| Instant::now() >= at) => return End::TimedOut,
                None => {}
            }
        }
    }

    /// Waits for output or a death, and takes it in. Says whether `also` is readable.
    fn wait(&mut self, until: Option<Instant>, also: Option<BorrowedFd<'_>>) -> bool {
        let [stdout, stderr] = self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
        let deaths = self.deaths.as_fd();
        let mut sources = [stdout, stderr, Some(deaths), also].map(|source| match source {
            Some(source) => PollFd::from_borrowed_fd(source, PollFlags::IN),
            None => PollFd::from_borrowed_fd(deaths, PollFlags::empty()),
        });
        let timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let _ = rustix::event::poll(&mut sources, timeout.as_ref());
        let [stdout, stderr, died, also] = sources.map(|source| !source.revents().is_empty());
        let streams = self.pipes.iter_mut().zip(&mut self.captures).zip([stdout, stderr]);
        for ((pipe, capture), _) in streams.filter(|(_, is_ready)| *is_ready) {
            let read =
                pipe.as_ref().and_then(|pipe| rustix::io::read(pipe, &mut *self.buffer).ok());
            match self.buffer.get(..read.unwrap_or(0)) {
                Some([]) | None => *pipe = None,
                Some(chunk) => capture.push(chunk),
            }
        }
        if died {
            self.deaths.take();
            self.reap();
        }
        also
    }

    /// Collects the dead, and says whether any descendant lives.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.child && self.end.is_none() => {
                    let signal =
                        status.terminating_signal().map(|signal| End::Signalled(signal as u8));
                    self.end = status.exit_status().map(|code| End::Exited(code as u8)).or(signal);
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => {
                    self.child = None;
                    return false;
                }
            }
        }
    }

    fn end_all(&mut self) {
        let started = Instant::now();
        self.signal_all(Signal::TERM);
        while self.reap() && started.elapsed() < GRACE {
            self.wait(Some(started + GRACE), None);
        }
        while self.reap() && started.elapsed() < KILL_TIMEOUT {
            self.signal_all(Signal::KILL);
            self.wait(Some(Instant::now() + Duration::from_millis(10)), None);
        }
    }

    fn signal_all(&self, signal: Signal) {
        let mut children = HashMap::<i32, Vec<(i32, i32)>>::new();
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some([pid, parent, group]) = family(&entry) {
                children.entry(parent).or_default().push((pid, group));
            }
        }
        let own_group = rustix::process::getpgrp();
        let mut waiting = vec![rustix::process::getpid().as_raw_pid()];
        while let Some(parent) = waiting.pop() {
            for (pid, group) in children.remove(&parent).unwrap_or_default() {
                // A whole group is killed at once, which a process that keeps forking cannot outrun.
                let group = Pid::from_raw(group).filter(|group| *group != own_group);
                let _ = match group.filter(|_| signal == Signal::KILL) {
                    Some(group) => Some(rustix::process::kill_process_group(group, signal)),
                    None => {
                        Pid::from_raw(pid).map(|pid| rustix::process::kill_process(pid, signal))
                    }
                };
                waiting.push(pid);
            }
        }
    }
}

/// The ids of a process, its parent and its group.
fn family(entry: &std::fs::DirEntry) -> Option<[i32; 3]> {
    let pid = entry.file_name().to_str()?.parse().ok()?;
    let stat = std::fs::read(entry.path().join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut numbers = stat.rsplit_once(") ")?.1.split(' ').skip(1).map(|field| field.parse().ok());
    Some([pid, numbers.next()??, numbers.next()??])
}
