//! When a run's watchers hear nothing, because the user is saving what may be a secret.
//!
//! A save is several changes. A watcher that the first one woke would read the file just as the last uncovers it.

use std::time::{Duration, Instant};

/// How long it must be quiet after one save, and at most after a long series of them.
const QUIET: Duration = Duration::from_millis(70);
const LONGEST_QUIET: Duration = Duration::from_millis(300);

pub(super) struct Hold {
    since: Instant,
    until: Instant,
}

impl Hold {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { since: now, until: now }
    }

    /// `None` if watchers may hear.
    pub fn remaining(&self) -> Option<Duration> {
        self.until.checked_duration_since(Instant::now())
    }

    /// For a change that may be the start of a save. Those that never end cannot keep watchers waiting.
    pub fn begin(&mut self) {
        if self.remaining().is_none() {
            self.since = Instant::now();
            self.until = self.since + QUIET;
        }
    }

    /// For a change to a masked file.
    pub fn extend(&mut self) {
        self.begin();
        self.until = Instant::now() + LONGEST_QUIET.min(QUIET + self.since.elapsed() / 4);
    }
}
