//! Waiting for the ledger to change, for those who follow it.

use std::{
    io,
    os::fd::OwnedFd,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Duration,
};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::{
    Error, Ledger,
    error::Fault,
    store::{WRITE_AHEAD_LOG, rows, sharing::LOOK_AGAIN},
};

/// A busy run commits thousands of times a second, and a follower needs only a few of them.
const GATHER: Duration = Duration::from_millis(30);

/// Tells when a ledger has changed.
pub struct Watch<'a> {
    ledger: &'a Ledger,
    changes: Changes,
}

enum Changes {
    /// An inotify instance.
    Told(OwnedFd),
    /// The number of the last event that was seen.
    LookedFor(AtomicU64),
}

impl Ledger {
    /// Starts to watch for changes.
    pub fn watch(&self) -> Result<Watch<'_>, Error> {
        if self.is_shared() {
            let changes = Changes::LookedFor(self.last_event()?.into());
            return Ok(Watch { ledger: self, changes });
        }
        let start = || -> io::Result<OwnedFd> {
            let changes = inotify::init(CreateFlags::CLOEXEC)?;
            inotify::add_watch(&changes, self.dir().join(WRITE_AHEAD_LOG), WatchFlags::MODIFY)?;
            Ok(changes)
        };
        let changes = start().map_err(|error| Error::Watch(error.to_string()))?;
        Ok(Watch { ledger: self, changes: Changes::Told(changes) })
    }

    fn last_event(&self) -> Result<u64, Error> {
        self.read(|db| Ok(rows::head(db)?.last))
    }
}

impl Watch<'_> {
    /// Returns once something has been written since the watch began or this last returned.
    pub fn wait(&self) -> Result<(), Error> {
        match &self.changes {
            Changes::Told(changes) => self.wait_to_be_told(changes),
            Changes::LookedFor(seen) => loop {
                thread::sleep(LOOK_AGAIN);
                let last = self.ledger.last_event()?;
                if seen.swap(last, Ordering::Relaxed) != last {
                    return Ok(());
                }
            },
        }
    }

    fn wait_to_be_told(&self, changes: &OwnedFd) -> Result<(), Error> {
        rustix::io::retry_on_intr(|| rustix::io::read(changes, &mut [0; 4096]))
            .map_err(|error| Fault::Io(error.into()).at(self.ledger.dir()))?;
        thread::sleep(GATHER);
        // A commit is written before it can be read. Taking the lock waits that out.
        self.ledger.write(|_| Ok(()))
    }
}
