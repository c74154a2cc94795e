//! Content-addressed objects, appended to one file.
//!
//! A [`Blob`] says where its bytes lie, so reading needs no index, and a run that changes nothing never
//! loads one. The index only keeps equal content from being stored twice. Objects never move: pruning
//! punches holes.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{self, FallocateFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::open_file;
use crate::{Error, Result, format, lock};

/// From this size on a file is streamed, and shares its blocks where the file system can.
const LARGE: u64 = 256 << 10;
const BLOCK: u64 = 4096;
/// A big snapshot stops before it takes the last of the disk from other programs.
const FREE_FLOOR: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub hash: [u8; 32],
    pub offset: u64,
    pub len: u64,
}

pub struct Pack {
    directory: PathBuf,
    file: File,
    end: AtomicU64,
    /// How much of the index file counts.
    indexed: u64,
    index: Mutex<Option<Index>>,
}

#[derive(Default)]
struct Index {
    blobs: HashMap<[u8; 32], (u64, u64)>,
    /// A large file of any other length is new, and need not be hashed before it is copied.
    large_lengths: HashSet<u64>,
    unsaved: Vec<u8>,
}

impl Blob {
    fn record(&self) -> impl Iterator<Item = u8> + use<> {
        self.hash.into_iter().chain(self.offset.to_le_bytes()).chain(self.len.to_le_bytes())
    }

    fn from_record(record: &[u8; 48]) -> Option<Self> {
        let (hash, rest) = record.split_first_chunk()?;
        let (offset, len) = (rest.first_chunk()?, rest.last_chunk()?);
        let (offset, len) = (u64::from_le_bytes(*offset), u64::from_le_bytes(*len));
        Some(Self { hash: *hash, offset, len })
    }
}

impl Index {
    fn get(&self, hash: [u8; 32]) -> Option<Blob> {
        self.blobs.get(&hash).map(|&(offset, len)| Blob { hash, offset, len })
    }

    fn insert(&mut self, blob: Blob) {
        self.blobs.insert(blob.hash, (blob.offset, blob.len));
        self.large_lengths.extend(Some(blob.len).filter(|len| *len >= LARGE));
    }

    fn add(&mut self, blob: Blob) -> Blob {
        self.insert(blob);
        self.unsaved.extend(blob.record());
        blob
    }
}

