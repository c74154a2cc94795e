//! Searching the copied events, and the runs that they tell of.

use pinfold_ledger::{Entry, Kind, Timestamp, parse_time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Call;
use super::arguments::{EventSearch, Runs};
use crate::store::{Cell, Row};
use crate::{Code, Result};

const EVENTS_PER_PAGE: u64 = 200;
const MOST_EVENTS: u64 = 1000;
const RUNS_PER_PAGE: u64 = 25;
const MOST_REFUSALS: u64 = 100;
/// An entry that is larger is listed without its detail, which an export has.
const LISTED_BYTES: usize = 12 << 10;
/// A search that has no index looks at no more events than this, so that it cannot hold the hub up.
const SEARCHED_EVENTS: u64 = 20_000;

#[derive(Default)]
struct Conditions {
    sql: String,
    values: Vec<Cell>,
}

impl Conditions {
    /// Adds a condition, in which `#` stands for the value, if there is a value.
    fn and(&mut self, condition: &str, value: Option<impl Into<Cell>>) -> &mut Self {
        if let Some(value) = value {
            self.values.push(value.into());
            self.sql +=
                &format!(" AND {}", condition.replace('#', &format!("${}", self.values.len())));
        }
        self
    }

    fn take_sql(&mut self) -> String {
        std::mem::take(&mut self.sql)
    }
}

fn time(text: &str) -> Result<i64> {
    parse_time(text).map(Timestamp::as_millisecond).map_err(|why| Code::Invalid.because(why))
}

/// Where an event stands in a listing.
#[derive(Deserialize)]
struct Position {
    time: i64,
    chain: String,
    seq: i64,
}

#[derive(Deserialize)]
struct Found {
    machine: String,
    entry: String,
}

fn cursor(row: &Row) -> Result<String> {
    let Position { time, chain, seq } = row.read()?;
    Ok(format!("{time}_{chain}_{seq}"))
}

/// The caller's newest events that match, and the cursor from which to look for more, if there may be any.
async fn matching(
    call: &Call,
    filter: &EventSearch,
    limit: u64,
) -> Result<(Vec<Value>, Option<String>)> {
    let mut all = Conditions::default();
    let (low, high) = call.scope();
    // Written so that the partial indexes apply.
    all.and("owner > 0 AND owner = #", (low == high).then_some(low))
        .and("run = #", filter.run.as_deref());
    all.and("time >= #", filter.since.as_deref().map(time).transpose()?);
    all.and("chain IN (SELECT id FROM chains WHERE machine = #)", filter.machine.as_deref());
    let kind = filter.kind.as_deref().map(str::parse::<Kind>).transpose()?;
    if let Some(kind) = kind.filter(|kind| *kind == Kind::Start || filter.run.is_some()) {
        all.sql += &format!(" AND kind = '{}'", kind.as_str());
    }
    if let Some(before) = filter.before.as_deref() {
        let mut parts = before.split('_');
        let time = parts.next();
        let chain = parts.next();
        let seq = parts.next();
        let number = |text: Option<&str>| text?.parse::<i64>().ok();
        let (Some(time), Some(seq)) = (number(time), number(seq)) else {
            return Err(Code::Invalid.because("`before` is not the cursor of an event"));
        };
        all.and("time <= # AND (time < #", Some(time));
        all.sql += &format!(
            " OR chain < ${0} OR (chain = ${0} AND seq < ${1}))",
            all.values.len() + 1,
            all.values.len() + 2
        );
        all.values.extend([chain.into(), seq.into()]);
    }
    let indexed = all.take_sql();
    let shared_values = all.values.len();

    let escaped = |text: &str| text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    all.and("kind = #", kind.map(Kind::as_str)).and("verdict = #", filter.verdict.as_deref());
    all.and(
        "action || '.' LIKE # ESCAPE '!'",
        filter.action.as_deref().map(|it| format!("{}.%", escaped(it))),
    );
    all.and(
        "lower(summary) LIKE # ESCAPE '!'",
        filter.text.as_deref().map(|it| format!("%{}%", escaped(&it.to_ascii_lowercase()))),
    );
    let order = "ORDER BY time DESC, chain DESC, seq DESC";
    let store = &call.hub.store;
    let window = if all.sql.is_empty() { limit } else { SEARCHED_EVENTS };
    let statement = format!(
        "SELECT time, chain, seq, entry, (SELECT machine FROM chains WHERE id = chain) AS machine FROM \
         (SELECT * FROM events WHERE TRUE {indexed} {order} LIMIT {window}) AS recent WHERE TRUE {} {order} LIMIT {limit}",
        all.sql
    );
    let rows = store.rows(&statement, &all.values).await?.0;
    let next = if rows.len() as u64 == limit {
        rows.last().map(cursor)
    } else {
        let edge = format!(
            "SELECT time, chain, seq FROM events WHERE TRUE {indexed} {order} LIMIT 1 OFFSET {}",
            window - 1
        );
        store
            .rows(&edge, all.values.get(..shared_values).unwrap_or_default())
            .await?
            .0
            .first()
            .map(cursor)
    };
    Ok((rows.iter().map(listed).collect::<Result<_>>()?, next.transpose()?))
}

fn listed(row: &Row) -> Result<Value> {
    let Found { machine, entry: text } = row.read()?;
    let mut entry: Entry = serde_json::from_str(&text)?;
    if text.len() > LISTED_BYTES {
        entry.detail = None;
        entry.summary.truncate(entry.summary.floor_char_boundary(LISTED_BYTES / 2));
    }
    let mut event = serde_json::to_value(entry)?;
    if let Value::Object(fields) = &mut event {
        fields.insert("machine".into(), machine.into());
        fields.insert("cursor".into(), cursor(row)?.into());
    }
    Ok(event)
}

pub async fn search(call: Call) -> Result<Value> {
    let filter: EventSearch = call.args.read()?;
    let limit = filter.limit.unwrap_or(EVENTS_PER_PAGE).clamp(1, MOST_EVENTS);
    let (events, next) = matching(&call, &filter, limit).await?;
    Ok(json!({ "list": events, "next": next }))
}

pub async fn runs(call: Call) -> Result<Value> {
    let Runs { run, before } = call.args.read()?;
    let filter = EventSearch { kind: Some("start".into()), run, before, ..EventSearch::default() };
    let (starts, next) = matching(&call, &filter, RUNS_PER_PAGE).await?;
    let mut runs = Vec::new();
    for start in starts {
        let of = |name: &str| start.get(name).and_then(Value::as_str).map(str::to_owned);
        let in_run =
            || EventSearch { run: of("run"), machine: of("machine"), ..EventSearch::default() };
        let ends = EventSearch { kind: Some("end".into()), ..in_run() };
        let end = matching(&call, &ends, 1).await?.0.pop();
        let refusals = EventSearch { verdict: Some("deny".into()), ..in_run() };
        let refused = matching(&call, &refusals, MOST_REFUSALS).await?.0.len();
        let verdict = end.as_ref().and_then(|end| end.get("verdict"));
        runs.push(json!({
            "run": of("run"), "machine": of("machine"), "time": start.get("time"), "summary": of("summary"),
            "verdict": verdict, "refused": refused, "start": start, "end": end,
        }));
        tokio::task::yield_now().await;
    }
    Ok(json!({ "list": runs, "next": next }))
}
