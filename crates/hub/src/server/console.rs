//! The console, for a team: the same pages, a few more, and their requests turned into calls.

use std::net::IpAddr;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::{Method, StatusCode};
use pinfold_ledger::{Entry, Filter, Page, Timestamp};
use serde_json::{Value, json};

use super::Hub;
use super::http::{Request, Response, caller, header, response};
use super::limits::Client;
use super::listener::STRANGERS_TIME;
use crate::calls::{Args, Caller};
use crate::wire::STRANGERS_BYTES;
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
        tokio::time::timeout(STRANGERS_TIME, Limited::new(body, STRANGERS_BYTES).collect()).await;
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
        let logging_in =
            hub.log_in(args.maybe("code").is_some(), &args, from, "console", SESSION_LIFE);
        return Ok(
            json!({ "session": hub.limits.metered(&Client::Address(from), logging_in).await? }),
        );
    }
    // A browser that was once given a password for /metrics or /git adds it to any site's requests by itself.
    if !header(&head.headers, "authorization").to_ascii_lowercase().starts_with("bearer ") {
        return Err(Failure::bad_credentials());
    }
    let caller =
        caller(hub, &head.headers, from, "console").await?.ok_or_else(Failure::bad_credentials)?;
    let paged = |page: Value| json!({ name: page.get("list"), "next": page.get("next") });
    match name {
        "changes" => hub.take_call(&caller, "sys.changes", args).await,
        "answer" => hub.take_call(&caller, "proc.approve", args).await,
        "events" => hub.take_call(&caller, "ledger.search", args).await.map(paged),
        "runs" => hub.take_call(&caller, "proc.list", args).await.map(paged),
        "run" => overview(&caller, args).await,
        "diff" => Err(Code::NotFound
            .because("The changes stay on the run's machine: use pinfold diff there.")),
        "chain" => chains(&caller, is_post).await,
        "pending" => {
            let asks = hub.take_call(&caller, "proc.pending", args).await?;
            Ok(list(&asks)
                .map(|ask| json!({ "ask": ask, "preview": ask.get("preview") }))
                .collect())
        }
        call => hub.take_call(&caller, call, args).await,
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A run's figures, from its newest events.
async fn overview(caller: &Caller, args: Args) -> Result<Value> {
    let run = args.text("run").to_owned();
    let runs = caller.hub.take_call(caller, "proc.list", args).await?;
    let newest = Args::of(json!({ "run": run, "limit": 1000 }));
    let mut found = Args::of(caller.hub.take_call(caller, "ledger.search", newest).await?);
    let entry = |mut event: serde_json::Map<_, _>| {
        event.retain(|name, _| name != "machine" && name != "cursor");
        serde_json::from_value::<Entry>(event.into()).ok()
    };
    let entries: Vec<_> = found.take::<Vec<_>>("list")?.into_iter().filter_map(entry).collect();
    let next = found.maybe("next").and(entries.last()).map(|oldest| oldest.seq);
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
    let copies = caller.hub.take_call(caller, "ledger.list", Args::default()).await?;
    let text =
        |copy: &Value, name| copy.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
    for copy in list(&copies).filter(|_| anew) {
        let verifying = caller.call("ledger.verify", Args::of(json!({ "ledger": copy.get("id") })));
        if let Err(why) = caller.hub.limits.metered(&Client::of(&caller.who), verifying).await {
            let state = if why.code == Code::Invalid { "broken" } else { "unverifiable" };
            return Ok(
                json!({ "check": { "state": state, "why": format!("{}: {why}", text(copy, "machine")) } }),
            );
        }
    }
    let events: u64 = list(&copies).filter_map(|copy| copy.get("events")?.as_u64()).sum();
    let arrived = list(&copies).map(|copy| text(copy, "updated_at")).max().filter(|_| !anew);
    Ok(
        json!({ "check": { "state": "intact", "events": events, "at": arrived.unwrap_or_else(|| Timestamp::now().to_string()) } }),
    )
}
