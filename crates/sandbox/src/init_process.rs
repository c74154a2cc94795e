//! Init as a process: killing it from any thread, and learning how it died.

use std::sync::{Mutex, OnceLock};

use pinfold_plumbing::lock;
use rustix::process::{Pid, Signal, WaitOptions};

use crate::{Cause, SandboxError};

#[derive(Debug)]
pub(crate) struct InitProcess {
    /// Until it is waited for, after which the number may be another process's.
    init: Mutex<Option<Pid>>,
    stopped: OnceLock<String>,
}

impl InitProcess {
    pub fn new(init: Pid) -> Self {
        Self { init: Mutex::new(Some(init)), stopped: OnceLock::new() }
    }

    /// The kernel kills every process of a pid namespace with its init.
    pub fn cut(&self, reason: String) {
        if let Some(init) = *lock(&self.init) {
            let _ = self.stopped.set(reason);
            let _ = rustix::process::kill_process(init, Signal::KILL);
        }
    }

    /// The first reason for which it was cut.
    pub fn stopped(&self) -> Option<SandboxError> {
        self.stopped.get().map(|reason| SandboxError::fatal(Cause::Stopped(reason.clone())))
    }

    /// Waits until init and all inside are gone. The first caller learns if a signal killed it.
    pub fn wait(&self) -> Option<SandboxError> {
        let init = lock(&self.init).take()?;
        let waited = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(init), WaitOptions::empty())
        });
        let (_, status) = waited.ok()??;
        Some(SandboxError::fatal(Cause::Signal(status.terminating_signal()?)))
    }
}
