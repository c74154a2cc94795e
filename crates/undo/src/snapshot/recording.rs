//! What a walk does to record a snapshot: which files it reads, and what it leaves out.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rustix::fs::{self, Stat};

use super::{Entry, FileId, Node, Place, Snapshot, Stamp};
use crate::disk::{self, Dir};
use crate::git::{self, Index};
use crate::store::{Pack, Stored};
use crate::{Result, clock, lock};

const TMPFS: fs::FsWord = 0x0102_1994;

/// Told now and then how many entries were seen and how many bytes read. An error ends the walk.
type Report<'a> = &'a (dyn Fn(usize, u64) -> Result<()> + Sync);

pub struct Recording<'a> {
    pub pack: &'a Pack,
    /// A file whose stat data is as in this snapshot is not read again.
    pub previous: &'a Snapshot,
    /// Whether a run has had the roots since `previous`, which the new snapshot is to be compared with.
    pub in_run: bool,
    /// A file over this size is large, and is copied only as far as the allowance goes.
    max_file: u64,
    allowance: AtomicU64,
    report: Report<'a>,
    tick: i64,
    seen: AtomicUsize,
    read: AtomicU64,
    /// Files with several names, which are read once.
    linked: Mutex<HashMap<(FileId, i64), Stored>>,
    /// By the top of its checkout.
    indexes: Mutex<HashMap<PathBuf, Index>>,
    uncopied: Mutex<Vec<PathBuf>>,
}

impl<'a> Recording<'a> {
    pub fn new(
        pack: &'a Pack,
        previous: &'a Snapshot,
        max_file: u64,
        allowance: u64,
        report: Report<'a>,
    ) -> Self {
        Self {
            pack,
            previous,
            in_run: false,
            max_file,
            allowance: allowance.into(),
            report,
            tick: clock::tick(),
            seen: AtomicUsize::new(0),
            read: AtomicU64::new(0),
            linked: Mutex::default(),
            indexes: Mutex::default(),
            uncopied: Mutex::default(),
        }
    }

    /// The large files whose content the snapshot lacks.
    pub fn into_uncopied(self) -> Vec<PathBuf> {
        std::mem::take(&mut lock(&self.uncopied))
    }

    pub(super) fn count_entries(&self, count: usize) -> Result<()> {
        (self.report)(self.seen.fetch_add(count, Relaxed) + count, self.read.load(Relaxed))
    }

    fn count_bytes(&self, count: u64) -> Result<()> {
        (self.report)(self.seen.load(Relaxed), self.read.fetch_add(count, Relaxed) + count)
    }

    pub(super) fn git_tracks_something_in(&self, place: &Place) -> bool {
        let mut above = place.path.ancestors().skip(1).take_while(|it| it.starts_with(&place.root));
        let Some(top) = above.find(|top| git::directory_of(top).is_some()) else { return false };
        let mut indexes = lock(&self.indexes);
        let read = || Index::holding(top, top).unwrap_or_default().1;
        let index = indexes.entry(top.to_owned()).or_insert_with(read);
        place.path.strip_prefix(top).is_ok_and(|within| index.tracks_beneath(within))
    }

    fn has_room_for(&self, place: &Place, name: &OsStr, stat: &Stat) -> bool {
        let size = disk::weight(stat);
        let holds_git_state = |within: &Path| git::state::holds_state(&within.join(name));
        size <= self.max_file
            || (self.max_file > 0 && place.within_git().is_some_and(holds_git_state))
            || self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(size)).is_ok()
    }

    /// `None` if the file is gone.
    pub(super) fn file(
        &self,
        place: &Place,
        dir: &Dir,
        name: &OsStr,
        stat: Stat,
        previous: Option<&Entry>,
        worker: &mut Worker,
    ) -> Result<Option<Entry>> {
        let entry = |stat: &Stat, content| {
            Some(Entry::new(stat, Node::File { stamp: Stamp::of(stat, self.tick), content }))
        };
        let stamp = Stamp::of(&stat, self.tick);
        let has_room = self.has_room_for(place, name, &stat);
        let like = previous.map_or(Stored::Nothing, Entry::content);
        let is_vouched_for =
            previous.and_then(Entry::stamp).is_some_and(|it| it.vouches_for(&stamp));
        // On tmpfs a write through a memory mapping leaves no trace in the stat data.
        if is_vouched_for && !like.is_nothing() && !(self.in_run && worker.is_on_tmpfs(dir, &stat))
        {
            return Ok(entry(&stat, like));
        }
        let identity = (stamp.file_id(), stamp.changed);
        if let Some(content) =
            stamp.is_linked().then(|| lock(&self.linked).get(&identity).copied()).flatten()
        {
            return Ok(entry(&stat, content));
        }
        // A file that the first snapshot has is not dropped from the last, or a change to it could go unseen.
        let is_as_long = like.identity().is_some_and(|(_, len)| len == stamp.size);
        let must_stay = is_as_long && self.in_run && self.max_file > 0;
        if !has_room && !must_stay {
            lock(&self.uncopied).push(place.path.join(name));
            return Ok(entry(&stat, Stored::Nothing));
        }
        let (file, stat) = match dir.file(name) {
            Ok(opened) => opened,
            Err(error) if disk::is_absent(&error) => return Ok(None),
            Err(_) => return Ok(entry(&stat, Stored::Nothing)),
        };
        let count = |bytes| self.count_bytes(bytes);
        let content =
            self.pack.put_file(&file, stat.st_size as u64, like, &mut worker.buffer, &count)?;
        if stamp.is_linked() {
            lock(&self.linked).insert(identity, content);
        }
        // If it was written while it was read, the later stamp says so.
        let is_long_read = matches!(content, Stored::Pieces { .. });
        let later = is_long_read.then(|| fs::fstat(&file).ok()).flatten();
        Ok(entry(&later.filter(|later| later.st_size == stat.st_size).unwrap_or(stat), content))
    }
}

/// What one thread keeps from file to file.
#[derive(Default)]
pub(super) struct Worker {
    buffer: Vec<u8>,
    /// The last device seen, and whether it is a tmpfs.
    device: Option<(u64, bool)>,
}

impl Worker {
    fn is_on_tmpfs(&mut self, dir: &Dir, stat: &Stat) -> bool {
        self.device.take_if(|(device, _)| *device != stat.st_dev);
        let is_tmpfs = || fs::fstatfs(dir).is_ok_and(|system| system.f_type == TMPFS);
        self.device.get_or_insert_with(|| (stat.st_dev, is_tmpfs())).1
    }
}
