//! The first snapshot of a run that is heard, which is taken beside the command.
//!
//! The roots stay read-only until it is done, and a call that would change them waits for it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use pinfold_plumbing::debug;

use super::closing::close_abandoned;
use super::{Mode, Session};
use crate::git::{self, Past};
use crate::held::Survey;
use crate::progress::Progress;
use crate::project::snapshot_progress;
use crate::snapshot::{Recording, Snapshot, Walk};
use crate::store::{Record, RecordKind, Store};
use crate::track::Tracker;
use crate::{Error, Result, lock};

/// A snapshot that is no bigger than this is finished even if the run no longer needs it.
const SMALL: (usize, u64) = (400, 4 << 20);
/// Each takes a mount. A large file past these is still kept when a call for it is heard.
pub(super) const MOST_GUARDS: usize = 20_000;

#[derive(Default)]
pub(super) struct FirstSnapshot {
    phase: Mutex<Phase>,
    changed: Condvar,
    /// Whether anything has waited for it.
    pub is_needed: AtomicBool,
    is_cancelled: AtomicBool,
}

#[derive(Default)]
enum Phase {
    #[default]
    NotBegun,
    Taking,
    /// With the large files, which it has not copied. A run with no undo has no tracker.
    Frozen(Option<Arc<Tracker>>, Vec<PathBuf>),
    Thawed(Option<Arc<Tracker>>),
    /// With why, until that has been taken.
    Failed(Option<Error>),
}

impl FirstSnapshot {
    fn set(&self, phase: Phase) {
        *lock(&self.phase) = phase;
        self.changed.notify_all();
    }

    fn wait(&self) -> MutexGuard<'_, Phase> {
        let is_taking = |phase: &mut Phase| matches!(phase, Phase::Taking);
        self.changed
            .wait_while(lock(&self.phase), is_taking)
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for it. `None` if the run has none.
    pub fn tracker(&self) -> Option<Arc<Tracker>> {
        self.is_needed.store(true, Relaxed);
        match &*self.wait() {
            Phase::Frozen(tracker, _) | Phase::Thawed(tracker) => tracker.clone(),
            _ => None,
        }
    }

    /// Once the run is over. Returns whether the roots were read-only all along, and why it failed if it did.
    pub fn end(&self) -> (bool, Option<Error>) {
        self.is_cancelled.store(!self.is_needed.load(Relaxed), Relaxed);
        match &mut *self.wait() {
            Phase::Failed(why) => (true, why.take()),
            phase => (!matches!(phase, Phase::Thawed(_)), None),
        }
    }
}

impl Session {
    pub(super) fn take_first_snapshot_beside(self: Arc<Self>) -> std::io::Result<()> {
        if self.setup.mode == Mode::NoUndo {
            self.first.set(Phase::Frozen(None, Vec::new()));
            return Ok(());
        }
        self.first.set(Phase::Taking);
        let session = self.clone();
        let take = move || match session.take_first_snapshot(true) {
            Ok((store, start, large)) => session.set_or_fail(session.track(store, &start), large),
            Err(error) => session.set_or_fail(Err(error), Vec::new()),
        };
        let started = std::thread::Builder::new().stack_size(8 << 20).spawn(take);
        started.map(drop).inspect_err(|_| self.first.set(Phase::NotBegun))
    }

    /// For a preview, whose changes Pinfold makes itself.
    pub(super) fn take_first_snapshot_of_preview(&self) -> Result<()> {
        self.first.is_needed.store(true, Relaxed);
        let (store, start, _) = self.take_first_snapshot(true)?;
        self.first.set(Phase::Thawed(Some(self.track(store, &start)?)));
        Ok(())
    }

    fn track(&self, store: Store, start: &Snapshot) -> Result<Arc<Tracker>> {
        Tracker::new(&self.setup.project, &self.setup.id, store, start, self.git_directories())
    }

