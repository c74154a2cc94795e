//! Changes that touch the same part of the machine take turns.

use std::sync::{Condvar, Mutex, PoisonError};

use pinfold_plumbing::lock;
use serde::{Deserialize, Serialize};

/// A set of parts of the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locks(u8);

impl Locks {
    pub const NONE: Self = Self(0);
    pub const UNITS: Self = Self(1);
    pub const ACCOUNTS: Self = Self(2);
    pub const SETTINGS: Self = Self(4);
    pub const MOUNTS: Self = Self(8);
    /// A package's scripts add users, units and settings. They leave the rest free, so that no revert waits on them.
    pub const PACKAGES: Self = Self(1 | 2 | 4);
    pub const FIREWALL: Self = Self(16);
    pub const NETWORK: Self = Self(32);
    pub const SSHD: Self = Self(64);
    pub const EVERYTHING: Self = Self(u8::MAX);

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

#[derive(Default)]
pub struct Queue {
    held: Mutex<Locks>,
    freed: Condvar,
}

pub struct HeldLocks<'a>(&'a Queue, Locks);

impl Queue {
    pub fn wait_for(&self, wanted: Locks) -> HeldLocks<'_> {
        let waited = self.freed.wait_while(lock(&self.held), |held| held.overlaps(wanted));
        waited.unwrap_or_else(PoisonError::into_inner).0 |= wanted.0;
        HeldLocks(self, wanted)
    }
}

impl Drop for HeldLocks<'_> {
    fn drop(&mut self) {
        lock(&self.0.held).0 &= !self.1.0;
        self.0.freed.notify_all();
    }
}
