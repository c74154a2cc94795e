//! A file's content in the pack: whole if it is small, and otherwise in pieces.
//!
//! Pieces are cut at fixed offsets, so a log that grows or a database that changes costs only the pieces that differ.
//! Blocks of zeros at a piece's ends are not stored, and come back as holes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{self, SeekFrom};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::pack::BLOCK;
use super::{Blob, Pack};
use crate::{Result, format};

const PIECE: u64 = 256 << 10;

/// The first two variants are encoded as an `Option<Blob>` is, which is what version 1 has in their place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stored {
    /// It is large, or could not be read.
    Nothing,
    Whole(Blob),
    Pieces {
        /// Of the length, and of each piece's offset and hash.
        hash: [u8; 32],
        len: u64,
        list: Blob,
    },
}

/// Each with its offset in the file.
type Pieces = Vec<(u64, Blob)>;

impl Stored {
    pub fn is_nothing(&self) -> bool {
        *self == Self::Nothing
    }

    /// The hash and the length. Equal ones mean equal content.
    pub fn identity(&self) -> Option<([u8; 32], u64)> {
        match self {
            Self::Nothing => None,
            Self::Whole(blob) => Some((blob.hash, blob.len)),
            Self::Pieces { hash, len, .. } => Some((*hash, *len)),
        }
    }

    /// Whether a file of this length holds just this.
    pub fn is_in(&self, file: &File, len: u64) -> bool {
        let hashed = match self {
            _ if self.identity().is_none_or(|(_, own)| own != len) => return false,
            Self::Pieces { .. } => hash_in_pieces(file, len, &mut Vec::new(), |_, _, _| Ok(())),
            _ => Ok(hash_of(file, len).ok()),
        };
        hashed.is_ok_and(|hash| hash.map(|hash| (hash, len)) == self.identity())
    }
}

/// Feeds `len` bytes of a file, or as many as it has, to `take`. Returns their hash and count.
pub(super) fn stream(
    file: &File,
    offset: u64,
    len: u64,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<([u8; 32], u64)> {
    let mut hasher = blake3::Hasher::new();
    let mut buffer = vec![0; len.min(PIECE) as usize];
    while hasher.count() < len {
        buffer.truncate((len - hasher.count()).min(PIECE) as usize);
        let count = file.read_at(&mut buffer, offset + hasher.count())?;
        let Some(chunk @ [_, ..]) = buffer.get(..count) else { break };
        hasher.update(chunk);
        take(chunk)?;
    }
    Ok((hasher.finalize().into(), hasher.count()))
}

pub fn hash_of(file: &File, len: u64) -> io::Result<[u8; 32]> {
    Ok(stream(file, 0, len, |_| Ok(()))?.0)
}

/// The offset of the next piece from `offset` on that is not all a hole.
fn next_piece(file: &File, offset: u64) -> Option<u64> {
    match fs::seek(file, SeekFrom::Data(offset)) {
        Ok(data) => Some(data / PIECE * PIECE),
        Err(Errno::NXIO) => None,
        Err(_) => Some(offset),
    }
}

/// What is left of a piece without the blocks of zeros at its ends, and how far in that starts.
fn trimmed(piece: &[u8]) -> Option<(u64, &[u8])> {
    static ZEROS: [u8; BLOCK as usize] = [0; BLOCK as usize];
    let has_data = |block: &[u8]| !ZEROS.starts_with(block);
    let block = BLOCK as usize;
    let start = piece.chunks(block).position(has_data)? * block;
    let end = (piece.chunks(block).rposition(has_data)? + 1) * block;
    Some((start as u64, piece.get(start..end.min(piece.len()))?))
}

fn hasher_for(len: u64) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new_derive_key("pinfold pieces");
    hasher.update(&len.to_le_bytes());
    hasher
}

/// Hands each piece to `take`, with its offset and hash. `None` if the file cannot be read.
fn hash_in_pieces(
    file: &File,
    len: u64,
    buffer: &mut Vec<u8>,
    mut take: impl FnMut(u64, &[u8], [u8; 32]) -> Result<()>,
) -> Result<Option<[u8; 32]>> {
    let mut hasher = hasher_for(len);
    let mut offset = 0;
    while let Some(start) = next_piece(file, offset).filter(|start| *start < len) {
        buffer.resize((len - start).min(PIECE) as usize, 0);
        if file.read_exact_at(buffer, start).is_err() {
            return Ok(None);
        }
        if let Some((skipped, bytes)) = trimmed(buffer) {
            let hash = *blake3::hash(bytes).as_bytes();
            hasher.update(&(start + skipped).to_le_bytes()).update(&hash);
            take(start + skipped, bytes, hash)?;
        }
        offset = start + PIECE;
    }
    Ok(Some(hasher.finalize().into()))
}

