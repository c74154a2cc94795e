//! Remote MCP servers, which the hub calls with a credential that its user never gets back.

use serde_json::{Value, json};

use super::{Call, accounts, done, oauth};
use crate::server::outbound::Outbound;
use crate::store::sealing::SERVERS;
use crate::store::sql;
use crate::wire::{Endpoint, parse};
use crate::{Code, Result};

const PROTOCOL: &str = "2025-06-18";

pub async fn add(call: Call) -> Result<Value> {
    let name = call.args.new_name("name")?;
    let url = call.args.text("url");
    oauth::reach(&call, url).await?;
    let seal = call
        .hub
        .sealer
        .for_row(&call.hub.store, &SERVERS, vec![call.uid().into(), name.into()])
        .await?;
    // The credential is replaced along with the address, so that it cannot be pointed at another server.
    sql!(
        call.hub.store,
        "INSERT INTO servers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (owner, name) DO UPDATE SET url = $3, oauth = $4, token = $5",
        call.uid(),
        name,
        seal("url", Some(url))?,
        call.args.maybe("oauth"),
        seal("token", call.args.maybe("token"))?,
    )?;
    done(format!("added the MCP server {name}"))
}

pub async fn list(call: Call) -> Result<Value> {
    let own = "SELECT * FROM servers WHERE owner = $1 ORDER BY name";
    let servers = sql!(call.hub.store, own, accounts::subject(&call).await?)?;
    let summaries = servers.into_iter().map(|server| {
        let server = call.hub.sealer.open(&SERVERS, server)?;
        // Some services put a key in the query.
        let url = Endpoint::parse(server.text("url"))?.to_string();
        let authenticated = server.maybe_text("oauth").or(server.maybe_text("token")).is_some();
        Ok(json!({ "name": server.text("name"), "url": url, "oauth": server.maybe_text("oauth"), "authenticated": authenticated }))
    });
    summaries.collect()
}

pub async fn remove(call: Call) -> Result<Value> {
    oauth::forget_in("servers", "MCP server", call).await
}

pub async fn tools(call: Call) -> Result<Value> {
    let listed = Session::open(&call).await?.request("tools/list", json!({})).await?;
    Ok(listed.get("tools").cloned().unwrap_or_default())
}

pub async fn call(mut call: Call) -> Result<Value> {
    let arguments = call.args.take::<Option<Value>>("arguments")?.unwrap_or(json!({}));
    let params = json!({ "name": call.args.text("tool"), "arguments": arguments });
    Session::open(&call).await?.request("tools/call", params).await
}

/// Streamable HTTP, for as long as one request takes.
struct Session {
    server: Outbound,
    token: Option<String>,
    headers: Vec<(&'static str, String)>,
}

impl Session {
    async fn open(call: &Call) -> Result<Self> {
        let name = call.args.new_name("name")?;
        let found = sql!(
            call.hub.store,
            "SELECT * FROM servers WHERE owner = $1 AND name = $2",
            call.uid(),
            name
        )?;
        let row = found
            .into_iter()
            .next()
            .ok_or_else(|| Code::NotFound.because(format!("you have no MCP server `{name}`")))?;
        let row = call.hub.sealer.open(&SERVERS, row)?;
        let token = match row.maybe_text("oauth") {
            Some(account) => Some(oauth::access_token(call, account).await?),
            None => row.maybe_text("token").map(Into::into),
        };
        let mut headers = vec![
            ("content-type", "application/json".into()),
            ("accept", "application/json, text/event-stream".into()),
        ];
        headers.extend(token.iter().map(|token| ("authorization", format!("Bearer {token}"))));
        let mut session =
            Self { server: oauth::reach(call, row.text("url")).await?, token, headers };

        let client = json!({ "name": "pinfold-hub", "version": env!("CARGO_PKG_VERSION") });
        let greeting =
            json!({ "protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client });
        let agreed = session.request("initialize", greeting).await?;
        let version = agreed.get("protocolVersion").and_then(Value::as_str).unwrap_or(PROTOCOL);
        session.headers.push(("mcp-protocol-version", version.into()));
        session.post(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await?;
        Ok(session)
    }

    async fn post(&mut self, message: Value) -> Result<Option<Value>> {
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let is_whole =
            |body: &[u8]| body.trim_ascii_end().len() < body.len() && answer_in(body).is_some();
        let response = self.server.post(&headers, message.to_string(), is_whole).await?;
        if !response.status().is_success() {
            return Err(
                Code::Unavailable.because(format!("the MCP server answered {}", response.status()))
            );
        }
        let session = response.headers().get("mcp-session-id").and_then(|id| id.to_str().ok());
        if let Some(id) =
            session.filter(|_| self.headers.iter().all(|(name, _)| *name != "mcp-session-id"))
        {
            self.headers.push(("mcp-session-id", id.into()));
        }
        Ok(answer_in(response.body()))
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        let answer = self
            .post(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }))
            .await?;
        let mut answer =
            answer.ok_or_else(|| Code::Unavailable.because("the MCP server gave no answer"))?;
        if let Some(token) = &self.token {
            let quoted = json!(token).to_string();
            answer =
                parse(answer.to_string().replace(quoted.trim_matches('"'), "[token]").as_bytes())?;
        }
        let refused = answer
            .pointer("/error/message")
            .map(|why| Code::Unavailable.because(format!("the MCP server refused: {why}")));
        refused
            .map_or_else(|| Ok(answer.get_mut("result").map(Value::take).unwrap_or_default()), Err)
    }
}

/// The answer in a body that is JSON, or a stream of events.
fn answer_in(body: &[u8]) -> Option<Value> {
    let events = body.split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
    let mut messages =
        [body].into_iter().chain(events).filter_map(|json| parse::<Value>(json).ok());
    messages.find(|message| message.get("id").is_some() && message.get("method").is_none())
}
