//! Large files that were removed or replaced. Each is kept as the very file that it was, under another name.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{File, FileTimes};
use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::Dirs;
use rustix::fs::{self, AtFlags, Stat};
use rustix::io::Errno;

use super::content::copy_sparsely;
use crate::disk::{self, Dir};
use crate::snapshot::Stamp;

pub struct LargeFiles {
    directory: PathBuf,
    /// In the workspace, for a file that an undo is moving while the store is on another file system.
    nearby: PathBuf,
}

impl LargeFiles {
    pub fn new(store: &Path, workspace: &Path) -> Self {
        Self { directory: store.join("large"), nearby: workspace.join(".pinfold-moving") }
    }

    pub(super) fn name_for(stamp: &Stamp) -> OsString {
        let (inode, size, modified) = stamp.file_id();
        format!("{inode}-{size}-{modified}").into()
    }

    fn open(&self) -> io::Result<Dir> {
        let directory = &self.directory;
        Dir::open(directory)
            .or_else(|_| Dirs::create(directory).and_then(|()| Dir::open(directory)))
    }

    fn places_for(&self, stamp: &Stamp) -> [PathBuf; 2] {
        [&self.directory, &self.nearby].map(|directory| directory.join(Self::name_for(stamp)))
    }

    /// Where a file is kept. A run could have put anything in the workspace, so there it must be the very inode.
    fn find(&self, stamp: &Stamp) -> Option<(PathBuf, Stat)> {
        let [in_store, nearby] =
            self.places_for(stamp).map(|path| Some((disk::stat(&path).ok()?, path)));
        let nearby = nearby.filter(|(stat, _)| Stamp::of(stat, 0).is_same_file(stamp));
        in_store.or(nearby).map(|(stat, path)| (path, stat))
    }

    /// The room that a file takes here, if it is here.
    pub fn size_of(&self, stamp: &Stamp) -> Option<u64> {
        self.find(stamp).map(|(_, stat)| stat.st_blocks as u64 * 512)
    }

    /// Keeps a file that is about to lose its name. That costs nothing, and fails on another file system.
    pub fn link(&self, dir: &Dir, name: &OsStr, stamp: &Stamp) -> io::Result<()> {
        link_into(&self.open()?, dir, name, stamp)
    }

    /// Like [`link`](Self::link), but makes a copy where it must.
    pub fn keep(&self, dir: &Dir, name: &OsStr, stamp: &Stamp) -> io::Result<()> {
        self.link(dir, name, stamp).or_else(|_| {
            let (file, _) = dir.file(name)?;
            self.open()?.put_file(&Self::name_for(stamp), 0o600, |copy| copy_file(&file, copy))
        })
    }

    /// Like [`keep`](Self::keep), for a file that is to be put back at once.
    pub fn keep_nearby(&self, dir: &Dir, name: &OsStr, stamp: &Stamp) -> io::Result<()> {
        let link_nearby = |_| {
            disk::make_directories(&self.nearby)?;
            link_into(&Dir::open(&self.nearby)?, dir, name, stamp)
        };
        self.link(dir, name, stamp).or_else(link_nearby).or_else(|_| self.keep(dir, name, stamp))
    }

    /// Puts a kept file at `name`. It stays here too, until it is [forgotten](Self::forget).
    pub fn put_back(&self, stamp: &Stamp, dir: &Dir, name: &OsStr, mode: u32) -> io::Result<()> {
        let (path, _) = self.find(stamp).ok_or_else(|| io::Error::other("no snapshot holds it"))?;
        let (store, kept) = Dir::holding(&path)?;
        let link = |draft: &OsStr| {
            fs::linkat(&store, kept, dir, draft, AtFlags::empty())?;
            dir.set_mode(draft, mode)
        };
        dir.put(name, link).or_else(|_| {
            let (file, _) = store.file(kept)?;
            dir.put_file(name, mode, |copy| copy_file(&file, copy))
        })
    }

    pub fn forget(&self, stamp: &Stamp) {
        for path in self.places_for(stamp).iter() {
            let _ = disk::remove(path);
        }
        let _ = std::fs::remove_dir(&self.nearby);
    }

    pub(super) fn bytes(&self) -> u64 {
        let Ok(dir) = Dir::open(&self.directory) else { return 0 };
        let names = dir.names().unwrap_or_default();
        names
            .iter()
            .filter_map(|name| dir.stat(name).ok())
            .map(|it| it.st_blocks as u64 * 512)
            .sum()
    }

    pub(super) fn forget_all_but(&self, live: &HashSet<OsString>) {
        let names = disk::names(&self.directory).unwrap_or_default();
        for name in names.iter().filter(|name| !live.contains(*name)) {
            let _ = disk::remove(&self.directory.join(name));
        }
    }
}

fn link_into(store: &Dir, dir: &Dir, name: &OsStr, stamp: &Stamp) -> io::Result<()> {
    match fs::linkat(dir, name, store, LargeFiles::name_for(stamp), AtFlags::empty()) {
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// The time is part of what a large file is known by.
fn copy_file(from: &File, to: &File) -> io::Result<()> {
    let facts = from.metadata()?;
    copy_sparsely(from, to, facts.len())?;
    to.set_times(FileTimes::new().set_modified(facts.modified()?))
}
