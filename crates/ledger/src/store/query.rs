//! Finding events.
//!
//! An index on each column would cost every commit a page apiece. Instead, when a block of events
//! fills, `facets` gets one row for each combination of filterable values in it. A search reads
//! only the blocks that hold a match, and the unfinished one.

use std::ops::{ControlFlow, RangeInclusive};

use jiff::Timestamp;
use rusqlite::{Connection, params_from_iter, types::Value};

use super::rows;
use crate::{
    chain::Head,
    error::{Error, Fault},
    event::{Entry, Kind},
    verify::Break,
};

/// Block `n` holds events `n * BLOCK + 1` to `(n + 1) * BLOCK`.
pub const BLOCK: u64 = 256;

/// Text has no index, so one page of a search looks at no more blocks than this.
const BLOCKS_PER_PAGE: usize = 400;

/// Which events to find. Every field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub kind: Option<Kind>,
    pub run: Option<String>,
    pub workspace: Option<String>,
    /// An action or a family: `net` also finds `net.connect`.
    pub action: Option<String>,
    pub verdict: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Part of the summary, in either letter case.
    pub text: Option<String>,
    /// Only events numbered above this.
    pub after: u64,
    /// Only events numbered below this.
    pub before: Option<u64>,
}

/// Matches, newest first.
#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// The `before` of the next page, if there may be one.
    pub next: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

impl Filter {
    /// SQL conditions and their values, for `facets` or for `events`.
    fn conditions(&self, facets: bool) -> (String, Vec<Value>) {
        let text = |text: &Option<String>| text.clone().map(Value::Text);
        let time = |time: Option<Timestamp>| time.map(|time| Value::Integer(time.as_millisecond()));
        let pattern = |text: &String| {
            let escaped = text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_");
            Value::Text(format!("%{escaped}%"))
        };
        let all = [
            ("kind = #", self.kind.map(|kind| Value::Text(kind.as_str().into()))),
            ("run = #", text(&self.run)),
            ("workspace = #", text(&self.workspace)),
            ("verdict = #", text(&self.verdict)),
            ("(action = # OR (action > # || '.' AND action < # || '/'))", text(&self.action)),
            (if facets { "latest >= #" } else { "time >= #" }, time(self.since)),
            (if facets { "earliest <= #" } else { "time <= #" }, time(self.until)),
            (r"summary LIKE # ESCAPE '\'", self.text.as_ref().filter(|_| !facets).map(pattern)),
        ];
        let (mut sql, mut values) = (String::new(), Vec::new());
        for (condition, value) in all {
            if let Some(value) = value {
                // The range takes the first two places.
                sql +=
                    &format!(" AND {}", condition.replace('#', &format!("?{}", values.len() + 3)));
                values.push(value);
            }
        }
        (sql, values)
    }
}

fn bind(range: RangeInclusive<u64>, values: &[Value]) -> impl rusqlite::Params {
    let ends = [*range.start(), *range.end()].map(|end| Value::Integer(end.cast_signed()));
    params_from_iter(ends.into_iter().chain(values.iter().cloned()))
}

/// Visits matches until `visit` breaks or `most_blocks` have been read. In either case, returns
/// the lowest event number that the search reached.
pub fn scan(
    db: &Connection,
    filter: &Filter,
    order: Order,
    most_blocks: usize,
    mut visit: impl FnMut(Entry) -> ControlFlow<()>,
) -> Result<Option<u64>, Fault> {
    let head = rows::head(db)?;
    let last = filter.before.map_or(head.last, |before| head.last.min(before.saturating_sub(1)));
    if filter.after >= last {
        return Ok(None);
    }
    let direction = if order == Order::NewestFirst { "DESC" } else { "ASC" };
    let (conditions, values) = filter.conditions(true);
    let mut blocks = db.prepare(&format!(
        "SELECT DISTINCT block FROM facets WHERE block BETWEEN ?1 AND ?2 {conditions} \
         ORDER BY block {direction}"
    ))?;
    let range = filter.after / BLOCK..=(last - 1) / BLOCK;
    let unfinished = Some(head.last / BLOCK).filter(|block| range.contains(block));
    let (ahead, behind) =
        if order == Order::NewestFirst { (unfinished, None) } else { (None, unfinished) };
    let indexed =
        blocks.query_map(bind(range, &values), |row| row.get::<_, u32>(0).map(u64::from))?;
    let blocks = ahead.map(Ok).into_iter().chain(indexed).chain(behind.map(Ok));

    let (conditions, values) = filter.conditions(false);
    let mut events = db.prepare(&format!(
        "SELECT * FROM events WHERE seq BETWEEN ?1 AND ?2 {conditions} ORDER BY seq {direction}"
    ))?;
    for (read, block) in (1..).zip(blocks) {
        let start = block? * BLOCK;
        let range = start.max(filter.after) + 1..=last.min(start + BLOCK);
        for entry in events.query_map(bind(range, &values), rows::entry)? {
            let entry = entry?;
            let seq = entry.seq;
            if visit(entry).is_break() {
                return Ok(Some(seq));
            }
        }
        if read == most_blocks {
            return Ok(Some(start + 1));
        }
    }
    Ok(None)
}

pub fn page(db: &Connection, filter: &Filter, limit: usize) -> Result<Page, Fault> {
    let mut entries = Vec::new();
    let most_blocks = if filter.text.is_some() { BLOCKS_PER_PAGE } else { usize::MAX };
    let next = scan(db, filter, Order::NewestFirst, most_blocks, |entry| {
        entries.push(entry);
        if entries.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    entries.truncate(limit);
    Ok(Page { entries, next })
}

/// Indexes the blocks that filled up as the chain grew from `was` events to `now`.
pub fn index_blocks(db: &Connection, was: u64, now: u64) -> rusqlite::Result<()> {
    for block in was / BLOCK..now / BLOCK {
        db.prepare_cached(
            "INSERT INTO facets SELECT ?1, kind, run, workspace, action, verdict, min(time), \
             max(time) FROM events WHERE seq > ?1 * ?2 AND seq <= (?1 + 1) * ?2 \
             GROUP BY 2, 3, 4, 5, 6",
        )?
        .execute([block, BLOCK])?;
    }
    Ok(())
}

/// The index is not signed, so check that a search would find every event.
pub fn check_index(db: &Connection, head: &Head) -> Result<(), Fault> {
    type Facet = ([Option<String>; 5], RangeInclusive<i64>);
    let mut facets = db.prepare(
        "SELECT kind, run, workspace, action, verdict, earliest, latest FROM facets WHERE block = ?",
    )?;
    let mut events = db.prepare(
        "SELECT kind, run, workspace, action, verdict, min(time), max(time) FROM events \
         WHERE seq BETWEEN ? AND ? GROUP BY 1, 2, 3, 4, 5",
    )?;
    let facet = |row: &rusqlite::Row| -> rusqlite::Result<Facet> {
        let values = [row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?];
        Ok((values, row.get(5)?..=row.get(6)?))
    };
    for block in head.pruned / BLOCK..head.last / BLOCK {
        let (seq, until) = (block * BLOCK + 1, (block + 1) * BLOCK);
        let stored: rusqlite::Result<std::collections::HashMap<_, _>> =
            facets.query_map([block], facet)?.collect();
        let stored = stored?;
        for needed in events.query_map([seq, until], facet)? {
            let (values, times) = needed?;
            let covers = |span: &RangeInclusive<i64>| {
                span.contains(times.start()) && span.contains(times.end())
            };
            if !stored.get(&values).is_some_and(covers) {
                return Err(Error::from(Break::Hidden { seq, until }).into());
            }
        }
    }
    Ok(())
}
