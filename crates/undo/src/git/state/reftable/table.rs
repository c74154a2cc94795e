//! Reading one table. Its indexes only speed up a search, so the blocks are read in order without them.

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};

use crate::git::state::edit::Note;
use crate::git::state::names::{self, MAX_NAME_BYTES};
use crate::git::state::reflog::Move;
use crate::git::state::{Value, loose};
use crate::git::{take_number, take_offset};

pub const REF_BLOCK: u8 = b'r';
pub const LOG_BLOCK: u8 = b'g';
/// A block's kind and length.
pub const BLOCK_HEADER_BYTES: usize = 4;
/// What the footer has after its copy of the header: five positions and a checksum.
const FOOTER_BYTES: usize = 44;
/// A log's key is a name, a zero and the number of the update.
const MAX_KEY_BYTES: usize = MAX_NAME_BYTES + 9;
/// What a record takes from the budget besides its key: about what keeping it takes of memory.
const RECORD_COST: usize = 128;

pub struct Table {
    /// Without the footer.
    bytes: Vec<u8>,
    header_length: usize,
    /// Where the first log block starts, or 0 if there is none after other blocks.
    log_position: usize,
    pub id_length: usize,
    pub last_update: u64,
}

/// What a ref's record says.
pub enum Target<'a> {
    Deleted,
    Id(&'a [u8]),
    Symbolic(&'a [u8]),
}

impl Target<'_> {
    pub fn value(&self) -> Option<Value> {
        match *self {
            Self::Id(id) if !loose::is_null(id) => Some(Value::Id(id.to_vec())),
            Self::Symbolic(name) if names::is_valid(name) => Some(Value::Symbolic(name.to_vec())),
            _ => None,
        }
    }
}

/// CRC-32 as zlib has it. Only footers are summed, so a table of remainders would not pay.
pub fn checksum(bytes: &[u8]) -> u32 {
    let shift = |sum: u32, _| if sum & 1 == 1 { sum >> 1 ^ 0xedb8_8320 } else { sum >> 1 };
    !bytes.iter().fold(!0, |sum, byte| (0..8).fold(sum ^ u32::from(*byte), shift))
}

pub fn is_of_later_version(bytes: &[u8]) -> bool {
    matches!(bytes, [b'R', b'E', b'F', b'T', 3..=255, ..])
}

impl Table {
    pub fn parse(mut bytes: Vec<u8>) -> Option<Self> {
        let mut header = bytes.strip_prefix(b"REFT")?;
        let version = take_number::<1>(&mut header)?;
        // The size of a block, and the number of the first update.
        header.split_off(..11)?;
        let last_update = take_number::<8>(&mut header)?;
        let (header_length, id_length) = match (version, header.first_chunk()?) {
            (1, _) => (24, 20),
            (2, b"sha1") => (28, 20),
            (2, b"s256") => (28, 32),
            _ => return None,
        };
        let end = bytes.len().checked_sub(header_length + FOOTER_BYTES)?;
        let (footer, sum) = bytes.get(end..)?.split_last_chunk()?;
        if checksum(footer) != u32::from_be_bytes(*sum) {
            return None;
        }
        let mut positions = footer.strip_prefix(bytes.get(..header_length)?)?.get(24..)?;
        let log_position = take_number::<8>(&mut positions)? as usize;
        bytes.truncate(end);
        Some(Self { bytes, header_length, log_position, id_length, last_update })
    }

    /// If a block of this kind starts at `start`: the length of what follows its header, and the rest of the
    /// table from there. The first block starts at 0, and counts the table's header as its own.
    fn block_at(&self, start: usize, kind: u8) -> Option<(usize, &[u8])> {
        let skipped = if start == 0 { self.header_length } else { 0 };
        let mut rest = self.bytes.get(start..)?.get(skipped..)?.strip_prefix(&[kind])?;
        let length = take_number::<3>(&mut rest)? as usize;
        Some((length.checked_sub(skipped + BLOCK_HEADER_BYTES)?, rest))
    }

