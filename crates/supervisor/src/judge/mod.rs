//! Describing a tool call inside a run, where what undo can take back needs no question.

mod site;

use std::path::Path;
use std::sync::Arc;

use pinfold_warden::{Call, Description, Via};
pub use site::Site;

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
}

impl Judge {
    pub(crate) fn new(location: &Location, warden: &Warden, undo: impl Undo) -> Self {
        Self { location: location.clone(), warden: warden.clone(), undo: Arc::new(undo) }
    }

    /// Describes a call that starts in `cwd`, which may be relative to the run's directory. If the call is mild only
    /// because it can be undone, a snapshot is taken first.
    pub fn describe(&self, call: &Call, via: Via<'_>, cwd: &Path) -> Description {
        let Self { location, warden, undo } = self;
        let cwd = location.resolve(cwd);
        let given = |covers: &dyn Fn(&Path) -> bool| {
            let site = Site::in_run(location, warden.policy(), covers);
            with_room_to_judge(|| call.describe(via, warden.policy(), &site.context(&cwd)))
        };
        let description = given(&|path| undo.covers(path));
        if !description.relies_on_undo {
            return description;
        }
        // The snapshot can fail, or find something too large that has appeared since the last one.
        let is_saved = undo.step(&description.request.target);
        given(&|path| is_saved && undo.covers(path))
    }
}
