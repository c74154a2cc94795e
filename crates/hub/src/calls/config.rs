//! Settings, under `config/` for everyone and `users/UID/` for one user.

use pinfold_policy::{PolicyFile, parse_yaml};
use serde_json::{Value, json};

use super::arguments::{Key, KeyPrefix, KeyValue};
use super::objects::readers_of_setting;
use super::{Call, done};
use crate::state::Scope;
use crate::store::sealing::CONFIG;
use crate::store::settings::{ALLOW_NETWORK, POLICY, Setting, parse_hosts, user_of};
use crate::store::{Row, sql};
use crate::{Code, Result};

const LARGEST_VALUE: usize = 16 << 10;
const MOST_KEYS_A_USER: i64 = 200;

/// A token under a harmless name is hidden too.
fn shown(call: &Call, row: Row) -> Result<String> {
    let Setting { value, .. } = call.hub.sealer.open(&CONFIG, row)?;
    Ok(if call.who.principal.is_root() { value } else { pinfold_vault::redact(&value).into() })
}

pub async fn list(call: Call) -> Result<Value> {
    let KeyPrefix { prefix } = call.args.read()?;
    let under = "SELECT * FROM config WHERE substr(key, 1, length($1)) = $1 ORDER BY key";
    let mut listed = Vec::new();
    for row in sql!(call.hub.store, under, prefix.unwrap_or_default())?.0 {
        let Setting { key, .. } = row.read()?;
        if call.holds(&readers_of_setting(&key)) {
            listed.push(json!({ "key": key, "value": shown(&call, row)? }));
        }
    }
    Ok(listed.into())
}

pub async fn get(call: Call) -> Result<Value> {
    let Key { key } = call.args.read()?;
    let found = sql!(call.hub.store, "SELECT * FROM config WHERE key = $1", key)?.0.pop();
    Ok(json!({ "value": shown(&call, found.ok_or_else(|| call.missing())?)? }))
}

/// Whose devices a change of this key concerns.
fn scope(key: &str) -> Scope {
    match user_of(key) {
        Some((uid, POLICY)) => Scope::User(uid),
        None if key.strip_prefix("config/") == Some(POLICY) => Scope::All,
        _ => Scope::Nobody,
    }
}

pub async fn set(call: Call) -> Result<Value> {
    let KeyValue { key, value } = &call.args.read()?;
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !(key.starts_with("config/") || user_of(key).is_some())
        || key.len() > 200
        || !key.split('/').all(is_part)
    {
        return Err(
            Code::Invalid.because("write a key such as config/ai/model or users/1000/ai/model")
        );
    }
    if value.len() > LARGEST_VALUE || value.contains('\0') {
        return Err(Code::TooLarge.because("a setting is text of at most 16 kB"));
    }
    // What `echo` pipes in ends a line, and a key or a model's name must not.
    let value = Some(value.trim_end_matches(['\r', '\n']))
        .filter(|line| !line.contains('\n'))
        .unwrap_or(value);
    if scope(key) != Scope::Nobody {
        parse_yaml::<PolicyFile>(key.as_ref(), value)?;
    } else if key == ALLOW_NETWORK {
        parse_hosts(value)?;
    }
    let seal = call.hub.sealer.for_row(&call.hub.store, &CONFIG, vec![key.into()]).await?;
    let db = call.hub.store.begin().await?;
    sql!(
        db,
        "INSERT INTO config VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = $2",
        key,
        seal("value", Some(value))?
    )?;
    if let Some((uid, _)) = user_of(key) {
        let count = "SELECT count(*) FROM config WHERE key > $1 AND key < $2";
        if sql!(db, count, format!("users/{uid}/"), format!("users/{uid}0"))?.value()?
            > Some(MOST_KEYS_A_USER)
        {
            return Err(
                Code::TooLarge.because(format!("a user has at most {MOST_KEYS_A_USER} settings"))
            );
        }
    }
    call.hub.commit(db, scope(key)).await?;
    if scope(key) == Scope::Nobody && key != ALLOW_NETWORK && !key.contains("/ai/") {
        return done(format!(
            "set {key}; the hub itself obeys only config/{POLICY}, users/UID/{POLICY} and {ALLOW_NETWORK}"
        ));
    }
    done(format!("set {key}"))
}

pub async fn remove(call: Call) -> Result<Value> {
    let Key { key } = &call.args.read()?;
    let db = call.hub.store.begin().await?;
    call.require(&sql!(db, "DELETE FROM config WHERE key = $1 RETURNING key", key)?)?;
    call.hub.commit(db, scope(key)).await?;
    done(format!("removed {key}"))
}
