//! Letting another part of the supervisor answer some of a run's calls.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Weak};

use pinfold_sandbox::{FileCall, Reply, WatchCall};

use super::Session;
use crate::held::Content;
use crate::lock;

/// Is asked about a run's calls before undo is.
pub trait Interceptor: Send + Sync {
    /// For a call that changes something in the roots. `None` leaves it to undo.
    fn answer(&self, call: &FileCall) -> Option<Reply>;
    /// For a call to inotify. `view` is the root from which the command sees its path.
    fn answer_watch(&self, call: WatchCall, view: &OwnedFd) -> Reply;
}

impl Session {
    /// Has `interceptor` asked for as long as it exists, if the run's calls are heard.
    pub fn intercept_with(&self, interceptor: Weak<dyn Interceptor>) {
        let _ = self.interceptor.set(interceptor);
    }

    pub(super) fn interceptor(&self) -> Option<Arc<dyn Interceptor>> {
        self.interceptor.get()?.upgrade()
    }

    /// Whether the run's calls that change files are heard.
    pub fn is_heard(&self) -> bool {
        self.is_heard
    }

    /// Whether a change to a file would wait for review.
    pub fn is_held(&self, path: &Path) -> bool {
        self.suspect_at(path, false).is_some()
    }

    /// Has the run's version of a file wait for review, if it must. Returns whether it does.
    pub fn hold_for_run(&self, path: &Path, bytes: &[u8]) -> bool {
        let Some(suspect) = self.suspect_at(path, false) else { return false };
        let project = &self.setup.project;
        let current = Content::at(path);
        let version = Content::file_like(current.as_ref(), bytes.to_vec());
        let mut state = lock(&self.state);
        if state.guard.permits(project, &suspect, Some(&version), current.as_ref()) {
            return false;
        }
        state.guard.hold(project, &suspect, Some(version), current);
        self.save(&mut state);
        true
    }
}
