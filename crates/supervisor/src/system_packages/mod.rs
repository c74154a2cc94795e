//! `sudo apt-get install` and `sudo dnf install` inside a run.
//!
//! The scripts here run inside, with no more rights than the command has. They unpack packages into the private home,
//! and ask for those files to be merged into the run's view of the system.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use pinfold_policy::{Policy, Safety};
use pinfold_sandbox::{Content, Inside, Mount};

use crate::Location;
use crate::control::{BINARY, Services};
use crate::credentials::relay;
use crate::location::Additions;

/// Below the private home. `layer.sh` has this path too.
const FILES: &str = ".local/state/pinfold/system/root";
const TREES: [&str; 8] = ["usr", "bin", "sbin", "lib", "lib64", "opt", "etc", "var/lib/dpkg"];
/// No package may add to these or replace them. They hold the settings that keep Pinfold's hook on in each agent.
#[rustfmt::skip]
const KEPT: [&str; 6] = [
    "/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/opencode", "/etc/pinfold", "/etc/ld.so.preload",
];
/// Each package manager's name, its other names, and the script that stands in for them.
const MANAGERS: [(&str, &[&str], &str); 2] = [
    ("apt-get", &["apt", "apt-cache"], concat!(include_str!("layer.sh"), include_str!("apt.sh"))),
    ("dnf", &["yum"], concat!(include_str!("layer.sh"), include_str!("dnf.sh"))),
];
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
    for (name, other_names, text) in MANAGERS {
        if Path::new("/usr/bin").join(name).exists() {
            additions.mounts.push(script(program(name), text));
            for other in other_names {
                additions.mounts.push(Mount::new(program(other), Content::Link(name.into())));
            }
        }
    }
    let has_packages =
        allows_installs(policy) && location.private().join("home").join(FILES).exists();
    if has_packages {
        return merges(&location.dirs.home).map(Mount::optional).collect();
    }
    if Path::new(SNAP).exists() {
        additions.covers.push(script(SNAP.into(), include_str!("snap.sh")).optional());
    }
    Vec::new()
}

pub(crate) fn offer(location: &Location, policy: &Policy, inside: Inside, services: &mut Services) {
    let is_allowed = allows_installs(policy);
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

/// The stricter levels judge a program by its name, so no run may have put another in its place.
pub(crate) fn allows_installs(policy: &Policy) -> bool {
    !matches!(policy.safety.value, Safety::Medium | Safety::High)
}

fn merges(home: &Path) -> impl Iterator<Item = Mount> {
    let files = home.join(FILES);
    let resolved = KEPT.iter().flat_map(fs::canonicalize).map(OsString::from);
    let except: Vec<_> = KEPT.iter().map(OsString::from).chain(resolved).collect();
    TREES.into_iter().map(move |tree| {
        let content = Content::Merged { source: files.join(tree), except: except.clone() };
        Mount::new(Path::new("/").join(tree), content)
    })
}
