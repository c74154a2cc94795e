//! Asking about a checkout's index without keeping its entries, of which there can be a million.

use std::path::Path;

use super::Index;
use crate::git::directory_of;

impl Index {
    /// Calls `visit` with each path that a checkout tracks, from its top and in order.
    pub fn visit_paths(checkout: &Path, mut visit: impl FnMut(&[u8])) {
        let Some(file) = directory_of(checkout).and_then(|git| Self::file_in(&git)) else { return };
        let mut cursor = file.cursor();
        while let Some(path) = cursor.current_path() {
            visit(path);
            cursor.advance();
        }
    }

    /// Whether git is changing a checkout's index, as it is all through a checkout or a merge.
    pub fn is_locked(checkout: &Path) -> bool {
        directory_of(checkout).is_some_and(|git| git.join("index.lock").exists())
    }
}