    /// Stops at the first thing that is malformed, or when the budget is spent.
    pub fn each_ref(
        &self,
        budget: &mut usize,
        mut visit: impl FnMut(&[u8], Target<'_>),
    ) -> Option<()> {
        let mut start = 0;
        while let Some((length, mut rest)) = self.block_at(start, REF_BLOCK) {
            each_record(rest.split_off(..length)?, budget, |name, kind, data| {
                take_offset(data)?;
                let target = match kind {
                    0 => Target::Deleted,
                    1 => Target::Id(data.split_off(..self.id_length)?),
                    // A tag, and what it peels to.
                    2 => Target::Id(data.split_off(..2 * self.id_length)?.get(..self.id_length)?),
                    3 => Target::Symbolic(take_text(data)?),
                    _ => return None,
                };
                visit(name, target);
                Some(())
            })?;
            let padding = rest.iter().take_while(|byte| **byte == 0).count();
            start = self.bytes.len() - rest.len() + padding;
        }
        Some(())
    }

    /// Gives each entry's ref and update, and `None` for an entry that is deleted.
    pub fn each_log(
        &self,
        budget: &mut usize,
        mut visit: impl FnMut(&[u8], u64, Option<Move>),
    ) -> Option<()> {
        let mut start = self.log_position;
        while let Some((length, rest)) = self.block_at(start, LOG_BLOCK) {
            *budget = budget.checked_sub(length + size_of::<DecompressorOxide>())?;
            let (block, packed_length) = inflate(rest, length)?;
            each_record(&block, budget, |key, kind, data| {
                let (name, update) = key.split_last_chunk()?;
                let entry = match kind {
                    0 => None,
                    1 => Some(take_move(data, self.id_length)?),
                    _ => return None,
                };
                visit(name.strip_suffix(b"\0")?, !u64::from_be_bytes(*update), entry);
                Some(())
            })?;
            start = self.bytes.len() - rest.len() + packed_length;
        }
        Some(())
    }
}

/// Unpacks `length` bytes, and tells how many they took.
fn inflate(packed: &[u8], length: usize) -> Option<(Vec<u8>, usize)> {
    let flags = inflate_flags::TINFL_FLAG_PARSE_ZLIB_HEADER
        | inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let mut block = vec![0; length];
    let (status, taken, given) = decompress(&mut Box::default(), packed, &mut block, 0, flags);
    (status == TINFLStatus::Done && given == length).then_some((block, taken))
}

/// Has `take` split off each record's data, given its key and its kind.
fn each_record<'a>(
    block: &'a [u8],
    budget: &mut usize,
    mut take: impl FnMut(&[u8], u8, &mut &'a [u8]) -> Option<()>,
) -> Option<()> {
    let (rest, restart_count) = block.split_last_chunk()?;
    let restart_bytes = 3 * usize::from(u16::from_be_bytes(*restart_count));
    let mut records = rest.get(..rest.len().checked_sub(restart_bytes)?)?;
    let mut key = Vec::new();
    while !records.is_empty() {
        let shared = take_offset(&mut records)? as usize;
        let length_and_kind = take_offset(&mut records)?;
        let suffix = records.split_off(..(length_and_kind >> 3) as usize)?;
        if shared > key.len() || shared + suffix.len() > MAX_KEY_BYTES {
            return None;
        }
        key.truncate(shared);
        key.extend_from_slice(suffix);
        *budget = budget.checked_sub(key.len() + RECORD_COST)?;
        take(&key, length_and_kind as u8 & 7, &mut records)?;
    }
    Some(())
}

fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_offset(bytes)? as usize;
    bytes.split_off(..length)
}

fn take_move(bytes: &mut &[u8], id_length: usize) -> Option<Move> {
    let old = bytes.split_off(..id_length)?.to_vec();
    let new = bytes.split_off(..id_length)?.to_vec();
    let name = take_text(bytes)?.to_vec();
    let email = take_text(bytes)?.to_vec();
    let seconds = take_offset(bytes)?;
    let zone = take_number::<2>(bytes)? as i16;
    let message = take_text(bytes)?;
    let message = message.strip_suffix(b"\n").unwrap_or(message).to_vec();
    Some(Move { old, new, note: Note { name, email, seconds, zone, message } })
}
