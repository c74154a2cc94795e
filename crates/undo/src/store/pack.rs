//! Content-addressed objects, appended to one file.
//!
//! A [`Blob`] says where its bytes lie, so reading needs no index, and a run that changes nothing never
//! loads one. The index only keeps equal content from being stored twice. Objects never move: pruning
//! punches holes.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{self, FallocateFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::content::stream;
use super::open_file;
use crate::{Error, Result, format, lock};

/// The file systems on which two files can share blocks: Btrfs, XFS and bcachefs.
const SHARING: [u32; 3] = [0x9123_683e, 0x5846_5342, 0xca45_1a4e];
pub(super) const BLOCK: u64 = 4096;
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
    /// The file that they were read from, and how much of it. Pruning replaces the file.
    source: Option<(File, u64)>,
    unsaved: Vec<u8>,
}

impl Blob {
    fn record(&self) -> impl Iterator<Item = u8> + use<> {
        self.hash.into_iter().chain(self.offset.to_le_bytes()).chain(self.len.to_le_bytes())
    }

    fn from_record(record: &[u8; 48]) -> Option<Self> {
        let (hash, rest) = record.split_first_chunk()?;
        let offset = rest.first_chunk()?;
        let len = rest.last_chunk()?;
        let offset = u64::from_le_bytes(*offset);
        let len = u64::from_le_bytes(*len);
        Some(Self { hash: *hash, offset, len })
    }
}

impl Index {
    fn get(&self, hash: [u8; 32]) -> Option<Blob> {
        self.blobs.get(&hash).map(|&(offset, len)| Blob { hash, offset, len })
    }

    fn insert(&mut self, blob: Blob) {
        self.blobs.insert(blob.hash, (blob.offset, blob.len));
    }

    fn add(&mut self, blob: Blob) -> Blob {
        self.insert(blob);
        self.unsaved.extend(blob.record());
        blob
    }
}

impl Pack {
    pub(super) fn open(directory: &Path, end: u64, indexed: u64) -> Result<Self> {
        let file = open_file(&directory.join("objects"))?;
        let directory = directory.to_owned();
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
        let mut index = lock(&self.index);
        let index = index.get_or_insert_default();
        let read = index.source.as_ref().map_or(0, |(_, read)| *read);
        if read < self.indexed {
            let file = index.source.take().map(|(file, _)| file);
            if let Some(file) = file.or_else(|| File::open(self.index_path()).ok()) {
                let mut records = vec![0; (self.indexed - read) as usize];
                if file.read_exact_at(&mut records, read).is_ok() {
                    index.blobs.reserve(records.len() / 48);
                    let blobs = records.as_chunks().0.iter().filter_map(Blob::from_record);
                    for blob in blobs {
                        index.insert(blob);
                    }
                }
                index.source = Some((file, self.indexed));
            }
        }
        act(index)
    }

    /// Takes in what other processes have stored since this one let go of the lock.
    pub(super) fn catch_up(&mut self, end: u64, indexed: u64) {
        self.end = end.into();
        self.indexed = indexed;
        let is_current = |(file, read): &(File, u64)| {
            let identity = |stat: fs::Stat| (stat.st_dev, stat.st_ino);
            let named = fs::stat(self.index_path()).map(identity);
            *read <= indexed && named.is_ok() && fs::fstat(file).map(identity) == named
        };
        lock(&self.index).take_if(|index| !index.source.as_ref().is_some_and(is_current));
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
        let hash = *blake3::hash(bytes).as_bytes();
        match like {
            Some(like) if like.hash == hash => Ok(like),
            _ => self.put_hashed(bytes, hash, None),
        }
    }

    /// With the `source` that the bytes were read from, they share its blocks.
    pub(super) fn put_hashed(
        &self,
        bytes: &[u8],
        hash: [u8; 32],
        source: Option<(&File, u64)>,
    ) -> Result<Blob> {
        if let Some(known) = self.with_index(|index| index.get(hash)) {
            return Ok(known);
        }
        let len = bytes.len() as u64;
        let offset = self.reserve(len, if source.is_some() { BLOCK } else { 1 })?;
        let blob = Blob { hash, len, offset };
        // The source may have changed since it was read.
        let is_shared = source.is_some_and(|(file, mut from)| {
            let mut to = offset;
            fs::copy_file_range(file, Some(&mut from), &self.file, Some(&mut to), bytes.len())
                .is_ok_and(|_| self.feed(&blob, |_| Ok(())).is_ok())
        });
        if !is_shared {
            self.write(bytes, blob)?;
        }
        Ok(self.with_index(|index| index.add(blob)))
    }

    pub(super) fn can_share_blocks_with(&self, file: &File) -> bool {
        let kind = |file| fs::fstatfs(file).map(|system| system.f_type as u32);
        kind(&self.file).is_ok_and(|own| SHARING.contains(&own) && kind(file) == Ok(own))
    }

    /// Stores a record that no other will equal.
    pub(super) fn append(&self, value: &impl Serialize) -> Result<Blob> {
        let bytes = format::encode(value);
        let hash = *blake3::hash(&bytes).as_bytes();
        let len = bytes.len() as u64;
        self.write(&bytes, Blob { hash, len, offset: self.reserve(len, 1)? })
    }

    fn write(&self, bytes: &[u8], blob: Blob) -> Result<Blob> {
        self.file.write_all_at(bytes, blob.offset).map_err(|error| self.failed(error))?;
        Ok(blob)
    }

    /// Hands a blob to `take` in parts. On an error, those must be thrown away.
    pub(super) fn feed(
        &self,
        blob: &Blob,
        take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let read = stream(&self.file, blob.offset, blob.len, take)?;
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
        let mut index = lock(&self.index);
        if let Some(index) = index.as_mut().filter(|index| !index.unsaved.is_empty()) {
            let records = std::mem::take(&mut index.unsaved);
            if self.indexed == 0 {
                // A new file tells other processes to forget what they have read.
                let _ = std::fs::remove_file(self.index_path());
            }
            let file = open_file(&self.index_path())?;
            let end = self.indexed + records.len() as u64;
            let written = file.write_all_at(&records, self.indexed).and(file.set_len(end));
            written.map_err(|error| self.failed(error))?;
            self.indexed = end;
            index.source = Some((file, end));
        }
        Ok(self.indexed)
    }

    /// From here on only these blobs are known to be stored.
    pub(super) fn reindex(&mut self, blobs: impl Iterator<Item = Blob>) {
        let mut index = Index::default();
        for blob in blobs {
            let _ = index.add(blob);
        }
        self.indexed = 0;
        self.index = Mutex::new(Some(index));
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
            let from = free.next_multiple_of(BLOCK);
            let to = offset / BLOCK * BLOCK;
            if from < to {
                let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
                fs::fallocate(&self.file, punch, from, to - from).map_err(|e| self.failed(e))?;
            }
            free = free.max(offset + len);
        }
        Ok(())
    }
}
