//! Writing an index file.

use sha2::Digest;

use super::file::{HAS_EXTENDED_FLAGS, HEADER_BYTES, PATH_LENGTH, Record};
use crate::git::put_offset;

/// Takes the entries in order, and then the extensions.
pub struct Writer {
    bytes: Vec<u8>,
    version: u32,
    id_length: usize,
    count: u32,
    last_path: Vec<u8>,
}

impl Writer {
    pub fn new(version: u32, id_length: usize) -> Self {
        Self { bytes: vec![0; HEADER_BYTES], version, id_length, count: 0, last_path: Vec::new() }
    }

    pub fn push(&mut self, path: &[u8], record: Record<'_>) {
        let start = self.bytes.len();
        self.count += 1;
        self.bytes.extend_from_slice(record.stat);
        self.bytes.extend_from_slice(record.id);
        let flags = record.flags | path.len().min(PATH_LENGTH.into()) as u16;
        if record.extended_flags == 0 {
            self.bytes.extend(flags.to_be_bytes());
        } else {
            self.version = self.version.max(3);
            self.bytes.extend((flags | HAS_EXTENDED_FLAGS).to_be_bytes());
            self.bytes.extend(record.extended_flags.to_be_bytes());
        }
        if self.version == 4 {
            let shared = path.iter().zip(&self.last_path).take_while(|(a, b)| a == b).count();
            put_offset(&mut self.bytes, (self.last_path.len() - shared) as u64);
            self.bytes.extend_from_slice(path.get(shared..).unwrap_or_default());
            self.bytes.push(0);
            path.clone_into(&mut self.last_path);
        } else {
            self.bytes.extend_from_slice(path);
            let length = self.bytes.len() + 1 - start;
            self.bytes.resize(start + length.next_multiple_of(8), 0);
        }
    }

    pub fn push_extension(&mut self, signature: &[u8; 4], data: &[u8]) {
        self.bytes.extend(signature);
        self.bytes.extend((data.len() as u32).to_be_bytes());
        self.bytes.extend_from_slice(data);
    }

    /// The file, for git to read.
    pub fn finish(mut self) -> Vec<u8> {
        self.write_header();
        match self.id_length {
            20 => self.bytes.extend(sha1::Sha1::digest(&self.bytes)),
            _ => self.bytes.extend(sha2::Sha256::digest(&self.bytes)),
        }
        self.bytes
    }

    /// The file with zeros for a checksum, which saves the time of hashing it.
    pub fn without_checksum(mut self) -> Vec<u8> {
        self.write_header();
        self.bytes.resize(self.bytes.len() + self.id_length, 0);
        self.bytes
    }

    fn write_header(&mut self) {
        let header = [*b"DIRC", self.version.to_be_bytes(), self.count.to_be_bytes()];
        self.bytes.splice(..HEADER_BYTES, header.concat());
    }
}
