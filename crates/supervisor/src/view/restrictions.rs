//! What is taken out of the view again: credentials, Pinfold's own state, and what the policy hides or guards.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use pinfold_policy::{Action, Origin, Policy, places};
use pinfold_sandbox::{Content, Mount};

use super::grants;
use crate::{Location, RunError};

/// Credential files that exist, and Pinfold's own directories, with links resolved.
#[derive(Clone)]
pub(crate) struct Protected(pub(super) Vec<PathBuf>);

impl Protected {
    pub fn find(location: &Location) -> Self {
        let dirs = &location.dirs;
        let candidates = places::HOME_CREDENTIALS.iter().map(|name| dirs.home.join(name));
        let candidates = candidates.filter(|path| !location.home_listing.lacks(path));
        let credentials = candidates.filter_map(|path| match fs::symlink_metadata(&path) {
            Ok(_) => fs::canonicalize(path).ok(),
            Err(error) => {
                is_shut_out(&error).then(|| places::resolve(&path, &dirs.home, &dirs.home))
            }
        });
        let mut paths: Vec<_> =
            credentials.chain([dirs.config.clone(), dirs.data.clone()]).collect();
        paths.dedup();
        Self(paths)
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.0.iter().any(|protected| path.starts_with(protected))
    }

    /// Why a path cannot be granted in mid-run, if it cannot.
    pub fn objection(
        &self,
        path: &Path,
        location: &Location,
        policy: &Policy,
    ) -> Option<&'static str> {
        let denied =
            policy.denied_trees(Action::FsRead).chain(policy.denied_trees(Action::FsWrite));
        let mut barred = policy.hidden.iter().cloned().chain(denied);
        if barred.any(|tree| path.starts_with(tree.value)) {
            return Some("the policy forbids it");
        } else if [&location.dirs.config, &location.dirs.data]
            .iter()
            .any(|own| own.starts_with(path))
        {
            return Some("it holds Pinfold's own state");
        }
        grants::objection(path, location, self)
    }

    /// The mounts that take access away in a directory that is granted in mid-run.
    pub fn restrictions(
        &self,
        directory: &Path,
        location: &Location,
        policy: &Policy,
    ) -> Result<Vec<Mount>, RunError> {
        let mut restrictions =
            Restrictions { writable: &[directory.to_owned()], mounts: Vec::new() };
        restrictions.apply_policy(location, policy)?;
        for path in &self.0 {
            restrictions.add(Mount::hidden(path))?;
        }
        restrictions.mounts.retain(|mount| mount.target.starts_with(directory));
        Ok(restrictions.mounts)
    }
}

pub(super) struct Restrictions<'a> {
    pub writable: &'a [PathBuf],
    pub mounts: Vec<Mount>,
}

impl Restrictions<'_> {
    pub fn apply_policy(&mut self, location: &Location, policy: &Policy) -> Result<(), RunError> {
        let read_only = |path| Mount::new(path, Content::Pinned { writable: false });
        for denied in policy.denied_trees(Action::FsWrite) {
            let inner_roots = self.writable.iter().filter(|root| root.starts_with(&denied.value));
            self.mounts.extend(inner_roots.cloned().map(read_only));
            if self.root_of(&denied.value).is_some() {
                if !denied.value.exists() {
                    return Err(RunError::Unprotectable {
                        path: denied.value,
                        origin: denied.origin,
                    });
                }
                self.add(read_only(denied.value))?;
            }
        }
        // The user's own policy files can be in the workspace. The repository's is held for review instead.
        for layer in policy
            .layers
            .iter()
            .filter(|layer| layer.authority == pinfold_policy::Authority::Overlay)
        {
            if let Origin::File(file) = &layer.origin
                && let Ok(file) = fs::canonicalize(file)
                && self.root_of(&file).is_some()
            {
                self.add(read_only(file).optional())?;
            }
        }
        for hidden in policy.hidden.iter().cloned().chain(policy.denied_trees(Action::FsRead)) {
            if location.workspace.starts_with(&hidden.value) {
                let why = "the policy hides it";
                return Err(RunError::Workspace { path: location.workspace.clone(), why });
            }
            // Paths that are granted inside a hidden tree go with it.
            self.add(Mount::hidden(hidden.value))?;
        }
        Ok(())
    }

    /// Pins the directories above the target too. Renaming one would carry the file out from under the next run's mount.
    pub fn add(&mut self, mount: Mount) -> Result<(), RunError> {
        if let Some(root) = self.root_of(&mount.target)
            && is_there(&mount.target)?
        {
            let mut between: Vec<_> =
                mount.target.ancestors().skip(1).take_while(|above| *above != root).collect();
            between.retain(|above| !self.mounts.iter().any(|earlier| earlier.target == *above));
            let pins = between
                .into_iter()
                .rev()
                .map(|above| Mount::new(above, Content::Pinned { writable: true }).optional());
            self.mounts.extend(pins);
        }
        self.mounts.push(mount);
        Ok(())
    }

    /// The writable tree that a path is strictly inside.
    fn root_of(&self, path: &Path) -> Option<PathBuf> {
        self.writable.iter().filter(|root| path.starts_with(root) && path != *root).min().cloned()
    }
}

fn is_shut_out(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// One run can shut a directory of the user's so that what is in it seems absent, and the next can open it again.
fn is_there(path: &Path) -> Result<bool, RunError> {
    match fs::metadata(path) {
        Err(error) if is_shut_out(&error) => {
            let nearest =
                path.ancestors().find_map(|above| Some((above, fs::metadata(above).ok()?)));
            let own =
                nearest.filter(|(_, found)| found.uid() == rustix::process::geteuid().as_raw());
            own.map_or(Ok(false), |(shut, _)| {
                Err(RunError::Shut { path: path.into(), directory: shut.into() })
            })
        }
        found => Ok(found.is_ok()),
    }
}
