//! The names of refs: which ones git accepts, and what people call them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pinfold_policy::text;

use super::Item;

pub const HEAD: &[u8] = b"HEAD";
pub const STASH: &[u8] = b"refs/stash";
/// Beneath this, an undo keeps the commits of others that nothing else would reach.
pub const KEPT: &str = "refs/pinfold/kept/";
pub const MAX_NAME_BYTES: usize = 4096;

const KINDS: [(&str, &str); 3] =
    [("refs/heads/", "branch"), ("refs/tags/", "tag"), ("refs/remotes/", "remote branch")];

/// Whether this is `HEAD`, or a name beneath `refs/` that `git check-ref-format` accepts.
/// No such name leads out of the git directory.
pub fn is_valid(name: &[u8]) -> bool {
    let is_valid_part =
        |part: &[u8]| !part.is_empty() && !part.starts_with(b".") && !part.ends_with(b".lock");
    name == HEAD
        || (name.starts_with(b"refs/")
            && name.len() <= MAX_NAME_BYTES
            && !name.ends_with(b".")
            && !name.iter().any(|byte| byte.is_ascii_control() || b" ~^:?*[\\".contains(byte))
            && !name.windows(2).any(|pair| pair == b".." || pair == b"@{")
            && name.split(|byte| *byte == b'/').all(is_valid_part))
}

pub fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

/// `a` and `a/b` for `a/b/c`.
pub fn directories_above(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = name.iter().enumerate().filter(|(_, byte)| **byte == b'/');
    slashes.filter_map(|(at, _)| name.get(..at))
}

/// Whether git logs the moves of a ref that has no log yet.
pub fn is_logged(name: &[u8]) -> bool {
    let logged = ["refs/heads/", "refs/remotes/", "refs/notes/"];
    name == HEAD || logged.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// Untrusted bytes as one inert line.
pub fn visible(bytes: &[u8]) -> String {
    text::visible_path(as_path(bytes))
}

/// The first seven digits of an id.
pub fn abbreviated(id: &[u8]) -> String {
    format!("{:.7}", hex::encode(id))
}

/// `main` for `refs/heads/main`.
pub fn short(name: &[u8]) -> String {
    visible(KINDS.iter().find_map(|(start, _)| name.strip_prefix(start.as_bytes())).unwrap_or(name))
}

/// "branch main", "HEAD" or "stash a1b2c3d".
pub fn spoken(item: &Item) -> String {
    match item {
        Item::Ref(name) => match KINDS.iter().find(|(start, _)| name.starts_with(start.as_bytes()))
        {
            Some((_, kind)) => format!("{kind} {}", short(name)),
            None => visible(name),
        },
        Item::Stash(id) => format!("stash {}", abbreviated(id)),
        Item::Staged(path) => format!("staged file {}", visible(path)),
    }
}

/// "staged file a", or "3 staged files".
pub fn spoken_paths<'a>(mut paths: impl ExactSizeIterator<Item = &'a [u8]>) -> String {
    match (paths.len(), paths.next()) {
        (1, Some(path)) => spoken(&Item::Staged(path.to_vec())),
        (count, _) => text::counted(count, "staged file"),
    }
}
