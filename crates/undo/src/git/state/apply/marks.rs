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

/// Given an entry that is in no conflict and its path, returns its new flags and stat data.
type Amend<'a> = &'a dyn Fn(&[u8], &Record<'_>) -> (u16, [u8; 40]);

fn marking(wants_mark: WantsMark<'_>) -> impl Fn(&[u8], &Record<'_>) -> (u16, [u8; 40]) {
    move |path, record| {
        let is_marked = record.flags & ASSUME_UNCHANGED != 0;
        let mark = if wants_mark(path, record.id, is_marked) { ASSUME_UNCHANGED } else { 0 };
        (record.flags & !ASSUME_UNCHANGED | mark, *record.stat)
    }
}

/// `None` if the index in `file` needs no change.
fn amended(git: &Path, file: &Path, amend: Amend<'_>) -> Option<(Vec<u8>, Stat)> {
    let stat = disk::stat(file).ok()?;
    let index = staged::parse(git, &Disk, disk::read(file, Index::MAX_BYTES).ok()?.into())?;
    let mut writer = Writer::new(index.version(), index.id_length());
    let mut has_changed = false;
    let mut cursor = index.cursor();
    while let Some(record) = cursor.record {
        let as_it_is = (record.flags, *record.stat);
        let (flags, stat) =
            if record.stage() == 0 { amend(&cursor.path, &record) } else { as_it_is };
        has_changed |= (flags, stat) != as_it_is;
        writer.push(&cursor.path, Record { flags, stat: &stat, ..record });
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
fn time_of(index: &Stat) -> SystemTime {
    let since = Duration::new(index.st_mtime.max(0) as u64, index.st_mtime_nsec as u32);
    SystemTime::UNIX_EPOCH.checked_add(since).unwrap_or(SystemTime::UNIX_EPOCH)
}

pub fn mark_index(git: &Path, wants_mark: WantsMark<'_>) -> io::Result<()> {
    amend_index(git, &marking(wants_mark))
}

/// Has a marked entry stand for another file with its content. Git never refreshes one, and checks out over none that
/// is stale.
pub fn point_entry_at(git: &Path, entry: &[u8], file: &Stat) -> io::Result<()> {
    amend_index(git, &|path, record| {
        if path != entry {
            return (record.flags, *record.stat);
        }
        let times =
            [file.st_ctime, file.st_ctime_nsec as i64, file.st_mtime, file.st_mtime_nsec as i64];
        let others = [
            file.st_dev as u32,
            file.st_ino as u32,
            record.mode(),
            file.st_uid,
            file.st_gid,
            file.st_size as u32,
        ];
        let bytes: Vec<u8> = times
            .map(|time| time as u32)
            .into_iter()
            .chain(others)
            .flat_map(u32::to_be_bytes)
            .collect();
        (record.flags, bytes.try_into().unwrap_or(*record.stat))
    })
}

fn amend_index(git: &Path, amend: Amend<'_>) -> io::Result<()> {
    let index = git.join(staged::FILE);
    if amended(git, &index, amend).is_none() {
        return Ok(());
    }
    let directory = GitDirectory::open(git)?;
    let mut lock = Lock::take(&directory, staged::FILE)?;
    let Some((bytes, stat)) = amended(git, &index, amend) else { return Ok(()) };
    lock.write(&bytes)?;
    lock.file.set_modified(time_of(&stat))?;
    lock.commit()
}

/// Marks the index that a paused git has written, and is about to put in place.
pub fn mark_next_index(git: &Path, wants_mark: WantsMark<'_>) -> io::Result<()> {
    let next = git.join("index.lock");
    let Some((bytes, stat)) = amended(git, &next, &marking(wants_mark)) else { return Ok(()) };
    let (dir, name) = Dir::holding(&next)?;
    dir.put_file(name, stat.st_mode & 0o777, |file| {
        file.write_all(&bytes)?;
        file.set_modified(time_of(&stat))
    })
}
