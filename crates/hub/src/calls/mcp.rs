//! Remote MCP servers, which the hub calls with a credential that its user never gets back.

use pinfold_mcp::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::arguments::{McpCall, McpServer, Name, Whose};
use super::table::check_name;
use super::{Call, accounts, done, oauth, outbound};
use crate::store::sealing::SERVERS;
use crate::store::sql;
use crate::wire::{Endpoint, parse};
use crate::{Code, Result};

/// A row of `servers`, unsealed.
#[derive(Deserialize)]
struct Server {
    name: String,
    url: String,
    oauth: Option<String>,
    token: Option<String>,
}

pub async fn add(call: Call) -> Result<Value> {
    let McpServer { name, url, oauth, token } = &call.args.read()?;
    check_name(name)?;
    outbound::admit(call.hub, url).await?;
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
        oauth.as_deref(),
        seal("token", token.as_deref())?,
    )?;
    done(format!("added the MCP server {name}"))
}

pub async fn list(call: Call) -> Result<Value> {
    let Whose { user } = call.args.read()?;
    let own = "SELECT * FROM servers WHERE owner = $1 ORDER BY name";
    let rows = sql!(call.hub.store, own, accounts::subject(&call, user.as_deref()).await?)?;
    let summaries = rows.0.into_iter().map(|row| {
        let Server { name, url, oauth, token } = call.hub.sealer.open(&SERVERS, row)?;
        // Some services put a key in the query.
        let url = Endpoint::parse(&url)?.to_string();
        let authenticated = oauth.is_some() || token.is_some();
        Ok(json!({ "name": name, "url": url, "oauth": oauth, "authenticated": authenticated }))
    });
    summaries.collect()
}

pub async fn remove(call: Call) -> Result<Value> {
    oauth::forget_in("servers", "MCP server", call).await
}

pub async fn tools(call: Call) -> Result<Value> {
    let Name { name } = call.args.read()?;
    let listed = request(&call, &name, "tools/list", json!({})).await?;
    Ok(listed.get("tools").cloned().unwrap_or_default())
}

pub async fn call(call: Call) -> Result<Value> {
    let McpCall { name, tool, arguments } = call.args.read()?;
    let params = json!({ "name": tool, "arguments": arguments.unwrap_or(json!({})) });
    request(&call, &name, "tools/call", params).await
}

/// One request, in a session of its own. Whatever comes back has the token taken out.
async fn request(call: &Call, name: &str, method: &str, params: Value) -> Result<Value> {
    let own = "SELECT * FROM servers WHERE owner = $1 AND name = $2";
    let row = sql!(call.hub.store, own, call.uid(), name)?.0.pop();
    let row =
        row.ok_or_else(|| Code::NotFound.because(format!("you have no MCP server `{name}`")))?;
    let server: Server = call.hub.sealer.open(&SERVERS, row)?;
    let token = match &server.oauth {
        Some(account) => Some(oauth::access_token(call, account).await?),
        None => server.token,
    };
    let remote = outbound::admit(call.hub, &server.url).await?;
    let (client, connection) = Client::over_http(remote.into_mcp_server(token.as_deref())?);
    spawn_local(timeout(outbound::TIMEOUT, connection));
    let answer = match client.initialize("pinfold-hub").await {
        Ok(()) => client.request(method, &params).await,
        Err(why) => Err(why),
    };
    match answer {
        Ok(result) => without_token(parse(result.get().as_bytes())?, token),
        Err(why) => {
            let why = without_token(why.to_string().into(), token)?;
            Err(Code::Unavailable.because(format!("the MCP server failed: {why}")))
        }
    }
}

/// It is written out anew first, so that no choice of escapes hides the token.
fn without_token(value: Value, token: Option<String>) -> Result<Value> {
    let Some(token) = token else { return Ok(value) };
    let quoted = json!(token).to_string();
    parse(value.to_string().replace(quoted.trim_matches('"'), "[token]").as_bytes())
}
