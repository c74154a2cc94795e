//! The end of a run, whether its own process sees to it or a later one does after a crash.

use std::path::PathBuf;

use pinfold_policy::text::counted;

use super::slot::Slot;
use super::state::State;
use super::{Mode, Session};
use crate::clock::{self, SECOND};
use crate::format::AnyPath;
use crate::held::Survey;
use crate::show::Diff;
use crate::snapshot::{self, Recording, Snapshot, Walk};
use crate::store::{Landed, Record, RecordKind, Store};
use crate::{Error, Project, Result, disk, lock};

/// A run that was cut off is taken to have ended this long after its last sign of life.
const LAST_BREATH: i64 = SECOND;
/// Held files get the benefit of no doubt.
const LAST_CHANCE: i64 = 60 * SECOND;

/// What a run left behind.
#[derive(Default)]
pub struct Report {
    /// `None` if it has no snapshots.
    pub diff: Option<Diff>,
    pub held: Vec<PathBuf>,
    /// What else the user should know.
    pub notes: Vec<String>,
    /// Why the run is left for a later command to close.
    pub unclosed: Option<Error>,
}

impl Session {
    /// Call it when no process of the run is left. Never fails, since the held files must be seen to in any case.
    pub fn finish(&self) -> Report {
        self.stop_watching();
        let mut is_finished = lock(&self.is_finished);
        if self.begun.get().is_none() || std::mem::replace(&mut is_finished, true) {
            return Report::default();
        }
        let mut state = lock(&self.state);
        conclude(&self.setup.project, &self.slot, &mut state, self.setup.mode != Mode::NoUndo, None)
    }

    pub(super) fn stop_watching(&self) {
        self.watches.stop();
        let watcher = lock(&self.watcher).take();
        let _ = watcher.map(|watcher| watcher.join());
        self.watches.close();
    }
}

/// `last_seen` is for a run that was cut off.
fn conclude(
    project: &Project,
    slot: &Slot,
    state: &mut State,
    has_record: bool,
    last_seen: Option<i64>,
) -> Report {
    let after = |slack| last_seen.map_or(i64::MAX, |seen| seen + slack);
    let landed = last_seen.map(|_| state.untouched_since(after(LAST_BREATH)));
    state.guard.full = None;
    if !state.is_unapproved {
        state.bring_in(project, after(LAST_BREATH));
    }
    let (roots, leads) = (state.roots(), state.guard.baseline.leads.clone());
    let survey = Survey::new(project).for_held_files(&leads, None).since(state.guard.started);
    let store = has_record.then(|| Store::salvage(&project.store));
    let mut store = store.and_then(|store| state.guard.note(store));
    let record = store.as_ref().and_then(|store| store.open_record(&state.guard.run)).cloned();
    let walk = |store: &mut Option<Store>| {
        let recorded = store
            .as_mut()
            .zip(record.as_ref())
            .map(|(store, record)| project.snapshot(store, &survey, &record.before));
        if !matches!(recorded, Some(Ok(_))) {
            survey.take();
            let _ = Walk::new(&survey, None).roots(&roots);
        }
        (recorded, survey.take())
    };

    // What the user did beside a preview that came to nothing is not the run's doing.
    let (mut snapshot, mut rebuilt) =
        (record.as_ref().map(|record| Ok(record.before.clone())), Vec::new());
    if !state.is_unapproved {
        let findings;
        (snapshot, findings) = walk(&mut store);
        state.guard.has_acted = false;
        state.sweep(project, &findings, after(LAST_CHANCE));
        for (draft, changed) in findings.drafts.iter().filter(|_| last_seen.is_some()) {
            state.guard.has_acted |= *changed <= after(LAST_CHANCE) && disk::remove(draft).is_ok();
        }
        if state.guard.has_acted && snapshot.is_some() {
            snapshot = walk(&mut store).0;
        }
        rebuilt.extend(findings.rebuilt.into_iter().map(AnyPath));
    }
    let all = store.zip(record).zip(snapshot).filter(|_| state.guard.full.is_none());
    let diff = all.map(|((mut store, record), snapshot)| {
        let (ended, crashed) = (after(LAST_BREATH).min(clock::now()), last_seen.is_some());
        let record = Record { after: snapshot?, ended, crashed, rebuilt, ..record };
        let landed =
            landed.map(|landed| with_layers(landed, state, &store, &record)).transpose()?;
        store.close(record.clone(), &landed.unwrap_or_default())?;
        let pruned = store.prune(project.limits.max_store);
        state.guard.notes.extend(pruned.err().map(|error| error.to_string()));
        Diff::of_record(project, store.reader()?, &record, &record.before)
    });
    let diff = diff.and_then(|diff| state.guard.note(diff));
    // On a full disk the slot stays as if the run were cut off now: its layers may hold the only copy of some work.
    let run = state.guard.run.clone();
    let unclosed = state.guard.full.take().map(|path| Error::Unclosed {
        run,
        path,
        slot: slot.directory.clone(),
    });
    if unclosed.is_none() {
        state.guard.note(slot.clear());
        for (number, _) in state.layers.iter().enumerate().filter(|(_, layer)| layer.is_used()) {
            let _ = slot.empty_directory(&format!("upper{number}"), 0o700, &[]);
        }
    } else if last_seen.is_none() {
        slot.beat();
    }
    let (held, notes) =
        (std::mem::take(&mut state.guard.held), std::mem::take(&mut state.guard.notes));
    Report { diff, held: held.into_iter().collect(), notes: notes.into_iter().collect(), unclosed }
}

