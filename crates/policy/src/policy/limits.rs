//! The limits that hold even if no layer sets them.

use std::time::Duration;

use super::Policy;

const DEFAULT_ASK_TIMEOUT: Duration = Duration::from_secs(120);
/// Room for the widest builds, and well short of what starves a machine of pids.
const USUAL_PROCESSES: u64 = 8192;

impl Policy {
    /// How long a request is held for a person's answer.
    pub fn answer_timeout(&self) -> Duration {
        self.ask_timeout.as_ref().map_or(DEFAULT_ASK_TIMEOUT, |set| set.value)
    }

    /// How many processes a run may have at once.
    pub fn process_limit(&self) -> u64 {
        self.max_processes.as_ref().map_or(USUAL_PROCESSES, |set| set.value)
    }

    /// In bytes. Unless it is set, three quarters of the machine's.
    pub fn memory_limit(&self) -> u64 {
        let usual = || {
            let machine = rustix::system::sysinfo();
            machine.totalram * u64::from(machine.mem_unit) / 4 * 3
        };
        self.max_memory.as_ref().map_or_else(usual, |set| set.value)
    }
}
