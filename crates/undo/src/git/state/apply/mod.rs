//! Making edits, in an order in which every step leaves a repository that git can read.

mod directory;
mod files;
mod index;
mod lock;
mod marks;
mod reftable;
mod stash;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use self::directory::GitDirectory;
use self::files::FilesWriter;
pub use self::marks::{mark_index, mark_next_index, point_entry_at};
use self::reftable::ReftableWriter;
use super::names::{self, KEPT, STASH, spoken};
use super::reflog::Move;
use super::repository::{Repository, by_repository};
use super::{Disk, Edit, Item, Value, refs};
use crate::disk;
use crate::git::objects::Objects;

/// What may be spent on checking that objects exist. After that they are taken to.
const CHECK_BUDGET: usize = 64 << 20;

/// The git directory, the item's name, and why it was not changed.
type Failure = (PathBuf, String, io::Error);

/// The edits that were not made, each with the reason.
type Refused<'e> = Vec<(&'e Edit, io::Error)>;

/// One backend's way to change refs and stashes.
trait RefWriter {
    fn set_ref(&mut self, name: &[u8], edit: &Edit, objects: &mut Objects<'_>) -> io::Result<()>;
    fn delete_refs<'e>(&mut self, edits: &[(&'e [u8], &'e Edit)]) -> Refused<'e>;
    fn change_stashes<'e>(&mut self, edits: &[&'e Edit]) -> io::Result<Refused<'e>>;
    fn log_head(&mut self, entry: &Move);
    /// Makes the changes that the backend has held back.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// In the order in which they are taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// Making the refs that keep commits reachable.
    Keep,
    /// Deleting refs that have the name of a new one's directory, or lie beneath it.
    MakeRoom,
    Set,
    Head,
    Stash,
    Delete,
}

/// Makes each edit under git's own locks, if its item still has `before`. One that has `after` already is
/// done. Returns what was not changed: its git directory, its name such as "branch main", and why.
pub fn apply(edits: &[Edit]) -> Vec<(PathBuf, String, io::Error)> {
    let mut failures = Vec::new();
    for (common, edits) in by_repository(edits) {
        let mut budget = CHECK_BUDGET;
        let mut objects = Objects::open(common, &mut budget);
        let (staged, of_refs): (Vec<_>, Vec<_>) =
            edits.into_iter().partition(|edit| matches!(edit.item, Item::Staged(_)));
        if !of_refs.is_empty() {
            failures.extend(change_refs(common, &of_refs, &mut objects));
        }
        for (git, edits) in by_directory(staged) {
            let changed = GitDirectory::open(git)
                .and_then(|directory| index::change(&directory, &edits, &mut objects));
            failures.extend(index::failures(
                git,
                changed.unwrap_or_else(|error| refuse_all(&edits, &error)),
            ));
        }
    }
    failures
}

/// Removes the locks that a killed [`apply`] left in a git directory, and no others.
/// [`apply`] does this itself wherever it has an edit to make.
pub fn clear_locks(git: &Path) -> io::Result<()> {
    GitDirectory::open(git).map(drop)
}

fn by_directory<'e>(
    edits: impl IntoIterator<Item = &'e Edit>,
) -> BTreeMap<&'e Path, Vec<&'e Edit>> {
    let mut directories: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for edit in edits {
        directories.entry(edit.directory()).or_default().push(edit);
    }
    directories
}

