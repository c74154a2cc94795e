//! Searching the copied events, and the runs that they tell of.

use pinfold_ledger::{Kind, Timestamp, parse_time};
use serde_json::{Value, json};

use super::{Args, Call};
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

fn cursor(row: &Row) -> String {
    format!("{}_{}_{}", row.int("time"), row.text("chain"), row.int("seq"))
}

/// The caller's newest events that match, and the cursor from which to look for more, if there may be any.
async fn matching(call: &Call, filter: &Args, limit: u64) -> Result<(Vec<Value>, Option<String>)> {
    let mut all = Conditions::default();
    let (low, high) = call.scope();
    // Written so that the partial indexes apply.
    all.and("owner > 0 AND owner = #", (low == high).then_some(low))
        .and("run = #", filter.maybe("run"));
    all.and("time >= #", filter.maybe("since").map(time).transpose()?);
    all.and("chain IN (SELECT id FROM chains WHERE machine = #)", filter.maybe("machine"));
    let kind = filter.maybe("kind").map(str::parse::<Kind>).transpose()?;
    if let Some(kind) = kind.filter(|kind| *kind == Kind::Start || filter.maybe("run").is_some()) {
        all.sql += &format!(" AND kind = '{}'", kind.as_str());
    }
    if let Some(before) = filter.maybe("before") {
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
    all.and("kind = #", kind.map(Kind::as_str)).and("verdict = #", filter.maybe("verdict"));
    all.and(
        "action || '.' LIKE # ESCAPE '!'",
        filter.maybe("action").map(|it| format!("{}.%", escaped(it))),
    );
    all.and(
        "lower(summary) LIKE # ESCAPE '!'",
        filter.maybe("text").map(|it| format!("%{}%", escaped(&it.to_ascii_lowercase()))),
    );
    let order = "ORDER BY time DESC, chain DESC, seq DESC";
    let store = &call.hub.store;
    let window = if all.sql.is_empty() { limit } else { SEARCHED_EVENTS };
    let statement = format!(
        "SELECT time, chain, seq, entry, (SELECT machine FROM chains WHERE id = chain) AS machine FROM \
         (SELECT * FROM events WHERE TRUE {indexed} {order} LIMIT {window}) AS recent WHERE TRUE {} {order} LIMIT {limit}",
        all.sql
    );
    let rows = store.rows(&statement, &all.values).await?;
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
            .first()
            .map(cursor)
    };
    Ok((rows.iter().map(listed).collect::<Result<_>>()?, next))
}

fn listed(row: &Row) -> Result<Value> {
    let mut entry: pinfold_ledger::Entry = row.parsed("entry")?;
    if row.text("entry").len() > LISTED_BYTES {
        entry.detail = None;
        entry.summary.truncate(entry.summary.floor_char_boundary(LISTED_BYTES / 2));
    }
    let mut event = Args::of(serde_json::to_value(entry)?).0;
    event.extend([
        ("machine".into(), row.text("machine").into()),
        ("cursor".into(), cursor(row).into()),
    ]);
    Ok(event.into())
}

pub async fn search(call: Call) -> Result<Value> {
    let limit = call.args.number("limit").unwrap_or(EVENTS_PER_PAGE).clamp(1, MOST_EVENTS);
    let (events, next) = matching(&call, &call.args, limit).await?;
    Ok(json!({ "list": events, "next": next }))
}

pub async fn runs(call: Call) -> Result<Value> {
    let filter = json!({ "kind": "start", "run": call.args.maybe("run"), "before": call.args.maybe("before") });
    let (starts, next) = matching(&call, &Args::of(filter), RUNS_PER_PAGE).await?;
    let mut runs = Vec::new();
    for start in starts {
        let of = |name: &str| start.get(name).cloned();
        let within = |name: &str, value: &str| {
            Args::of(json!({ "run": of("run"), "machine": of("machine"), name: value }))
        };
        let end = matching(&call, &within("kind", "end"), 1).await?.0.pop();
        let refused = matching(&call, &within("verdict", "deny"), MOST_REFUSALS).await?.0.len();
        let verdict = end.as_ref().and_then(|end| end.get("verdict"));
        runs.push(json!({
            "run": of("run"), "machine": of("machine"), "time": of("time"), "summary": of("summary"),
            "verdict": verdict, "refused": refused, "start": start, "end": end,
        }));
        tokio::task::yield_now().await;
    }
    Ok(json!({ "list": runs, "next": next }))
}
