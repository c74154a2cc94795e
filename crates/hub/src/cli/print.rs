//! Printing what a call returned. All of it comes from other machines, so on a terminal it stays text.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use pinfold_policy::text::{visible, visible_lines};
use pinfold_supervisor::say;
use serde_json::Value;

use crate::Result;
use crate::calls::table::Spec;

const WIDEST_CELL: usize = 120;

pub fn text(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    let text = if out.is_terminal() { visible_lines(text) } else { text.into() };
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => Ok(written?),
    }
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => "-".into(),
        Some(Value::String(text)) if text.is_empty() => "-".into(),
        Some(Value::String(text)) => visible(text).into(),
        Some(Value::Bool(yes)) => if *yes { "yes" } else { "no" }.into(),
        Some(other) => other.to_string(),
    }
}

fn table(columns: &[String], items: &[Value]) -> String {
    let heading = columns.iter().map(|name| name.trim_end_matches("_at").to_uppercase()).collect();
    let cells = items.iter().map(|item| columns.iter().map(|name| cell(item.get(name))).collect());
    let rows: Vec<Vec<String>> = std::iter::once(heading).chain(cells).collect();
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|it: &String| it.chars().count()).max()
    };
    let widths: Vec<_> =
        (0..columns.len()).map(|column| width(column).unwrap_or(0).min(WIDEST_CELL)).collect();
    let line = |row: &Vec<String>| {
        row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

/// Prints a result by its shape, and gives the status to exit with.
pub fn result(spec: &Spec, result: &Value, json: bool) -> Result<ExitCode> {
    let field = |name| result.get(name).and_then(Value::as_str);
    let list = result.get("list").unwrap_or(result).as_array();
    match (list, result.get("content").and_then(Value::as_array), result) {
        (Some(items), ..) if json => {
            text(&items.iter().map(|item| format!("{item}\n")).collect::<String>())?
        }
        _ if json => text(&format!("{result}\n"))?,
        (Some(items), ..) if items.is_empty() => say("there is nothing to list"),
        (Some(items), ..) => text(&table(&spec.columns, items))?,
        (_, Some(content), _) => {
            let mut whole: String =
                content.iter().filter_map(|part| part.get("text")?.as_str()).collect();
            // Elsewhere a file's bytes stay as they are.
            if io::stdout().is_terminal() && !whole.is_empty() && !whole.ends_with('\n') {
                whole.push('\n');
            }
            text(&whole)?
        }
        (.., Value::String(whole)) => text(whole)?,
        (.., Value::Object(fields)) if spec.prints.is_none() && field("message").is_none() => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            text(
                &given
                    .map(|(name, value)| format!("{name}: {}\n", cell(Some(value))))
                    .collect::<String>(),
            )?;
        }
        _ => {
            if let Some(value) = spec.prints.as_deref().and_then(field) {
                text(&format!("{}\n", value.trim_end_matches('\n')))?;
            }
            if let Some(message) = field("message") {
                say(message);
            }
        }
    }
    if let Some(next) = field("next") {
        say(format!("there may be more: add --before {next}"));
    }
    let status = result
        .pointer("/_meta/pinfold~1status")
        .and_then(Value::as_u64)
        .and_then(|it| u8::try_from(it).ok());
    Ok(status.unwrap_or((result.get("isError") == Some(&Value::Bool(true))).into()).into())
}
