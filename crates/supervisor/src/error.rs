//! Why a run could not start or go on.

use std::io;
use std::path::PathBuf;

use pinfold_policy::text::{shell_word, visible, visible_path};
use pinfold_policy::{Origin, PolicyError, places};
use pinfold_sandbox::{SandboxError, Stage};

use crate::agent::AgentError;
use crate::host;

/// Why a run cannot start or go on. Each message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    NoHome(#[from] places::NoHome),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Vault(#[from] pinfold_vault::Error),
    #[error(transparent)]
    Ledger(#[from] pinfold_ledger::Error),
    #[error(transparent)]
    Network(#[from] pinfold_gate::SetupError),
    #[error("{}{}", visible(&.0.to_string()), host::fix_for(.0).map(|fix| format!("\n{fix}")).unwrap_or_default())]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Undo(#[from] pinfold_undo::Error),
    #[error("cannot run in {}: {why}; change to a project's directory first", visible_path(path))]
    Workspace { path: PathBuf, why: &'static str },
    #[error("cannot grant {}, from {origin}: {why}", visible_path(path))]
    Grant { path: PathBuf, origin: Origin, why: &'static str },
    #[error(
        "cannot keep {} from being written, as {origin} asks: it does not exist; create it first",
        visible_path(path)
    )]
    Unprotectable { path: PathBuf, origin: Origin },
    #[error(
        "{}, from {origin}, leads through a link that a run can change; if you mean {}, name that",
        visible_path(path),
        visible_path(real)
    )]
    Linked { path: PathBuf, origin: Origin, real: PathBuf },
    #[error(
        "cannot guard {}: a directory above it is shut; open that with `chmod u+x {}`",
        visible_path(path),
        shell_word(&visible_path(directory))
    )]
    Shut { path: PathBuf, directory: PathBuf },
    #[error("cannot pass `{}` in, from {origin}: {why}", visible(name))]
    Variable { name: String, origin: Origin, why: &'static str },
    #[error(
        "cannot write to {}: {source}; free some space there, or set PINFOLD_HOME to another place",
        visible_path(path)
    )]
    State { path: PathBuf, source: io::Error },
    #[error("a newer Pinfold has used {}; upgrade this one", visible_path(.0))]
    NewerState(PathBuf),
    #[error("this directory was {} when a run began that is still going; end that run first", visible_path(.0))]
    MovedInUse(PathBuf),
    #[error(
        "the list of masked files, {}, is damaged or from a newer Pinfold; upgrade, or remove it",
        visible_path(.0)
    )]
    MaskList(PathBuf),
    #[error(
        "--gpu finds no device of NVIDIA, AMD or Intel in /dev; install the driver, or leave the flag out"
    )]
    NoGpu,
    #[error("this run relies on your files in {}; start it again with --write", visible_path(.0))]
    ReliedOn(PathBuf),
    #[error("cannot {step}: {source}")]
    System { step: &'static str, source: io::Error },
}

impl RunError {
    /// As a shell has it: 127 for a command that is not there, and 126 for one that cannot be executed.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Sandbox(error) if error.stage == Stage::Exec => {
                if error.errno() == Some(rustix::io::Errno::NOENT) { 127 } else { 126 }
            }
            Self::Agent(AgentError::NotInstalled { .. }) => 127,
            _ => 125,
        }
    }

    pub(crate) fn system<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> Self {
        move |source| Self::System { step, source: source.into() }
    }

    pub(crate) fn state(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::State { path: path.into(), source }
    }
}
