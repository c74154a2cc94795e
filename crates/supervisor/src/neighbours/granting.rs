//! Adding a directory to a run that is going, with all that guards one which is granted at the start.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use pinfold_plumbing::lock;
use pinfold_policy::{Allowed, Policy};
use pinfold_sandbox::{Crossing, FileCall, Inside, Made};
use pinfold_undo::Session;
use rustix::io::Errno;

use crate::credentials::{MoreMasks, StagedRoot};
use crate::history::keep_up;
use crate::view::{PrivateHome, Protected, hide_sockets};
use crate::{Location, RunError};

pub(crate) struct Granting {
    pub location: Location,
    pub policy: Arc<Policy>,
    pub protected: Protected,
    pub session: Arc<Session>,
    pub masks: MoreMasks,
    pub inside: Inside,
    /// The directories that were made for the run, and whether it takes each to be there.
    pub made: Mutex<BTreeMap<PathBuf, bool>>,
}

impl Granting {
    /// Why no run can have a path, if none can.
    pub(super) fn objection(&self, path: &Path) -> Option<&'static str> {
        self.protected.objection(path, &self.location, &self.policy)
    }

    /// Whether a directory can be added to this run.
    pub(super) fn can_grant(&self, directory: &Path) -> bool {
        let nearest = directory.ancestors().find(|above| above.symlink_metadata().is_ok());
        let has_no_link = nearest.is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it));
        self.session.is_heard() && has_no_link && !self.location.trust.relies_on(directory)
    }

    pub(super) fn grant(&self, _: Allowed, directory: &Path) -> Result<(), RunError> {
        self.location.trust.withdraw_from(directory)?;
        if !directory.exists() {
            fs::create_dir(directory).map_err(RunError::system("make the directory"))?;
            lock(&self.made).insert(directory.to_owned(), false);
        }
        self.inside.stage(directory)?;
        self.guard_and_reveal(directory).inspect_err(|_| self.inside.unstage())?;
        PrivateHome::close_mount_point(&self.location, directory);
        Ok(())
    }

    fn guard_and_reveal(&self, directory: &Path) -> Result<(), RunError> {
        let restrictions = self.protected.restrictions(directory, &self.location, &self.policy)?;
        let listed_at = SystemTime::now();
        let mut root = self.session.add_root(directory)?;
        let listed = std::mem::take(&mut root.listed);
        let covers: Vec<_> = hide_sockets(&root.sockets).chain(restrictions).collect();
        let staged = StagedRoot { path: directory, listed, listed_at, restrictions: &covers };
        self.masks.add_root(staged, || {
            keep_up(&self.session, &covers, &self.inside);
            for cover in &covers {
                self.inside.mount(cover)?;
            }
            Ok(self.session.reveal(root)?)
        })
    }

    /// A directory that was made for the run is a mount point, which the kernel would let it neither make nor remove.
    pub(super) fn answer_for_made_directory(&self, call: &FileCall) -> Crossing {
        let mut made = lock(&self.made);
        let Some(is_there) = made.get_mut(call.path()) else { return Crossing::Unaffected };
        let is_empty = || fs::read_dir(call.path()).is_ok_and(|mut names| names.next().is_none());
        match call {
            FileCall::Make { what: Made::Directory, .. } if !*is_there => *is_there = true,
            FileCall::Remove { is_directory: true, .. } if is_empty() => *is_there = false,
            FileCall::Remove { is_directory: true, .. } => {
                return Crossing::Return(Err(Errno::NOTEMPTY));
            }
            _ => return Crossing::Unaffected,
        }
        Crossing::Return(Ok(()))
    }

    /// Once the run is over, removes those that it has removed or never used.
    pub(super) fn remove_empty_directories(&self) {
        for (directory, _) in lock(&self.made).iter().filter(|(_, is_there)| !**is_there) {
            let _ = fs::remove_dir(directory);
        }
    }
}
