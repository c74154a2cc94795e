//! Describing a tool call inside a run, where what undo can take back needs no question.

mod made;
mod site;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

pub(crate) use made::MadeFiles;
use pinfold_policy::{Action, Effect, Ruling};
use pinfold_warden::{Call, Description, Via};
pub use site::Site;

use crate::neighbours::{Neighbours, Reached};
use crate::{Location, Warden};

/// A thread with a stack of this size judges on it. A smaller one pays for mapping another at each call.
pub const JUDGING_STACK: usize = 8 << 20;

/// Runs `judge` with stack enough for the deepest command that is accepted, which takes about a megabyte.
pub fn with_room_to_judge<T>(judge: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(JUDGING_STACK / 2, JUDGING_STACK, judge)
}

/// What a run's snapshots offer.
pub(crate) trait Undo: Send + Sync + 'static {
    fn covers(&self, path: &Path) -> bool;
    /// Takes a snapshot before a call that relies on one, and tells whether that worked.
    fn step(&self, label: &str) -> bool;
}

/// Describes the calls of one run.
#[derive(Clone)]
pub struct Judge {
    location: Location,
    pub(crate) warden: Warden,
    undo: Arc<dyn Undo>,
    pub(crate) neighbours: Arc<Neighbours>,
}

impl Judge {
    pub(crate) fn new(
        location: &Location,
        warden: &Warden,
        undo: impl Undo,
        neighbours: Arc<Neighbours>,
    ) -> Self {
        Self {
            location: location.clone(),
            warden: warden.clone(),
            undo: Arc::new(undo),
            neighbours,
        }
    }

    /// Describes a call that starts in `cwd`, which may be relative to the run's directory. If the call is mild only
    /// because it can be undone, a snapshot is taken first.
    pub fn describe(&self, call: &Call, via: Via<'_>, cwd: &Path) -> Description {
        let (description, _) = self.analyse(call, via, cwd, &|path| self.undo.covers(path));
        self.with_snapshot(description, call, via, cwd)
    }

    /// Like [`describe`](Self::describe), but first has a person asked about the directories outside the run that the
    /// call uses. A call that would not find one is refused with the reason.
    pub(crate) fn describe_with_neighbours(
        &self,
        call: &Call,
        via: Via<'_>,
        cwd: &Path,
        deadline: Instant,
    ) -> Description {
        let (mut description, used) = self.analyse(call, via, cwd, &|path| self.undo.covers(path));
        let is_denied = || matches!(description.check(self.warden.policy()), Ruling::Deny(_));
        if used.is_empty() || is_denied() {
            return self.with_snapshot(description, call, via, cwd);
        }
        for path in &used {
            let timeout = deadline.saturating_duration_since(Instant::now());
            if let Reached::Refused(why) = self.neighbours.before_tool_call(path, timeout) {
                description.effects.push(Effect::floor(Action::FsGrant, "fs.out-of-reach", why));
                return description;
            }
        }
        self.describe(call, via, cwd)
    }

    /// Also returns the paths that the call uses outside what the run may write.
    fn analyse(
        &self,
        call: &Call,
        via: Via<'_>,
        cwd: &Path,
        covers: &dyn Fn(&Path) -> bool,
    ) -> (Description, Vec<PathBuf>) {
        let policy = self.warden.policy();
        let cwd = self.location.resolve(cwd);
        let writable = self.neighbours.writable();
        let site = Site::in_run(&self.location, policy, &writable, &self.neighbours, covers);
        let description = with_room_to_judge(|| call.describe(via, policy, &site.context(&cwd)));
        (description, site.into_used_outside())
    }

    fn with_snapshot(
        &self,
        description: Description,
        call: &Call,
        via: Via<'_>,
        cwd: &Path,
    ) -> Description {
        if !description.relies_on_undo {
            return description;
        }
        // The snapshot can fail, or find something too large that has appeared since the last one.
        let is_saved = self.undo.step(&description.request.target);
        self.analyse(call, via, cwd, &|path| is_saved && self.undo.covers(path)).0
    }
}