fn change_refs(common: &Path, edits: &[&Edit], objects: &mut Objects<'_>) -> Vec<Failure> {
    let mut opened = Vec::new();
    let mut refused = Refused::new();
    // The common directory sorts first, so its branches are there before a worktree goes to one.
    for (git, edits) in by_directory(edits.iter().copied()) {
        match GitDirectory::open(git) {
            Ok(directory) => opened.push((directory, edits)),
            Err(error) => refused.extend(refuse_all(&edits, &error)),
        }
    }
    let before = Repository::read_only(
        common,
        opened.iter().map(|(directory, _)| directory.path.clone()),
        &Disk,
    );
    let mut progress = Progress { after: before.clone(), refused, objects };
    let mut writers = Vec::new();
    for (directory, edits) in &opened {
        match writer_for(directory) {
            Ok(writer) => writers.push((directory, writer, steps(edits), edits)),
            Err(error) => progress.refused.extend(refuse_all(edits, &error)),
        }
    }
    for step in [Step::Keep, Step::MakeRoom, Step::Set, Step::Head, Step::Stash, Step::Delete] {
        for (_, writer, steps, _) in &mut writers {
            progress.take(step, steps.remove(&step).unwrap_or_default(), writer.as_mut());
        }
    }

    let Progress { after, mut refused, .. } = progress;
    let mut is_broken_off = false;
    for (directory, mut writer, _, edits) in writers {
        let git = directory.path.as_path();
        let old = before.head_commit(git);
        let new = after.head_commit(git);
        let has_moved = old != new || before.branch_of(git) != after.branch_of(git);
        if let Some(entry) = Move::of_undo(old, new).filter(|_| has_moved && new.is_some()) {
            writer.log_head(&entry);
        }
        let finished = if is_broken_off { Err(waits()) } else { writer.finish() };
        if let Err(error) = finished {
            is_broken_off |= git == common;
            refused.retain(|(edit, _)| edit.directory() != git);
            refused.extend(refuse_all(edits, &error));
        }
    }
    refused
        .into_iter()
        .map(|(edit, error)| (edit.directory().to_owned(), spoken(&edit.item), error))
        .collect()
}

fn writer_for(directory: &GitDirectory) -> io::Result<Box<dyn RefWriter + '_>> {
    if refs::uses_reftable(&directory.path, &Disk) {
        Ok(Box::new(ReftableWriter::new(directory)?))
    } else {
        Ok(Box::new(FilesWriter::new(directory)))
    }
}

fn is_keeping(edit: &Edit) -> bool {
    edit.before.is_none()
        && matches!(&edit.item, Item::Ref(name) if name.starts_with(KEPT.as_bytes()))
}

fn steps<'e>(edits: &[&'e Edit]) -> BTreeMap<Step, Vec<&'e Edit>> {
    let new = edits.iter().filter(|edit| edit.before.is_none());
    let new: BTreeMap<_, _> = new.map(|edit| (edit.item.clone(), ())).collect();
    let mut steps: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for edit in edits {
        let step = match (&edit.item, &edit.after) {
            (Item::Ref(name), None) if refs::has_clash(&new, name) => Step::MakeRoom,
            (Item::Ref(_), None) => Step::Delete,
            (Item::Ref(_), _) if is_keeping(edit) => Step::Keep,
            (Item::Ref(_), _) if edit.item.is_head() => Step::Head,
            (Item::Ref(_), _) => Step::Set,
            _ => Step::Stash,
        };
        steps.entry(step).or_default().push(*edit);
    }
    steps
}

/// How far the edits to one repository's refs have come.
struct Progress<'e, 'o, 'b> {
    /// The refs, with the edits so far.
    after: Repository,
    refused: Refused<'e>,
    objects: &'o mut Objects<'b>,
}

