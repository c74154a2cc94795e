//! Limits on time, memory and processes. They need no cgroup, and none of them caps address space.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, Signal};

use super::memory::Usage;
use crate::error::During;
use crate::kernel::process;
use crate::{Ending, Event, Limits, SandboxError, Stage};

/// How long processes get to end by themselves after the time limit.
const GRACE: Duration = Duration::from_secs(1);
/// Faster than a process can fill memory. It sets how soon a run could next reach its limit.
const BYTES_PER_MILLISECOND: u64 = 8 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Once pids have passed this number, the kernel never hands out a lower one again.
const RESERVED_PIDS: u64 = 300;
const MOST_PIDS: u64 = 1 << 22;

/// In the command's process: the limits that it carries with it.
pub(super) fn apply(limits: &Limits) -> io::Result<()> {
    // The count is kept for each user namespace, and takes in init.
    let ceiling = rustix::process::getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX);
    let processes = Some(limits.processes.saturating_add(1).min(ceiling));
    rustix::process::setrlimit(Resource::Nproc, Rlimit { current: processes, maximum: processes })?;
    // A core dump could be piped to a program of the host's. The kernel takes a limit of 1 to mean "not even that".
    let core =
        Some(rustix::process::getrlimit(Resource::Core).maximum.map_or(1, |most| most.min(1)));
    Ok(rustix::process::setrlimit(Resource::Core, Rlimit { current: core, maximum: core })?)
}

pub(super) struct Watchdog {
    limits: Limits,
    next_check: Instant,
    /// When the run is next told to end, and how.
    deadline: Option<(Instant, Signal)>,
    timed_out: bool,
    last_killed: Option<i32>,
    said_full: bool,
}

impl Watchdog {
    /// `proc` is the sandbox's own `/proc`, while it is still writable.
    pub fn new(limits: Limits, proc: &OwnedFd) -> Self {
        let set = |name: &str, value: u64| {
            let file =
                rustix::fs::openat(proc, name, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            File::from(file).write_all(value.to_string().as_bytes())
        };

        // RLIMIT_NPROC does not bind root, so root is given only so many pids. If that fails, `check` counts them.
        if rustix::process::geteuid().is_root() && pid_max_is_per_namespace() {
            let _ = set("sys/kernel/ns_last_pid", RESERVED_PIDS);
            let _ = set(
                "sys/kernel/pid_max",
                RESERVED_PIDS.saturating_add(limits.processes).min(MOST_PIDS),
            );
        }
        let now = Instant::now();
        let deadline = limits
            .runtime
            .and_then(|runtime| now.checked_add(runtime))
            .map(|at| (at, Signal::TERM));
        let next_check = now + pause(limits.memory);
        Self { limits, next_check, deadline, timed_out: false, last_killed: None, said_full: false }
    }

    pub fn until_next_check(&self) -> Duration {
        let next = self.deadline.map_or(self.next_check, |(at, _)| at.min(self.next_check));
        next.saturating_duration_since(Instant::now())
    }

    /// Does whatever is due. If the run cannot be measured, it ends.
    pub fn check(&mut self) -> Result<Vec<Event>, SandboxError> {
        let now = Instant::now();
        if let Some((_, signal)) = self.deadline.filter(|(at, _)| *at <= now) {
            process::signal_everyone_else(signal);
            self.timed_out = true;
            self.deadline = Some((now + GRACE, Signal::KILL));
        }
        let mut events = Vec::new();
        if now < self.next_check {
            return Ok(events);
        }

        let usage =
            Usage::measure(self.limits.memory).during(Stage::Limits, "measure the run's memory")?;
        if usage.tasks >= self.limits.processes && !std::mem::replace(&mut self.said_full, true) {
            events.push(Event::OutOfProcesses);
        }
        if usage.tasks > self.limits.processes {
            process::signal_everyone_else(Signal::KILL);
        }
        if let Some(largest) = usage.largest.filter(|_| usage.bytes > self.limits.memory) {
            let _ = Pid::from_raw(largest.pid)
                .map(|pid| rustix::process::kill_process(pid, Signal::KILL));
            if self.last_killed.replace(largest.pid) != Some(largest.pid) {
                events.push(Event::OutOfMemory { process: largest.name, bytes: largest.bytes });
            }
        }
        // Measuring never takes more than a fifth of one processor.
        let rest = pause(self.limits.memory.saturating_sub(usage.bytes))
            .max(now.elapsed() * 4)
            .min(LONGEST_PAUSE);
        self.next_check = Instant::now() + rest;
        Ok(events)
    }

    pub fn explain(&self, ending: Ending) -> Ending {
        if self.timed_out { Ending::TimedOut } else { ending }
    }
}

fn pause(headroom: u64) -> Duration {
    Duration::from_millis(headroom / BYTES_PER_MILLISECOND).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// Before Linux 6.14, the same write by root would change the whole machine's limit.
fn pid_max_is_per_namespace() -> bool {
    let name = rustix::system::uname();
    let release = name.release().to_string_lossy();
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(6u32), Some(14))
}
