//! The library's one error.

use std::io;

use crate::Refusal;

/// Each message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The policy, or the place that it is for, is wrong.
    #[error(transparent)]
    Setting(#[from] pinfold_supervisor::RunError),
    /// The ledger cannot be opened or written.
    #[error(transparent)]
    Ledger(#[from] pinfold_ledger::Error),
    /// The vault cannot be opened, or a secret is wrong.
    #[error(transparent)]
    Vault(#[from] pinfold_vault::Error),
    /// A secret's host is not one.
    #[error(transparent)]
    Host(#[from] pinfold_policy::HostError),
    /// A call was denied, or nobody approved it.
    #[error("refused: {}", .0.explanation.reason)]
    Refused(Box<Refusal>),
    /// The `pinfold` binary could not be started, or has stopped answering.
    #[error(
        "cannot talk to the `pinfold` program: {0}; check that it is installed, and see its own message"
    )]
    Sandbox(#[from] io::Error),
}
