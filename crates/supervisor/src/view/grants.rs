//! Which directories may be a workspace or a grant.

use std::path::{Path, PathBuf};

use pinfold_policy::text::visible_path;
use pinfold_policy::{Authority, Origin, Policy, Sourced, places};

use super::Protected;
use crate::location::path_from;
use crate::trusted_host::{Place, TrustedHost};
use crate::{Location, RunError};

/// Trees that the sandbox makes for itself.
const KERNEL_TREES: [&str; 4] = ["/proc", "/sys", "/dev", pinfold_sandbox::OWN_DIRECTORY];
/// Directories that hold the host's sockets or whole system. What lies deeper can be granted.
const SYSTEM_DIRECTORIES: [&str; 8] =
    ["/run", "/run/user", "/var", "/etc", "/usr", "/boot", "/home", "/var/home"];

pub(super) fn check_workspace(location: &Location, protected: &Protected) -> Result<(), RunError> {
    let path = &location.workspace;
    objection(path, location, protected)
        .map_or(Ok(()), |why| Err(RunError::Workspace { path: path.clone(), why }))
}

/// A run could point a link at anything, and have that granted to the next, or taken for its policy.
pub(super) fn check_links(location: &Location, policy: &Policy) -> Result<(), RunError> {
    let trusted_host = TrustedHost::new(location, policy);
    let home = &location.dirs.home;
    let files = policy.layers.iter().filter(|layer| layer.authority == Authority::Overlay);
    let files = files.filter_map(|layer| match &layer.origin {
        Origin::File(file) => {
            Some((file.strip_prefix(&location.workspace).unwrap_or(file), &Origin::Flags))
        }
        _ => None,
    });
    let spelled = policy.spelled.iter().map(|path| (path.value.as_path(), &path.origin));
    for (spelled, origin) in spelled.chain(files) {
        let path = spelled
            .strip_prefix("~")
            .map_or_else(|_| path_from(&location.workspace, spelled), |rest| home.join(rest));
        if let Some(Place::Writable(within)) = trusted_host.follow(&path)
            && within.ancestors().any(Path::is_symlink)
        {
            let real = places::resolve(&path, home, home);
            return Err(RunError::Linked { path, origin: origin.clone(), real });
        }
    }
    Ok(())
}

/// The granted paths that exist. A flag that names a missing one is a slip; a policy serves many machines.
pub(super) fn checked(
    location: &Location,
    grants: &[Sourced<PathBuf>],
    protected: &Protected,
) -> Result<Vec<PathBuf>, RunError> {
    let mut paths = Vec::new();
    for Sourced { value: path, origin } in grants {
        let refuse = |why| Err(RunError::Grant { path: path.clone(), origin: origin.clone(), why });
        match objection(path, location, protected) {
            Some(why) => return refuse(why),
            None if path.exists() => paths.push(path.clone()),
            None if *origin == Origin::Flags => {
                return refuse("it does not exist; check the spelling, or create it");
            }
            None => location.notice(format_args!(
                "{}, from {origin}, does not exist and grants nothing",
                visible_path(path)
            )),
        }
    }
    Ok(paths)
}

pub(super) fn objection(
    path: &Path,
    location: &Location,
    protected: &Protected,
) -> Option<&'static str> {
    let home = &location.dirs.home;
    let is_shared_memory = path.starts_with("/dev/shm") && path != Path::new("/dev/shm");
    Some(match () {
        () if path.parent().is_none() => {
            "it is the whole file system, so name a directory inside it"
        }
        () if path == home => {
            "it is your home directory, with your credentials and start-up files, so name a directory inside it"
        }
        () if home.starts_with(path) => {
            "it holds your home directory, so name a directory inside that"
        }
        () if location.dirs.holds(path) => "it is part of Pinfold's own state",
        () if places::is_a_home(path) => {
            "it is a home directory, with credentials and start-up files, so name a directory inside it"
        }
        () if places::holds_windows_homes(path) => {
            "it holds Windows's home directories, so name a directory inside one"
        }
        () if protected.holds(path)
            || places::is_credential(path, home)
            || places::reaches_other_credentials(path, home) =>
        {
            "it holds credentials, which `pinfold secret` can lend without showing them"
        }
        () if SYSTEM_DIRECTORIES.iter().any(|system| path == Path::new(system)) => {
            "it belongs to the system, so name a directory inside it"
        }
        () if KERNEL_TREES.iter().any(|tree| path.starts_with(tree)) && !is_shared_memory => {
            "the sandbox has its own"
        }
        () => return None,
    })
}
