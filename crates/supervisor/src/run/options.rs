//! What a run is asked to be.

use std::ffi::OsString;

use pinfold_policy::PolicyFile;

#[derive(Debug, Default)]
pub struct Options {
    pub command: Vec<OsString>,
    /// The name or file of a policy.
    pub policy: Option<String>,
    /// The last layer of the user's policy.
    pub flags: PolicyFile,
    /// The default is to ask in the terminal if there is one, and otherwise never.
    pub ask: Option<Asking>,
    /// Ports of the run that appear on the host's loopback.
    pub publish: Vec<u16>,
    pub quiet: bool,
    pub undo: pinfold_undo::Mode,
}

/// Where a run's questions go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asking {
    Terminal,
    /// To `pinfold approve` and the console.
    Wait,
    Never,
}
