//! Git's own files, read without running git: whatever a run could write is hostile input.

mod checkout;
pub mod config;
mod harmless;
mod index;
mod objects;
mod past;
pub mod state;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use checkout::{Checkout, Unconfirmed};
pub(crate) use harmless::{Surroundings, is_harmless};
pub use index::Index;
pub(crate) use past::{FileVersion, Past, Remote};
use pinfold_policy::places;
pub use state::tips;

use crate::disk;

/// The most that git reads of a file that names a directory.
const MAX_POINTER_BYTES: u64 = 1 << 20;
pub(crate) const MAX_REFS_BYTES: u64 = 64 << 20;

/// The entries by which git knows a git directory, whatever it is called.
pub(crate) const MARKS: [&str; 5] = ["HEAD", "commondir", "objects", "refs", "worktrees"];

pub(crate) fn is_git_directory(name: &OsStr, entries: &[OsString]) -> bool {
    let [head, commondir, objects, refs, worktrees] =
        MARKS.map(|mark| move || entries.iter().any(|entry| entry.eq_ignore_ascii_case(mark)));
    name.eq_ignore_ascii_case(".git")
        || (commondir() && head())
        || (objects() && refs() && (head() || worktrees()))
}

/// The git directory that a checkout's `.git` is or names. Nothing is granted on its word alone.
pub fn directory_of(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    match git.symlink_metadata().ok()?.file_type() {
        kind if kind.is_dir() => Some(git),
        kind if kind.is_symlink() => git.canonicalize().ok(),
        _ => follow(&git),
    }
}

/// The checkout that a linked worktree's git directory names. Nothing is granted on its word alone.
pub fn worktree_named_by(git: &Path) -> Option<PathBuf> {
    Some(follow(&git.join("gitdir"))?.parent()?.to_owned())
}

/// The ids that a file's blob can have, by either hash. Git may have turned line feeds into CRLF on the way out.
pub(crate) fn blob_ids(bytes: &[u8]) -> Vec<Vec<u8>> {
    let pairs = bytes.iter().zip(bytes.iter().skip(1).map(Some).chain([None]));
    let plain: Vec<u8> =
        pairs.filter(|pair| *pair != (&b'\r', Some(&b'\n'))).map(|(byte, _)| *byte).collect();
    let forms = [(bytes, 20), (&plain, 20), (bytes, 32), (&plain, 32)];
    forms.map(|(form, length)| objects::id_of("blob", form, length)).into()
}

/// A linked worktree's git directory is `worktrees/NAME` in the common one.
fn common_directory(git: &Path) -> PathBuf {
    let above = git.parent().filter(|above| above.ends_with("worktrees")).and_then(Path::parent);
    above.filter(|_| git.join("commondir").exists()).unwrap_or(git).to_owned()
}

fn follow(file: &Path) -> Option<PathBuf> {
    pointed_at(file, &disk::read(file, MAX_POINTER_BYTES).ok()?)
}

/// Where a `.git`, `commondir` or `gitdir` file with this text leads.
pub fn pointed_at(file: &Path, text: &[u8]) -> Option<PathBuf> {
    let is_dot_git = file.file_name()?.eq_ignore_ascii_case(".git");
    let mut text = if is_dot_git { text.strip_prefix(b"gitdir: ")? } else { text };
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    resolve(file.parent()?, text)
}

/// Where a path in one of git's files leads from `base`.
pub(crate) fn resolve(base: &Path, path: &[u8]) -> Option<PathBuf> {
    let is_a_path = path.len() < 4096 && !path.contains(&0);
    is_a_path.then(|| places::resolve(&base.join(OsStr::from_bytes(path)), base, base))
}

/// Splits off a big-endian number of `N` bytes.
fn take_number<const N: usize>(bytes: &mut &[u8]) -> Option<u64> {
    let (number, rest) = bytes.split_first_chunk::<N>()?;
    *bytes = rest;
    Some(number.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// Splits off git's offset encoding: seven bits a byte, the high ones first.
fn take_offset(bytes: &mut &[u8]) -> Option<u64> {
    let mut byte = *bytes.split_off_first()?;
    let mut value = u64::from(byte & 0x7f);
    while byte & 0x80 != 0 {
        byte = *bytes.split_off_first()?;
        value = value.checked_add(1)?.checked_mul(128)? | u64::from(byte & 0x7f);
    }
    Some(value)
}

/// Appends a number as [`take_offset`] reads it.
fn put_offset(bytes: &mut Vec<u8>, mut value: u64) {
    let start = bytes.len();
    bytes.push(value as u8 & 0x7f);
    while value > 0x7f {
        value = (value >> 7) - 1;
        bytes.insert(start, value as u8 | 0x80);
    }
}

/// Splits off what comes before `end`, and drops that byte.
fn take_until<'a>(bytes: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let taken = bytes.split_off(..bytes.iter().position(|byte| *byte == end)?)?;
    bytes.split_off_first()?;
    Some(taken)
}

/// Where `scripts/setup` puts a git that is newer than Debian's.
#[cfg(test)]
fn recent_git_directory() -> PathBuf {
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/test-tools/git/bin");
    assert!(programs.join("git").exists(), "this test needs a recent git: run scripts/setup");
    programs
}
