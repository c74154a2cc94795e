//! A repository that stays is taken back by ref and by index entry, never by putting its files back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::UndoRequest;
use crate::git::state::{self, Disk, Files, Request, Reversal};
use crate::snapshot::Entry;
use crate::store::{Record, Store};
use crate::work::{Author, Edit, GitEdit, SnapshotFiles, Work};

/// Git only ever adds to these, and somebody else's commit may need anything in them.
const OBJECTS: [&str; 2] = ["objects", "lfs"];

/// Whether a file of a repository that stays is not restored. `first` is its first edit to take back.
pub fn is_left_as_it_is(within: &Path, first: &Edit, now: &Option<Entry>) -> bool {
    let is_missing = first.before.is_some() && now.is_none();
    let is_directory = first.before.as_ref().is_some_and(Entry::is_dir);
    if OBJECTS.iter().any(|objects| within.starts_with(objects)) {
        // These are rewritten along with the packs that they describe.
        let is_derived = within.starts_with("objects/info") && !within.ends_with("alternates")
            || within
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"multi-pack-index"));
        first.before.is_none() || (is_derived && !is_directory)
    } else if within.starts_with("logs") {
        !is_missing || state::holds_state(within)
    } else if within.extension().is_some_and(|ending| ending == "lock") {
        // One that a killed git left goes, and none comes back.
        first.before.is_some()
    } else {
        (state::holds_state(within) || within == "refs" || within == "reftable")
            && !(is_missing && is_directory)
    }
}

/// `whole` are the git directories that come or go as files, of which some are `removed` by this undo.
#[expect(clippy::too_many_arguments, reason = "all of a plan's inputs")]
pub fn plan(
    store: &Store,
    record: &Record,
    work: &Work,
    request: &UndoRequest,
    first_step: usize,
    whole: &BTreeSet<PathBuf>,
    is_removed: &dyn Fn(&Path) -> bool,
    undo_id: &str,
) -> Reversal {
    let is_whole = |git: &Path| git.ancestors().any(|above| whole.contains(above));
    let is_named =
        |git: &Path| request.names(git) || request.paths.iter().any(|named| named.starts_with(git));
    let is_taken = |it: &&GitEdit| {
        let git = it.edit.directory();
        request.takes(it.author) && it.step >= first_step && !is_whole(git) && is_named(git)
    };
    let taken: Vec<_> = work.git.iter().filter(is_taken).collect();
    if taken.is_empty() {
        return Reversal::default();
    }
    let are_the_runs = taken.iter().all(|it| it.author == Author::Run);
    let [before, after] =
        [&record.before, &record.after].map(|side| SnapshotFiles::new(&store.pack, side));
    let mut edits: Vec<_> = taken.iter().map(|it| it.edit.clone()).collect();
    if !are_the_runs && first_step == 0 && work.git.iter().all(|it| request.takes(it.author)) {
        // The order between the run's edits and the others' is not known, but where it all began and ended is.
        let directories: BTreeSet<_> = taken.iter().map(|it| it.edit.directory()).collect();
        edits = directories
            .into_iter()
            .flat_map(|git| state::edits_between(git, &before, &after))
            .collect();
    }
    // A worktree that goes must not keep the branch that it is on.
    let worktrees = whole
        .iter()
        .filter(|git| is_removed(git) && git.parent().is_some_and(|it| it.ends_with("worktrees")));
    edits.extend(worktrees.flat_map(|git| state::edits_between(git, &Without(git), &Disk)));

    let start = (!record.before.roots.is_empty()).then_some(&before as &dyn Files);
    let mut reversal =
        state::plan(&Request { edits: &edits, are_the_runs, force: request.force, start, undo_id });
    reversal.edits.retain(|edit| !is_whole(edit.directory()));
    reversal.kept.retain(|(git, ..)| !is_whole(git));
    reversal
}

/// The disk, but for one directory.
struct Without<'a>(&'a Path);

impl Files for Without<'_> {
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        Disk.read(path).filter(|_| !path.starts_with(self.0))
    }

    fn names(&self, directory: &Path) -> Vec<std::ffi::OsString> {
        if directory.starts_with(self.0) { Vec::new() } else { Disk.names(directory) }
    }
}
