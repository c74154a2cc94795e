//! Changing refs in the reftable backend: all changes go into one new table, which git sees at once.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::directory::GitDirectory;
use super::lock::Lock;
use super::{RefWriter, Refused, clashes, is_due, malformed, move_of, stash};
use crate::git::objects::{Id, Objects, fields};
use crate::git::state::names::{self, HEAD, STASH};
use crate::git::state::reflog::Move;
use crate::git::state::refs::{self, Refs};
use crate::git::state::reftable::{DIRECTORY, LIST, NewTable, Stack};
use crate::git::state::{Disk, Edit, Item, Value};

const MAX_TAG_DEPTH: usize = 16;
/// Leaves room for as many updates as one table could need.
const MAX_UPDATE: u64 = u64::MAX / 2;

pub struct ReftableWriter<'d> {
    directory: &'d GitDirectory,
    lock: Lock<'d>,
    stack: Stack,
    /// With the changes so far.
    refs: Refs,
    table: NewTable,
}

impl<'d> ReftableWriter<'d> {
    pub fn new(directory: &'d GitDirectory) -> io::Result<Self> {
        let lock = Lock::take(directory, LIST)?;
        let stack = Stack::read(&directory.path, &Disk);
        if stack.is_cut_short || stack.last_update() > MAX_UPDATE {
            return Err(io::Error::other(
                "its tables of refs are damaged or too many; run `git pack-refs`, and undo again",
            ));
        }
        let id_length = stack.id_length().unwrap_or_else(|| {
            let format = refs::extension(&directory.path, &Disk, "objectformat");
            if format.is_some_and(|format| format == b"sha256") { 32 } else { 20 }
        });
        let table = NewTable::new(id_length, stack.last_update() + 1);
        Ok(Self { directory, lock, refs: stack.refs(|_| true), stack, table })
    }

    fn log(&mut self, name: &[u8], entry: &Move) {
        if entry.old.len() == self.table.id_length && entry.new.len() == self.table.id_length {
            self.table.set_log(name, self.table.first_update, Some(entry));
        }
    }

    fn delete_logs(&mut self, names: &BTreeSet<&[u8]>) {
        for (name, update) in self.stack.logs(|name| names.contains(name)).into_keys() {
            self.table.set_log(&name, update, None);
        }
    }
}

/// What a tag leads to in the end. `None` for any other object.
fn peeled(id: &Id, objects: &mut Objects<'_>) -> Option<Id> {
    let mut named = |id: &Id| {
        fields(&objects.read("tag", id)?, b"object ").find(|named| named.len() == id.len())
    };
    let first = named(id);
    std::iter::successors(first, named).take(MAX_TAG_DEPTH).last()
}

impl RefWriter for ReftableWriter<'_> {
    fn set_ref(&mut self, name: &[u8], edit: &Edit, objects: &mut Objects<'_>) -> io::Result<()> {
        let id = edit.item.tip(edit.after.as_ref());
        let now = self.refs.get(&edit.item);
        if id.is_some_and(|id| id.len() != self.table.id_length) {
            return Err(malformed());
        }
        if !is_due(edit, now)? {
            return Ok(());
        }
        if now.is_none() && refs::has_clash(&self.refs, name) {
            return Err(clashes());
        }
        self.table.set_ref(
            name,
            edit.after.as_ref(),
            id.and_then(|id| peeled(id, objects)).as_deref(),
        );
        refs::set(&mut self.refs, edit.item.clone(), edit.after.clone());
        if let Some(entry) = move_of(edit).filter(|_| names::is_logged(name)) {
            self.log(name, &entry);
        }
        Ok(())
    }

    fn delete_refs<'e>(&mut self, edits: &[(&'e [u8], &'e Edit)]) -> Refused<'e> {
        let mut refused = Refused::new();
        let mut deleted = BTreeSet::new();
        for (name, edit) in edits {
            match is_due(edit, self.refs.get(&edit.item)) {
                Ok(true) => {
                    self.table.set_ref(name, None, None);
                    self.refs.remove(&edit.item);
                    deleted.insert(*name);
                }
                Ok(false) => {}
                Err(error) => refused.push((*edit, error)),
            }
        }
        self.delete_logs(&deleted);
        refused
    }

    /// An entry's place is the number of its update, so the whole log is written again under new numbers.
    fn change_stashes<'e>(&mut self, edits: &[&'e Edit]) -> io::Result<Refused<'e>> {
        let mut log = self.stack.stash_log();
        let refused = stash::change(&mut log, edits);
        if log.iter().any(|entry| entry.new.len() != self.table.id_length) {
            return Err(malformed());
        }
        if refused.len() < edits.len() {
            self.delete_logs(&BTreeSet::from([STASH]));
            for (update, entry) in (self.table.first_update..).zip(&log) {
                self.table.set_log(STASH, update, Some(entry));
            }
            let newest = log.last().map(|newest| Value::Id(newest.new.clone()));
            self.table.set_ref(STASH, newest.as_ref(), None);
        }
        Ok(refused)
    }

    fn log_head(&mut self, entry: &Move) {
        if self.refs.contains_key(&Item::head()) {
            self.log(HEAD, entry);
        }
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        if self.table.is_empty() {
            return Ok(());
        }
        let too_many = || {
            io::Error::other("the changes to refs do not fit in one table; undo the run in steps")
        };
        let bytes = self.table.bytes().ok_or_else(too_many)?;
        let NewTable { first_update, last_update, .. } = self.table;
        let digest = hex::encode(Sha256::digest(&bytes));
        let name = format!("0x{first_update:012x}-0x{last_update:012x}-{digest:.8}.ref");
        let within = Path::new(DIRECTORY).join(&name);
        self.directory.put(&within, &bytes)?;

        let Self { directory, mut lock, stack, .. } = *self;
        let list = [stack.list.as_slice(), name.as_bytes(), b"\n"].concat();
        let listed = lock.write(&list).and_then(|()| lock.commit());
        listed.inspect_err(|_| _ = directory.remove(&within))
    }
}
