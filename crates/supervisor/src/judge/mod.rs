//! Deciding a tool call inside a run, where what undo can take back needs no question.

mod site;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::{Action, Allowed, Effect, Refusal, Request, places};
use pinfold_shell::{Analysis, Context};
pub use site::Site;

use crate::{Setting, Warden};

/// Room for the deepest command that is accepted, which a thread's usual stack may lack.
const STACK: usize = 16 << 20;

/// What a run's snapshots offer.
pub(crate) trait Undo: Send + Sync + 'static {
    fn covers(&self, path: &Path) -> bool;
    /// Takes a snapshot before a call that relies on one, and tells whether that worked.
    fn step(&self, label: &str) -> bool;
}

#[derive(Clone)]
pub struct Judge {
    setting: Setting,
    warden: Warden,
    undo: Arc<dyn Undo>,
}

impl Judge {
    pub(crate) fn new(setting: &Setting, warden: &Warden, undo: impl Undo) -> Self {
        Self { setting: setting.clone(), warden: warden.clone(), undo: Arc::new(undo) }
    }

    /// Decides and records what `describe` makes of a call that starts in `cwd`, which may be
    /// relative to the run's directory. A person who is asked gets `patience` to answer.
    pub fn decide(
        &self,
        cwd: &Path,
        patience: Duration,
        describe: impl Fn(&Context) -> (Request, Analysis) + Sync,
    ) -> Result<Allowed, Refusal> {
        let described = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK);
            thread.spawn_scoped(scope, || self.described(cwd, &describe)).ok()?.join().ok()
        });
        let (request, analysis) = described.unwrap_or_else(|| {
            let reason = "cannot be judged, since no thread could be started for that";
            let effect = Effect::floor(Action::ToolCall, "floor.internal", reason);
            (Request::new(Action::ToolCall, "(not judged)"), vec![effect].into())
        });
        self.warden.decide_within(request, &analysis.effects, patience)
    }

    fn described(
        &self,
        cwd: &Path,
        describe: &impl Fn(&Context) -> (Request, Analysis),
    ) -> (Request, Analysis) {
        let Self { setting, warden, undo } = self;
        let cwd = places::resolve(cwd, &setting.directory, &setting.dirs.home);
        let given = |covers: &dyn Fn(&Path) -> bool| {
            describe(&Site::in_run(setting, warden.policy(), covers).context(&cwd))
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
