//! A snapshot: a tree of directory listings, each stored under its hash.
//!
//! A listing carries its files' stat data, so the last snapshot is the stat cache for the next, and an
//! unchanged directory costs no room.

mod compare;
mod walk;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;

pub use compare::{Change, are_alike, changes, contents};
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
pub use walk::{MAX_DEPTH, Place, Recording, Walk};

use crate::disk::{self, Dir};
use crate::format::AnyPath;
use crate::store::{Blob, Pack, hash_of};
use crate::{Result, clock};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub roots: BTreeMap<AnyPath, Entry>,
}

/// Sorted by name.
pub type Listing = Vec<(OsString, Entry)>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub mode: u32,
    pub owner: (u32, u32),
    pub node: Node,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    /// With no content if it is too large or cannot be read.
    File {
        stamp: Stamp,
        content: Option<Blob>,
    },
    Dir(Blob),
    Link(OsString),
    Fifo,
    /// A socket or a device.
    Special,
    /// A directory whose contents are not recorded.
    LeftOut(Why),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Why {
    Rebuildable,
    TooDeep,
    Unreadable,
}

/// Stat data that cannot stay the same when a file's content changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    inode: u64,
    modified: i64,
    pub changed: i64,
    /// False if the file was so new that another write might have got the same time.
    settled: bool,
}

impl Stamp {
    /// `tick` is the clock's tick from before the file was looked at.
    fn of(stat: &Stat, tick: i64) -> Self {
        let changed = clock::changed(stat);
        // A file system that keeps whole seconds may keep only every other one.
        let grain = if changed % clock::SECOND == 0 { 2 * clock::SECOND } else { 0 };
        let (size, inode, modified) = (stat.st_size as u64, stat.st_ino, clock::modified(stat));
        Self { size, inode, modified, changed, settled: changed.saturating_add(grain) < tick }
    }

    /// Whether both are of one file, which may have been moved or had its mode changed.
    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.inode, self.size, self.modified) == (other.inode, other.size, other.modified)
    }

    fn is_untouched(&self, other: &Self) -> bool {
        self.is_same_file(other) && self.changed == other.changed
    }
}

impl Entry {
    fn new(stat: &Stat, node: Node) -> Self {
        Self { mode: stat.st_mode & 0o7777, owner: (stat.st_uid, stat.st_gid), node }
    }

    /// What is at `name` now, with no content recorded.
    pub fn on_disk(dir: &Dir, name: &std::ffi::OsStr) -> io::Result<Option<Self>> {
        match dir.stat(name) {
            Err(error) if disk::is_absent(&error) => Ok(None),
            stat => Self::unread(dir, name, &stat?).map(Some),
        }
    }

    fn unread(dir: &Dir, name: &std::ffi::OsStr, stat: &Stat) -> io::Result<Self> {
        let node = match disk::kind(stat) {
            FileType::RegularFile => Node::File { stamp: Stamp::of(stat, 0), content: None },
            FileType::Directory => Node::Dir(Blob::default()),
            FileType::Symlink => Node::Link(dir.link_target(name)?),
            FileType::Fifo => Node::Fifo,
            _ => Node::Special,
        };
        Ok(Self::new(stat, node))
    }

    pub fn is_dir(&self) -> bool {
        matches!(self.node, Node::Dir(_) | Node::LeftOut(_))
    }

    pub fn stamp(&self) -> Option<&Stamp> {
        if let Node::File { stamp, .. } = &self.node { Some(stamp) } else { None }
    }

    /// Whether it is a file that changed after this time.
    pub fn is_later_than(&self, time: i64) -> bool {
        self.stamp().is_some_and(|stamp| stamp.changed > time)
    }

    /// What it says, if it is git's index.
    pub fn as_index(&self, pack: &Pack, path: &Path) -> Option<crate::git::Index> {
        let Node::File { content: Some(blob), .. } = &self.node else { return None };
        crate::git::Index::parse(&path.ends_with("index").then(|| pack.get(blob).ok())??)
    }

    /// Whether the snapshot lacks what is in it.
    pub fn is_left_out(&self) -> bool {
        matches!(self.node, Node::LeftOut(_) | Node::File { content: None, .. })
    }

    /// Whether there is no difference that a person would call a change. What directories hold is not compared.
    pub fn is_like(&self, other: &Self) -> bool {
        self.mode == other.mode && self.holds_the_same(other)
    }

    pub fn holds_the_same(&self, other: &Self) -> bool {
        match (&self.node, &other.node) {
            (Node::File { content: Some(a), .. }, Node::File { content: Some(b), .. }) => {
                a.hash == b.hash
            }
            (Node::File { stamp: a, .. }, Node::File { stamp: b, .. }) => {
                a.is_untouched(b) || (a.is_same_file(b) && self.mode != other.mode)
            }
            (Node::Dir(_), Node::Dir(_)) => true,
            (a, b) => a == b,
        }
    }

    /// Whether `now`, which is what [`Entry::on_disk`] found at `name`, is still this.
    pub fn is_still(&self, now: &Self, dir: &Dir, name: &std::ffi::OsStr) -> bool {
        match (&self.node, now.stamp()) {
            (Node::File { content: Some(blob), .. }, Some(stamp)) => {
                let hash = || dir.file(name).and_then(|(file, _)| hash_of(&file, blob.len)).ok();
                (self.mode, blob.len) == (now.mode, stamp.size) && hash() == Some(blob.hash)
            }
            _ => self.is_like(now) || (self.is_dir() && now.is_dir()),
        }
    }
}

pub fn listing(pack: &Pack, blob: &Blob) -> Result<Listing> {
    pack.load(blob)
}

fn find<'a>(listing: &'a Listing, name: &std::ffi::OsStr) -> Option<&'a Entry> {
    let position = listing.binary_search_by(|(listed, _)| listed.as_os_str().cmp(name)).ok()?;
    listing.get(position).map(|(_, entry)| entry)
}

/// Looks paths up in a snapshot. Neighbouring paths share the listings above them.
pub struct Lookup<'a> {
    pack: &'a Pack,
    snapshot: &'a Snapshot,
    listings: std::collections::HashMap<Blob, Listing>,
}

impl<'a> Lookup<'a> {
    pub fn new(pack: &'a Pack, snapshot: &'a Snapshot) -> Self {
        Self { pack, snapshot, listings: Default::default() }
    }

    /// The entry at `path`, or the left-out directory that it lies in.
    pub fn get(&mut self, path: &Path) -> Result<Option<Entry>> {
        self.search(path, true)
    }

    pub fn exactly(&mut self, path: &Path) -> Result<Option<Entry>> {
        self.search(path, false)
    }

    fn search(&mut self, path: &Path, or_above: bool) -> Result<Option<Entry>> {
        let mut roots = self.snapshot.roots.iter();
        let root = roots.find_map(|(root, entry)| Some((path.strip_prefix(&root.0).ok()?, entry)));
        let Some((rest, mut entry)) = root.map(|(rest, entry)| (rest, entry.clone())) else {
            return Ok(None);
        };
        for name in rest {
            let Node::Dir(blob) = entry.node else {
                return Ok((or_above && entry.is_dir()).then_some(entry));
            };
            if !self.listings.contains_key(&blob) {
                self.listings.insert(blob, listing(self.pack, &blob)?);
            }
            match self.listings.get(&blob).and_then(|listing| find(listing, name)) {
                Some(found) => entry = found.clone(),
                None => return Ok(None),
            }
        }
        Ok(Some(entry))
    }
}
