//! Whether a workspace still exists.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use super::marker::{Identity, Volume};

/// The kind of a file system in memory, which is a new one each time that the machine starts.
const TMPFS: u64 = 0x0102_1994;

/// What has become of a workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It is where it was.
    Exists,
    /// It is gone from a disk that is still there.
    Deleted,
    /// It is now here, and Pinfold has not been used in it since. Only the directory that held it is searched.
    Renamed(PathBuf),
    /// Nothing is at its path, but its disk may only be away.
    Unreachable,
    /// Nothing on record says where it was.
    Unknown,
}

impl Presence {
    /// `identity` is what the directory had, if that is on record.
    pub(super) fn of(path: &Path, identity: Option<&Identity>) -> Self {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => return Self::Exists,
            Err(error) if !matches!(error.kind(), NotFound | NotADirectory) => {
                return Self::Unreachable;
            }
            // A link to where it is now, perhaps on another disk.
            Ok(found) if found.is_symlink() && !path.is_dir() => return Self::Unreachable,
            _ => {}
        }
        let parent = path.parent().unwrap_or(path);
        let mut siblings =
            parent.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let Some(identity) = identity else {
            // Where a disk is not mounted, there is an empty directory or none.
            return if siblings.next().is_some() { Self::Deleted } else { Self::Unreachable };
        };
        if let Some(renamed) =
            siblings.chain(path.canonicalize()).find(|other| identity.is_at(other))
        {
            return Self::Renamed(renamed);
        }
        let was = identity.volume;
        match parent.ancestors().find_map(|above| Volume::holding(above).ok()) {
            Some(now)
                if now == was || (now.kind == TMPFS && was.kind == TMPFS && is_scratch(path)) =>
            {
                Self::Deleted
            }
            _ => Self::Unreachable,
        }
    }

    /// One word, for `--json`.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Exists => "exists",
            Self::Deleted => "deleted",
            Self::Renamed(_) => "renamed",
            Self::Unreachable => "unreachable",
            Self::Unknown => "unknown",
        }
    }
}

fn is_scratch(path: &Path) -> bool {
    ["/tmp", "/dev/shm"].iter().any(|scratch| path.starts_with(scratch))
}
