//! Waiting for the ledger to change, for those who follow it.

use std::{io, os::fd::OwnedFd, thread, time::Duration};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::{Error, Ledger, error::Fault, store::WRITE_AHEAD_LOG};

/// A busy run commits thousands of times a second, and a follower needs only a few of them.
const GATHER: Duration = Duration::from_millis(30);

pub struct Watch<'a> {
    ledger: &'a Ledger,
    changes: OwnedFd,
}

impl Ledger {
    pub fn watch(&self) -> Result<Watch<'_>, Error> {
        let start = || -> io::Result<OwnedFd> {
            let changes = inotify::init(CreateFlags::CLOEXEC)?;
            inotify::add_watch(&changes, self.dir().join(WRITE_AHEAD_LOG), WatchFlags::MODIFY)?;
            Ok(changes)
        };
        Ok(Watch {
            ledger: self,
            changes: start().map_err(|error| Error::Watch(error.to_string()))?,
        })
    }
}

impl Watch<'_> {
    /// Returns once something has been written since the watch began or this last returned.
    pub fn wait(&self) -> Result<(), Error> {
        rustix::io::retry_on_intr(|| rustix::io::read(&self.changes, &mut [0; 4096]))
            .map_err(|error| Fault::Io(error.into()).at(self.ledger.dir()))?;
        thread::sleep(GATHER);
        // A commit is written before it can be read. Taking the lock waits that out.
        self.ledger.write(|_| Ok(()))
    }
}
