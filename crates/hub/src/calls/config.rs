//! Settings, under `config/` for everyone and `users/UID/` for one user.

use pinfold_policy::{HostPattern, PolicyFile, parse_yaml};
use serde_json::{Value, json};

use super::objects::readers_of_setting;
use super::{Call, done};
use crate::server::Scope;
use crate::store::sealing::CONFIG;
use crate::store::{Row, Store, sql};
use crate::{Code, Result};

const LARGEST_VALUE: usize = 16 << 10;
const MOST_KEYS_A_USER: i64 = 200;
/// A layer that tightens the policy of every device, or of one user's.
const POLICY: &str = "policy";
/// The hosts that the hub itself may connect to.
const ALLOW_NETWORK: &str = "config/allow_network";
const SENSITIVE_WORDS: [&str; 7] =
    ["key", "keys", "apikey", "secret", "token", "password", "credential"];

/// The uid and the rest of a key under `users/`.
pub fn user_of(key: &str) -> Option<(u32, &str)> {
    let (digits, rest) = key.strip_prefix("users/")?.split_once('/')?;
    Some((digits.parse::<u32>().ok().filter(|uid| uid.to_string() == digits)?, rest))
}

pub fn is_overridable(rest: &str) -> bool {
    rest == POLICY || rest.starts_with("ai/")
}

pub fn is_sensitive(key: &str) -> bool {
    // `max_tokens` is an everyday setting, so only the other words count in the plural.
    let is_marked = |word: &str| {
        SENSITIVE_WORDS.iter().any(|mark| {
            word.ends_with(mark) || (*mark != "token" && word.strip_suffix('s') == Some(mark))
        })
    };
    key.to_ascii_lowercase().split(|c: char| !c.is_ascii_alphabetic()).any(is_marked)
}

/// Each as `KEY=YAML`.
pub async fn policies(store: &Store, owner: u32) -> Result<Vec<String>> {
    let shared = format!("config/{POLICY}");
    let own = format!("users/{owner}/{POLICY}");
    let layers =
        sql!(store, "SELECT * FROM config WHERE key IN ($1, $2) ORDER BY key", shared, own)?;
    Ok(layers
        .iter()
        .map(|layer| format!("{}={}", layer.text("key"), layer.text("value")))
        .collect())
}

fn hosts(list: &str) -> Result<Vec<HostPattern>> {
    Ok(list.replace(',', " ").split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

pub async fn allowed_hosts(store: &Store) -> Result<Vec<HostPattern>> {
    let list = sql!(store, "SELECT value FROM config WHERE key = $1", ALLOW_NETWORK)?;
    hosts(list.first().map_or("", |row| row.text("value")))
}

/// A token under a harmless name is hidden too.
fn shown(call: &Call, setting: Row) -> Result<String> {
    let setting = call.hub.sealer.open(&CONFIG, setting)?;
    let value = setting.text("value");
    Ok(if call.who.principal.is_root() {
        value.into()
    } else {
        pinfold_vault::redact(value).into()
    })
}

pub async fn list(call: Call) -> Result<Value> {
    let under = "SELECT * FROM config WHERE substr(key, 1, length($1)) = $1 ORDER BY key";
    let rows = sql!(call.hub.store, under, call.args.text("prefix"))?;
    let readable = rows.into_iter().filter(|row| call.holds(&readers_of_setting(row.text("key"))));
    let entry = |row: Row| {
        let key = row.text("key").to_owned();
        Ok(json!({ "key": key, "value": shown(&call, row)? }))
    };
    readable.map(entry).collect()
}

pub async fn get(call: Call) -> Result<Value> {
    let found =
        sql!(call.hub.store, "SELECT * FROM config WHERE key = $1", call.args.text("key"))?.pop();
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
    let key = call.args.text("key");
    let value = call.args.text("value");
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
        hosts(value)?;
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
        let count = "SELECT count(*) AS keys FROM config WHERE key > $1 AND key < $2";
        if sql!(db, count, format!("users/{uid}/"), format!("users/{uid}0"))?
            .iter()
            .any(|row| row.int("keys") > MOST_KEYS_A_USER)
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
    let key = call.args.text("key");
    let db = call.hub.store.begin().await?;
    sql!(db, "DELETE FROM config WHERE key = $1 RETURNING key", key)?
        .pop()
        .ok_or_else(|| call.missing())?;
    call.hub.commit(db, scope(key)).await?;
    done(format!("removed {key}"))
}

#[test]
fn sensitive_names() {
    for key in [
        "config/ai/api_key",
        "config/ai/apiKey",
        "config/x/Client-Secret",
        "config/secrets/a",
        "users/1/ai/token",
    ] {
        assert!(is_sensitive(key), "{key}");
    }
    for key in ["config/ai/model", "config/ai/max_tokens", "config/policy"] {
        assert!(!is_sensitive(key), "{key}");
    }
}
