//! The parts of a state directory that can be freed, and the room that they take.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use serde::Serialize;

/// What can be freed of a workspace that is still in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The snapshots.
    Undo,
    /// The private home directories, with the logins that agents keep there.
    Home,
    /// What runs added to the package caches.
    Caches,
}

impl Part {
    /// Every part.
    pub const ALL: [Self; 3] = [Self::Undo, Self::Home, Self::Caches];

    /// Also the name of its directory.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Undo => "undo",
            Self::Home => "home",
            Self::Caches => "caches",
        }
    }

    /// Its directories in a state directory. A wrapped server has a home and caches of its own.
    pub(super) fn directories(self, state: &Path) -> Vec<PathBuf> {
        let tenants = state.join("tenants");
        let owners = disk::names(&tenants)
            .unwrap_or_default()
            .into_iter()
            .map(|tenant| tenants.join(tenant));
        owners.chain([state.to_owned()]).map(|owner| owner.join(self.as_str())).collect()
    }
}

/// Bytes on disk.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sizes {
    pub undo: u64,
    pub home: u64,
    pub caches: u64,
    /// Held files, runs' own files, and what Pinfold remembers of the workspace.
    pub other: u64,
}

impl Sizes {
    /// Follows no link, and changes no mode, since a run may be using the files. A file with several names counts once.
    pub(super) fn measure(state: &Path) -> Self {
        let mut seen = HashSet::new();
        let [undo, home, caches] =
            Part::ALL.map(|part| size_of_trees(part.directories(state), &mut seen));
        Self { undo, home, caches, other: size_of_trees(vec![state.to_owned()], &mut seen) }
    }

    /// The bytes of one part.
    pub fn of(&self, part: Part) -> u64 {
        match part {
            Part::Undo => self.undo,
            Part::Home => self.home,
            Part::Caches => self.caches,
        }
    }
}

/// Leaves out what has been `seen`, by its inode.
fn size_of_trees(mut waiting: Vec<PathBuf>, seen: &mut HashSet<u64>) -> u64 {
    let mut bytes = 0;
    while let Some(path) = waiting.pop() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if (found.is_dir() || found.nlink() > 1) && !seen.insert(found.ino()) {
            continue;
        }
        bytes += found.blocks() * 512;
        if found.is_dir() {
            waiting
                .extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    bytes
}
