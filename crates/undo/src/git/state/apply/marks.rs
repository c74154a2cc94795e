//! The mark by which git takes a file for unchanged without looking at it.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::Stat;

use super::directory::GitDirectory;
use super::lock::Lock;
use crate::disk::{self, Dir};
use crate::git::Index;
use crate::git::index::file::{ASSUME_UNCHANGED, Record};
use crate::git::index::write::Writer;
use crate::git::state::{Disk, staged};

/// Given an entry's path, its blob and whether it is marked, says whether it is to be.
pub type WantsMark<'a> = &'a dyn Fn(&[u8], &[u8], bool) -> bool;

/// `None` if the index in `file` has just these marks already.
fn marked(git: &Path, file: &Path, wants_mark: WantsMark<'_>) -> Option<(Vec<u8>, Stat)> {
    let stat = disk::stat(file).ok()?;
    let index = staged::parse(git, &Disk, disk::read(file, Index::MAX_BYTES).ok()?.into())?;
    let mut writer = Writer::new(index.version(), index.id_length());
    let mut has_changed = false;
    let mut cursor = index.cursor();
    while let Some(record) = cursor.record {
        let is_marked = record.flags & ASSUME_UNCHANGED != 0;
        let flips =
            record.stage() == 0 && wants_mark(&cursor.path, record.id, is_marked) != is_marked;
        has_changed |= flips;
        let flags = if flips { record.flags ^ ASSUME_UNCHANGED } else { record.flags };
        writer.push(&cursor.path, Record { flags, ..record });
        cursor.advance();
    }
    // These two hold offsets into the file.
    for (signature, data) in
        index.extensions().filter(|(name, _)| ![b"EOIE", b"IEOT"].contains(name))
    {
        writer.push_extension(signature, data);
    }
    has_changed.then(|| (writer.finish(), stat))
}

/// Git trusts the stat data only of files that are older than the index, so its time must stay.
pub(super) fn time_of(index: &Stat) -> SystemTime {
    let since = Duration::new(index.st_mtime.max(0) as u64, index.st_mtime_nsec as u32);
    SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Marks the index, under its lock.
pub fn mark_index(git: &Path, wants_mark: WantsMark<'_>) -> io::Result<()> {
    let index = git.join(staged::FILE);
    if marked(git, &index, wants_mark).is_none() {
        return Ok(());
    }
    let directory = GitDirectory::open(git)?;
    let mut lock = Lock::take(&directory, staged::FILE)?;
    let Some((bytes, stat)) = marked(git, &index, wants_mark) else { return Ok(()) };
    lock.write(&bytes)?;
    lock.file.set_modified(time_of(&stat))?;
    lock.commit()
}

/// Marks the index that a paused git has written, and is about to put in place.
pub fn mark_next_index(git: &Path, wants_mark: WantsMark<'_>) -> io::Result<()> {
    let next = git.join("index.lock");
    let Some((bytes, stat)) = marked(git, &next, wants_mark) else { return Ok(()) };
    let (dir, name) = Dir::holding(&next)?;
    dir.put_file(name, stat.st_mode & 0o777, |file| {
        file.write_all(&bytes)?;
        file.set_modified(time_of(&stat))
    })
}
