//! What can go wrong, in a form that crosses from init to the supervisor.

use std::fmt::Display;
use std::io;

use rustix::io::Errno;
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
    /// Passing the standard streams in.
    Streams,
    /// Executing the command itself.
    Exec,
    /// Talking to the sandbox's init.
    Init,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {step}: {cause}")]
pub struct SandboxError {
    pub stage: Stage,
    /// What was being done, to follow "cannot". It may quote a path.
    pub step: String,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Cause {
    #[error("{}", io::Error::from_raw_os_error(*.0))]
    Errno(i32),
    #[error("the sandbox's init {0}")]
    Panic(String),
    #[error("the sandbox's init was killed by signal {0}")]
    Signal(i32),
    /// The reason that was given to [`Inside::stop`](crate::Inside::stop).
    #[error("{0}")]
    Stopped(String),
}

impl SandboxError {
    /// Init is gone, and not because a step of its own failed.
    pub(crate) fn fatal(cause: Cause) -> Self {
        Self { stage: Stage::Init, step: "go on with the run".into(), cause }
    }

    pub fn errno(&self) -> Option<Errno> {
        match self.cause {
            Cause::Errno(errno) => Some(Errno::from_raw_os_error(errno)),
            Cause::Panic(_) | Cause::Signal(_) | Cause::Stopped(_) => None,
        }
    }
}

impl From<SandboxError> for io::Error {
    fn from(error: SandboxError) -> Self {
        error.errno().map_or_else(|| Self::other(error), Self::from)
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
            cause: Cause::Errno(error.into().raw_os_error().unwrap_or(libc::EIO)),
        })
    }
}
