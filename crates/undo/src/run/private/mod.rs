//! Held files in a run that is heard.
//!
//! A held file that is there is guarded by a read-only mount, so whatever changes it is the host. Before the run
//! writes one, a private copy is mounted over it, and the host gets only what needs no review. A new one needs
//! something to mount on, so the host has an empty placeholder until the run ends.

mod calls;
mod copies;
mod hosts;
mod renames;

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{MutexGuard, Weak};
use std::thread;
use std::time::Duration;

pub use copies::Copied;
use pinfold_policy::places;
use pinfold_sandbox::Inside;

use super::Session;
use super::state::State;
use crate::held::{Role, Suspect};
use crate::snapshot::Place;
use crate::{Project, lock};

const FIRST_LOOK: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

fn judge(session: &Weak<Session>, woken: &Receiver<()>) {
    let mut pause = Duration::MAX;
    loop {
        match woken.recv_timeout(pause) {
            Ok(()) => pause = FIRST_LOOK,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let Some(session) = session.upgrade() else { return };
                let Some(mut private) = session.private() else { return };
                private.judge_copies();
                private.state.guard.mark_indexes(false);
                pause = if private.has_work_left() {
                    (pause * 2).min(LONGEST_PAUSE)
                } else {
                    Duration::MAX
                };
            }
        }
    }
}

/// A live run's held files, locked.
pub(super) struct Private<'a> {
    session: &'a Session,
    project: &'a Project,
    state: MutexGuard<'a, State>,
    inside: &'a Inside,
    view: &'a OwnedFd,
}

impl Session {
    /// `None` until the roots have been writable.
    pub(super) fn private(&self) -> Option<Private<'_>> {
        let inside = &self.begun.get()?.inside;
        let view = self.view.get()?;
        let state = Some(lock(&self.state)).filter(|state| !state.live.is_over)?;
        Some(Private { session: self, project: &self.setup.project, state, inside, view })
    }

    /// Has the copies looked at, less and less often, until the run has closed each and it is judged.
    fn wake_judge(&self) {
        let start = || {
            let (wake, woken) = mpsc::sync_channel(1);
            let session = self.this.clone();
            let _ =
                thread::Builder::new().stack_size(8 << 20).spawn(move || judge(&session, &woken));
            wake
        };
        let _ = self.judge.get_or_init(start).try_send(());
    }

    /// Why the host would obey a file or a link at a path, if it would.
    pub(super) fn suspect_at(&self, path: &Path, is_link: bool) -> Option<Suspect> {
        let root = &self.root_of(path).filter(|root| root != path)?;
        let (directory, name) = path.parent().zip(path.file_name())?;
        let is_gits = ["config", "config.worktree", "commondir"]
            .iter()
            .any(|it| name.eq_ignore_ascii_case(it))
            || directory.iter().any(|above| above.eq_ignore_ascii_case("hooks"));
        let is_git = |above: &&Path| {
            let has = |mark: &str| above.join(mark).symlink_metadata().is_ok();
            above.ends_with(".git") || (has("HEAD") && (has("objects") || has("commondir")))
        };
        let mut above =
            directory.ancestors().take_while(|above| is_gits && above.starts_with(root));
        let place = Place::spelt(directory, root, above.find(is_git));
        let role = self.leads().role(&place, name, is_link)?;
        let is_in_tree = || places::in_rebuildable_tree(directory, root);
        (role != Role::Setting || !is_in_tree()).then(|| Suspect { path: path.into(), role })
    }
}

impl Private<'_> {
    fn save(&mut self) {
        self.session.save(&mut self.state);
    }
}
