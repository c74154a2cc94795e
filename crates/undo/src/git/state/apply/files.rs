//! Changing refs in the files backend.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::directory::GitDirectory;
use super::lock::Lock;
use super::{RefWriter, Refused, clashes, is_due, malformed, move_of, refuse_all, stash};
use crate::disk;
use crate::git::objects::Objects;
use crate::git::state::names::{self, HEAD, STASH, as_path};
use crate::git::state::reflog::{self, Move, STASH_LOG};
use crate::git::state::refs::{self, Refs};
use crate::git::state::{Disk, Edit, Files, Item, Value, loose, packed};
use crate::git::{Index, MAX_REFS_BYTES};

/// How many refs are deleted with one rewriting of `packed-refs`. Each has two handles open meanwhile.
const DELETED_AT_ONCE: usize = 200;

pub struct FilesWriter<'d> {
    directory: &'d GitDirectory,
    /// The refs that there are, to tell which new names would clash.
    existing: Refs,
}

/// The content of a file that is about to be rewritten, which must not be taken for empty if it cannot be read.
fn read_or_empty(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    match disk::read(path, limit) {
        Err(error) if disk::is_absent(&error) => Ok(Vec::new()),
        read => read,
    }
}

impl<'d> FilesWriter<'d> {
    pub fn new(directory: &'d GitDirectory) -> Self {
        Self { directory, existing: refs::read(&directory.path, &Disk) }
    }

    /// Locks a ref, unless its edit has been made already.
    fn lock(&self, name: &[u8], edit: &Edit) -> io::Result<Option<Lock<'d>>> {
        let git = &self.directory.path;
        let lock = Lock::take(self.directory, as_path(name))?;
        let now = refs::loose_or_packed(git, name, Disk.read(&git.join(as_path(name))).as_deref());
        Ok(is_due(edit, now.as_ref())?.then_some(lock))
    }

    /// Removes a link or a broken ref that has the name of one of a new ref's directories.
    fn clear_the_way(&self, name: &[u8]) -> io::Result<()> {
        for above in names::directories_above(name).skip(1).map(as_path) {
            let path = self.directory.path.join(above);
            if Disk.read(&path).is_some_and(|text| loose::parse(&text).is_some()) {
                return Err(clashes());
            }
            self.directory.remove(above)?;
        }
        Ok(())
    }

    /// The file is replaced rather than appended to, since it could be another name for any file.
    /// A log that cannot be written is no reason to leave the ref where it is.
    fn log(&self, name: &[u8], entry: &Move) {
        let within = Path::new("logs").join(as_path(name));
        let exists = |within: &Path| disk::stat(&self.directory.path.join(within)).is_ok();
        if (exists(&within) || (names::is_logged(name) && exists("logs".as_ref())))
            && let Ok(mut text) = read_or_empty(&self.directory.path.join(&within), MAX_REFS_BYTES)
        {
            if text.last().is_some_and(|last| *last != b'\n') {
                text.push(b'\n');
            }
            text.extend(entry.line());
            let _ = self.directory.put(&within, &text);
        }
    }

    /// Deletes refs that are locked. They leave `packed-refs` first, or an older value would show through.
    fn delete_locked(&self, names: &BTreeSet<&[u8]>) -> io::Result<()> {
        let _lock = Lock::take(self.directory, packed::FILE)?;
        let text = read_or_empty(&self.directory.path.join(packed::FILE), Index::MAX_BYTES)?;
        let rest = packed::without(&text, |name| names.contains(name));
        if rest != text {
            self.directory.put(packed::FILE.as_ref(), &rest)?;
        }
        for name in names {
            if *name != STASH {
                self.directory.remove(&Path::new("logs").join(as_path(name)))?;
            }
            self.directory.remove(as_path(name))?;
        }
        Ok(())
    }
}

impl RefWriter for FilesWriter<'_> {
    fn set_ref(&mut self, name: &[u8], edit: &Edit, _: &mut Objects<'_>) -> io::Result<()> {
        let value = edit.after.as_ref().ok_or_else(malformed)?;
        if !self.existing.contains_key(&edit.item) {
            if refs::has_clash(&self.existing, name) {
                return Err(clashes());
            }
            self.clear_the_way(name)?;
        }
        let Some(mut lock) = self.lock(name, edit)? else { return Ok(()) };
        lock.write(&loose::text(value).ok_or_else(malformed)?)?;
        if let Some(entry) = move_of(edit) {
            self.log(name, &entry);
        }
        lock.commit()?;
        self.existing.insert(edit.item.clone(), value.clone());
        Ok(())
    }

    fn delete_refs<'e>(&mut self, edits: &[(&'e [u8], &'e Edit)]) -> Refused<'e> {
        let mut refused = Refused::new();
        for batch in edits.chunks(DELETED_AT_ONCE) {
            let mut locks = Vec::new();
            let mut names = BTreeSet::new();
            let mut due = Vec::new();
            for (name, edit) in
                batch.iter().filter(|(_, edit)| self.existing.contains_key(&edit.item))
            {
                match self.lock(name, edit) {
                    Ok(Some(lock)) => {
                        locks.push(lock);
                        names.insert(*name);
                        due.push(*edit);
                    }
                    Ok(None) => {}
                    Err(error) => refused.push((*edit, error)),
                }
            }
            if !due.is_empty() {
                match self.delete_locked(&names) {
                    Ok(()) => due.iter().for_each(|edit| _ = self.existing.remove(&edit.item)),
                    Err(error) => refused.extend(refuse_all(&due, &error)),
                }
            }
            drop(locks);
            for (name, _) in batch {
                // As git does, this leaves `refs/heads` and its like.
                self.directory.prune_above(as_path(name), 2);
                self.directory.prune_above(&Path::new("logs").join(as_path(name)), 3);
            }
        }
        refused
    }

    /// The log is written last. It is what a plan reads, so an undo that is killed before then starts over.
    fn change_stashes<'e>(&mut self, edits: &[&'e Edit]) -> io::Result<Refused<'e>> {
        let _lock = Lock::take(self.directory, as_path(STASH))?;
        let text = read_or_empty(&self.directory.path.join(STASH_LOG), MAX_REFS_BYTES)?;
        let mut log = reflog::parse(&text);
        let refused = stash::change(&mut log, edits);
        if refused.len() == edits.len() {
            return Ok(refused);
        }
        match log.last() {
            Some(newest) => {
                let mut log_lock = Lock::take(self.directory, STASH_LOG)?;
                log_lock.write(&log.iter().flat_map(Move::line).collect::<Vec<_>>())?;
                let text = loose::text(&Value::Id(newest.new.clone())).ok_or_else(malformed)?;
                self.directory.put(as_path(STASH), &text)?;
                log_lock.commit()?;
            }
            None => {
                self.delete_locked(&BTreeSet::from([STASH]))?;
                self.directory.remove(STASH_LOG.as_ref())?;
            }
        }
        Ok(refused)
    }

    fn log_head(&mut self, entry: &Move) {
        if self.existing.contains_key(&Item::head())
            && let Ok(_lock) = Lock::take(self.directory, as_path(HEAD))
        {
            self.log(HEAD, entry);
        }
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