/// Copies a file's data, and leaves its holes.
pub(super) fn copy_sparsely(from: &File, to: &File, len: u64) -> io::Result<()> {
    let mut buffer = Vec::new();
    let mut offset = 0;
    while let Some(start) = next_piece(from, offset).filter(|start| *start < len) {
        buffer.resize((len - start).min(PIECE) as usize, 0);
        from.read_exact_at(&mut buffer, start)?;
        if let Some((skipped, bytes)) = trimmed(&buffer) {
            to.write_all_at(bytes, start + skipped)?;
        }
        offset = start + PIECE;
    }
    to.set_len(len)
}

impl Pack {
    /// Stores the first `len` bytes of a file, unless they are those of `like`. `report` is told of each read.
    pub fn put_file(
        &self,
        file: &File,
        len: u64,
        like: Stored,
        buffer: &mut Vec<u8>,
        report: &dyn Fn(u64) -> Result<()>,
    ) -> Result<Stored> {
        if len < PIECE {
            buffer.resize(len as usize, 0);
            if file.read_exact_at(buffer, 0).is_err() {
                return Ok(Stored::Nothing);
            }
            report(len)?;
            let like = if let Stored::Whole(blob) = like { Some(blob) } else { None };
            return self.put(buffer, like).map(Stored::Whole);
        }
        // Version 1 stored a file of any size whole, and its hash cannot be compared with that of pieces.
        if matches!(like, Stored::Whole(_)) && like.is_in(file, len) {
            return Ok(like);
        }
        let source = Some(file).filter(|file| self.can_share_blocks_with(file));
        let mut pieces = Pieces::new();
        let hash = hash_in_pieces(file, len, buffer, |offset, bytes, hash| {
            pieces.push((offset, self.put_hashed(bytes, hash, source.map(|file| (file, offset)))?));
            report(bytes.len() as u64)
        })?;
        let Some(hash) = hash else { return Ok(Stored::Nothing) };
        Ok(Stored::Pieces { hash, len, list: self.put(&format::encode(&pieces), None)? })
    }

    /// Stores content that is in memory, just as [`put_file`](Self::put_file) would.
    pub fn put_bytes(&self, bytes: &[u8]) -> Result<Stored> {
        let len = bytes.len() as u64;
        if len < PIECE {
            return self.put(bytes, None).map(Stored::Whole);
        }
        let mut hasher = hasher_for(len);
        let mut pieces = Pieces::new();
        for (start, piece) in (0..).step_by(PIECE as usize).zip(bytes.chunks(PIECE as usize)) {
            if let Some((skipped, bytes)) = trimmed(piece) {
                let offset: u64 = start + skipped;
                let blob = self.put(bytes, None)?;
                hasher.update(&offset.to_le_bytes()).update(&blob.hash);
                pieces.push((offset, blob));
            }
        }
        let list = self.put(&format::encode(&pieces), None)?;
        Ok(Stored::Pieces { hash: hasher.finalize().into(), len, list })
    }

    /// The blobs that hold a content, each with its offset in the file.
    pub(super) fn pieces(&self, stored: &Stored) -> Result<Pieces> {
        match stored {
            Stored::Nothing => Ok(Vec::new()),
            Stored::Whole(blob) => Ok(vec![(0, *blob)]),
            Stored::Pieces { list, .. } => self.load(list),
        }
    }

    /// Fills an empty file. On an error, the file must be thrown away.
    pub fn write_file(&self, stored: &Stored, out: &File) -> io::Result<()> {
        let (_, len) = stored.identity().ok_or_else(|| io::Error::other("no snapshot holds it"))?;
        for (mut offset, blob) in self.pieces(stored).map_err(io::Error::other)? {
            self.feed(&blob, |chunk| {
                out.write_all_at(chunk, offset).map(|()| offset += chunk.len() as u64)
            })?;
        }
        if matches!(stored, Stored::Pieces { .. }) { out.set_len(len) } else { Ok(()) }
    }

    /// `None` if nothing is stored, or more than `limit` bytes.
    pub fn read(&self, stored: &Stored, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some((_, len)) = stored.identity().filter(|(_, len)| *len <= limit) else {
            return Ok(None);
        };
        let mut bytes = Vec::with_capacity(len as usize);
        for (offset, blob) in self.pieces(stored)? {
            bytes.resize(offset.min(len) as usize, 0);
            bytes.extend(self.get(&blob)?);
        }
        bytes.resize(len as usize, 0);
        Ok(Some(bytes))
    }
}
