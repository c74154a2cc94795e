//! A snapshot: a tree of directory listings, each stored under its hash.
//!
//! A listing carries its files' stat data, so the last snapshot is the stat cache for the next, and an
//! unchanged directory costs no room.

mod compare;
mod place;
mod recording;
mod walk;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;

pub use compare::{Change, are_alike, changes, contents};
pub use place::Place;
pub use recording::Recording;
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
pub use walk::{MAX_DEPTH, Walk};

use crate::disk::{self, Dir};
use crate::format::AnyPath;
use crate::store::{Blob, Pack, Stored};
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
    File {
        stamp: Stamp,
        content: Stored,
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
    pub inode: u64,
    pub modified: i64,
    pub changed: i64,
    /// `SETTLED` and `LINKED`.
    marks: u8,
}

/// The file was old enough that no further write could get the same time.
const SETTLED: u8 = 1;
/// It had more than one name.
const LINKED: u8 = 2;

/// The inode, size and mtime, which a file keeps when it is moved.
pub type FileId = (u64, u64, i64);

impl Stamp {
    /// `tick` is the clock's tick from before the file was looked at.
    pub fn of(stat: &Stat, tick: i64) -> Self {
        let changed = clock::changed(stat);
        // A file system that keeps whole seconds may keep only every other one.
        let grain = if changed % clock::SECOND == 0 { 2 * clock::SECOND } else { 0 };
        let settled = if changed.saturating_add(grain) < tick { SETTLED } else { 0 };
        let linked = if stat.st_nlink > 1 { LINKED } else { 0 };
        Self {
            size: stat.st_size as u64,
            inode: stat.st_ino,
            modified: clock::modified(stat),
            changed,
            marks: settled | linked,
        }
    }

    /// For content that has not been in a file yet.
    pub fn unwritten(size: u64) -> Self {
        Self { size, inode: 0, modified: 0, changed: 0, marks: 0 }
    }

    pub fn file_id(&self) -> FileId {
        (self.inode, self.size, self.modified)
    }

    pub fn is_linked(&self) -> bool {
        self.marks & LINKED != 0
    }

    /// Whether both are of one file, which may have been moved or had its mode changed.
    pub fn is_same_file(&self, other: &Self) -> bool {
        self.file_id() == other.file_id()
    }

    pub fn is_untouched(&self, other: &Self) -> bool {
        self.is_same_file(other) && self.changed == other.changed
    }

    /// Whether a file that had this stamp, and has the other `now`, must hold what it held.
    pub fn vouches_for(&self, now: &Self) -> bool {
        self.marks & SETTLED != 0 && self.is_untouched(now)
    }
}

impl Entry {
    pub fn new(stat: &Stat, node: Node) -> Self {
        Self { mode: stat.st_mode & 0o7777, owner: (stat.st_uid, stat.st_gid), node }
    }

    /// What is at `name` now, with no content recorded.
    pub fn on_disk(dir: &Dir, name: &std::ffi::OsStr) -> io::Result<Option<Self>> {
        match dir.stat(name) {
            Err(error) if disk::is_absent(&error) => Ok(None),
            stat => Self::seen(dir, name, &stat?, 0).map(Some),
        }
    }

    /// With no content recorded. `tick` is the clock's tick from before the `stat`.
    pub fn seen(dir: &Dir, name: &std::ffi::OsStr, stat: &Stat, tick: i64) -> io::Result<Self> {
        let node = match disk::kind(stat) {
            FileType::RegularFile => {
                Node::File { stamp: Stamp::of(stat, tick), content: Stored::Nothing }
            }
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

    pub fn content(&self) -> Stored {
        if let Node::File { content, .. } = &self.node { *content } else { Stored::Nothing }
    }

    /// The same with this content, if it is a file.
    #[must_use]
    pub fn with_content(mut self, stored: Stored) -> Self {
        if let Node::File { content, .. } = &mut self.node {
            *content = stored;
        }
        self
    }

    /// Without what it holds, if it is a directory.
    #[must_use]
    pub fn by_itself(mut self) -> Self {
        if let Node::Dir(listing) = &mut self.node {
            *listing = Blob::default();
        }
        self
    }

    /// Whether the snapshot lacks what is in it.
    pub fn is_left_out(&self) -> bool {
        matches!(self.node, Node::LeftOut(_) | Node::File { content: Stored::Nothing, .. })
    }

    /// Whether there is no difference that a person would call a change. What directories hold is not compared.
    pub fn is_like(&self, other: &Self) -> bool {
        self.mode == other.mode && self.holds_the_same(other)
    }

    /// Content that is not stored is known by its inode, size and time.
    pub fn holds_the_same(&self, other: &Self) -> bool {
        match (&self.node, &other.node) {
            (Node::File { stamp: a, .. }, Node::File { stamp: b, .. }) => {
                match self.content().identity().zip(other.content().identity()) {
                    Some((one, other)) => one == other,
                    None => a.is_same_file(b),
                }
            }
            (Node::Dir(_), Node::Dir(_)) => true,
            (a, b) => a == b,
        }
    }

    /// Whether `now`, which is what [`Entry::on_disk`] found at `name`, is still this.
    pub fn is_still(&self, now: &Self, dir: &Dir, name: &std::ffi::OsStr) -> bool {
        match (&self.node, now.stamp()) {
            (Node::File { content, .. }, Some(stamp)) if !content.is_nothing() => {
                let is_in_file =
                    || dir.file(name).is_ok_and(|(file, _)| content.is_in(&file, stamp.size));
                self.mode == now.mode && is_in_file()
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
pub struct Lookup<P: Borrow<Pack>> {
    pack: P,
    snapshot: Snapshot,
    listings: std::collections::HashMap<Blob, Listing>,
}

impl<P: Borrow<Pack>> Lookup<P> {
    pub fn new(pack: P, snapshot: &Snapshot) -> Self {
        Self { pack, snapshot: snapshot.clone(), listings: Default::default() }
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
                self.listings.insert(blob, listing(self.pack.borrow(), &blob)?);
            }
            match self.listings.get(&blob).and_then(|listing| find(listing, name)) {
                Some(found) => entry = found.clone(),
                None => return Ok(None),
            }
        }
        Ok(Some(entry))
    }
}
