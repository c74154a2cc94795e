//! What undo can promise in mid-run, and the moments that it can go back to.

use std::path::Path;

use pinfold_policy::places;

use super::{Mode, Session, Setup};
use crate::held::{Content, Survey};
use crate::snapshot::{self, Lookup, Snapshot};
use crate::store::{Step, Store};
use crate::{Error, Result, lock};

impl Session {
    /// Whether all that is at or beneath a resolved path could be had back, or made again, if it were deleted.
    /// That is as of the last snapshot.
    pub fn covers(&self, path: &Path) -> bool {
        let Setup { project, mode, .. } = &self.setup;
        let Some(root) = &self.root_of(path) else { return false };
        match mode {
            Mode::NoUndo => false,
            Mode::Preview => true,
            Mode::Undo if self.is_heard && self.first.tracker().is_none() => false,
            Mode::Undo => {
                // Deleting from the top of the workspace, as `rm -rf *` and `git clean` do, spares `.git`.
                let is_spared =
                    |gap: &Path| *path == project.workspace && gap.starts_with(path.join(".git"));
                let is_at_stake = |gap: &Path| {
                    (gap.starts_with(path) && !is_spared(gap)) || path.starts_with(gap)
                };
                !lock(&self.gaps).iter().any(|gap| is_at_stake(gap))
                    || places::in_rebuildable_tree(path, root)
            }
        }
    }

    /// Marks a moment that `pinfold undo --step` can go back to.
    pub fn step(&self, label: &str) -> Result<()> {
        let Setup { id, mode: Mode::Undo, .. } = &self.setup else { return Ok(()) };
        let _turn = lock(&self.is_finished);
        let label = label.chars().take(200).collect();
        let step =
            Step { label, snapshot: Snapshot::default(), unreviewed: Vec::new(), previous: None };
        if self.is_heard {
            let tracker = self.thaw().then(|| self.first.tracker()).flatten();
            tracker.ok_or(Error::Cancelled)?.step(|store| store.add_step(id, step))
        } else {
            self.step_by_snapshot(step)
        }
    }

    fn step_by_snapshot(&self, mut step: Step) -> Result<()> {
        let Setup { project, id, .. } = &self.setup;
        let mut store = Store::open(project)?;
        let record = store.open_record(id).cloned().ok_or_else(|| store.pack.damaged())?;
        let leads = lock(&self.state).guard.baseline.leads.clone();
        let survey = Survey::new(project).for_held_files(&leads, None);
        let (snapshot, large) =
            project.snapshot_again(&mut store, &survey, &record.before, false)?;
        let findings = survey.take();
        *lock(&self.gaps) = [findings.gaps, large].concat();
        let steps = record
            .steps(&store.pack)
            .map(|step| Ok(step?.1.snapshot))
            .collect::<Result<Vec<_>>>()?;
        let is_as_before = |last: &Snapshot| {
            snapshot::changes(&store.pack, last, &snapshot).is_ok_and(|it| it.is_empty())
        };
        if steps.first().is_some_and(is_as_before) {
            return Ok(());
        }

        let mut lookup = Lookup::new(&store.pack, &snapshot);
        for (suspect, _) in findings.suspects {
            let stored =
                lookup.get(&suspect.path)?.and_then(|entry| Content::stored(&store.pack, &entry));
            let mut state = lock(&self.state);
            let is_hosts = state.covered_paths.are_over(&suspect.path);
            if !is_hosts
                && !stored.is_some_and(|stored| state.guard.would_pass(project, &suspect, &stored))
            {
                step.unreviewed.push(suspect.path);
            }
        }
        store.add_step(id, Step { snapshot, ..step })?;
        let mut dropped = steps.iter().filter(|snapshot| snapshot.roots.is_empty()).count();
        store.keep_budget(
            project.limits.max_store,
            steps.len() + 1,
            &mut dropped,
            |store, count| store.drop_steps(id, count),
        )
    }
}
