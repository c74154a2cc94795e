//! The end of a run, whether its own process sees to it or a later one does after a crash.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::slot::Slot;
use super::state::State;
use super::{Mode, Session};
use crate::clock::{self, SECOND};
use crate::format::AnyPath;
use crate::held::{Content, Findings, Survey, Suspect};
use crate::show::Diff;
use crate::snapshot::{self, Entry, Lookup, Place, Snapshot, Walk, are_alike};
use crate::store::{Landed, Note, Record, RecordKind, Store};
use crate::work::Work;
use crate::{Error, Project, Result, disk, lock};

/// A run that was cut off is taken to have ended this long after its last sign of life.
const ENDED_AFTER: i64 = SECOND;
/// A held file that changed up to this long after it is still judged as the run's.
const HELD_UNTIL: i64 = 60 * SECOND;

/// What a run left behind.
#[derive(Default)]
pub struct Report {
    /// `None` if it has no snapshots.
    pub diff: Option<Diff>,
    pub held: Vec<PathBuf>,
    /// What else the user should know.
    pub notes: Vec<String>,
    /// Why the run could have no first snapshot, and so was not let write.
    pub no_snapshot: Option<Error>,
    /// Why the run is left for a later command to close.
    pub unclosed: Option<Error>,
}

impl Session {
    /// Call it when no process of the run is left. Never fails, since the held files must be seen to in any case.
    pub fn finish(&self) -> Report {
        let mut is_finished = lock(&self.is_finished);
        self.stop_watching();
        if self.begun.get().is_none() || std::mem::replace(&mut is_finished, true) {
            return Report::default();
        }
        let Session { setup, slot, first, .. } = self;
        let has_unheard_way_in = self.roots().iter().any(|root| !root.is_dir())
            || lock(&self.state).has_private_changes();
        first.is_needed.fetch_or(has_unheard_way_in, Relaxed);
        let (was_read_only, no_snapshot) = first.end();
        let is_idle = self.is_heard && was_read_only && !first.is_needed.load(Relaxed);

        let tracker = first.tracker();
        let mut state = lock(&self.state);
        state.live.is_over = true;
        state.guard.tracker = tracker;
        let has_record = setup.mode != Mode::NoUndo && no_snapshot.is_none();
        let closing = Closing {
            project: &setup.project,
            slot,
            state: &mut state,
            has_record,
            last_seen: None,
            is_idle,
        };
        Report { no_snapshot, ..closing.run() }
    }

    pub(super) fn stop_watching(&self) {
        self.pause_watching();
        self.watches.close();
    }
}

pub(super) struct Closing<'a> {
    pub project: &'a Project,
    pub slot: &'a Slot,
    pub state: &'a mut State,
    pub has_record: bool,
    /// For a run that was cut off, its last sign of life.
    pub last_seen: Option<i64>,
    /// Whether it is certain that the run changed nothing.
    pub is_idle: bool,
}

