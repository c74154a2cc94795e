//! OAuth accounts, by the device authorisation grant (RFC 8628). Their tokens never leave the hub but to be used.

use serde::Deserialize;
use serde_json::Value;

use super::{Call, accounts, config, done};
use crate::server::outbound::{self, Outbound};
use crate::store::sealing::OAUTH;
use crate::store::{Row, now, sql};
use crate::{Code, Result};

/// A token that ends sooner is refreshed before it is used.
const MARGIN: i64 = 30_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    error: Option<String>,
    device_code: Option<String>,
    user_code: String,
    #[serde(alias = "verification_url")]
    verification_uri: String,
    access_token: Option<String>,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
}

pub async fn reach(call: &Call, url: &str) -> Result<Outbound> {
    outbound::admit(url, config::allowed_hosts(&call.hub.store).await?).await
}

async fn post(call: &Call, url: &str, fields: &[(&str, &str)]) -> Result<Reply> {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    let headers =
        [("content-type", "application/x-www-form-urlencoded"), ("accept", "application/json")];
    let response = reach(call, url).await?.post(&headers, form, |_| false).await?;
    // A parser's error could quote a token.
    let odd = |_| {
        Code::Unavailable
            .because(format!("the provider answered {}, and not as OAuth does", response.status()))
    };
    let reply: Reply = crate::wire::parse(response.body()).map_err(odd)?;
    match reply.error.as_deref() {
        None => Ok(reply),
        Some("authorization_pending" | "slow_down") => {
            Err(Code::Conflict.because("the code has not been entered yet"))
        }
        Some(error) => Err(Code::Unavailable.because(format!(
            "the provider refused: {error:.40}; sign in again with `pinfold hub oauth start`"
        ))),
    }
}

pub async fn start(call: Call) -> Result<Value> {
    let name = call.args.new_name("name")?;
    let [client, url, scope] = ["client_id", "token_url", "scope"].map(|name| call.args.text(name));
    reach(&call, url).await?;
    let reply =
        post(&call, call.args.text("device_url"), &[("client_id", client), ("scope", scope)])
            .await?;
    let code = reply
        .device_code
        .ok_or_else(|| Code::Unavailable.because("the provider gave no device code"))?;
    let seal = call
        .hub
        .sealer
        .for_row(&call.hub.store, &OAUTH, vec![call.uid().into(), name.into()])
        .await?;
    sql!(
        call.hub.store,
        "INSERT INTO oauth VALUES ($1, $2, $3, $4, $5, $6, NULL, NULL, NULL) ON CONFLICT (owner, name) DO UPDATE SET token_url = $3, \
         client_id = $4, scope = $5, device_code = $6, access_token = NULL, refresh_token = NULL, expires_at = NULL",
        call.uid(),
        name,
        url,
        client,
        scope,
        seal("device_code", Some(&code))?,
    )?;
    done(format!(
        "enter {} at {}, then run `pinfold hub oauth finish {name}`",
        reply.user_code, reply.verification_uri
    ))
}

async fn account(call: &Call, name: &str) -> Result<Row> {
    let found = sql!(
        call.hub.store,
        "SELECT * FROM oauth WHERE owner = $1 AND name = $2",
        call.uid(),
        name
    )?
    .pop();
    let found = found.ok_or_else(|| {
        Code::NotFound.because(format!(
            "you have no OAuth account `{name}`; `pinfold hub oauth start` makes one"
        ))
    });
    call.hub.sealer.open(&OAUTH, found?)
}

/// Trades a grant for tokens, stores them, and returns the access token.
async fn redeem(call: &Call, account: &Row, grant_type: &str, field: &str) -> Result<String> {
    let fields = [
        ("grant_type", grant_type),
        (field, account.text(field)),
        ("client_id", account.text("client_id")),
    ];
    // Before the grant is spent, since this can fail.
    let row = vec![call.uid().into(), account.text("name").into()];
    let seal = call.hub.sealer.for_row(&call.hub.store, &OAUTH, row).await?;
    let reply = post(call, account.text("token_url"), &fields).await?;
    let token = reply
        .access_token
        .ok_or_else(|| Code::Unavailable.because("the provider gave no token"))?;
    sql!(
        call.hub.store,
        "UPDATE oauth SET device_code = NULL, access_token = $4, refresh_token = COALESCE($5, refresh_token), expires_at = $6 \
         WHERE owner = $1 AND name = $2 AND token_url = $3",
        call.uid(),
        account.text("name"),
        account.text("token_url"),
        seal("access_token", Some(&token))?,
        seal("refresh_token", reply.refresh_token.as_deref())?,
        reply.expires_in.map(|seconds| now() + i64::from(seconds) * 1000),
    )?;
    Ok(token)
}

pub async fn finish(call: Call) -> Result<Value> {
    let account = account(&call, call.args.text("name")).await?;
    if account.maybe_text("device_code").is_some() {
        redeem(&call, &account, "urn:ietf:params:oauth:grant-type:device_code", "device_code")
            .await?;
    }
    done(format!("signed in as {}", account.text("name")))
}

pub async fn access_token(call: &Call, name: &str) -> Result<String> {
    let account = account(call, name).await?;
    let is_fresh = account.maybe_int("expires_at").is_none_or(|end| end > now() + MARGIN);
    match (account.maybe_text("access_token"), account.maybe_text("refresh_token")) {
        (Some(token), _) if is_fresh => Ok(token.into()),
        (_, Some(_)) => redeem(call, &account, "refresh_token", "refresh_token").await,
        _ => Err(Code::Conflict.because(format!(
            "{name} is not signed in; use `pinfold hub oauth start`, then `finish`"
        ))),
    }
}

pub async fn list(call: Call) -> Result<Value> {
    let summaries = "SELECT name, token_url, scope, access_token IS NOT NULL AS is_signed_in, expires_at FROM oauth WHERE owner = $1 ORDER BY name";
    Ok(sql!(call.hub.store, summaries, accounts::subject(&call).await?)?.into())
}

pub async fn forget(call: Call) -> Result<Value> {
    forget_in("oauth", "OAuth account", call).await
}

pub async fn forget_in(table: &str, noun: &str, call: Call) -> Result<Value> {
    let name = call.args.new_name("name")?;
    let owner = accounts::subject(&call).await?;
    let gone = sql!(
        call.hub.store,
        &format!("DELETE FROM {table} WHERE owner = $1 AND name = $2 RETURNING name"),
        owner,
        name
    )?;
    gone.first().ok_or_else(|| Code::NotFound.because(format!("there is no {noun} `{name}`")))?;
    done(format!("forgot the {noun} {name}"))
}
