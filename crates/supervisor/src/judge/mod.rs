//! Deciding a tool call inside a run, where what undo can take back needs no question.

mod site;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::{Allowed, Refusal, Request};
use pinfold_shell::{Analysis, Context};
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

#[derive(Clone)]
pub struct Judge {
    location: Location,
    warden: Warden,
    undo: Arc<dyn Undo>,
}

impl Judge {
    pub(crate) fn new(location: &Location, warden: &Warden, undo: impl Undo) -> Self {
        Self { location: location.clone(), warden: warden.clone(), undo: Arc::new(undo) }
    }

    /// Decides and records what `describe` makes of a call that starts in `cwd`, which may be
    /// relative to the run's directory. A person who is asked gets `timeout` to answer.
    pub fn decide(
        &self,
        cwd: &Path,
        timeout: Duration,
        describe: impl Fn(&Context) -> (Request, Analysis),
    ) -> Result<Allowed, Refusal> {
        let (request, analysis) = with_room_to_judge(|| self.described(cwd, &describe));
        self.warden.decide_within(request, &analysis.effects, timeout)
    }

    /// [`Warden::allow_at_once`], for a file tool's call in the run's directory.
    pub fn allow_at_once<T>(
        &self,
        describe: impl Fn(&Context) -> (Request, Analysis),
        meanwhile: impl FnOnce() -> Option<T>,
    ) -> Option<(Allowed, T)> {
        let (request, analysis) = self.described(Path::new("."), &describe);
        self.warden.allow_at_once(request, &analysis.effects, meanwhile)
    }

    fn described(
        &self,
        cwd: &Path,
        describe: &impl Fn(&Context) -> (Request, Analysis),
    ) -> (Request, Analysis) {
        let Self { location, warden, undo } = self;
        let cwd = location.resolve(cwd);
        let given = |covers: &dyn Fn(&Path) -> bool| {
            describe(&Site::in_run(location, warden.policy(), covers).context(&cwd))
        };
        let (request, analysis) = given(&|path| undo.covers(path));
        if !analysis.relies_on_undo {
            return (request, analysis);
        }
        // The snapshot can fail, or find something too large that has appeared since the last one.
        let is_saved = undo.step(&request.target);
        given(&|path| is_saved && undo.covers(path))
    }
}
