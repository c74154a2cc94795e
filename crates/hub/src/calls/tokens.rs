//! Making, listing and revoking tokens.

use pinfold_ledger::parse_age;
use pinfold_policy::{Capability, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::arguments::{Token, TokenRequest};
use super::table::check_known;
use super::{Call, accounts, done};
use crate::identity::{NewToken, capabilities, prefix_of};
use crate::state::Scope;
use crate::store::{now, sql};
use crate::{Code, Result};

/// The result of a call that makes a token.
#[derive(Serialize, Deserialize)]
pub struct ShownOnce {
    pub token: String,
    prefix: String,
    message: String,
}

/// What a new token keeps: what was asked for, and never more than the token that makes it.
pub fn narrowed(call: &Call, asked: Vec<String>) -> Result<Option<Vec<Capability>>> {
    let asked = capabilities(asked)?;
    let own = &call.who.principal.narrowed;
    check_known(&asked)?;
    let is_kept =
        |one: &&Capability| own.iter().all(|own| own.iter().any(|it| it.covers(one.as_str())));
    match asked.iter().find(|one| !is_kept(one)) {
        Some(wider) => Err(Code::Forbidden.because(format!("your own token lacks {wider}"))),
        None if asked.is_empty() => Ok(own.clone()),
        None => Ok(Some(asked)),
    }
}

pub async fn create(call: Call) -> Result<Value> {
    let TokenRequest { label, role, expires, capabilities, device, user } = call.args.read()?;
    let role = role.as_deref().map_or(Ok(Role::User), str::parse)?;
    let device = device.as_deref();
    let owner = match (role, device) {
        (Role::Driver, Some(name)) => {
            call.hub.device(name).await?.ok_or_else(|| call.missing())?.owner
        }
        (Role::Driver, None) | (_, Some(_)) => {
            return Err(
                Code::Invalid.because("a driver's token needs a device, and no other takes one")
            );
        }
        _ => accounts::subject(&call, user.as_deref()).await?,
    };
    let usual = if matches!(role, Role::User | Role::Agent) { "90d" } else { "never" };
    let life = Some(expires.as_deref().unwrap_or(usual)).filter(|life| *life != "never");
    let life = life.map(parse_age).transpose().map_err(Code::Invalid.cannot("read `expires`"))?;
    let expires_at =
        life.map(|life| now().saturating_add(life.as_millis().try_into().unwrap_or(i64::MAX)));

    let kept = narrowed(&call, capabilities.0)?;
    let db = call.hub.store.begin().await?;
    let new = NewToken {
        owner,
        role,
        label: &label,
        capabilities: kept.as_deref(),
        device,
        is_login: false,
        expires_at,
    };
    let token = new.mint(&db).await?;
    db.commit().await?;
    Ok(shown_once(&token))
}

pub fn shown_once(token: &str) -> Value {
    let message =
        format!("this token is shown once; `pinfold token revoke {}` ends it", prefix_of(token));
    json!(ShownOnce { token: token.into(), prefix: prefix_of(token).into(), message })
}

pub async fn list(call: Call) -> Result<Value> {
    let (low, high) = call.scope();
    let tokens = sql!(
        call.hub.store,
        "SELECT prefix, name AS \"user\", role, label, device, capabilities, tokens.created_at, expires_at, used_at \
         FROM tokens JOIN users ON uid = owner WHERE owner BETWEEN $1 AND $2 AND revoked_at IS NULL \
         AND (expires_at IS NULL OR expires_at > $3) ORDER BY tokens.created_at DESC LIMIT 5000",
        low,
        high,
        now(),
    )?;
    Ok(tokens.into())
}

pub async fn revoke(call: Call) -> Result<Value> {
    let Token { prefix } = call.args.read()?;
    let prefix = prefix_of(&prefix);
    let db = call.hub.store.begin().await?;
    let revoked = "UPDATE tokens SET revoked_at = COALESCE(revoked_at, $2) WHERE prefix = $1 RETURNING prefix";
    call.require(&sql!(db, revoked, prefix, now())?)?;
    call.hub.commit(db, Scope::Token(prefix.into())).await?;
    done(format!("revoked {prefix}"))
}
