//! Telling the user why a run is slow to start.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use pinfold_policy::text::{counted, size};

use crate::say;

/// In milliseconds.
const FIRST: u64 = 700;
const THEN_EVERY: u64 = 100;

pub struct Progress {
    start: Instant,
    next: AtomicU64,
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        Self { start: Instant::now(), next: if quiet { u64::MAX } else { FIRST }.into() }
    }

    pub fn show(&self, files: usize, bytes: u64) {
        let now = self.start.elapsed().as_millis() as u64;
        let advance = |next| (next <= now).then_some(now + THEN_EVERY);
        let Ok(was) = self.next.fetch_update(Relaxed, Relaxed, advance) else { return };
        if io::stderr().is_terminal() {
            let (files, bytes) = (counted(files, "file"), size(bytes));
            let _ = write!(
                io::stderr(),
                "\rpinfold: taking a snapshot for undo: {files}, {bytes}\x1b[K"
            );
        } else if was == FIRST {
            say("taking a snapshot for undo; later runs read only what has changed");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if !matches!(*self.next.get_mut(), FIRST | u64::MAX) && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
