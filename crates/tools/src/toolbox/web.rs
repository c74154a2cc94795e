//! `fetch`. The request is made inside the sandbox, so the gate decides on it like any other.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Arguments, Reply, ToolUse, parse_arguments, time_limit};
use crate::error::ToolError;
use crate::jobs::{Http, Job};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fetch {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    body: String,
    #[serde(alias = "timeout")]
    timeout_seconds: Option<f64>,
}

pub fn fetch(call: &ToolUse<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let Fetch { url, method, headers, body, timeout_seconds } = parse_arguments(arguments)?;
    let limit = time_limit(timeout_seconds)?;
    let http = Http {
        method: method.map_or("GET".into(), |method| method.to_ascii_uppercase()),
        url: if url.contains("://") { url } else { format!("https://{url}") },
        headers: headers.into_iter().collect(),
        body: body.into(),
        limit,
    };
    let (status, text): (u16, String) = call.perform(call.permit(Job::Fetch(http))?, limit)?;
    Ok(Reply { is_error: status >= 400, ..text.into() })
}
