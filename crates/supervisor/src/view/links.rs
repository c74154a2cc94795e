//! Links on the way to what the view shows. Programs are found, and name their interpreters, by the host's spellings.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use pinfold_sandbox::{Content, Mount};

use super::system;
use crate::trusted_host::MOST_LINKS;

/// Makes each of the spelled paths lead inside where it leads on the host. It shows nothing that they lead to.
/// No path may pass through what a run can write. `planned` are the mount points that the links must leave in reach.
pub(super) fn recreate(
    spelled: &[PathBuf],
    home: &Path,
    is_shown: impl Fn(&Path) -> bool,
    planned: &[PathBuf],
) -> Vec<Mount> {
    let mut links = BTreeMap::new();
    for path in spelled {
        add_missing(path, home, &is_shown, &mut links);
    }
    let mut mounts: Vec<Mount> = Vec::new();
    for (at, to) in links {
        let is_reached = mounts.last().is_some_and(|above| at.starts_with(&above.target));
        if !is_reached && !planned.iter().any(|target| target.starts_with(&at)) {
            mounts.push(Mount::new(at, Content::Link(to)).optional());
        }
    }
    mounts
}

fn add_missing(
    path: &Path,
    home: &Path,
    is_shown: impl Fn(&Path) -> bool,
    links: &mut BTreeMap<PathBuf, PathBuf>,
) -> Option<()> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Link { at, text, rest } = first_link(&path)?;
        if is_shown(&at) {
            path = at.parent()?.join(text).join(rest);
            continue;
        }
        let to = at.canonicalize().ok()?;
        // A link such as `~/.cargo` or `/tmp` stands where the run needs a directory of its own.
        if system::makes(&at) || (at.starts_with(home) && !system::is_in_a_store(&to)) {
            let whole = PathBuf::from_iter(at.components().chain(rest.components()));
            let is_plain = !rest.components().any(|part| part == Component::ParentDir);
            if is_plain && !system::makes(&whole) {
                links.insert(whole, path.canonicalize().ok()?);
            }
            break;
        }
        path = to.join(rest);
        links.insert(at, to);
    }
    Some(())
}

struct Link {
    at: PathBuf,
    text: PathBuf,
    /// What follows it in a path.
    rest: PathBuf,
}

fn first_link(path: &Path) -> Option<Link> {
    let mut at = PathBuf::new();
    let mut parts = path.components();
    loop {
        match parts.next()? {
            Component::ParentDir => drop(at.pop()),
            Component::Normal(name) => {
                at.push(name);
                if let Ok(text) = fs::read_link(&at) {
                    return Some(Link { at, text, rest: parts.as_path().into() });
                }
            }
            root => at.push(root),
        }
    }
}
