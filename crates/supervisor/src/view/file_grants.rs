//! Single files in the home directory that a run may write.
//!
//! Programs save such a file by renaming another over it, which fails on a mount point. So the private home gets a
//! link to the mounted file. Writes go through the link; if it is replaced, the new file is copied out at the end.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use pinfold_plumbing::Draft;
use pinfold_sandbox::{Content, Mount, OWN_DIRECTORY};
use pinfold_undo::Session;

use super::PrivateHome;
use crate::RunError;

pub(crate) struct FileGrants {
    private_home: PrivateHome,
    /// Each real file, and its path below the home directory.
    linked: Vec<(PathBuf, PathBuf)>,
}

impl FileGrants {
    pub(super) fn new(private_home: PrivateHome) -> Self {
        Self { private_home, linked: Vec::new() }
    }

    pub(super) fn add(&mut self, file: &Path, relative: &Path) -> Result<Mount, RunError> {
        let _ = Draft::clear_away(file);
        let mounted = Path::new(OWN_DIRECTORY).join("granted").join(relative);
        self.private_home
            .change(relative, |directory, name| directory.put_link(name, mounted.as_os_str()))?;
        self.linked.push((file.to_owned(), relative.to_owned()));
        Ok(Mount::new(mounted, Content::Host { source: file.to_owned(), writable: true }))
    }

    /// Once no process is left inside, copies out each file that replaced its link.
    pub fn carry_back(&self, session: &Session) -> Result<(), RunError> {
        self.linked.iter().try_for_each(|(file, relative)| {
            self.private_home.change(relative, |directory, name| {
                if let Ok((mut saved, _)) = directory.file(name) {
                    let mut draft = Draft::new(file)?;
                    io::copy(&mut saved, &mut draft.file)?;
                    if let Ok(old) = file.metadata() {
                        let _ = fchown(&draft.file, Some(old.uid()), Some(old.gid()));
                        draft.file.set_permissions(Permissions::from_mode(old.mode() & 0o777))?;
                    }
                    session.change_for_run(file, || draft.put_in_place())?;
                }
                // The next run may not have this grant.
                directory.remove_tree(name)
            })
        })
    }
}
