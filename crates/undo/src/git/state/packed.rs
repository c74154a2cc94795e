//! The file `packed-refs`, whose entries count for the refs that have no file of their own.

use std::cmp::Ordering;
use std::fs::File;
use std::path::Path;

use super::names::{self, MAX_NAME_BYTES};
use super::{Disk, Files, Value, loose};
use crate::disk::Dir;
use crate::git::objects::read_at;
use crate::git::take_until;

pub const FILE: &str = "packed-refs";

/// Holds the end of one entry, its peeled id, and the whole of the next.
const WINDOW: usize = 2 * MAX_NAME_BYTES + 512;

/// The name and the digits of the id in a line, unless it is the header or a peeled id.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut name = line.strip_suffix(b"\n")?;
    let digits = take_until(&mut name, b' ')?;
    matches!(digits.len(), 40 | 64).then_some((name, digits))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// Each ref's name, and its id as [`loose::parse`] reads it.
pub fn entries(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    lines(text).filter_map(split).filter(|(name, _)| *name != names::HEAD && names::is_valid(name))
}

/// The text without some refs.
pub fn without(text: &[u8], is_dropped: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut kept = Vec::with_capacity(text.len());
    let mut is_dropping = false;
    for line in lines(text) {
        if !line.starts_with(b"^") {
            is_dropping = split(line).is_some_and(|(name, _)| is_dropped(name));
        }
        if !is_dropping {
            kept.extend_from_slice(line);
        }
    }
    kept
}

/// Looks up one ref on disk. Of a sorted file, as git writes it, only a few pieces are read.
pub fn find(git: &Path, name: &[u8]) -> Option<Value> {
    let (file, stat) = Dir::open(git).ok()?.file(FILE.as_ref()).ok()?;
    let start = read_at(&file, 0, 256)?;
    let traits = lines(&start).next()?.strip_prefix(b"# pack-refs with:").unwrap_or_default();
    let text = if traits.split(u8::is_ascii_whitespace).any(|word| word == b"sorted") {
        piece_around(&file, stat.st_size as u64, name)?
    } else {
        Disk.read(&git.join(FILE))?
    };
    loose::parse(entries(&text).find(|(found, _)| *found == name)?.1)
}

/// The lines of a sorted file among which `name` must be.
fn piece_around(file: &File, size: u64, name: &[u8]) -> Option<Vec<u8>> {
    // A read starts within a line, so what comes before the first line feed is dropped. At 0 that is the header.
    let whole_lines_at = |offset, length| {
        let mut piece = read_at(file, offset, length)?;
        piece.drain(..=piece.iter().position(|byte| *byte == b'\n')?);
        Some(piece)
    };
    let mut low = 0;
    let mut high = size;
    while high - low > WINDOW as u64 {
        let middle = low.midpoint(high);
        let piece = whole_lines_at(middle, WINDOW)?;
        match lines(&piece).find_map(split).map(|(found, _)| found.cmp(name)) {
            Some(Ordering::Less | Ordering::Equal) => low = middle,
            Some(Ordering::Greater) | None => high = middle,
        }
    }
    whole_lines_at(low, 2 * WINDOW)
}
