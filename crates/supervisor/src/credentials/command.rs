//! Secrets that a command of the user's prints. It runs outside, when the value is first needed.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use pinfold_gate::{Source, Value};
use pinfold_plumbing::lock;
use pinfold_vault::redact_named;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use zeroize::Zeroizing;

use crate::trusted_host::TrustedHost;

/// Long enough for a person to unlock a password manager.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const LARGEST_OUTPUT: usize = 256 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A failure stands for this long, so that a client's retries do not each start the command.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);

/// The process groups of the commands that have not been waited for. `None` once the run is over.
static RUNNING: Mutex<Option<Vec<Pid>>> = Mutex::new(Some(Vec::new()));

/// Why a command gave no output. Its own words are never among these, since they may hold the secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("could not be started: {0}")]
    Start(#[from] io::Error),
    #[error("names a program that is not installed")]
    NotInstalled,
    #[error("ended with status {0}")]
    Status(i32),
    #[error("was ended by a signal")]
    Signalled,
    #[error("wants to ask on the terminal, which the run is using")]
    WantsTerminal,
    #[error("did not end within {} seconds", TIME_LIMIT.as_secs())]
    TooSlow,
    #[error("printed more than {} KiB", .0 / 1024)]
    TooLong(usize),
}

/// What becomes of a command that is still going when the run ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterRun {
    Killed,
    /// For one that may be renewing a login, which would be lost half way.
    LeftToFinish,
}

/// Runs a shell command of the user's outside, and returns what it printed.
pub(crate) fn output_of(
    trusted_host: &TrustedHost,
    text: &str,
) -> Result<Zeroizing<Vec<u8>>, CommandError> {
    trusted_host.vet(text)?;
    let mut command = trusted_host.command("eval")?;
    run_to_end(command.arg(text), LARGEST_OUTPUT, AfterRun::Killed)
}

/// Returns what a command printed, up to `largest` bytes. The terminal is the run's, so the command neither asks there
/// nor hears its Ctrl-C.
pub(crate) fn run_to_end(
    command: &mut Command,
    largest: usize,
    after_run: AfterRun,
) -> Result<Zeroizing<Vec<u8>>, CommandError> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = {
        let mut running = lock(&RUNNING);
        let running = running.as_mut().ok_or(CommandError::Signalled)?;
        let child = command.spawn()?;
        if after_run == AfterRun::Killed {
            running.push(Pid::from_child(&child));
        }
        child
    };
    let group = Pid::from_child(&child);
    let output = read_until_exit(&mut child, largest);
    if output.is_err() {
        let _ = kill_process_group(group, Signal::KILL);
    }
    if let Some(running) = lock(&RUNNING).as_mut() {
        running.retain(|other| *other != group);
    }
    let status = child.wait()?;
    let output = output?;
    match status.code() {
        Some(0) => Ok(output),
        Some(127) => Err(CommandError::NotInstalled),
        Some(code) => Err(CommandError::Status(code)),
        None => Err(CommandError::Signalled),
    }
}

