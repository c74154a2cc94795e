//! `fetch`. The request is made inside the sandbox, so the gate decides on it like any other.

use std::collections::BTreeMap;

use pinfold_policy::{Action, Allowed, Request};
use pinfold_shell::analyse_fetch;
use serde::Deserialize;

use super::{Arguments, Call, Reply, parse_arguments, time_limit};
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

pub fn fetch(call: &Call<'_>, arguments: Arguments) -> Result<Reply, ToolError> {
    let Fetch { url, method, headers, body, timeout_seconds } = parse_arguments(arguments)?;
    let limit = time_limit(timeout_seconds)?;
    let http = Http {
        method: method.map_or("GET".into(), |method| method.to_ascii_uppercase()),
        url: if url.contains("://") { url } else { format!("https://{url}") },
        headers: headers.into_iter().collect(),
        body: body.into(),
        limit,
    };
    let allowed = call.decide_request(&http)?;
    let (status, text): (u16, String) = call.perform(allowed, &Job::Fetch(http), limit)?;
    Ok(Reply { is_error: status >= 400, ..text.into() })
}

impl Call<'_> {
    pub fn decide_request(&self, http: &Http) -> Result<Allowed, ToolError> {
        let Http { method, url, headers, body, .. } = http;
        // A query may hold a key, so like the headers it is shown to whoever is asked, and not kept.
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let headers =
            String::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}\n")));
        let query = if query.is_empty() { String::new() } else { format!("?{query}\n") };
        let rest = format!("{query}{headers}{}", String::from_utf8_lossy(body));
        self.decide(".", |context| {
            let mut request = Request::new(Action::NetRequest, format!("{method} {address}"));
            request
                .arguments
                .extend((!rest.is_empty()).then(|| ("body".into(), rest.as_str().into())));
            let mut analysis = analyse_fetch(url, context);
            for effect in analysis.effects.iter_mut() {
                effect.subject.method = Some(method.clone());
            }
            (request, analysis)
        })
    }
}
