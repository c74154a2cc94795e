//! Views of a git directory's files.

use std::ffi::OsString;
use std::path::Path;

use crate::disk;
use crate::git::Index;

/// Files as they are or were, by absolute path.
pub trait Files {
    /// The content of a regular file.
    fn read(&self, path: &Path) -> Option<Vec<u8>>;
    /// The names in a directory. Empty for a file, or for nothing.
    fn names(&self, directory: &Path) -> Vec<OsString>;
}

/// The files as they are now.
pub struct Disk;

impl Files for Disk {
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        disk::read(path, Index::MAX_BYTES).ok()
    }

    fn names(&self, directory: &Path) -> Vec<OsString> {
        disk::names(directory).unwrap_or_default()
    }
}

/// The disk, as it would read if one file had other content or none.
pub(super) struct Replaced<'a> {
    pub path: &'a Path,
    pub content: Option<&'a [u8]>,
}

impl Files for Replaced<'_> {
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        if path == self.path { self.content.map(<[u8]>::to_vec) } else { Disk.read(path) }
    }

    fn names(&self, directory: &Path) -> Vec<OsString> {
        Disk.names(directory)
    }
}
