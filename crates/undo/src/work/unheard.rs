//! The work of a run that has only snapshots.

use std::path::Path;

use super::{Author, Edit, GitEdit, SnapshotFiles, Work};
use crate::Result;
use crate::git::state::Item;
use crate::git::{Checkout, state};
use crate::snapshot::{self, Change};
use crate::store::{Record, Step, Store};

pub(super) fn work_of(store: &Store, record: &Record) -> Result<Work> {
    let pack = &store.pack;
    let mut steps = record.steps(pack).map(|step| Ok(step?.1)).collect::<Result<Vec<_>>>()?;
    steps.reverse();
    let is_dropped = |step: &&Step| step.snapshot.roots.is_empty();
    let mut work =
        Work { dropped_steps: steps.iter().take_while(is_dropped).count(), ..Work::default() };

    let mut moments = vec![(0, &record.before, &[][..])];
    let kept_steps = (1..).zip(&steps).skip(work.dropped_steps);
    moments.extend(
        kept_steps.map(|(number, step)| (number, &step.snapshot, step.unreviewed.as_slice())),
    );
    let ends = moments.iter().skip(1).map(|(_, snapshot, _)| *snapshot).chain([&record.after]);
    let periods: Vec<_> = moments.iter().zip(ends).collect();

    for ((step, start, unreviewed), end) in &periods {
        for change in snapshot::changes(pack, start, end)? {
            let author = author_of(record, &change);
            let is_before_unreviewed = unreviewed.iter().any(|held| held.0 == change.path);
            let edit = Edit::new(&change.path, change.old, change.new, author);
            work.files.push(Edit { step: *step, is_before_unreviewed, ..edit });
        }
    }
    let views = moments.iter().map(|(_, snapshot, _)| *snapshot).chain([&record.after]);
    let views: Vec<_> = views.map(|snapshot| SnapshotFiles::new(pack, snapshot)).collect();
    work.sort(|path| Ok(views.iter().any(|view| view.is_git_directory(path))))?;

    for (((step, ..), _), [start, end]) in periods.iter().zip(views.array_windows()) {
        for git in &work.git_directories {
            let of_step = work.files.iter().filter(|edit| edit.step == *step);
            let mut of_state = of_step
                .filter(|edit| edit.path.strip_prefix(&git.0).is_ok_and(state::holds_state))
                .peekable();
            if of_state.peek().is_none() {
                continue;
            }
            let has_late_ref =
                of_state.any(|edit| edit.author == Author::Others && !edit.path.ends_with("index"));
            let author = if has_late_ref { Author::Others } else { author_in(record) };
            let edits = state::edits_between(git, start, end).into_iter();
            work.git.extend(edits.map(|edit| GitEdit { edit, author, step: *step }));
        }
    }
    if record.undoes().is_none() {
        leave_other_checkouts(&mut work, &store.workspace);
    }
    Ok(work)
}

/// A run cannot see another checkout of its repository, so what happened there is somebody else's doing.
fn leave_other_checkouts(work: &mut Work, workspace: &Path) {
    const OWN_FILES: [&str; 6] =
        ["HEAD", "index", "rebase-apply", "rebase-merge", "sequencer", "logs/HEAD"];
    let Ok(Some(checkout)) = Checkout::of(workspace, &[]) else { return };
    for git in checkout.of_other_checkouts(workspace) {
        let branch = state::head_branch(&git);
        let is_its_item = |edit: &state::Edit| match &edit.item {
            Item::Ref(name) if name.starts_with(b"refs/") => Some(&edit.item) == branch.as_ref(),
            Item::Stash(_) => false,
            _ => edit.directory() == git,
        };
        let is_its_file = |within: &Path| {
            let is_note =
                |ending: &str| within.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes());
            git != checkout.common
                || OWN_FILES.iter().any(|own| within.starts_with(own))
                || (within.iter().count() == 1
                    && ["_HEAD", "MSG", "_MODE"].into_iter().any(is_note))
        };
        for it in work.git.iter_mut().filter(|it| is_its_item(&it.edit)) {
            it.author = Author::Others;
        }
        for edit in &mut work.files {
            if edit.path.strip_prefix(&git).is_ok_and(is_its_file) {
                edit.author = Author::Others;
            }
        }
    }
}

/// An undo takes an instant, so what changed in it is its own.
fn author_in(record: &Record) -> Author {
    if record.undoes().is_some() && !record.crashed { Author::Run } else { Author::Unknown }
}

/// After a crash the last snapshot came late, but a file's change time still tells that the run was over.
fn author_of(record: &Record, change: &Change) -> Author {
    let is_late = change.new.as_ref().is_some_and(|new| new.is_later_than(record.ended));
    if record.crashed && is_late && !record.landed.contains(change.path.as_path()) {
        Author::Others
    } else {
        author_in(record)
    }
}
