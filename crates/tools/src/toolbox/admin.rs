//! Root actions as tools, on a machine that has the admin daemon. None of them can approve.

use pinfold_admin::{Call, History, Invocation, Reply as Answer, catalogue, client};
use pinfold_supervisor::admin::relay;
use serde::Deserialize;

use super::{Arguments, Definition, Reply, parse_arguments};
use crate::error::ToolError;

pub fn definitions() -> Vec<Definition> {
    if !client::is_installed() {
        return Vec::new();
    }
    serde_json::from_str(include_str!("admin.json")).unwrap_or_default()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Search {
    word: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    action: String,
    #[serde(default)]
    parameters: Arguments,
    id: Option<String>,
}

fn wanted(arguments: Arguments) -> Result<(Invocation, Option<String>), ToolError> {
    let Wanted { action, parameters, id } = parse_arguments(arguments)?;
    let invocation = Invocation::new(&action, &parameters);
    Ok((invocation.map_err(|error| ToolError::Arguments(error.to_string()))?, id))
}

pub fn list(_: &super::ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let Search { word } = parse_arguments(arguments)?;
    let found = catalogue::actions()
        .filter(|action| word.as_ref().is_none_or(|word| action.mentions(word)));
    let lines: Vec<_> = found.map(|action| action.describe(word.is_some())).collect();
    Ok(if lines.is_empty() { "No action mentions that.".to_owned() } else { lines.join("\n") }
        .into())
}

pub fn preview(call: &super::ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    Ok(ask(call, &Call::Preview(wanted(arguments)?.0)))
}

pub fn run(call: &super::ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let (invocation, id) = wanted(arguments)?;
    Ok(ask(call, &Call::Run { invocation, id }))
}

pub fn history(call: &super::ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    Ok(ask(call, &Call::History(parse_arguments::<History>(arguments)?)))
}

fn ask(call: &super::ToolUse<'_>, asked: &Call) -> Reply {
    let answer = relay(&call.live().warden, asked);
    let is_error = match &answer {
        Answer::Refused { .. } => true,
        Answer::Pending(_) => matches!(asked, Call::Run { .. }),
        Answer::Ran(report) => !report.took_effect(),
        _ => false,
    };
    let text = format!("{answer}\n\n{}", answer.advice().unwrap_or_default());
    Reply { is_error, ..text.trim().to_owned().into() }
}