/// Adds the files that changed after a run's end, to just what its layers have.
fn with_layers(
    mut landed: Landed,
    state: &State,
    store: &Store,
    record: &Record,
) -> Result<Landed> {
    for change in snapshot::changes(&store.pack, &record.before, &record.after)? {
        let late = change.new.filter(|new| new.is_later_than(record.ended));
        if late.is_some_and(|new| state.layers.iter().any(|layer| layer.has(&change.path, &new))) {
            landed.insert(AnyPath(change.path));
        }
    }
    Ok(landed)
}

impl Project {
    /// Takes a snapshot that covers the same roots and trees as an `earlier` one.
    ///
    /// With no room for the new content it records only what changed, since undoing that may be what frees the disk.
    pub(crate) fn snapshot(
        &self,
        store: &mut Store,
        survey: &Survey<'_>,
        earlier: &Snapshot,
    ) -> Result<Snapshot> {
        let roots: Vec<_> = earlier.roots.keys().map(|root| root.0.clone()).collect();
        let walk = |store: &Store, max_file| {
            let usual = self.recording(store);
            let previous = if store.is_sound() { earlier } else { usual.previous };
            let recording = Recording { previous, in_run: true, max_file, ..usual };
            Walk::new(survey, Some(recording)).roots(&roots)
        };
        let walked = walk(store, self.limits.max_file);
        if let Err(Error::Full(_)) = walked {
            store.roll_back()?;
            survey.take();
            return walk(store, 0);
        }
        walked
    }
}

/// Takes the first free slot, and on the way finishes for every run that was cut off.
pub(super) fn take_slot(project: &Project) -> Result<(Slot, Vec<String>)> {
    let (mut taken, mut notices, count) = (None, Vec::new(), Slot::count(project));
    let mut number = 0;
    loop {
        if let Some(slot) = Slot::try_take(project, number)? {
            notices.extend(recover_slot(project, &slot)?);
            taken.get_or_insert(slot);
        }
        number += 1;
        if let Some(slot) = taken.take_if(|_| number >= count) {
            return Ok((slot, notices));
        }
    }
}

/// Finishes for every run that was cut off, and returns what to tell the user.
pub fn recover(project: &Project) -> Result<Vec<String>> {
    if Slot::count(project) == 0 { Ok(Vec::new()) } else { Ok(take_slot(project)?.1) }
}

fn recover_slot(project: &Project, slot: &Slot) -> Result<Vec<String>> {
    let Some((mut state, last_seen)) = slot.load()? else { return Ok(Vec::new()) };
    let report = conclude(project, slot, &mut state, project.store.exists(), Some(last_seen));
    report.unclosed.map_or(Ok(()), Err)?;
    let held = Some(report.held.len()).filter(|held| *held > 0);
    let held = held.map(|held| format!("; {} held (pinfold review)", counted(held, "file")));
    let notice = format!(
        "run {} was cut off, and is now closed{}",
        state.guard.run,
        held.unwrap_or_default()
    );
    Ok([vec![notice], report.notes].concat())
}

/// Closes the records that nobody else will: an undo that was killed, or a run whose last snapshot failed.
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
        let after = project.snapshot(store, &Survey::new(project), &record.before)?;
        store.close(
            Record { after, ended: clock::now(), crashed: true, ..record },
            &Landed::new(),
        )?;
    }
    Ok(())
}
