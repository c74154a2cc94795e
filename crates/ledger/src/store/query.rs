//! Finding events. A search reads the places that the index names, and the unfinished block.

use std::ops::{ControlFlow, RangeInclusive};

use jiff::Timestamp;
use rusqlite::{Connection, params_from_iter, types::Value};

use super::{
    index::{BLOCK, Places, block_of, events_of},
    rows,
};
use crate::{
    error::Fault,
    event::{Entry, Kind},
};

/// Text has no index, so one page of a search looks at no more blocks than this.
const BLOCKS_PER_PAGE: usize = 400;

/// Which events to find. Every field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Only events of this kind.
    pub kind: Option<Kind>,
    /// Only events of this run.
    pub run: Option<String>,
    /// Only events of this workspace.
    pub workspace: Option<String>,
    /// An action or a family: `net` also finds `net.connect`.
    pub action: Option<String>,
    /// Only events with this verdict.
    pub verdict: Option<String>,
    /// No events before this time.
    pub since: Option<Timestamp>,
    /// No events after this time.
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
    /// The events of this page.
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
        let mut sql = String::new();
        let mut values = Vec::new();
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
    let mut facets = db.prepare_cached(&format!(
        "SELECT first, places FROM facets WHERE first BETWEEN ?1 AND ?2 {conditions} \
         ORDER BY first {direction}"
    ))?;
    let blocks = block_of(filter.after + 1)..=block_of(last);
    let firsts = *events_of(*blocks.start()).start()..=*events_of(*blocks.end()).end();
    let facet = |row: &rusqlite::Row| Ok((block_of(row.get(0)?), Places(row.get(1)?)));
    let indexed = facets.query_map(bind(firsts, &values), facet)?;
    let unfinished =
        blocks.contains(&(head.last / BLOCK)).then_some((head.last / BLOCK, Places::ALL));
    let (ahead, behind) =
        if order == Order::NewestFirst { (unfinished, None) } else { (None, unfinished) };
    let mut found = ahead.map(Ok).into_iter().chain(indexed).chain(behind.map(Ok)).peekable();

    let (conditions, values) = filter.conditions(false);
    let mut events = db.prepare_cached(&format!(
        "SELECT * FROM events WHERE seq BETWEEN ?1 AND ?2 {conditions} ORDER BY seq {direction}"
    ))?;
    for read in 1.. {
        let Some((block, mut places)) = found.next().transpose()? else { break };
        while let Some(Ok((_, more))) =
            found.next_if(|it| it.as_ref().is_ok_and(|it| it.0 == block))
        {
            places = places.union(more);
        }
        let mut ranges =
            places.ranges(events_of(block).filter(|seq| filter.after < *seq && *seq <= last));
        if order == Order::NewestFirst {
            ranges.reverse();
        }
        for range in ranges {
            for entry in events.query_map(bind(range, &values), rows::entry)? {
                let entry = entry?;
                let seq = entry.seq;
                if visit(entry).is_break() {
                    return Ok(Some(seq));
                }
            }
        }
        if read == most_blocks {
            return Ok(Some(*events_of(block).start()));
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
