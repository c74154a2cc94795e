//! `sudo apt-get install` inside a run.
//!
//! The scripts here run inside, with no more rights than the command has. They unpack packages into the private home,
//! and ask for those files to be merged into the run's view of the system.

use std::path::{Path, PathBuf};

use pinfold_policy::{Policy, Safety};
use pinfold_sandbox::{Content, Inside, Mount};

use crate::Location;
use crate::control::{BINARY, Services};
use crate::credentials::relay;
use crate::location::Additions;

/// Below the private home. `apt.sh` has this path too.
const FILES: &str = ".local/state/pinfold/system/root";
const TREES: [&str; 8] = ["usr", "bin", "sbin", "lib", "lib64", "opt", "etc", "var/lib/dpkg"];
const APT: &str = "/usr/bin/apt-get";
/// Every snap's command is a link to this program.
const SNAP: &str = "/usr/bin/snap";

/// Adds the programs that install, and returns the mounts of what earlier runs installed. Those must come last.
pub(crate) fn add_to_sandbox(
    location: &Location,
    policy: &Policy,
    additions: &mut Additions,
) -> Vec<Mount> {
    let program = |name: &str| Path::new(BINARY).with_file_name(name);
    let script = |path: PathBuf, text: &str| {
        Mount::new(path, Content::File { bytes: text.into(), mode: 0o555 })
    };
    additions.mounts.push(script(program("sudo"), include_str!("sudo.sh")));
    if Path::new(APT).exists() {
        additions.mounts.push(script(program("apt-get"), include_str!("apt.sh")));
        additions.mounts.push(Mount::new(program("apt"), Content::Link("apt-get".into())));
    }
    let has_packages = is_allowed(policy) && location.private().join("home").join(FILES).exists();
    if has_packages {
        return merges(&location.dirs.home).map(Mount::optional).collect();
    }
    if Path::new(SNAP).exists() {
        additions.covers.push(script(SNAP.into(), include_str!("snap.sh")).optional());
    }
    Vec::new()
}

pub(crate) fn offer(location: &Location, policy: &Policy, inside: Inside, services: &mut Services) {
    let is_allowed = is_allowed(policy);
    let home = location.dirs.home.clone();
    services.offer("merge-packages", move |stream| {
        relay::serve(&stream, |_| {
            if !is_allowed {
                return Err("system packages cannot be installed at this safety level; \
                            start the run with `--safety auto`"
                    .into());
            }
            // With a mount in it, `/usr/bin` would have to be put together entry by entry. The scripts keep a copy.
            let _ = inside.unmount(SNAP.as_ref());
            for mount in merges(&home) {
                inside.mount(&mount)?;
            }
            Ok(0)
        })
    });
}

/// These levels judge a program by its name, so a run must not put another in its place.
fn is_allowed(policy: &Policy) -> bool {
    !matches!(policy.safety.value, Safety::Medium | Safety::High)
}

fn merges(home: &Path) -> impl Iterator<Item = Mount> {
    let files = home.join(FILES);
    TREES
        .into_iter()
        .map(move |tree| Mount::new(Path::new("/").join(tree), Content::Merged(files.join(tree))))
}
