//! The commits at the front of a pack. Each is named by hashing it here, so what it says of its parents is true.

use std::collections::HashMap;

use flate2::{Decompress, FlushDecompress, Status};
use pinfold_plumbing::git_delta;
use sha1::{Digest, Sha1};
use tokio::io::AsyncRead;

use super::recording_reader::RecordingReader;
use super::{ObjectId, PushError};

/// Past this much inflated text the remaining commits go unread, which can only make a push look worse.
const MAX_INFLATED: usize = 32 << 20;
/// What each commit costs beyond its text.
const OVERHEAD: usize = 256;
const MALFORMED: PushError = PushError::Malformed("the pack");

const COMMIT: u8 = 1;
const TAG: u8 = 4;
const OFFSET_DELTA: u8 = 6;
const NAMED_DELTA: u8 = 7;

pub(super) type Parents = HashMap<ObjectId, Vec<ObjectId>>;

/// The number of objects in the pack that starts here.
pub(super) async fn read_header(
    reader: &mut RecordingReader<impl AsyncRead + Unpin>,
) -> Result<u32, PushError> {
    match *reader.take(12).await? {
        [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, a, b, c, d] => {
            Ok(u32::from_be_bytes([a, b, c, d]))
        }
        _ => Err(MALFORMED),
    }
}

/// Reads up to the first tree or blob, since git writes commits and tags first. What was learnt before an error stands.
pub(super) async fn read_commits(
    reader: &mut RecordingReader<impl AsyncRead + Unpin>,
    id_length: usize,
    parents: &mut Parents,
) -> Result<(), PushError> {
    let mut texts: HashMap<usize, Vec<u8>> = HashMap::new();
    let mut offsets: HashMap<ObjectId, usize> = HashMap::new();
    let mut budget = MAX_INFLATED;
    for _ in 0..read_header(reader).await? {
        let offset = reader.position();
        let (kind, size) = read_kind_and_size(reader).await?;
        let base = match kind {
            COMMIT | TAG => None,
            OFFSET_DELTA => offset.checked_sub(read_distance(reader).await?),
            NAMED_DELTA => {
                offsets.get(&ObjectId::from_bytes(reader.take(id_length).await?)).copied()
            }
            _ => break,
        };
        budget = budget.checked_sub(size + OVERHEAD).ok_or(PushError::TooLarge)?;
        let mut text = inflate(reader, size).await?;
        if kind != COMMIT {
            let Some(base) = base.and_then(|base| texts.get(&base)) else { continue };
            text = git_delta::apply(base, &text, budget).ok_or(MALFORMED)?;
            budget -= text.len();
        }
        let id = commit_id(&text, id_length);
        parents.insert(id.clone(), parents_of(&text));
        offsets.insert(id, offset);
        texts.insert(offset, text);
    }
    Ok(())
}

async fn read_kind_and_size(
    reader: &mut RecordingReader<impl AsyncRead + Unpin>,
) -> Result<(u8, usize), PushError> {
    let mut byte = reader.byte().await?;
    let kind = byte >> 4 & 7;
    let mut size = usize::from(byte & 15);
    for shift in [4, 11, 18, 25] {
        if byte & 0x80 == 0 {
            return Ok((kind, size));
        }
        byte = reader.byte().await?;
        size |= usize::from(byte & 0x7f) << shift;
    }
    Err(PushError::TooLarge)
}

async fn read_distance(
    reader: &mut RecordingReader<impl AsyncRead + Unpin>,
) -> Result<usize, PushError> {
    let mut distance = 0;
    for _ in 0..4 {
        let byte = reader.byte().await?;
        distance = distance << 7 | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(distance);
        }
        distance += 1;
    }
    Err(MALFORMED)
}

async fn inflate(
    reader: &mut RecordingReader<impl AsyncRead + Unpin>,
    size: usize,
) -> Result<Vec<u8>, PushError> {
    // One spare byte tells an object that is longer than it says.
    let mut text = Vec::with_capacity(size + 1);
    let mut zlib = Decompress::new(true);
    loop {
        let before = zlib.total_in();
        let status = zlib
            .decompress_vec(reader.peek(1).await?, &mut text, FlushDecompress::None)
            .map_err(|_| MALFORMED)?;
        reader.skip((zlib.total_in() - before) as usize);
        match status {
            Status::StreamEnd if text.len() == size => return Ok(text),
            Status::Ok if text.len() <= size => {}
            _ => return Err(MALFORMED),
        }
    }
}

fn commit_id(text: &[u8], id_length: usize) -> ObjectId {
    let object = [format!("commit {}\0", text.len()).as_bytes(), text].concat();
    match id_length {
        20 => ObjectId::from_bytes(&Sha1::digest(object)),
        _ => ObjectId::from_bytes(ring::digest::digest(&ring::digest::SHA256, &object).as_ref()),
    }
}

/// As git reads them: only the `parent` lines that directly follow the `tree` line.
fn parents_of(text: &[u8]) -> Vec<ObjectId> {
    let lines = text.split(|&byte| byte == b'\n').skip(1);
    lines.map_while(|line| ObjectId::from_hex(line.strip_prefix(b"parent ")?)).collect()
}
