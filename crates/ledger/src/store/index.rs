//! The search index.
//!
//! An index on each column would cost every commit a page apiece. Instead, when a block of events
//! fills, `facets` gets one row for each combination of filterable values in it, which says where in
//! the block those events are.

use std::ops::RangeInclusive;

use rusqlite::{Connection, params};

use super::rows;
use crate::{event::Entry, verify::Break};

/// Block `n` holds events `n * BLOCK + 1` to `(n + 1) * BLOCK`.
pub const BLOCK: u64 = 256;

/// Reading past this many events costs about as much as another query.
const GAP: u64 = 8;

pub fn block_of(seq: u64) -> u64 {
    seq.saturating_sub(1) / BLOCK
}

pub fn events_of(block: u64) -> RangeInclusive<u64> {
    block * BLOCK + 1..=(block + 1) * BLOCK
}

/// Some events of one block, as a bit for each.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Places(pub [u8; 32]);

impl Places {
    pub const ALL: Self = Self([u8::MAX; 32]);

    fn bit(seq: u64) -> (usize, u8) {
        ((seq % BLOCK / 8) as usize, 1 << (seq % 8))
    }

    fn insert(&mut self, seq: u64) {
        let (byte, mask) = Self::bit(seq);
        if let Some(byte) = self.0.get_mut(byte) {
            *byte |= mask;
        }
    }

    fn contains(&self, seq: u64) -> bool {
        let (byte, mask) = Self::bit(seq);
        self.0.get(byte).is_some_and(|byte| byte & mask != 0)
    }

    pub fn union(mut self, other: Self) -> Self {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own |= other;
        }
        self
    }

    /// Ranges that hold these places among `events`, and few others.
    pub fn ranges(&self, events: impl Iterator<Item = u64>) -> Vec<RangeInclusive<u64>> {
        let mut ranges: Vec<RangeInclusive<u64>> = Vec::new();
        for seq in events.filter(|seq| self.contains(*seq)) {
            match ranges.last_mut() {
                Some(last) if seq - last.end() <= GAP => *last = *last.start()..=seq,
                _ => ranges.push(seq..=seq),
            }
        }
        ranges
    }
}

struct Facet {
    first: u64,
    values: [Option<String>; 5],
    earliest: i64,
    latest: i64,
    places: Places,
}

fn values(entry: &Entry) -> [Option<&str>; 5] {
    let Entry { kind, run, workspace, action, verdict, .. } = entry;
    [run.as_deref(), Some(action), verdict.as_deref(), Some(kind), workspace.as_deref()]
}

impl Facet {
    fn has_values_of(&self, entry: &Entry) -> bool {
        self.values.iter().map(Option::as_deref).eq(values(entry))
    }
}

/// Indexes the blocks that filled up as the chain grew from `was` events to `now`.
pub fn extend(db: &Connection, was: u64, now: u64) -> rusqlite::Result<()> {
    for events in (was / BLOCK..now / BLOCK).map(events_of) {
        let mut facets: Vec<Facet> = Vec::new();
        let mut select = db.prepare_cached("SELECT * FROM events WHERE seq BETWEEN ? AND ?")?;
        // A row that is no event is for `verify` to report.
        for entry in
            select.query_map([events.start(), events.end()], |row| Ok(rows::entry(row).ok()))?
        {
            let Some(entry) = entry? else { continue };
            let time = entry.time.as_millisecond();
            let mut places = Places::default();
            places.insert(entry.seq);
            match facets.iter_mut().rfind(|facet| facet.has_values_of(&entry)) {
                Some(facet) => {
                    (facet.earliest, facet.latest) =
                        (facet.earliest.min(time), facet.latest.max(time));
                    facet.places = facet.places.union(places);
                }
                None => {
                    let values = values(&entry).map(|value| value.map(str::to_owned));
                    facets.push(Facet {
                        first: entry.seq,
                        values,
                        earliest: time,
                        latest: time,
                        places,
                    });
                }
            }
        }
        let mut insert = db.prepare_cached("REPLACE INTO facets VALUES (?,?,?,?,?,?,?,?,?)")?;
        for Facet { first, values: [a, b, c, d, e], earliest, latest, places } in facets {
            insert.execute(params![first, a, b, c, d, e, earliest, latest, places.0])?;
        }
    }
    Ok(())
}

/// Forgets the blocks that lie wholly among the first `pruned` events.
pub fn prune(db: &Connection, pruned: u64) -> rusqlite::Result<()> {
    db.execute("DELETE FROM facets WHERE first <= ?", [pruned - pruned % BLOCK]).map(drop)
}

/// The index is not signed, so verifying checks that a search would find each event.
pub struct Audit<'a> {
    db: &'a Connection,
    indexed: u64,
    block: Option<(u64, Vec<Facet>)>,
    pub hidden: Option<Break>,
}

impl<'a> Audit<'a> {
    pub fn new(db: &'a Connection, last: u64) -> Self {
        Self { db, indexed: last - last % BLOCK, block: None, hidden: None }
    }

    pub fn check(&mut self, entry: &Entry) {
        if entry.seq > self.indexed || self.hidden.is_some() {
            return;
        }
        let block = block_of(entry.seq);
        self.block.take_if(|(loaded, _)| *loaded != block);
        let (_, facets) =
            self.block.get_or_insert_with(|| (block, stored(self.db, block).unwrap_or_default()));
        let finds = |facet: &Facet| {
            facet.places.contains(entry.seq)
                && facet.has_values_of(entry)
                && (facet.earliest..=facet.latest).contains(&entry.time.as_millisecond())
        };
        if !facets.iter().any(finds) {
            self.hidden = Some(Break::Hidden { seq: entry.seq });
        }
    }
}

fn stored(db: &Connection, block: u64) -> rusqlite::Result<Vec<Facet>> {
    let read = |row: &rusqlite::Row| {
        Ok(Facet {
            first: row.get(0)?,
            values: [row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?],
            earliest: row.get(6)?,
            latest: row.get(7)?,
            places: Places(row.get(8)?),
        })
    };
    let mut select = db.prepare_cached("SELECT * FROM facets WHERE first BETWEEN ? AND ?")?;
    let events = events_of(block);
    select.query_map([events.start(), events.end()], read)?.collect()
}