/// Feeds `len` bytes of a file, or as many as it has, to `take`. Returns their hash and count.
pub fn stream(
    file: &File,
    offset: u64,
    len: u64,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<([u8; 32], u64)> {
    let (mut hasher, mut buffer) = (blake3::Hasher::new(), vec![0; len.min(LARGE) as usize]);
    while hasher.count() < len {
        buffer.truncate((len - hasher.count()).min(LARGE) as usize);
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

impl Pack {
    pub(super) fn open(directory: &Path, end: u64, indexed: u64) -> Result<Self> {
        let (file, directory) = (open_file(&directory.join("objects"))?, directory.to_owned());
        Ok(Self { directory, file, end: end.into(), indexed, index: Mutex::default() })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub(super) fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    pub fn damaged(&self) -> Error {
        Error::Damaged(self.directory.clone())
    }

    fn failed(&self, error: impl Into<io::Error>) -> Error {
        Error::at(&self.directory)(error)
    }

    fn index_path(&self) -> PathBuf {
        self.directory.join("index")
    }

    fn with_index<T>(&self, act: impl FnOnce(&mut Index) -> T) -> T {
        act(lock(&self.index).get_or_insert_with(|| {
            let mut records = std::fs::read(self.index_path()).unwrap_or_default();
            records.truncate(self.indexed as usize);
            let mut index = Index::default();
            index.blobs.reserve(records.len() / 48);
            let blobs = records.as_chunks().0.iter().filter_map(Blob::from_record);
            blobs.for_each(|blob| index.insert(blob));
            index
        }))
    }

    fn reserve(&self, len: u64, alignment: u64) -> Result<u64> {
        let start = |end: u64| end.next_multiple_of(alignment);
        let end = self.end.fetch_update(Relaxed, Relaxed, |end| Some(start(end) + len));
        let offset = start(end.unwrap_or_else(|end| end));
        if offset / (FREE_FLOOR / 4) != (offset + len) / (FREE_FLOOR / 4) {
            let disk = fs::fstatvfs(&self.file).map_err(|error| self.failed(error))?;
            if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < FREE_FLOOR {
                return Err(Error::Full(self.directory.clone()));
            }
        }
        Ok(offset)
    }

    /// Stores bytes, unless they are those of `like` or are stored already.
    pub fn put(&self, bytes: &[u8], like: Option<Blob>) -> Result<Blob> {
        let (hash, len) = (*blake3::hash(bytes).as_bytes(), bytes.len() as u64);
        let known = like.filter(|like| like.hash == hash);
        if let Some(known) = known.or_else(|| self.with_index(|index| index.get(hash))) {
            return Ok(known);
        }
        let blob = self.write(bytes, Blob { hash, len, offset: self.reserve(len, 1)? })?;
        Ok(self.with_index(|index| index.add(blob)))
    }

    /// Stores a record that no other will equal.
    pub(super) fn append(&self, value: &impl Serialize) -> Result<Blob> {
        let bytes = format::encode(value);
        let (hash, len) = (*blake3::hash(&bytes).as_bytes(), bytes.len() as u64);
        self.write(&bytes, Blob { hash, len, offset: self.reserve(len, 1)? })
    }

    fn write(&self, bytes: &[u8], blob: Blob) -> Result<Blob> {
        self.file.write_all_at(bytes, blob.offset).map_err(|error| self.failed(error))?;
        Ok(blob)
    }

    /// Stores the first `len` bytes of a file. `None` if they cannot be read.
    pub fn put_file(
        &self,
        file: &File,
        len: u64,
        like: Option<Blob>,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<Blob>> {
        if len < LARGE {
            buffer.resize(buffer.len().max(len as usize), 0);
            let bytes = buffer.get_mut(..len as usize).unwrap_or_default();
            return file.read_exact_at(bytes, 0).ok().map(|()| self.put(bytes, like)).transpose();
        }
        let like = like.filter(|like| like.len == len);
        if like.is_some() || self.with_index(|index| index.large_lengths.contains(&len)) {
            let Ok(hash) = hash_of(file, len) else { return Ok(None) };
            let known = like.filter(|like| like.hash == hash);
            if let Some(known) = known.or_else(|| self.with_index(|index| index.get(hash))) {
                return Ok(Some(known));
            }
        }
        let offset = self.reserve(len, BLOCK)?;
        let (hash, len) = self.copy_in(file, offset, len).map_err(|error| self.failed(error))?;
        Ok(Some(self.with_index(|index| index.add(Blob { hash, offset, len }))))
    }

    /// The hash is of what was stored, since the source may be changing.
    fn copy_in(&self, file: &File, offset: u64, len: u64) -> io::Result<([u8; 32], u64)> {
        let (mut from, mut to) = (0, offset);
        while from < len {
            let rest = (len - from) as usize;
            // This makes a reflink where there can be one.
            match fs::copy_file_range(file, Some(&mut from), &self.file, Some(&mut to), rest) {
                Ok(0) => break,
                Ok(_) => {}
                Err(_) => {
                    let mut to = offset;
                    return stream(file, 0, len, |chunk| {
                        self.file.write_all_at(chunk, to).map(|()| to += chunk.len() as u64)
                    });
                }
            }
        }
        stream(&self.file, offset, from, |_| Ok(()))
    }

    /// Writes a blob out. On an error, what was written must be thrown away.
    pub fn copy_to(&self, blob: &Blob, out: &mut impl Write) -> io::Result<()> {
        let read = stream(&self.file, blob.offset, blob.len, |chunk| out.write_all(chunk))?;
        if read == (blob.hash, blob.len) { Ok(()) } else { Err(io::Error::other(self.damaged())) }
    }

    pub fn get(&self, blob: &Blob) -> Result<Vec<u8>> {
        let mut bytes = vec![0; blob.len.min(self.end()) as usize];
        let is_read = self.file.read_exact_at(&mut bytes, blob.offset).is_ok();
        if is_read && blake3::hash(&bytes) == blob.hash { Ok(bytes) } else { Err(self.damaged()) }
    }

    pub fn load<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T> {
        postcard::from_bytes(&self.get(blob)?).map_err(|_| self.damaged())
    }

    /// Writes the index's new entries, and returns its length.
    pub(super) fn save_index(&mut self) -> Result<u64> {
        let unsaved = lock(&self.index).as_mut().map(|index| std::mem::take(&mut index.unsaved));
        if let Some(records) = unsaved.filter(|records| !records.is_empty()) {
            let (file, end) = (open_file(&self.index_path())?, self.indexed + records.len() as u64);
            let written = file.write_all_at(&records, self.indexed).and(file.set_len(end));
            written.map_err(|error| self.failed(error))?;
            self.indexed = end;
        }
        Ok(self.indexed)
    }

    /// From here on only these blobs are known to be stored.
    pub(super) fn reindex(&mut self, blobs: impl Iterator<Item = Blob>) {
        let mut index = Index::default();
        blobs.for_each(|blob| _ = index.add(blob));
        (self.indexed, self.index) = (0, Mutex::new(Some(index)));
    }

    /// Forgets everything from `end` on.
    pub(super) fn cut(&mut self, end: u64) -> Result<()> {
        (self.end, self.index) = (end.into(), Mutex::default());
        self.file.set_len(end).map_err(|error| self.failed(error))
    }

    /// Gives back the disk blocks before `end` that none of `live` touches.
    pub(super) fn free_all_but(&self, live: impl Iterator<Item = Blob>, end: u64) -> Result<()> {
        let mut used: Vec<_> = live.map(|blob| (blob.offset, blob.len)).collect();
        used.push((end, 0));
        used.sort_unstable();
        let mut free = 0u64;
        for (offset, len) in used {
            let (from, to) = (free.next_multiple_of(BLOCK), offset / BLOCK * BLOCK);
            if from < to {
                let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                fs::fallocate(&self.file, punch, from, to - from).map_err(|e| self.failed(e))?;
            }
            free = free.max(offset + len);
        }
        Ok(())
    }
}
