//! Git's own files, read without running git: whatever a run could write is hostile input.

pub mod config;
mod index;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use index::Index;
use pinfold_policy::places;

use crate::disk;

/// The most that git reads of a file that names a directory.
const MAX_POINTER_BYTES: u64 = 1 << 20;

/// The git directory that a checkout's `.git` is or names. Nothing is granted on its word alone.
pub fn directory_of(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    if git.is_dir() {
        return git.canonicalize().ok();
    }
    pointed_at(&git, &disk::read(&git, MAX_POINTER_BYTES).ok()?)
}

/// Where a `.git`, `commondir` or `gitdir` file with this text leads.
pub fn pointed_at(file: &Path, text: &[u8]) -> Option<PathBuf> {
    let is_dot_git = file.file_name()?.eq_ignore_ascii_case(".git");
    let mut text = if is_dot_git { text.strip_prefix(b"gitdir: ")? } else { text };
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    let path = file.parent()?.join(OsStr::from_bytes(text));
    (!text.contains(&0)).then(|| places::resolve(&path, file, file))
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

/// Splits off what comes before `end`, and drops that byte.
fn take_until<'a>(bytes: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let taken = bytes.split_off(..bytes.iter().position(|byte| *byte == end)?)?;
    bytes.split_off_first()?;
    Some(taken)
}
