//! What a run is asked to be.

use std::ffi::OsString;

use pinfold_policy::PolicyFile;

/// What the command line asks of a run.
#[derive(Debug, Default)]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The name or file of a policy.
    pub policy: Option<String>,
    /// The last layer of the user's policy.
    pub flags: PolicyFile,
    /// The default is to ask in the terminal if there is one, and otherwise never.
    pub ask: Option<Asking>,
    /// Ports of the run that appear on the host's loopback.
    pub publish: Vec<u16>,
    /// Whether to keep notices and the closing summary back.
    pub quiet: bool,
    /// How the run's changes are kept for undo.
    pub undo: pinfold_undo::Mode,
}

/// Where a run's questions go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asking {
    /// To the run's terminal. With none, as for `Wait`.
    Terminal,
    /// To `pinfold approve` and the console.
    Wait,
    /// Nowhere: the request is refused at once, and its question is parked.
    Never,
}
