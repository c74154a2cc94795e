//! What a workspace's state directory has that is not over yet. It needs no workspace, which may be gone.

use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::Path;

use crate::disk;
use crate::held::HeldStore;

/// The runs and held files that would be lost with a state directory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unfinished {
    pub live_runs: usize,
    /// Runs that were cut off and are not closed yet. What they wrote may be here alone.
    pub cut_off_runs: usize,
    /// Changes that wait for review.
    pub held_files: usize,
}

impl Unfinished {
    /// Changes nothing. A store of held changes that cannot be read counts as one held file.
    pub fn in_state(state: &Path) -> Self {
        let held_files = HeldStore(state.join("held")).list().map_or(1, |held| held.len());
        let mut found = Self { held_files, ..Self::default() };
        let runs = state.join("runs");
        for slot in disk::names(&runs).unwrap_or_default() {
            let Ok(mut file) = File::open(runs.join(slot).join("state")) else { continue };
            let mut first = [0];
            if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
                found.live_runs += 1;
            } else if file.read_exact(&mut first).is_ok() && first != [0] {
                found.cut_off_runs += 1;
            }
        }
        found
    }
}
