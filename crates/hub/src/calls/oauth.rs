//! OAuth accounts, by the device authorisation grant (RFC 8628). Their tokens never leave the hub but to be used.

use serde::Deserialize;
use serde_json::Value;

use super::arguments::{Name, NameAndWhose, OauthStart, Whose};
use super::table::check_name;
use super::{Call, accounts, done, outbound};
use crate::store::sealing::OAUTH;
use crate::store::{now, sql};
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

/// A row of `oauth`, unsealed.
#[derive(Deserialize)]
struct Account {
    name: String,
    token_url: String,
    client_id: String,
    device_code: Option<String>,
    access_token: Option<String>,
    refresh_token: Option<String>,
    expires_at: Option<i64>,
}

async fn post(call: &Call, url: &str, fields: &[(&str, &str)]) -> Result<Reply> {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    let response = outbound::admit(call.hub, url).await?.post_form(form).await?;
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
    let OauthStart { name, client_id, device_url, token_url, scope } = &call.args.read()?;
    check_name(name)?;
    let scope = scope.as_deref().unwrap_or_default();
    outbound::admit(call.hub, token_url).await?;
    let reply = post(&call, device_url, &[("client_id", client_id), ("scope", scope)]).await?;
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
        token_url,
        client_id,
        scope,
        seal("device_code", Some(&code))?,
    )?;
    done(format!(
        "enter {} at {}, then run `pinfold hub oauth finish {name}`",
        reply.user_code, reply.verification_uri
    ))
}

async fn account(call: &Call, name: &str) -> Result<Account> {
    let found = sql!(
        call.hub.store,
        "SELECT * FROM oauth WHERE owner = $1 AND name = $2",
        call.uid(),
        name
    )?
    .0
    .pop();
    let found = found.ok_or_else(|| {
        Code::NotFound.because(format!(
            "you have no OAuth account `{name}`; `pinfold hub oauth start` makes one"
        ))
    });
    call.hub.sealer.open(&OAUTH, found?)
}

/// Trades a grant for tokens, stores them, and returns the access token.
async fn redeem(
    call: &Call,
    account: &Account,
    grant_type: &str,
    grant: (&str, &str),
) -> Result<String> {
    let fields = [("grant_type", grant_type), grant, ("client_id", &account.client_id)];
    // Before the grant is spent, since this can fail.
    let row = vec![call.uid().into(), account.name.as_str().into()];
    let seal = call.hub.sealer.for_row(&call.hub.store, &OAUTH, row).await?;
    let reply = post(call, &account.token_url, &fields).await?;
    let token = reply
        .access_token
        .ok_or_else(|| Code::Unavailable.because("the provider gave no token"))?;
    sql!(
        call.hub.store,
        "UPDATE oauth SET device_code = NULL, access_token = $4, refresh_token = COALESCE($5, refresh_token), expires_at = $6 \
         WHERE owner = $1 AND name = $2 AND token_url = $3",
        call.uid(),
        &account.name,
        &account.token_url,
        seal("access_token", Some(&token))?,
        seal("refresh_token", reply.refresh_token.as_deref())?,
        reply.expires_in.map(|seconds| now() + i64::from(seconds) * 1000),
    )?;
    Ok(token)
}

pub async fn finish(call: Call) -> Result<Value> {
    let Name { name } = call.args.read()?;
    let account = account(&call, &name).await?;
    if let Some(code) = &account.device_code {
        let grant_type = "urn:ietf:params:oauth:grant-type:device_code";
        redeem(&call, &account, grant_type, ("device_code", code)).await?;
    }
    done(format!("signed in as {name}"))
}

pub async fn access_token(call: &Call, name: &str) -> Result<String> {
    let account = account(call, name).await?;
    let is_fresh = account.expires_at.is_none_or(|end| end > now() + MARGIN);
    match (&account.access_token, &account.refresh_token) {
        (Some(token), _) if is_fresh => Ok(token.into()),
        (_, Some(token)) => redeem(call, &account, "refresh_token", ("refresh_token", token)).await,
        _ => Err(Code::Conflict.because(format!(
            "{name} is not signed in; use `pinfold hub oauth start`, then `finish`"
        ))),
    }
}

pub async fn list(call: Call) -> Result<Value> {
    let Whose { user } = call.args.read()?;
    let summaries = "SELECT name, token_url, scope, access_token IS NOT NULL AS is_signed_in, expires_at FROM oauth WHERE owner = $1 ORDER BY name";
    Ok(sql!(call.hub.store, summaries, accounts::subject(&call, user.as_deref()).await?)?.into())
}

pub async fn forget(call: Call) -> Result<Value> {
    forget_in("oauth", "OAuth account", call).await
}

pub async fn forget_in(table: &str, noun: &str, call: Call) -> Result<Value> {
    let NameAndWhose { name, user } = &call.args.read()?;
    let owner = accounts::subject(&call, user.as_deref()).await?;
    let gone = sql!(
        call.hub.store,
        &format!("DELETE FROM {table} WHERE owner = $1 AND name = $2 RETURNING name"),
        owner,
        name
    )?;
    if gone.is_empty() {
        return Err(Code::NotFound.because(format!("there is no {noun} `{name}`")));
    }
    done(format!("forgot the {noun} {name}"))
}
