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
    /// A secret was bound to every host.
    #[error("a secret that may go to every host is no secret; name its hosts")]
    EveryHost,
    /// A secret was wanted for a URL that is not at one of its hosts.
    #[error(
        "the secret {name} goes only to {hosts}, over HTTPS or on the loopback; to use it elsewhere, store it again with that host"
    )]
    OtherHost {
        /// The secret's name.
        name: String,
        /// What it is bound to.
        hosts: String,
    },
    /// A live sandbox is gone.
    #[error("the sandbox has ended: it was closed, or `pinfold` has printed why on standard error")]
    Ended,
    /// The `pinfold` binary could not be started.
    #[error("cannot start the `pinfold` program: {0}; check that it is installed")]
    Sandbox(#[from] io::Error),
}
