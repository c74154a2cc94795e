//! Comparing paths that may hold wildcards.

use crate::words::{Words, has_wildcard, wildcard};

/// The rest of `path`, if it is `directory` or lies in it.
pub fn below<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

fn is_sweep(name: &str) -> bool {
    matches!(name, "*" | "**" | ".*" | "*.*" | "?*" | ".?*" | ".??*" | ".[!.]*" | ".[^.]*")
}

/// The directory whose whole content a pattern such as `dir/*` names.
pub fn without_sweep(mut path: &str) -> &str {
    while let Some((directory, _)) = path.rsplit_once('/').filter(|(_, name)| is_sweep(name)) {
        path = directory;
    }
    path
}

/// Whether `path`, which may hold wildcards, can name `entry` or something in it. Both are relative.
pub fn reaches(path: &str, entry: &str) -> bool {
    if !has_wildcard(path) {
        return below(path, entry).is_some();
    }
    let mut names = path.split('/');
    let can_be = |name: &str, wanted: &str| {
        name != "**" && wanted.starts_with('.') == name.starts_with('.') && wildcard(name, wanted)
    };
    entry.split('/').all(|wanted| names.next().is_some_and(|name| can_be(name, wanted)))
}

/// Whether a relative path lies in one of the trees that the patterns name.
pub fn in_any(trees: Words, path: &str) -> bool {
    trees.iter().any(|tree| {
        let mut names = path.split('/');
        tree.split('/').all(|wanted| names.next().is_some_and(|name| wildcard(wanted, name)))
    })
}
