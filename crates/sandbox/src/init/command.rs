//! The command: confining it, starting it and following it.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::pty::Pty;
use super::{limits, streams};
use crate::channel::Channel;
use crate::error::During;
use crate::kernel::landlock::Ruleset;
use crate::kernel::{process, seccomp};
use crate::protocol::{Order, Report};
use crate::{Ending, Event, Launch, Limits, SandboxError, Stage};

/// Ensures that no program executed from here on gains a capability, not even for uid 0.
pub(super) fn forbid_new_privileges() -> io::Result<()> {
    for capability in 0..u64::BITS {
        match rustix::thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(
            1 << capability,
        )) {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    rustix::thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    Ok(rustix::thread::set_no_new_privs(true)?)
}

/// What a command that is being confined has to do with the supervisor.
#[derive(Clone, Copy)]
pub(super) struct Supervisor<'a> {
    pub channel: &'a Channel,
    /// Whether calls that change files are reported to it.
    pub listens: bool,
    /// Whether the command waits for [`Order::Start`].
    pub will_say_start: bool,
}

pub(super) struct Command {
    pid: Pid,
    pty: Option<Pty>,
}

impl Command {
    pub fn spawn(
        launch: &Launch,
        limits: &Limits,
        ruleset: &Ruleset,
        pty: Option<Pty>,
        supervisor: Supervisor<'_>,
    ) -> Result<Self, SandboxError> {
        let job = || become_command(launch, limits, ruleset, pty.as_ref(), supervisor);
        let (pid, failed) =
            process::spawn_borrowing(0, job).during(Stage::Limits, "start a process")?;
        if let Some(Err(error)) = failed {
            return Err(error);
        }
        Ok(Self { pid, pty })
    }

    pub fn signal(&self, signal: i32) {
        if let (Some(signal), Ok(group)) =
            (Signal::from_named_raw(signal), rustix::process::getpgid(Some(self.pid)))
        {
            let _ = rustix::process::kill_process_group(group, signal);
        }
    }

    /// Collects every process that has ended, orphans too, and says what became of the command.
    pub fn reap(&mut self) -> Option<Event> {
        let mut event = None;
        while let Ok(Some((pid, status))) =
            rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)
        {
            if pid == self.pid {
                event = match (
                    status.exit_status(),
                    status.terminating_signal(),
                    status.stopping_signal(),
                ) {
                    (Some(code), ..) => Some(Event::Ended(Ending::Exited(code as u8))),
                    (_, Some(signal), _) => Some(Event::Ended(Ending::Signalled(signal as u8))),
                    (.., signal) => self.stopped(signal),
                };
            }
        }
        event
    }

    fn stopped(&mut self, signal: Option<i32>) -> Option<Event> {
        let wants_terminal = matches!(signal, Some(libc::SIGTTIN | libc::SIGTTOU));
        let handed_over =
            wants_terminal && self.pty.as_mut().is_some_and(|pty| pty.hand_over(self.pid));
        Some(if handed_over { Event::WantsTerminal } else { Event::Suspended })
    }

    /// Ends whatever the command left running, and waits until it is all gone.
    pub fn finish(mut self) {
        self.pty = None;
        process::signal_everyone_else(Signal::KILL);
        while rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty())).is_ok() {}
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        if let Some(pty) = &self.pty {
            pty.rescue_users_terminal();
        }
    }
}

fn become_command(
    launch: &Launch,
    limits: &Limits,
    ruleset: &Ruleset,
    pty: Option<&Pty>,
    supervisor: Supervisor<'_>,
) -> Result<Infallible, SandboxError> {
    rustix::process::setpgid(None, None).during(Stage::Terminal, "start a process group")?;
    pty.map_or(Ok(()), Pty::adopt).during(Stage::Terminal, "attach the terminal")?;
    streams::allow_opening_again(ruleset).during(Stage::Streams, "pass the standard streams in")?;
    limits::apply(limits).during(Stage::Limits, "set the limits")?;
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
    .during(Stage::Namespaces, "give up capabilities")?;
    let directory = &launch.directory;
    std::env::set_current_dir(directory)
        .during(Stage::Mount, format_args!("enter {}", directory.display()))?;
    ruleset.enforce().during(Stage::Landlock, "enforce Landlock")?;
    let listener = seccomp::enforce(supervisor.listens)
        .during(Stage::Seccomp, "install the seccomp filter")?;
    if let Some(listener) = listener {
        supervisor
            .channel
            .send(&Report::Listener, Some(listener.as_fd()))
            .during(Stage::Init, "reach the supervisor")?;
    }

    let (program, arguments) =
        launch.command.split_first().ok_or(Errno::NOENT).during(Stage::Exec, "run nothing")?;
    let mut command = std::process::Command::new(program);
    command.args(arguments).env_clear().envs(launch.env.iter().map(|(name, value)| (name, value)));
    if supervisor.will_say_start {
        let (order, _) =
            supervisor.channel.receive().during(Stage::Init, "hear from the supervisor")?;
        if !matches!(order, Order::Start) {
            return Err(Errno::PROTO).during(Stage::Init, "follow an order before the start");
        }
    }
    Err(command.exec()).during(Stage::Exec, format_args!("run {}", program.display()))
}
