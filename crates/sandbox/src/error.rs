//! What can go wrong, in a form that crosses from init to the supervisor.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

/// The part of the sandbox that a failure concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Creating the namespaces, or the first use of the capabilities in them.
    Namespaces,
    /// Mounting a fresh `/proc`.
    Proc,
    Mount,
    Network,
    Landlock,
    Seccomp,
    Limits,
    Terminal,
    /// Executing the command itself.
    Exec,
    /// Talking to the sandbox's init.
    Init,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {step}: {}", io::Error::from_raw_os_error(*errno))]
pub struct SandboxError {
    pub stage: Stage,
    /// What was being done, to follow "cannot". It may quote a path.
    pub step: String,
    pub errno: i32,
}

impl From<SandboxError> for io::Error {
    fn from(error: SandboxError) -> Self {
        Self::from_raw_os_error(error.errno)
    }
}

pub(crate) trait During<T> {
    fn during(self, stage: Stage, step: impl Display) -> Result<T, SandboxError>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, stage: Stage, step: impl Display) -> Result<T, SandboxError> {
        self.map_err(|error| SandboxError {
            stage,
            step: step.to_string(),
            errno: error.into().raw_os_error().unwrap_or(libc::EIO),
        })
    }
}
