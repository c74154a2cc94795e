//! Knowing that a file is as it was when it was read.

use std::fs::{File, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Tells one state of a file from another without reading it.
pub type Stamp = [u8; 32];

pub fn stamp(file: &Metadata) -> Stamp {
    let ctime = file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec());
    let fields = [file.dev(), file.ino(), file.size(), ctime.cast_unsigned()];
    let mut stamp = Stamp::default();
    stamp.copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
    stamp
}

pub fn read(path: &Path, limit: usize, into: &mut Vec<u8>) -> std::io::Result<Stamp> {
    let file = File::open(path)?;
    let stamp = stamp(&file.metadata()?);
    if file.take(limit as u64 + 1).read_to_end(into)? > limit {
        return Err(ErrorKind::FileTooLarge.into());
    }
    Ok(stamp)
}
