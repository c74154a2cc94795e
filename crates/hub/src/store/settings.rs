//! Settings: what their keys mean, and the ones that the hub itself obeys.

use pinfold_policy::HostPattern;
use serde::Deserialize;

use super::{Store, sql};
use crate::Result;

#[derive(Deserialize)]
pub struct Setting {
    pub key: String,
    pub value: String,
}

/// A layer that tightens the policy of every device, or of one user's.
pub const POLICY: &str = "policy";
/// The hosts that the hub itself may connect to.
pub const ALLOW_NETWORK: &str = "config/allow_network";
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
    let layers: Vec<Setting> =
        sql!(store, "SELECT * FROM config WHERE key IN ($1, $2) ORDER BY key", shared, own)?
            .all()?;
    Ok(layers.iter().map(|Setting { key, value }| format!("{key}={value}")).collect())
}

pub fn parse_hosts(list: &str) -> Result<Vec<HostPattern>> {
    Ok(list.replace(',', " ").split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

pub async fn allowed_hosts(store: &Store) -> Result<Vec<HostPattern>> {
    let list: Option<String> =
        sql!(store, "SELECT value FROM config WHERE key = $1", ALLOW_NETWORK)?.value()?;
    parse_hosts(&list.unwrap_or_default())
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