impl Closing<'_> {
    /// The last moment at which a change can be the run's.
    fn until(&self, slack: i64) -> i64 {
        self.last_seen.map_or(i64::MAX, |seen| seen + slack)
    }

    pub fn run(mut self) -> Report {
        let project = self.project;
        let landed = self.last_seen.map(|_| self.state.untouched_since(self.until(ENDED_AFTER)));
        self.state.guard.full = None;
        // What the user did beside a preview that came to nothing is not the run's doing.
        let has_changed_nothing = self.is_idle || self.state.is_unapproved;
        if !has_changed_nothing {
            self.state.bring_in(project, self.until(ENDED_AFTER));
        }
        let tracker = self.state.guard.tracker.take();
        let notes = tracker.and_then(|tracker| self.state.guard.note(tracker.finish()));
        let store = self.has_record.then(|| Store::salvage(project));
        let mut store = store.and_then(|store| self.state.guard.note(store));
        let mut record =
            store.as_ref().and_then(|store| store.open_record(&self.state.guard.run)).cloned();

        let last = if has_changed_nothing {
            record.as_ref().map(|record| Ok(record.before.clone()))
        } else {
            self.sweep(store.as_mut().zip(record.as_mut()), notes.is_some())
        };
        let mut diff = None;
        if let (Some(store), Some(record), Some(last), None) =
            (&mut store, record, last, &self.state.guard.full)
        {
            let closed =
                last.and_then(|after| self.close(store, Record { after, ..record }, notes, landed));
            diff = self.state.guard.note(closed);
        }
        let unclosed = self.free_slot();
        Report {
            diff,
            held: std::mem::take(&mut self.state.guard.held).into_iter().collect(),
            notes: std::mem::take(&mut self.state.guard.notes).into_iter().collect(),
            no_snapshot: None,
            unclosed,
        }
    }

    /// Walks the roots and sees to the held files there. Returns the last snapshot, if the run is on record.
    fn sweep(
        &mut self,
        mut on_record: Option<(&mut Store, &mut Record)>,
        is_heard: bool,
    ) -> Option<Result<Snapshot>> {
        let project = self.project;
        let roots = self.state.roots();
        let leads = self.state.guard.baseline.leads.clone();
        let survey =
            Survey::new(project).for_held_files(&leads, None).since(self.state.guard.started);
        let mut walk = || -> (Option<Result<Snapshot>>, Findings) {
            let take = |(store, record): &mut (&mut Store, &mut Record)| {
                project
                    .snapshot_again(store, &survey, &record.before, is_heard)
                    .map(|(snapshot, _)| snapshot)
            };
            let snapshot = on_record.as_mut().map(take);
            if !matches!(snapshot, Some(Ok(_))) {
                survey.take();
                let _ = Walk::new(&survey, None).roots(&roots);
            }
            (snapshot, survey.take())
        };

        let (mut snapshot, findings) = walk();
        let until = self.until(HELD_UNTIL);
        self.state.guard.has_acted = false;
        self.state.sweep(project, &findings, until);
        for (draft, changed) in findings.drafts.iter().filter(|_| self.last_seen.is_some()) {
            self.state.guard.has_acted |= *changed <= until && disk::remove(draft).is_ok();
        }
        if self.state.guard.has_acted && snapshot.is_some() {
            snapshot = walk().0;
        }
        if let Some((_, record)) = on_record {
            record.rebuilt = findings.rebuilt.into_iter().map(AnyPath).collect();
        }
        snapshot
    }

    fn close(
        &mut self,
        store: &mut Store,
        mut record: Record,
        notes: Option<Vec<Note>>,
        landed: Option<Landed>,
    ) -> Result<Diff> {
        record.ended = self.until(ENDED_AFTER).min(clock::now());
        record.crashed = self.last_seen.is_some();
        if let Some(landed) = landed {
            record.landed = self.with_layers(landed, store, &record)?;
        }
        let work = match notes {
            Some(notes) => {
                let work = self.work_from(notes, store, &mut record)?;
                record.work = Some(store.put_work(&work)?);
                work
            }
            None => Work::of(store, &record)?,
        };
        store.close(&record)?;
        let pruned = store.prune_if_due(self.project.limits.max_store);
        self.state.guard.notes.extend(pruned.unwrap_or_else(|error| Some(error.to_string())));
        Ok(Diff::of_work(self.project, store.reader()?, &record, &work, 0, false))
    }

    fn work_from(
        &mut self,
        mut notes: Vec<Note>,
        store: &Store,
        record: &mut Record,
    ) -> Result<Work> {
        let project = self.project;
        let roots = self.state.roots();
        let guard = &mut self.state.guard;
        // What the sweep did to a file is part of what the run did to it.
        let swept = guard.written_unnoted.clone();
        notes.extend(swept.iter().map(|path| Note::Resume { path: path.into(), now: None }));
        record.landed.extend(swept.iter().map(Into::into));

        let mut is_reviewed = |path: &Path, git: Option<&Path>, entry: &Entry| {
            let root = roots.iter().find(|root| path.starts_with(root) && path != *root);
            let (Some(root), Some(parent), Some(name)) = (root, path.parent(), path.file_name())
            else {
                return true;
            };
            let is_link = entry.stamp().is_none();
            let Some(role) =
                guard.baseline.leads.role(&Place::spelt(parent, root, git), name, is_link)
            else {
                return true;
            };
            let content = Content::stored(&store.pack, entry);
            content.is_some_and(|content| {
                guard.would_pass(project, &Suspect { path: path.into(), role }, &content)
            })
        };
        let mut work = Work::heard(&store.pack, record, notes, &mut is_reviewed)?;

        let mut start = Lookup::new(&store.pack, &record.before);
        let mut end = Lookup::new(&store.pack, &record.after);
        for path in &swept {
            if are_alike(&start.exactly(path)?, &end.exactly(path)?) {
                work.files.retain(|edit| edit.path.0 != *path);
            }
        }
        Ok(work)
    }

    /// Adds the files that changed after a run's end, to just what its layers have.
    fn with_layers(&self, mut landed: Landed, store: &Store, record: &Record) -> Result<Landed> {
        for change in snapshot::changes(&store.pack, &record.before, &record.after)? {
            let late = change.new.filter(|new| new.is_later_than(record.ended));
            if late.is_some_and(|new| {
                self.state.layers.iter().any(|layer| layer.has(&change.path, &new))
            }) {
                landed.insert(AnyPath(change.path));
            }
        }
        Ok(landed)
    }

    /// On a full disk the slot stays as if the run were cut off now: its layers may hold the only copy of some work.
    fn free_slot(&mut self) -> Option<Error> {
        let Self { slot, state, .. } = self;
        if let Some(path) = state.guard.full.take() {
            if self.last_seen.is_none() {
                slot.beat();
            }
            return Some(Error::Unclosed {
                run: state.guard.run.clone(),
                path,
                slot: slot.directory.clone(),
            });
        }
        state.guard.note(slot.clear());
        for (number, _) in state.layers.iter().enumerate().filter(|(_, layer)| layer.is_used()) {
            let _ = slot.empty_directory(&format!("upper{number}"), 0o700, &[]);
        }
        None
    }
}

/// Closes the records that nobody else will: those of runs whose last snapshot failed.
pub fn close_abandoned(
    project: &Project,
    store: &mut Store,
    own_slot: Option<usize>,
) -> Result<()> {
    for record in store.catalog.open.clone() {
        if let RecordKind::Run(slot) = record.kind
            && own_slot != Some(slot)
            && Slot::try_take(project, slot)?.is_none()
        {
            continue;
        }
        let record = project.with_last_snapshot(store, record)?;
        store.close(&Record { crashed: true, ..record })?;
    }
    Ok(())
}
