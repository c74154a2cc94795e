//! Finding edits: in one file that is about to be replaced, or between two views of a git directory.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::files::Replaced;
use super::names::{self, HEAD, STASH};
use super::reflog::{self, STASH_LOG};
use super::refs::{self, Refs};
use super::reftable::{self, Stack};
use super::{Disk, Edit, Files, Item, Value, loose, packed, staged};
use crate::disk;

/// What a file is to git, by its name.
#[derive(PartialEq)]
enum Role {
    Loose,
    Packed,
    StashLog,
    Reftable,
    Index,
    SharedIndex,
}

impl Role {
    fn of(within: &Path) -> Option<Self> {
        let name = within.as_os_str().as_bytes();
        if name == HEAD || within.starts_with("refs") {
            Some(Self::Loose)
        } else if name == packed::FILE.as_bytes() {
            Some(Self::Packed)
        } else if name == STASH_LOG.as_bytes() {
            Some(Self::StashLog)
        } else if within.starts_with(reftable::DIRECTORY) {
            Some(Self::Reftable)
        } else if name == staged::FILE.as_bytes() {
            Some(Self::Index)
        } else if name.starts_with(b"sharedindex.") && !name.contains(&b'/') {
            Some(Self::SharedIndex)
        } else {
            None
        }
    }
}

/// Whether a path, relative to a git directory, is among those that refs, stashes and the index are kept in.
pub fn holds_state(within: &Path) -> bool {
    Role::of(within).is_some()
}

/// All the differences in one git directory between two views of its files.
pub fn edits_between(git: &Path, old: &dyn Files, new: &dyn Files) -> Vec<Edit> {
    let mut edits = differences(git, &refs::read(git, old), &refs::read(git, new));
    edits.extend(staged::differences(git, &staged::read(git, old), &staged::read(git, new)));
    edits
}

/// What would change if the file `git/within` got this content, or with `None` were removed.
pub fn edits_if_replaced(git: &Path, within: &Path, content: Option<&[u8]>) -> Vec<Edit> {
    let name = within.as_os_str().as_bytes();
    let Some(role) = Role::of(within).filter(|_| !name.ends_with(b".lock")) else {
        return Vec::new();
    };
    let path = git.join(within);
    let then = Replaced { path: &path, content };
    match role {
        Role::Index => {
            let new = staged::parse_or_empty(git, &Disk, content.map(Cow::Borrowed));
            staged::differences(git, &staged::read(git, &Disk), &new)
        }
        Role::SharedIndex => in_shared_index(git, name, &then),
        _ if refs::uses_reftable(git, &Disk) != (role == Role::Reftable) => Vec::new(),
        Role::Reftable => in_reftable(git, &then),
        Role::Loose if name == STASH => pushed_stash(git, content).into_iter().collect(),
        Role::Loose => in_loose(git, name, content).into_iter().collect(),
        Role::Packed => in_packed(git, content.unwrap_or_default()),
        Role::StashLog => {
            let stashes = |text: &[u8]| reflog::stashes(&reflog::parse(text));
            let old = stashes(&Disk.read(&path).unwrap_or_default());
            differences(git, &old, &stashes(content.unwrap_or_default()))
        }
    }
}

fn differences(git: &Path, old: &Refs, new: &Refs) -> Vec<Edit> {
    let changed =
        old.iter().filter(|(item, value)| new.get(item) != Some(value)).map(|(item, _)| item);
    let added = new.keys().filter(|item| !old.contains_key(item));
    let items =
        changed.chain(added).filter(|item| !matches!(item, Item::Ref(name) if name == STASH));
    items
        .map(|item| Edit::new(git, item.clone(), old.get(item).cloned(), new.get(item).cloned()))
        .collect()
}

fn in_loose(git: &Path, name: &[u8], content: Option<&[u8]>) -> Option<Edit> {
    if !names::is_valid(name) {
        return None;
    }
    let text = Disk.read(&git.join(names::as_path(name)));
    let before = refs::loose_or_packed(git, name, text.as_deref());
    let after = refs::loose_or_packed(git, name, content);
    (before != after).then(|| Edit::new(git, Item::Ref(name.to_vec()), before, after))
}

/// Git has appended a new stash to the log by the time that it moves the ref. When it drops one, it also moves
/// the ref, but the log's last entry then does not start from where the ref is.
fn pushed_stash(git: &Path, content: Option<&[u8]>) -> Option<Edit> {
    let moved = in_loose(git, STASH, content)?;
    let log = reflog::parse(&Disk.read(&git.join(STASH_LOG))?);
    let (last, earlier) = log.split_last()?;
    let old = (!loose::is_null(&last.old)).then(|| Value::Id(last.old.clone()));
    let is_new = earlier.iter().all(|entry| entry.new != last.new);
    if !is_new || moved.before != old || moved.after != Some(Value::Id(last.new.clone())) {
        return None;
    }
    let item = Item::Stash(last.new.clone());
    let stash = reflog::stashes(&log).remove(&item);
    Some(Edit::new(git, item, None, stash))
}

fn in_packed(git: &Path, content: &[u8]) -> Vec<Edit> {
    let old = refs::in_packed(&Disk.read(&git.join(packed::FILE)).unwrap_or_default());
    let has_own_file = |name: &[u8]| {
        let stat = disk::stat(&git.join(names::as_path(name)));
        stat.is_ok_and(|stat| disk::kind(&stat).is_file())
    };
    let mut edits = differences(git, &old, &refs::in_packed(content));
    edits.retain(|edit| !matches!(&edit.item, Item::Ref(name) if has_own_file(name)));
    edits
}

/// Git writes a shared file before the index that names it, and removes it long after.
fn in_shared_index(git: &Path, name: &[u8], then: &Replaced<'_>) -> Vec<Edit> {
    let id = name.strip_prefix(b"sharedindex.").and_then(loose::parse_id);
    let index = Disk.read(&git.join(staged::FILE)).unwrap_or_default();
    if !id.is_some_and(|id| index.windows(id.len()).any(|bytes| bytes == id)) {
        return Vec::new();
    }
    staged::differences(git, &staged::read(git, &Disk), &staged::read(git, then))
}

fn in_reftable(git: &Path, then: &Replaced<'_>) -> Vec<Edit> {
    let list = git.join(reftable::LIST);
    let old_list = Disk.read(&list).unwrap_or_default();
    let new_list = then.read(&list).unwrap_or_default();
    let is_replaced = |table: &OsStr| git.join(reftable::DIRECTORY).join(table) == then.path;

    // Only a ref that is in a table after the two lists' common start can differ.
    let pairs = reftable::listed(&old_list).zip(reftable::listed(&new_list));
    let same = pairs.take_while(|(old, new)| old == new && !is_replaced(old)).count();
    let mentioned_after = |list: &[u8], files: &dyn Files| {
        let rest: Vec<_> = reftable::listed(list).skip(same).map(OsStrExt::as_bytes).collect();
        Stack::of(git, files, &rest.join(&b'\n')).mentioned()
    };
    let mut mentioned: BTreeSet<_> = mentioned_after(&old_list, &Disk);
    mentioned.extend(mentioned_after(&new_list, then));
    if mentioned.is_empty() {
        return Vec::new();
    }
    let state = |list: &[u8], files: &dyn Files| {
        let stack = Stack::of(git, files, list);
        let mut refs = stack.refs(|name| mentioned.contains(name));
        if mentioned.contains(STASH) {
            refs.extend(reflog::stashes(&stack.stash_log()));
        }
        refs
    };
    differences(git, &state(&old_list, &Disk), &state(&new_list, then))
}
