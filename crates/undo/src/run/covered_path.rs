//! Real paths that lie under a mount, so that whatever changes there is the host's doing.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk;
use crate::format::AnyPath;

/// The mount is gone once the host puts something else at the path.
#[derive(Serialize, Deserialize)]
pub struct CoveredPath {
    pub path: AnyPath,
    /// `None` after a crash, when the run is over anyway.
    #[serde(skip)]
    pin: Option<OwnedFd>,
    /// The inode of the directory that held it.
    #[serde(skip)]
    directory: Option<u64>,
}

fn directory_of(path: &Path) -> Option<u64> {
    Some(rustix::fs::fstat(disk::pin(path.parent()?)?).ok()?.st_ino)
}

impl CoveredPath {
    /// Must come before the mount.
    pub fn new(path: &Path) -> Option<Self> {
        Some(Self { path: path.into(), pin: Some(disk::pin(path)?), directory: directory_of(path) })
    }

    pub fn is_intact(&self) -> bool {
        self.pin.is_none() || disk::is_pinned(self.pin.as_ref(), &self.path)
    }

    /// Of one that is not intact. The run can neither remove nor rename the file, but it can rename a directory above.
    pub fn was_ended_by_host(&self) -> bool {
        let stat = self.pin.as_ref().and_then(|pin| rustix::fs::fstat(pin).ok());
        stat.is_some_and(|stat| stat.st_nlink == 0) || directory_of(&self.path) == self.directory
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct CoveredPaths {
    pub all: Vec<CoveredPath>,
    /// Real directories that are mounted again inside a covered path.
    pub gaps: Vec<AnyPath>,
}

impl CoveredPaths {
    /// For a process that was told of them while they were intact.
    pub fn pin_again(&mut self) {
        self.all = self.all.iter().filter_map(|covered| CoveredPath::new(&covered.path)).collect();
    }

    pub fn are_over(&self, path: &Path) -> bool {
        self.all.iter().any(|covered| path.starts_with(&*covered.path) && covered.is_intact())
            && !self.gaps.iter().any(|gap| path.starts_with(&gap.0))
    }

    pub fn beneath(&self, directory: &Path) -> Vec<PathBuf> {
        let paths = self.all.iter().map(|covered| covered.path.0.clone());
        paths.filter(|path| path.starts_with(directory)).collect()
    }

    /// Returns whether there was one.
    pub fn remove(&mut self, path: &Path) -> bool {
        self.all.extract_if(.., |covered| *covered.path == *path).count() > 0
    }
}