impl<'e> Progress<'e, '_, '_> {
    fn take(&mut self, step: Step, edits: Vec<&'e Edit>, writer: &mut dyn RefWriter) {
        let failed: BTreeSet<_> = self.refused.iter().map(|(edit, _)| &edit.item).collect();
        let lacks_keeper = self.refused.iter().any(|(edit, _)| is_keeping(edit));
        // What failed may be the ref that was to reach a deleted one's commits, or a `HEAD` that is on it.
        let must_wait = lacks_keeper || (step == Step::Delete && !failed.is_empty());
        let mut refused = Refused::new();
        let mut ready = Vec::new();
        for edit in edits {
            let is_gone =
                edit.item.tip(edit.after.as_ref()).is_some_and(|id| self.objects.lacks(id));
            let lacks_branch = matches!(&edit.after, Some(Value::Symbolic(name)) if failed.contains(&Item::Ref(name.clone())));
            if !is_well_formed(edit) {
                refused.push((edit, malformed()));
            } else if must_wait || lacks_branch {
                refused.push((edit, waits()));
            } else if !is_gone {
                ready.push(edit);
            } else if step != Step::Keep {
                refused.push((edit, pruned()));
            }
        }

        let named = ready.iter().filter_map(|edit| match &edit.item {
            Item::Ref(name) => Some((name.as_slice(), *edit)),
            Item::Stash(_) | Item::Staged(_) => None,
        });
        match step {
            _ if ready.is_empty() => {}
            Step::MakeRoom | Step::Delete => {
                refused.extend(writer.delete_refs(&named.collect::<Vec<_>>()))
            }
            Step::Stash => {
                refused.extend(
                    writer
                        .change_stashes(&ready)
                        .unwrap_or_else(|error| refuse_all(&ready, &error)),
                );
            }
            Step::Keep | Step::Set | Step::Head => {
                for (name, edit) in named {
                    refused.extend(
                        writer.set_ref(name, edit, self.objects).err().map(|error| (edit, error)),
                    );
                }
            }
        }
        let failed: BTreeSet<_> = refused.iter().map(|(edit, _)| &edit.item).collect();
        for edit in ready.iter().filter(|edit| !failed.contains(&edit.item)) {
            self.after.set(edit.directory(), &edit.item, edit.after.as_ref());
        }
        self.refused.extend(refused);
    }
}

fn is_well_formed(edit: &Edit) -> bool {
    let is_id = |id: &[u8]| matches!(id.len(), 20 | 32);
    match (&edit.item, &edit.after) {
        (Item::Ref(name), _) if !names::is_valid(name) || name == STASH => false,
        (Item::Ref(_), None) => true,
        (Item::Ref(_), Some(Value::Id(id))) | (Item::Stash(id), None | Some(Value::Stash(_))) => {
            is_id(id)
        }
        (Item::Ref(_), Some(Value::Symbolic(target))) => names::is_valid(target),
        _ => false,
    }
}

/// Whether an edit is still to be made, given the value that its item has under the lock.
fn is_due(edit: &Edit, now: Option<&Value>) -> io::Result<bool> {
    if now == edit.after.as_ref() {
        Ok(false)
    } else if now == edit.before.as_ref() {
        Ok(true)
    } else {
        Err(io::Error::other("it changed while the undo was under way; undo again for a new plan"))
    }
}

/// The log's entry for an edit of a ref other than `HEAD`.
fn move_of(edit: &Edit) -> Option<Move> {
    let new = edit.item.tip(edit.after.as_ref()).filter(|_| !edit.item.is_head())?;
    Move::of_undo(edit.item.tip(edit.before.as_ref()), Some(new))
}

/// Where a whole git directory is gone, what was to be deleted from it is gone too.
fn refuse_all<'e>(edits: &[&'e Edit], error: &io::Error) -> Refused<'e> {
    let is_gone = |edit: &Edit| disk::is_absent(error) && disk::stat(edit.directory()).is_err();
    let left = edits.iter().filter(|edit| edit.after.is_some() || !is_gone(edit));
    left.map(|edit| (*edit, copy_of(error))).collect()
}

fn copy_of(error: &io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(number) => io::Error::from_raw_os_error(number),
        None => io::Error::new(error.kind(), error.to_string()),
    }
}

fn waits() -> io::Error {
    io::Error::other("it depends on a ref that could not be changed; undo again once that can be")
}

fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "git would not accept its name or its value")
}

fn pruned() -> io::Error {
    io::Error::other(
        "git no longer has the object that it named; fetch that from another copy, and undo again",
    )
}

fn clashes() -> io::Error {
    io::Error::other(
        "its name clashes with another's, as a file's would with a directory's; rename that one, and undo again",
    )
}
