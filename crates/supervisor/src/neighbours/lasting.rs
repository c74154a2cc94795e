//! Directories that were granted for always are in the view from the start.
//!
//! Few workspaces have any. So the ledger is asked only about those that have been asked about here before, which
//! are kept as links in the state directory. A link grants nothing.

use std::fs;
use std::path::{Path, PathBuf};

use pinfold_policy::{Origin, Policy, Sourced, places};
use pinfold_warden::Description;

use crate::{Ask, Location, RunError};

fn directory(location: &Location) -> PathBuf {
    location.private().join("asked-directories")
}

/// If this fails, a lasting grant still takes effect at the first write.
pub(super) fn remember(location: &Location, asked: &Path) {
    let name = places::workspace_id(asked);
    let _ = fs::create_dir(directory(location));
    let _ = std::os::unix::fs::symlink(asked, directory(location).join(name));
}

/// Adds to the policy each directory that a signed grant gives this workspace's runs.
pub(crate) fn add_lasting_grants(location: &Location, policy: &mut Policy) -> Result<(), RunError> {
    let Ok(links) = fs::read_dir(directory(location)) else { return Ok(()) };
    let warden = location.warden(policy.clone(), Ask::Never)?;
    for path in links.flatten().filter_map(|link| fs::read_link(link.path()).ok()) {
        let (request, effects) = super::describe_grant(&path, "");
        let is_plain = path.canonicalize().is_ok_and(|real| real == path);
        if is_plain && warden.is_granted(&Description::new(request, effects.into()))? {
            let origin = Origin::Named("a grant (pinfold grants)".into());
            policy.writable.push(Sourced { value: path, origin });
        }
    }
    Ok(())
}
