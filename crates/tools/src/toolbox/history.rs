//! `history_search` and `history_read`, which see this run's part of the ledger and no other.

use std::ops::ControlFlow;

use pinfold_ledger::{Entry, Filter};
use pinfold_policy::Tier;
use pinfold_policy::text::visible;
use serde::Deserialize;

use super::{Arguments, Reply, ToolUse, parse_arguments, within};
use crate::error::ToolError;
use crate::jobs::{SHOWN_BYTES, number};

const MOST_EVENTS: usize = 200;
const SUMMARY_CHARS: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    query: Option<String>,
    #[serde(default = "number::<20>")]
    limit: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Read {
    #[serde(default)]
    offset: u32,
    #[serde(default = "number::<20>")]
    limit: usize,
}

pub fn search(call: &ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let Search { query, limit } = parse_arguments(arguments.clone())?;
    let limit = within("limit", limit, MOST_EVENTS)?;
    let filter = Filter { text: query, ..this_run(call, &arguments)? };
    let page = call.live().warden.ledger().page(&filter, limit).map_err(unreadable)?;
    let line =
        |entry: &Entry| format!("{} {:.SUMMARY_CHARS$}\n", heading(entry), visible(&entry.summary));
    Ok(or_nothing(page.entries.iter().map(line).collect()))
}

pub fn read(call: &ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let Read { offset, limit } = parse_arguments(arguments.clone())?;
    let mut left = within("limit", limit, MOST_EVENTS)?;
    let filter = Filter { after: offset.saturating_sub(1).into(), ..this_run(call, &arguments)? };
    let mut text = String::new();
    let add = |entry: Entry| {
        if left == 0 || text.len() > SHOWN_BYTES {
            text += &format!("[There is more at offset {}.]", entry.seq);
            return ControlFlow::Break(());
        }
        let detail = entry.detail.as_ref().map_or("", |detail| detail.get());
        text += &format!("{} {}\n{detail}\n", heading(&entry), visible(&entry.summary));
        left -= 1;
        ControlFlow::Continue(())
    };
    call.live().warden.ledger().each(&filter, add).map_err(unreadable)?;
    Ok(or_nothing(text))
}

/// Decides the call, and selects what came before it.
fn this_run(call: &ToolUse<'_>, arguments: &Arguments) -> Result<Filter, ToolError> {
    let warden = &call.live().warden;
    let before = warden.ledger().head().map_err(unreadable)?.last + 1;
    let filter = Filter {
        run: Some(warden.run().unwrap_or_default().into()),
        before: Some(before),
        ..Filter::default()
    };
    let permit =
        call.permit_as_tool(filter, Tier::Passive, "reads this run's record", arguments.clone())?;
    Ok(permit.into_parts().0)
}

fn heading(entry: &Entry) -> String {
    let Entry { seq, time, kind, action, verdict, .. } = entry;
    format!("{seq} {time:.0} {kind} {action} {}", verdict.as_deref().unwrap_or("-"))
}

fn or_nothing(text: String) -> Reply {
    if text.is_empty() { "No events match.".to_owned() } else { text }.into()
}

fn unreadable(error: pinfold_ledger::Error) -> ToolError {
    ToolError::Failed(error.to_string())
}
