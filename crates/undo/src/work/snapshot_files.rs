//! A snapshot as the files from which git's state is read.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;

use crate::git::{self, Index, state};
use crate::snapshot::{self, Entry, Lookup, Node, Snapshot};
use crate::store::Pack;

pub struct SnapshotFiles<'a> {
    pack: &'a Pack,
    lookup: RefCell<Lookup<&'a Pack>>,
}

impl<'a> SnapshotFiles<'a> {
    pub fn new(pack: &'a Pack, snapshot: &Snapshot) -> Self {
        Self { pack, lookup: Lookup::new(pack, snapshot).into() }
    }

    fn entry(&self, path: &Path) -> Option<Entry> {
        self.lookup.borrow_mut().exactly(path).ok()?
    }

    pub fn is_git_directory(&self, path: &Path) -> bool {
        let has = |mark: &&str| self.entry(&path.join(mark)).is_some();
        let marks: Vec<_> = git::MARKS.into_iter().filter(has).map(OsString::from).collect();
        git::is_git_directory(path.file_name().unwrap_or_default(), &marks)
    }
}

impl state::Files for SnapshotFiles<'_> {
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.pack.read(&self.entry(path)?.content(), Index::MAX_BYTES).ok()?
    }

    fn names(&self, directory: &Path) -> Vec<OsString> {
        let Some(Entry { node: Node::Dir(blob), .. }) = self.entry(directory) else {
            return Vec::new();
        };
        let listing = snapshot::listing(self.pack, &blob).unwrap_or_default();
        listing.into_iter().map(|(name, _)| name).collect()
    }
}
