//! The index file as it lies on disk, read an entry at a time with no allocation for each.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ffi::CStr;
use std::ops::Range;

use super::Index;
use crate::git::{take_number, take_offset};

pub const HEADER_BYTES: usize = 12;
const MAX_EXTENSIONS: usize = 64;

/// Where the mode lies in an entry's stat data.
pub const MODE: Range<usize> = 24..28;

pub const ASSUME_UNCHANGED: u16 = 0x8000;
pub const HAS_EXTENDED_FLAGS: u16 = 0x4000;
pub const STAGE_SHIFT: u16 = 12;
/// The length of the path, or all of these bits for a longer one.
pub const PATH_LENGTH: u16 = 0x0fff;

pub const SKIP_WORKTREE: u16 = 0x4000;
pub const INTENT_TO_ADD: u16 = 0x2000;

/// An entry, but for its path.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub stat: &'a [u8; 40],
    pub id: &'a [u8],
    /// The stage and [`ASSUME_UNCHANGED`].
    pub flags: u16,
    /// [`SKIP_WORKTREE`] and [`INTENT_TO_ADD`].
    pub extended_flags: u16,
}

impl Record<'_> {
    pub fn mode(&self) -> u32 {
        let bytes = self.stat.get(MODE).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u32::from_be_bytes(*bytes))
    }

    pub fn stage(&self) -> u8 {
        (self.flags >> STAGE_SHIFT & 3) as u8
    }

    /// Whether the two differ in nothing but stat data.
    pub fn is_like(&self, other: &Record<'_>) -> bool {
        self.id == other.id
            && self.flags == other.flags
            && self.extended_flags == other.extended_flags
            && self.mode() == other.mode()
    }
}

/// A well-formed index. Unless it is split, its entries are in order.
pub struct IndexFile<'a> {
    bytes: Cow<'a, [u8]>,
    layout: Layout,
}

struct Layout {
    version: u32,
    id_length: usize,
    count: usize,
    extensions: Vec<([u8; 4], Range<usize>)>,
}

impl<'a> IndexFile<'a> {
    /// The file does not say which hash its repository uses, but only one length of id fits it.
    pub fn parse(bytes: Cow<'a, [u8]>) -> Option<Self> {
        let layout = [20, 32].into_iter().find_map(|id_length| Layout::of(&bytes, id_length))?;
        Some(Self { bytes, layout })
    }

    /// An index with no entries.
    pub fn empty(id_length: usize) -> Self {
        let layout = Layout { version: 2, id_length, count: 0, extensions: Vec::new() };
        Self { bytes: Cow::default(), layout }
    }

    pub fn version(&self) -> u32 {
        self.layout.version
    }

    pub fn id_length(&self) -> usize {
        self.layout.id_length
    }

    pub fn count(&self) -> usize {
        self.layout.count
    }

    /// Each extension's signature and data.
    pub fn extensions(&self) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
        let all = self.layout.extensions.iter();
        all.filter_map(|(signature, span)| Some((signature, self.bytes.get(span.clone())?)))
    }

    pub fn extension(&self, wanted: &[u8; 4]) -> Option<&[u8]> {
        self.extensions().find(|(signature, _)| *signature == wanted).map(|(_, data)| data)
    }

    /// A cursor on the first entry.
    pub fn cursor(&self) -> Cursor<'_> {
        let mut cursor = Cursor::before(&self.bytes, &self.layout);
        cursor.advance();
        cursor
    }
}

impl Layout {
    fn of(bytes: &[u8], id_length: usize) -> Option<Self> {
        let body = bytes.get(..bytes.len().checked_sub(id_length)?)?;
        let mut header = body.strip_prefix(b"DIRC")?;
        let version = take_number::<4>(&mut header).filter(|version| (2..=4).contains(version))?;
        let count = take_number::<4>(&mut header)? as usize;
        let mut layout = Self { version: version as u32, id_length, count, extensions: Vec::new() };

        let mut cursor = Cursor::before(body, &layout);
        let mut is_in_order = true;
        let mut last_stage = 0;
        let mut path_bytes = 0;
        for _ in 0..count {
            let (record, order) = cursor.read()?;
            let is_next_stage = order.is_eq() && 0 < last_stage && last_stage < record.stage();
            is_in_order &= order.is_gt() || is_next_stage;
            last_stage = record.stage();
            // Shared prefixes let a small file spell out gigabytes.
            path_bytes += cursor.path.len() as u64;
            if path_bytes > Index::MAX_BYTES {
                return None;
            }
        }

        let mut rest = cursor.rest;
        while !rest.is_empty() && layout.extensions.len() < MAX_EXTENSIONS {
            let signature = *rest.split_off(..4)?.first_chunk()?;
            let length = take_number::<4>(&mut rest)? as usize;
            let start = body.len() - rest.len();
            rest.split_off(..length)?;
            layout.extensions.push((signature, start..start + length));
        }
        let is_split = layout.extensions.iter().any(|(signature, _)| signature == b"link");
        (rest.is_empty() && (is_in_order || is_split)).then_some(layout)
    }
}

/// A place among the entries.
pub struct Cursor<'a> {
    /// `None` after the last entry.
    pub record: Option<Record<'a>>,
    pub path: Vec<u8>,
    rest: &'a [u8],
    left: usize,
    version: u32,
    id_length: usize,
}

impl<'a> Cursor<'a> {
    fn before(bytes: &'a [u8], layout: &Layout) -> Self {
        Self {
            record: None,
            path: Vec::new(),
            rest: bytes.get(HEADER_BYTES..).unwrap_or_default(),
            left: layout.count,
            version: layout.version,
            id_length: layout.id_length,
        }
    }

    pub fn advance(&mut self) {
        self.record = self.read().map(|(record, _)| record);
    }

    /// The path of the entry, unless the cursor is past the last.
    pub fn current_path(&self) -> Option<&[u8]> {
        self.record.map(|_| self.path.as_slice())
    }

    /// The next entry, and how its path compares with the one before.
    fn read(&mut self) -> Option<(Record<'a>, Ordering)> {
        self.left = self.left.checked_sub(1)?;
        let mut rest = self.rest;
        let stat = rest.split_off(..40)?.first_chunk()?;
        let id = rest.split_off(..self.id_length)?;
        let flags = take_number::<2>(&mut rest)? as u16;
        let is_extended = flags & HAS_EXTENDED_FLAGS != 0;
        let extended_flags = if is_extended { take_number::<2>(&mut rest)? as u16 } else { 0 };
        let kept = match self.version {
            4 => self.path.len().checked_sub(take_offset(&mut rest)? as usize)?,
            _ => 0,
        };
        let suffix = CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
        let order = suffix.cmp(self.path.get(kept..)?);
        self.path.truncate(kept);
        self.path.extend_from_slice(suffix);
        if self.path.len().min(PATH_LENGTH.into()) != usize::from(flags & PATH_LENGTH) {
            return None;
        }
        let used = self.rest.len() - rest.len() + suffix.len() + 1;
        self.rest.split_off(..if self.version == 4 { used } else { used.next_multiple_of(8) })?;
        let flags = flags & !(HAS_EXTENDED_FLAGS | PATH_LENGTH);
        Some((Record { stat, id, flags, extended_flags }, order))
    }
}
