//! A run that a part of this process drives, where `pinfold run` has a person at a terminal.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use pinfold_gate::Credentials;
use pinfold_sandbox::Inside;

use crate::{JUDGING_STACK, Judge, Location, Warden};

/// What attaches to a run. The command in the run's options then only names the run and finds its toolchain.
pub struct Surface {
    /// What is started inside.
    pub command: Vec<OsString>,
    /// Its standard input, output and error.
    pub streams: [OwnedFd; 3],
    /// Gives the run a home directory and caches apart from those of the workspace's other runs.
    pub tenant: Option<String>,
    /// Runs on a thread of its own, and ends the run by returning. It is not waited for if the command ends first.
    pub drive: Drive,
}

pub type Drive = Box<dyn FnOnce(Live) + Send>;

/// A run in progress.
#[derive(Clone)]
pub struct Live {
    pub location: Location,
    /// Has the run's policy and ledger too.
    pub warden: Warden,
    /// The workspace first, then what the policy lets the run write.
    pub writable: Vec<PathBuf>,
    /// Describes a call as it would be in this run.
    pub judge: Judge,
    /// The secrets that the gate puts in the place of stand-ins.
    pub credentials: Credentials,
    /// Reaches into the sandbox, and can stop it.
    pub inside: Inside,
}

/// What is left of a surface once init has its streams.
pub(super) struct Attached {
    pub command: Vec<OsString>,
    pub tenant: Option<String>,
    pub drive: Drive,
}

impl Surface {
    pub(super) fn split(self) -> ([OwnedFd; 3], Attached) {
        let Self { command, streams, tenant, drive } = self;
        (streams, Attached { command, tenant, drive })
    }
}

impl Attached {
    /// Returns a pipe that hangs up when the surface is done.
    pub fn start(self, live: Live) -> io::Result<PipeReader> {
        let (done, working) = io::pipe()?;
        std::thread::Builder::new().stack_size(JUDGING_STACK).spawn(move || {
            (self.drive)(live);
            drop(working);
        })?;
        Ok(done)
    }
}
