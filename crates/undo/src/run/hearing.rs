//! Answering the calls by which a run changes files.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::places;
use pinfold_sandbox::{Activity, FileCall, FileCalls, Reply, WatchCall};
use rustix::io::Errno;

use super::Session;
use crate::disk::{self, Dir};
use crate::snapshot::Place;
use crate::track::located::{Located, Mounted};
use crate::track::{MayLose, Tracker};
use crate::{git, lock};

/// Where a single file that is granted in the home directory is mounted.
const GRANTED_FILES: &str = "/run/pinfold/granted";

impl FileCalls for Session {
    fn activity(&self) -> &Arc<Activity> {
        &self.activity
    }

    fn starting(self: Arc<Self>) -> io::Result<()> {
        self.take_first_snapshot_beside()
    }

    fn answer(&self, call: FileCall, view: &OwnedFd) -> Reply {
        let path = call.path();
        let is_from_a_root =
            matches!(&call, FileCall::Rename { from, .. } if self.root_of(from).is_some());
        if self.root_of(path).is_none() && !path.starts_with(GRANTED_FILES) && !is_from_a_root {
            return Reply::Proceed;
        }
        self.watch_for(&call);
        if !self.thaw() {
            return Reply::Return(Err(Errno::ROFS));
        }
        if let Some(reply) = self.interceptor().and_then(|first| first.answer(&call)) {
            return reply;
        }
        self.answer_for_held_file(&call)
            .unwrap_or_else(|| self.track_call(self.first.tracker().as_ref(), &call, view))
    }

    fn answer_watch(&self, call: WatchCall, view: &OwnedFd) -> Reply {
        self.interceptor().map_or(Reply::Proceed, |first| first.answer_watch(call, view))
    }

    fn missed(&self, _: io::Error) {
        self.watches.look_everywhere();
        if let Some(tracker) = self.thaw().then(|| self.first.tracker()).flatten() {
            tracker.missed();
        }
    }
}

impl Session {
    pub(super) fn track_call(
        &self,
        tracker: Option<&Arc<Tracker>>,
        call: &FileCall,
        view: &OwnedFd,
    ) -> Reply {
        let Some(begun) = self.begun.get() else { return Reply::Proceed };
        let Some(tracker) = tracker else {
            // With no undo, a guard that is left is over a file that is no longer held.
            let from = if let FileCall::Rename { from, .. } = call { from } else { call.path() };
            let is_guarded = |path: &&Path| {
                Located::at(view, path).is_some_and(|at| at.mounted == Mounted::Guard)
            };
            for path in [from, call.path()].into_iter().filter(is_guarded) {
                let _ = begun.inside.lift_guard(path);
            }
            return Reply::Proceed;
        };
        let may_lose =
            self.may_lose.get().map_or(&(|_: &Path, _: &_| false) as &MayLose, Box::as_ref);
        tracker.answer(call, view, &begun.inside, may_lose)
    }

    pub(super) fn root_of(&self, path: &Path) -> Option<PathBuf> {
        lock(&self.roots).iter().find(|root| path.starts_with(root)).cloned()
    }

    /// Has the watcher look at a directory from now on, if a call may be about to put a held file there.
    fn watch_for(&self, call: &FileCall) {
        let path = call.path();
        let Some(root) = &self.root_of(path) else { return };
        let Some((parent, name)) = path.parent().zip(path.file_name()) else { return };
        let place = Place::spelt(parent, root, None);
        let moves_directory = matches!(call, FileCall::Rename { from, .. } if disk::stat(from).is_ok_and(|it| disk::kind(&it).is_dir()));
        let is_mark =
            place.git.is_none() && git::MARKS.iter().any(|mark| name.eq_ignore_ascii_case(mark));
        if (moves_directory || is_mark || self.leads().role(&place, name, true).is_some())
            && path != root
            && !places::in_rebuildable_tree(parent, root)
            && let Ok(dir) = Dir::open(parent)
        {
            self.watches.add_place(&place, &dir);
        }
    }
}
