//! How many connections the gate takes: never so many that the rest of Pinfold runs out of descriptors.

use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::GateError;

/// Each has a socket that faces the run, and one that faces the host.
pub(crate) const MAX_CONNECTIONS: usize = 8192;
/// How many clients that are turned away can be told why at once. Any more are reset.
const MAX_TURNED_AWAY: usize = 32;
/// For the ledger, snapshots, held files, listeners and pipes.
const LEAST_RESERVE: usize = 256;

pub(crate) struct Capacity {
    connections: usize,
    sockets: Arc<Semaphore>,
    turned_away: Arc<Semaphore>,
}

impl Capacity {
    /// Raises the soft limit on descriptors, whose usual 1024 is less than one package install can need.
    pub(crate) fn claim() -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
        let reserve = (files / 8).max(LEAST_RESERVE).min(files / 2);
        let connections = MAX_CONNECTIONS.min((files - reserve) / 2);
        let [sockets, turned_away] = [2 * connections, MAX_TURNED_AWAY].map(Semaphore::new);
        Self { connections, sockets: sockets.into(), turned_away: turned_away.into() }
    }

    /// Room for this many sockets, until the result is dropped.
    pub(crate) fn take(&self, sockets: u32) -> Result<OwnedSemaphorePermit, GateError> {
        let taken = Arc::clone(&self.sockets).try_acquire_many_owned(sockets);
        taken.map_err(|_| GateError::TooManyConnections { limit: self.connections })
    }

    pub(crate) fn take_to_explain(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.turned_away).try_acquire_owned().ok()
    }
}
