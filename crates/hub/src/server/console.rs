//! The console, for a team: the same pages, a few more, and their requests turned into calls.

use std::net::IpAddr;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::{Method, StatusCode};
use pinfold_ledger::{Entry, Filter, Page, Timestamp};
use pinfold_plumbing::token::bearer;
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::{Request, Response, caller, header, response};
use super::login;
use crate::calls::{Args, Caller};
use crate::state::Hub;
use crate::state::limits::{Client, TIME_BEFORE_LOGIN};
use crate::wire::{BYTES_BEFORE_LOGIN, Greeting};
use crate::{Code, Failure, Result};

const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);

/// These come before the console's own files of the same name.
const FILES: [(&str, &str, &str); 2] = [
    ("/site.js", pinfold_console::SCRIPT, include_str!("../../assets/site.js")),
    ("/team.js", pinfold_console::SCRIPT, include_str!("../../assets/team.js")),
];

pub async fn respond(hub: &'static Hub, request: Request, from: IpAddr) -> Response {
    let mut files = FILES.iter().chain(&pinfold_console::FILES);
    if let Some((_, kind, text)) = files.find(|(path, ..)| *path == request.uri().path()) {
        return response(StatusCode::OK, kind, *text);
    }
    let (status, mut value) = match answer(hub, request, from).await {
        Ok(value) => (StatusCode::OK, value),
        Err(why) => (why.code.status(), json!({ "error": why.message })),
    };
    pinfold_console::make_visible(&mut value);
    response(status, "application/json", value.to_string())
}

async fn answer(hub: &'static Hub, request: Request, from: IpAddr) -> Result<Value> {
    let (head, body) = request.into_parts();
    let name = head
        .uri
        .path()
        .strip_prefix("/api/")
        .ok_or_else(|| Code::NotFound.because("there is no such page"))?;
    let body =
        tokio::time::timeout(TIME_BEFORE_LOGIN, Limited::new(body, BYTES_BEFORE_LOGIN).collect())
            .await;
    let body = body
        .map_err(Code::Invalid.cannot("read the form"))?
        .map_err(Code::TooLarge.cannot("read the form"))?
        .to_bytes();
    let is_post = head.method == Method::POST;
    let form = if is_post { &body } else { head.uri.query().unwrap_or_default().as_bytes() };
    let args = Args(
        form_urlencoded::parse(form).map(|(name, value)| (name.into(), value.into())).collect(),
    );

    if name == "login" && is_post {
        let greeting = Greeting::read(args.0)?;
        let logging_in = login::with_password(hub, &greeting, from, "console", SESSION_LIFE);
        return Ok(
            json!({ "session": hub.limits.metered(&Client::Address(from), logging_in).await? }),
        );
    }
    // A browser that was once given a password for /metrics or /git adds it to any site's requests by itself.
    if bearer(header(&head.headers, "authorization")).is_none() {
        return Err(Failure::bad_credentials());
    }
    let caller =
        caller(hub, &head.headers, from, "console").await?.ok_or_else(Failure::bad_credentials)?;
    let paged = |page: Value| json!({ name: page.get("list"), "next": page.get("next") });
    match name {
        "changes" => caller.call_within_limits("sys.changes", args).await,
        "answer" => caller.call_within_limits("proc.approve", args).await,
        "events" => caller.call_within_limits("ledger.search", args).await.map(paged),
        "runs" => caller.call_within_limits("proc.list", args).await.map(paged),
        "run" => overview(&caller, args).await,
        "diff" => Err(Code::NotFound
            .because("The changes stay on the run's machine: use pinfold diff there.")),
        "chain" => chains(&caller, is_post).await,
        "pending" => {
            let asks = caller.call_within_limits("proc.pending", args).await?;
            Ok(list(&asks)
                .map(|ask| json!({ "ask": ask, "preview": ask.get("preview") }))
                .collect())
        }
        call => caller.call_within_limits(call, args).await,
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A page of `ledger.search`.
#[derive(Deserialize)]
struct Found {
    list: Vec<serde_json::Map<String, Value>>,
    next: Option<String>,
}

/// A line of `ledger.list`.
#[derive(Deserialize)]
struct LedgerCopy {
    id: String,
    machine: String,
    events: u64,
    updated_at: String,
}

/// A run's figures, from its newest events.
async fn overview(caller: &Caller, args: Args) -> Result<Value> {
    let run = args.required("run")?.to_owned();
    let runs = caller.call_within_limits("proc.list", args).await?;
    let newest = Args::of(json!({ "run": run, "limit": 1000 }));
    let found = caller.call_within_limits("ledger.search", newest).await?;
    let found: Found = serde_json::from_value(found)?;
    let entry = |mut event: serde_json::Map<_, _>| {
        event.retain(|name, _| name != "machine" && name != "cursor");
        serde_json::from_value::<Entry>(event.into()).ok()
    };
    let entries: Vec<_> = found.list.into_iter().filter_map(entry).collect();
    let next = found.next.and(entries.last()).map(|oldest| oldest.seq);
    let ends = json!([runs.pointer("/list/0/start"), runs.pointer("/list/0/end")]);
    pinfold_console::overview_from(&run, ends, |Filter { action, verdict, .. }| {
        let fits = |it: &&Entry| {
            it.verdict == *verdict && action.as_ref().is_none_or(|own| *own == it.action)
        };
        Ok(Page { entries: entries.iter().filter(fits).cloned().collect(), next })
    })
}

/// The state of the caller's copies, all in one. Each was verified as it arrived, and is again if `anew`.
async fn chains(caller: &Caller, anew: bool) -> Result<Value> {
    let copies = caller.call_within_limits("ledger.list", Args::default()).await?;
    let copies: Vec<LedgerCopy> = serde_json::from_value(copies)?;
    for copy in copies.iter().filter(|_| anew) {
        let verifying = caller.call("ledger.verify", Args::of(json!({ "ledger": copy.id })));
        if let Err(why) = caller.hub.limits.metered(&Client::of(&caller.who), verifying).await {
            let state = if why.code == Code::Invalid { "broken" } else { "unverifiable" };
            return Ok(
                json!({ "check": { "state": state, "why": format!("{}: {why}", copy.machine) } }),
            );
        }
    }
    let events: u64 = copies.iter().map(|copy| copy.events).sum();
    let arrived = copies.into_iter().map(|copy| copy.updated_at).max().filter(|_| !anew);
    Ok(
        json!({ "check": { "state": "intact", "events": events, "at": arrived.unwrap_or_else(|| Timestamp::now().to_string()) } }),
    )
}
