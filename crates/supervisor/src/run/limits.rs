//! A run's limits, and what the user is told when one is reached.

use pinfold_policy::Policy;
use pinfold_policy::text::{size, visible};
use pinfold_sandbox::{Ending, Event, Limits};

/// Room for the widest builds, and well short of what starves a machine of pids.
const DEFAULT_PROCESSES: u64 = 8192;

pub(super) fn of(policy: &Policy) -> Limits {
    let machine = rustix::system::sysinfo();
    let most_of_memory = machine.totalram * u64::from(machine.mem_unit) / 4 * 3;
    Limits {
        runtime: policy.max_runtime.as_ref().map(|limit| limit.value),
        memory: policy.max_memory.as_ref().map_or(most_of_memory, |limit| limit.value),
        processes: policy.max_processes.as_ref().map_or(DEFAULT_PROCESSES, |limit| limit.value),
    }
}

/// The limit's name and a message, if the event is one being reached.
pub(super) fn reached(event: &Event, limits: Limits) -> Option<(&'static str, String)> {
    match event {
        Event::OutOfMemory { process, bytes } => Some((
            "limit.memory",
            format!(
                "killed `{}`, which held {}: the run passed its memory limit of {}; raise it with --memory",
                visible(process),
                size(*bytes),
                size(limits.memory)
            ),
        )),
        Event::OutOfProcesses => Some((
            "limit.processes",
            format!(
                "the run reached its limit of {} processes and threads; raise it with --pids",
                limits.processes
            ),
        )),
        Event::Ended(Ending::TimedOut) => Some((
            "limit.time",
            format!(
                "the run timed out after {:?}; raise the limit with --timeout",
                limits.runtime?
            ),
        )),
        Event::Ended(_) | Event::Suspended | Event::WantsTerminal => None,
    }
}
