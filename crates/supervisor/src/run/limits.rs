//! A run's limits, and what the user is told when one is reached.

use pinfold_policy::Policy;
use pinfold_policy::text::{size, visible};
use pinfold_sandbox::{Ending, Event, Limits};

pub(super) fn of(policy: &Policy) -> Limits {
    Limits {
        runtime: policy.max_runtime.as_ref().map(|limit| limit.value),
        memory: policy.memory_limit(),
        processes: policy.process_limit(),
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
        Event::Ended(_) | Event::NoOverlays(_) | Event::Suspended | Event::WantsTerminal => None,
    }
}
