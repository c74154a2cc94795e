//! Finishing for runs that were cut off.

use pinfold_policy::text::counted;

use super::closing::Closing;
use super::slot::Slot;
use crate::moved::Moved;
use crate::store::{Journal, Store};
use crate::track::Tracker;
use crate::{Project, Result};

/// Takes the first free slot, and on the way finishes for every run that was cut off.
pub(super) fn take_slot(project: &Project) -> Result<(Slot, Vec<String>)> {
    let count = Slot::count(project);
    let mut taken = None;
    let mut notices = Vec::new();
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

/// Has the runs that were cut off follow their workspace, and their own files the state directory.
pub fn rebase_cut_off(project: &Project, workspace: &Moved<'_>) -> Result<()> {
    let old_state = project.dirs.for_workspace(workspace.from);
    for number in 0..Slot::count(project) {
        if let Some(slot) = Slot::try_take(project, number)?
            && let Some((mut state, _)) = slot.load()?
        {
            state.rebase(workspace);
            state.rebase(&Moved { from: &old_state, to: &project.state });
            slot.save_for_dead_run(&state)?;
        }
    }
    Ok(())
}

fn recover_slot(project: &Project, slot: &Slot) -> Result<Vec<String>> {
    let Some((mut state, last_seen)) = slot.load()? else { return Ok(Vec::new()) };
    let run = state.guard.run.clone();
    if Journal::exists(&project.store, &run) {
        let tracker = Store::salvage(project).and_then(|store| {
            let start = store.open_record(&run).map(|record| record.before.clone());
            start.map(|start| Tracker::new(project, &run, store, &start, &[])).transpose()
        });
        state.guard.tracker = state.guard.note(tracker).flatten();
    }
    let has_record = project.store.exists();
    let report = Closing {
        project,
        slot,
        state: &mut state,
        has_record,
        last_seen: Some(last_seen),
        is_idle: false,
    }
    .run();
    if let Some(error) = report.unclosed {
        return Err(error);
    }
    let mut notice = format!("run {run} was cut off, and is now closed");
    if !report.held.is_empty() {
        notice += &format!("; {} held (pinfold review)", counted(report.held.len(), "file"));
    }
    Ok([vec![notice], report.notes].concat())
}
