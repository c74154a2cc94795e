//! Runs, as told by their events.

use std::collections::BTreeSet;

use hyper::StatusCode;
use pinfold_ledger::{Entry, Error, Filter, Kind, Ledger, Page};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{RunAt, Site, api::Failure};

const RUNS_PER_PAGE: usize = 25;
/// How many events are counted for a row of the list, and for a figure on a run's own page.
const COUNTED_IN_LIST: usize = 100;
const COUNTED_IN_OVERVIEW: usize = 2000;
const NAMES_SHOWN: usize = 20;

fn of_run(run: &str) -> Filter {
    Filter { run: Some(run.to_owned()), ..Filter::default() }
}

fn refusals(run: &str) -> Filter {
    Filter { verdict: Some("deny".into()), ..of_run(run) }
}

fn newest(ledger: &Ledger, run: &str, kind: Kind) -> Result<Option<Entry>, Error> {
    Ok(ledger.page(&Filter { kind: Some(kind), ..of_run(run) }, 1)?.entries.pop())
}

pub fn list(ledger: &Ledger, before: Option<u64>) -> Result<Value, Error> {
    let starts = ledger
        .page(&Filter { kind: Some(Kind::Start), before, ..Filter::default() }, RUNS_PER_PAGE)?;
    let describe = |start: &Entry| -> Result<Value, Error> {
        let run = start.run.as_deref().unwrap_or_default();
        let refused = ledger.page(&refusals(run), COUNTED_IN_LIST)?.entries.len();
        Ok(json!({ "start": start, "end": newest(ledger, run, Kind::End)?, "refused": refused }))
    };
    let runs: Vec<_> = starts.entries.iter().map(describe).collect::<Result<_, _>>()?;
    Ok(json!({ "runs": runs, "next": starts.next }))
}

#[derive(Serialize)]
struct Tally {
    count: usize,
    names: Vec<String>,
    /// Whether older events went uncounted.
    is_partial: bool,
}

enum Count {
    Events,
    Names,
}

pub fn overview(ledger: &Ledger, run: &str) -> Result<Value, Error> {
    let ends = [newest(ledger, run, Kind::Start)?, newest(ledger, run, Kind::End)?];
    overview_from(run, json!(ends), |filter| ledger.page(filter, COUNTED_IN_OVERVIEW))
}

/// The head of a run's page, from its first and last events and a way to find its others by action and verdict.
pub fn overview_from<E>(
    run: &str,
    ends: Value,
    find: impl Fn(&Filter) -> Result<Page, E>,
) -> Result<Value, E> {
    let tally = |filter: Filter, count: Count, names: fn(&Entry) -> Vec<String>| {
        let page = find(&filter)?;
        let names: BTreeSet<_> = page.entries.iter().flat_map(names).collect();
        let count = match count {
            Count::Events => page.entries.len(),
            Count::Names => names.len(),
        };
        let names = names.into_iter().take(NAMES_SHOWN).collect();
        Ok::<_, E>(Tally { count, names, is_partial: page.next.is_some() })
    };
    let allowed = |action: &str| Filter {
        action: Some(action.into()),
        verdict: Some("allow".into()),
        ..of_run(run)
    };
    let first_word =
        |entry: &Entry| entry.summary.split_whitespace().take(1).map(str::to_owned).collect();
    let host = |entry: &Entry| {
        entry.summary.rsplit_once(':').map(|it| it.0.to_owned()).into_iter().collect()
    };
    let secrets = |entry: &Entry| {
        entry
            .facts()
            .pointer("/arguments/secrets")
            .and_then(|names| Vec::deserialize(names).ok())
            .unwrap_or_default()
    };
    Ok(json!({
        "start": ends.get(0),
        "end": ends.get(1),
        "commands": tally(allowed("shell.exec"), Count::Events, first_word)?,
        "hosts": tally(allowed("net.connect"), Count::Names, host)?,
        "secrets": tally(allowed("net.request"), Count::Names, secrets)?,
        "refused": tally(refusals(run), Count::Events, |entry| vec![entry.summary.clone()])?,
    }))
}

pub fn diff(site: &Site, run: &str) -> Result<Value, Failure> {
    let missing = |why: &str| Failure::new(StatusCode::NOT_FOUND, why);
    let workspace = newest(&site.ledger, run, Kind::Start)?.and_then(|start| start.workspace);
    let workspace = workspace.ok_or_else(|| missing("there is no such run"))?;
    let diff = (site.diffs)(&RunAt { run, workspace: &workspace }).map_err(|why| missing(&why))?;
    Ok(json!({ "diff": diff }))
}
