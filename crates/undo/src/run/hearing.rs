//! Answering the calls by which a run changes files.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use pinfold_policy::places;
use pinfold_sandbox::{FileCall, FileCalls, Reply};
use rustix::io::Errno;

use super::{Mode, Session};
use crate::disk::{self, Dir};
use crate::git;
use crate::snapshot::Place;
use crate::track::MayLose;

/// Where a single file that is granted in the home directory is mounted.
const GRANTED_FILES: &str = "/run/pinfold/granted";

impl FileCalls for Session {
    fn starting(self: Arc<Self>) -> io::Result<()> {
        if self.setup.mode == Mode::Undo { self.take_first_snapshot_beside() } else { Ok(()) }
    }

    fn answer(&self, call: FileCall, view: &OwnedFd) -> Reply {
        let path = call.path();
        let Some(begun) = self
            .begun
            .get()
            .filter(|_| self.root_of(path).is_some() || path.starts_with(GRANTED_FILES))
        else {
            return Reply::Proceed;
        };
        self.watch_for(&call);
        if self.setup.mode != Mode::Undo {
            return Reply::Proceed;
        }
        let Some(tracker) = self.thaw() else { return Reply::Return(Err(Errno::ROFS)) };
        let may_lose =
            self.may_lose.get().map_or(&(|_: &Path, _: &_| false) as &MayLose, Box::as_ref);
        tracker.answer(&call, view, &begun.inside, may_lose)
    }

    fn missed(&self, _: io::Error) {
        self.watches.look_everywhere();
        if let Some(tracker) = (self.setup.mode == Mode::Undo).then(|| self.thaw()).flatten() {
            tracker.missed();
        }
    }
}

impl Session {
    pub(super) fn root_of(&self, path: &Path) -> Option<&Path> {
        self.roots.iter().map(|root| root.as_path()).find(|root| path.starts_with(root))
    }

    /// Has the watcher look at a directory from now on, if a call may be about to put a held file there.
    fn watch_for(&self, call: &FileCall) {
        let path = call.path();
        let (Some(root), Some(parent), Some(name), Some(begun)) =
            (self.root_of(path), path.parent(), path.file_name(), self.begun.get())
        else {
            return;
        };
        let place = Place::spelt(parent, root, None);
        let moves_directory = matches!(call, FileCall::Rename { from, .. } if disk::stat(from).is_ok_and(|it| disk::kind(&it).is_dir()));
        let is_mark =
            place.git.is_none() && git::MARKS.iter().any(|mark| name.eq_ignore_ascii_case(mark));
        if (moves_directory || is_mark || begun.leads.role(&place, name, true).is_some())
            && path != root
            && !places::in_rebuildable_tree(parent, root)
            && let Ok(dir) = Dir::open(parent)
        {
            self.watches.add_place(&place, &dir);
        }
    }
}