/// Ends the commands that are still running, and lets no other start.
pub(super) fn end_all() {
    let mut running = lock(&RUNNING);
    for group in running.take().unwrap_or_default() {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// The end of the output is not waited for, since an agent that the command starts may keep the pipe open.
fn read_until_exit(child: &mut Child, largest: usize) -> Result<Zeroizing<Vec<u8>>, CommandError> {
    let mut stdout = child.stdout.take();
    let mut output = Zeroizing::new(Vec::with_capacity(4096));
    let started = Instant::now();
    let changes = WaitIdOptions::EXITED
        | WaitIdOptions::STOPPED
        | WaitIdOptions::NOHANG
        | WaitIdOptions::NOWAIT;
    loop {
        let change =
            waitid(WaitId::Pid(Pid::from_child(child)), changes).map_err(io::Error::from)?;
        while read_some(&mut stdout, &mut output)? {
            if output.len() > largest {
                return Err(CommandError::TooLong(largest));
            }
        }
        match change {
            // The kernel stops a background group that uses the terminal.
            Some(change) if change.stopped() => return Err(CommandError::WantsTerminal),
            Some(_) => return Ok(output),
            None if started.elapsed() > TIME_LIMIT => return Err(CommandError::TooSlow),
            None => wait_for_output(stdout.as_ref()),
        }
    }
}

fn wait_for_output(stdout: Option<&ChildStdout>) {
    let mut watched = stdout.map(|pipe| PollFd::new(pipe, PollFlags::IN));
    let _ = poll(watched.as_mut_slice(), Timespec::try_from(LOOK_EVERY).ok().as_ref());
}

/// Returns whether anything was there to read. The pipe is dropped at its end.
fn read_some(stdout: &mut Option<ChildStdout>, output: &mut Vec<u8>) -> io::Result<bool> {
    let Some(pipe) = stdout else { return Ok(false) };
    let mut watched = [PollFd::new(pipe, PollFlags::IN)];
    if rustix::io::retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))? == 0 {
        return Ok(false);
    }
    let mut buffer = Zeroizing::new([0; 4096]);
    let length = pipe.read(&mut *buffer)?;
    output.extend(buffer.iter().take(length));
    if length == 0 {
        *stdout = None;
    }
    Ok(length > 0)
}

/// The result of something slow, kept until it expires. The wall clock counts, since it goes on during a suspend.
pub(crate) struct Expiring<T> {
    kept: Mutex<Option<(Result<T, String>, SystemTime)>>,
    /// Held while a new result is fetched.
    turn: Mutex<()>,
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self { kept: Mutex::default(), turn: Mutex::default() }
    }
}

impl<T: Clone> Expiring<T> {
    /// The result, unless there is none yet or it has expired.
    pub fn current(&self) -> Option<Result<T, String>> {
        let kept = lock(&self.kept);
        let (result, until) = kept.as_ref()?;
        (SystemTime::now() < *until).then(|| result.clone())
    }

    /// `fetch` gives a new value and how long it lasts.
    pub fn get_or_fetch(
        &self,
        fetch: impl FnOnce() -> Result<(T, Duration), String>,
    ) -> Result<T, String> {
        let _turn = lock(&self.turn);
        if let Some(result) = self.current() {
            return result;
        }
        let (result, lifetime) = match fetch() {
            Ok((value, lifetime)) => (Ok(value), lifetime),
            Err(problem) => (Err(problem), FAILURE_LIFETIME),
        };
        let until = SystemTime::now().checked_add(lifetime);
        *lock(&self.kept) = until.map(|until| (result.clone(), until));
        result
    }
}

/// A secret whose value is the one line that a command prints.
pub(crate) struct CommandSource {
    trusted_host: TrustedHost,
    pub command: pinfold_vault::Command,
    value: Expiring<Value>,
}

impl CommandSource {
    pub fn new(trusted_host: TrustedHost, command: pinfold_vault::Command) -> Self {
        Self { trusted_host, command, value: Expiring::default() }
    }

    fn run(&self) -> Result<Value, String> {
        let output = output_of(&self.trusted_host, &self.command.text)
            .map_err(|error| format!("its command {error}"))?;
        let value = pinfold_vault::Value::new(&output)
            .map_err(|error| format!("its command's output will not do: {error}"))?;
        Ok(Arc::new(value.expose().to_owned().into()))
    }
}

impl Source for CommandSource {
    fn current(&self) -> Option<Value> {
        self.value.current()?.ok()
    }

    fn load(&self) -> Result<Value, String> {
        self.value.get_or_fetch(|| {
            let value = self.run().map_err(|problem| with_remedy(&problem, &self.command.text))?;
            Ok((value, self.command.lifetime))
        })
    }
}

/// Adds the command by which the user can mend a problem, or see its cause.
pub(super) fn with_remedy(problem: &str, command: &str) -> String {
    format!("{problem}; run `{}` outside, and try again", redact_named(command))
}
