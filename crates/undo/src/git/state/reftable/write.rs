//! Writing one table: a block of refs and a block of logs, each as long as it needs to be.

use std::collections::BTreeMap;

use miniz_oxide::deflate::compress_to_vec_zlib;

use super::table::{BLOCK_HEADER_BYTES, LOG_BLOCK, REF_BLOCK, checksum};
use crate::git::put_offset;
use crate::git::state::Value;
use crate::git::state::reflog::Move;

const USUAL_BLOCK_BYTES: usize = 4096;
const MAX_BLOCK_BYTES: usize = (1 << 24) - 1;
/// How many records share a place at which a search can start. A full block stays under 65,536 of those.
const RESTART_INTERVAL: usize = 64;

/// The kind and the data of each record, by its key.
type Records = BTreeMap<Vec<u8>, (u8, Vec<u8>)>;

pub struct NewTable {
    pub id_length: usize,
    pub first_update: u64,
    pub last_update: u64,
    refs: Records,
    logs: Records,
}

impl NewTable {
    pub fn new(id_length: usize, update: u64) -> Self {
        Self {
            id_length,
            first_update: update,
            last_update: update,
            refs: Records::new(),
            logs: Records::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.refs.is_empty() && self.logs.is_empty()
    }

    /// Sets or deletes a ref. `peeled` is what a tag leads to.
    pub fn set_ref(&mut self, name: &[u8], value: Option<&Value>, peeled: Option<&[u8]>) {
        // The ref belongs to the table's first update.
        let mut data = vec![0];
        let kind = match value {
            Some(Value::Id(id)) => {
                data.extend(id);
                data.extend(peeled.unwrap_or_default());
                if peeled.is_some() { 2 } else { 1 }
            }
            Some(Value::Symbolic(target)) => {
                put_text(&mut data, target);
                3
            }
            _ => 0,
        };
        self.refs.insert(name.to_vec(), (kind, data));
    }

    /// Sets or deletes an entry of a ref's log.
    pub fn set_log(&mut self, name: &[u8], update: u64, entry: Option<&Move>) {
        let mut data = Vec::new();
        if let Some(Move { old, new, note }) = entry {
            data.extend(old);
            data.extend(new);
            put_text(&mut data, &note.name);
            put_text(&mut data, &note.email);
            put_offset(&mut data, note.seconds);
            data.extend(note.zone.to_be_bytes());
            put_text(&mut data, &[note.message.as_slice(), b"\n"].concat());
        }
        self.last_update = self.last_update.max(update);
        let key = [name, b"\0", &(!update).to_be_bytes()].concat();
        self.logs.insert(key, (entry.is_some().into(), data));
    }

    /// The file, unless a block would be longer than the format allows.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        let header_length = self.header(0).len();
        let mut body = Vec::new();
        let mut log_position = 0;
        let mut log_length = 0;
        if !self.refs.is_empty() {
            body = block(REF_BLOCK, &self.refs, header_length)?;
        }
        if !self.logs.is_empty() {
            let skipped = if body.is_empty() { header_length } else { 0 };
            log_position = header_length + body.len() - skipped;
            let logs = block(LOG_BLOCK, &self.logs, skipped)?;
            let (start, records) = logs.split_at_checked(BLOCK_HEADER_BYTES)?;
            log_length = skipped + logs.len();
            body.extend(start);
            body.extend(compress_to_vec_zlib(records, 6));
        }
        let block_size = USUAL_BLOCK_BYTES.max(header_length + body.len()).max(log_length);
        let header = self.header(block_size.min(MAX_BLOCK_BYTES));
        let mut footer = header.clone();
        footer.extend([0, 0, 0, log_position as u64, 0].map(u64::to_be_bytes).concat());
        footer.extend(checksum(&footer).to_be_bytes());
        Some([header, body, footer].concat())
    }

    fn header(&self, block_size: usize) -> Vec<u8> {
        let (version, hash): (u8, &[u8]) =
            if self.id_length == 20 { (1, b"") } else { (2, b"s256") };
        let updates = [self.first_update, self.last_update].map(u64::to_be_bytes).concat();
        [b"REFT".as_slice(), &[version], &three_bytes(block_size), &updates, hash].concat()
    }
}

/// `skipped` is the length of the table's header for the first block, which counts it as its own.
fn block(kind: u8, records: &Records, skipped: usize) -> Option<Vec<u8>> {
    let start = skipped + BLOCK_HEADER_BYTES;
    let mut bytes = Vec::new();
    let mut restarts = Vec::new();
    let mut last_key: &[u8] = b"";
    for (count, (key, (record_kind, data))) in records.iter().enumerate() {
        if count % RESTART_INTERVAL == 0 {
            restarts.push(three_bytes(start + bytes.len()));
            last_key = b"";
        }
        let shared = key.iter().zip(last_key).take_while(|(a, b)| a == b).count();
        let suffix = key.get(shared..)?;
        put_offset(&mut bytes, shared as u64);
        put_offset(&mut bytes, (suffix.len() as u64) << 3 | u64::from(*record_kind));
        bytes.extend(suffix);
        bytes.extend(data);
        last_key = key;
    }
    bytes.extend(restarts.concat());
    bytes.extend(u16::try_from(restarts.len()).ok()?.to_be_bytes());
    let length = start + bytes.len();
    (length <= MAX_BLOCK_BYTES).then(|| [[kind].as_slice(), &three_bytes(length), &bytes].concat())
}

fn three_bytes(number: usize) -> [u8; 3] {
    let [_, bytes @ ..] = (number as u32).to_be_bytes();
    bytes
}

fn put_text(bytes: &mut Vec<u8>, text: &[u8]) {
    put_offset(bytes, text.len() as u64);
    bytes.extend(text);
}
