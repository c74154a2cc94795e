//! Taking a run back.

mod apply;
mod git;
mod merge;
mod moved_trees;
mod plan;
mod sets;
mod version;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

pub use apply::{Source, apply};
pub use merge::MOST_MERGED;
pub use plan::Plan;

use crate::git::state;
use crate::snapshot::{self, Change, Entry, Snapshot};
use crate::store::{Record, RecordKind, Store};
use crate::work::{Author, Edit, GitEdit, Work};
use crate::{Error, Project, Result, clock, disk, show};
use apply::{ContentSources, Links};
use version::CurrentFile;

/// What the user wants taken back.
#[derive(Clone, Debug, Default)]
pub struct UndoRequest {
    /// The start of a run's or an undo's id. The default is the latest run.
    pub run: Option<String>,
    /// Take back the latest undo instead.
    pub redo: bool,
    /// Go back only to this step.
    pub step: Option<usize>,
    /// Only what is at or beneath these resolved paths.
    pub paths: Vec<PathBuf>,
    /// Also what others changed during the run.
    pub all: bool,
    /// Also where somebody's later change to the same file is in the way.
    pub force: bool,
    /// Also remove what the run wrote and no snapshot holds.
    pub clean: bool,
}

impl UndoRequest {
    fn takes(&self, author: Author) -> bool {
        self.all || author != Author::Others
    }

    fn names(&self, path: &Path) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|named| path.starts_with(named))
    }
}

impl Project {
    /// Carries out a plan. It is put on record first, so if it is killed, the next plan finishes the job.
    /// Returns what could not be put back, and why. Both are safe to show.
    pub fn undo(&self, plan: &Plan) -> Result<Vec<(String, String)>> {
        let mut store = self.open_store()?;
        if store.catalog.pruned != plan.pruned {
            return Err(Error::StalePlan);
        }
        let undone = self.find(&store, Some(&plan.run.id))?;
        let changes = plan.diff.changes();
        let mut record = self.put_on_record(&mut store, plan)?;

        let large = self.large_files();
        let sources = ContentSources {
            pack: &store.pack,
            large: &large,
            large_from: self.limits.copied_ahead(),
            may_discard: plan.discards,
            links: other_names(&store, &undone.before, changes)?.into(),
        };
        let failures = apply(changes, &Source::Store(sources), &*self.screen);
        let is_damage =
            |error: &std::io::Error| error.get_ref().is_some_and(|cause| cause.is::<Error>());
        if failures.iter().any(|(_, error)| is_damage(error)) {
            store.distrust();
        }
        let mut failures: Vec<_> =
            failures.into_iter().map(|(path, error)| (self.name(&path), error)).collect();
        for git in &plan.git_directories {
            let _ = state::clear_locks(git);
        }
        for (git, what, error) in state::apply(&plan.git) {
            failures.push((show::git_name(self, &git, &what), error));
        }

        // On a full disk it is to be run again, as one that was killed is.
        if !failures.iter().any(|(_, error)| disk::is_out_of_room(error)) {
            record.crashed = false;
            record.ended = clock::now();
            store.pop_finished()?;
            store.close(&record)?;
        }
        Ok(failures.into_iter().map(|(name, error)| (name, error.to_string())).collect())
    }

    /// Records a plan as an undo that was cut off. An earlier try at it becomes part of it.
    fn put_on_record(&self, store: &mut Store, plan: &Plan) -> Result<Record> {
        let kind = RecordKind::Undo(plan.run.id.clone());
        let newest = store.finished().next().transpose()?.map(|(_, newest)| newest);
        let mut work = Work::default();
        if let Some(earlier) = newest.filter(|newest| newest.crashed && newest.kind == kind) {
            work = Work::of(store, &earlier)?;
            store.pop_finished()?;
            for edit in &work.files {
                let draft = edit.path.file_name().map(disk::draft_of).unwrap_or_default();
                let _ = disk::remove(&edit.path.with_file_name(draft));
            }
        }
        let mut files: BTreeMap<_, _> =
            work.files.into_iter().map(|edit| (edit.path.0.clone(), edit)).collect();
        for Change { path, old, new } in plan.diff.changes() {
            let before = files.remove(path).map_or_else(|| old.clone(), |earlier| earlier.before);
            files.insert(path.clone(), Edit::new(path, before, new.clone(), Author::Run));
        }
        // The modes that will be lent for an instant.
        let directories: BTreeSet<_> =
            plan.diff.changes().iter().filter_map(|change| change.path.parent()).collect();
        for directory in directories {
            if let Some(locked) = CurrentFile::at(directory)?
                .entry
                .filter(|it| it.is_dir() && it.mode & 0o700 != 0o700)
            {
                let unchanged =
                    Edit::new(directory, Some(locked.clone()), Some(locked), Author::Run);
                files.entry(directory.to_owned()).or_insert(unchanged);
            }
        }
        work.files = files.into_values().collect();
        let edits = work.git.into_iter().map(|it| it.edit).chain(plan.git.iter().cloned());
        let edits = state::net(&edits.collect::<Vec<_>>());
        work.git =
            edits.into_iter().map(|edit| GitEdit { edit, author: Author::Run, step: 0 }).collect();
        work.git_directories.extend(plan.git_directories.iter().map(Into::into));

        let begun = Record::begin(
            plan.id.clone(),
            kind,
            format!("undo {}", plan.run.id),
            Snapshot::default(),
        );
        let record = Record {
            crashed: true,
            ended: clock::now(),
            work: Some(store.put_work(&work)?),
            ..begun
        };
        store.close(&record)?;
        Ok(record)
    }
}

/// For each file to restore that had several names, one of those that is still as it was.
fn other_names(store: &Store, start: &Snapshot, changes: &[Change]) -> Result<Links> {
    let wanted: BTreeSet<_> =
        changes.iter().filter_map(|change| apply::link_key(change.new.as_ref()?)).collect();
    let mut links = HashMap::new();
    for (root, entry) in start.roots.iter().filter(|_| !wanted.is_empty()) {
        let is_wanted =
            |entry: &Entry| apply::link_key(entry).is_some_and(|key| wanted.contains(&key));
        for (path, entry) in snapshot::contents(&store.pack, root, entry, is_wanted)? {
            let is_changing = changes.binary_search_by(|change| change.path.cmp(&path)).is_ok();
            let is_intact = || {
                let Ok((dir, name)) = disk::Dir::holding(&path) else { return false };
                Entry::on_disk(&dir, name)
                    .ok()
                    .flatten()
                    .is_some_and(|now| entry.is_still(&now, &dir, name))
            };
            if let Some(key) = apply::link_key(&entry).filter(|key| !links.contains_key(key))
                && !is_changing
                && is_intact()
            {
                links.insert(key, path);
            }
        }
    }
    Ok(links)
}