    fn set_or_fail(&self, tracker: Result<Arc<Tracker>>, large: Vec<PathBuf>) {
        match tracker {
            Ok(tracker) => self.first.set(Phase::Frozen(Some(tracker), large)),
            Err(why) => self.first.set(self.stop_run(why)),
        }
    }

    fn stop_run(&self, why: Error) -> Phase {
        let error = Error::NoSnapshot(why.into());
        if let Some(begun) = self.begun.get() {
            begun.inside.stop(&error);
        }
        Phase::Failed(Some(error))
    }

    /// Puts the run on record. Returns the store, the snapshot, and the large files whose content that lacks.
    pub(super) fn take_first_snapshot(
        &self,
        is_heard: bool,
    ) -> Result<(Store, Snapshot, Vec<PathBuf>)> {
        let project = &self.setup.project;
        let mut store = Store::open(project)?;
        close_abandoned(project, &mut store, Some(self.slot.number))?;
        let kind = RecordKind::Run(self.slot.number);
        let mut record = Record::begin(
            self.setup.id.clone(),
            kind,
            self.setup.command.clone(),
            Snapshot::default(),
        );

        let progress = Progress::new(&*project.screen);
        let report = |files, bytes| {
            if self.first.is_cancelled.load(Relaxed) && (files > SMALL.0 || bytes > SMALL.1) {
                return Err(Error::Cancelled);
            } else if !is_heard || self.first.is_needed.load(Relaxed) {
                progress.show(|| snapshot_progress(files, bytes));
            }
            Ok(())
        };
        let survey = Survey::new(project);
        let (max_file, allowance) = project.limits.for_snapshot(is_heard);
        let recording =
            Recording::new(&store.pack, &store.catalog.latest, max_file, allowance, &report);
        let walked = Walk::new(&survey, Some(&recording)).roots(&self.roots());
        let large = recording.into_uncopied();
        match walked {
            Err(Error::Cancelled) => store.roll_back()?,
            walked => {
                record.before = walked?;
                store.catalog.latest = record.before.clone();
            }
        }
        let mut gaps = survey.take().gaps;
        gaps.extend(large.iter().filter(|_| !is_heard).cloned());
        *lock(&self.gaps) = gaps;

        debug!("took the first snapshot, which leaves {} large files uncopied", large.len());
        let start = record.before.clone();
        store.catalog.open.push(record);
        store.commit()?;
        Ok((store, start, large))
    }

    /// Waits for the snapshot, and makes the roots writable. Returns false if they are not to be.
    pub(super) fn thaw(&self) -> bool {
        self.first.is_needed.store(true, Relaxed);
        self.thaw_in(self.first.wait())
    }

    /// Programs that look at a mount's flags should not find it read-only for long.
    pub(super) fn thaw_if_ready(&self) {
        self.thaw_in(lock(&self.first.phase));
    }

    fn thaw_in(&self, mut phase: MutexGuard<'_, Phase>) -> bool {
        let (tracker, mut large) = match &mut *phase {
            Phase::Thawed(_) => return true,
            Phase::Frozen(tracker, large) => (tracker.clone(), std::mem::take(large)),
            _ => return false,
        };
        large.truncate(MOST_GUARDS);
        let mut state = lock(&self.state);
        state.guard.tracker = tracker.clone();
        state.guard.baseline.past = self.past();
        drop(state);
        if let Some(Ok(view)) = self.begun.get().map(|begun| begun.inside.root()) {
            let _ = self.view.set(view);
        }
        match self.private().map(|mut private| private.thaw(large)) {
            Some(Ok(())) => *phase = Phase::Thawed(tracker),
            Some(Err(Error::Sandbox(error))) if error.stage == pinfold_sandbox::Stage::Mount => {
                *phase = self.stop_run(error.into());
            }
            // The sandbox has ended.
            _ => {}
        }
        matches!(*phase, Phase::Thawed(_))
    }

    /// What the repositories hold, as long as the run has not been able to add to it.
    pub(super) fn past(&self) -> Past {
        Past::new(self.git_directories().iter().flat_map(|git| git::tips(git)))
    }
}
