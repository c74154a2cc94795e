//! Codex silently skips a hook unless `config.toml` holds its hash, under a key made from its place
//! in `hooks.json`.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::{Change, settings};
use crate::Agent;

/// Each handler of the event, with its key.
fn handlers(change: &Change, text: Option<&str>) -> Vec<(String, Value)> {
    let parsed = text.and_then(|text| settings::parse(text.trim_start_matches('\u{feff}')).ok());
    let settings = parsed.and_then(|root| root.to_serde_value()).unwrap_or_default();
    let items = |list: Option<&Value>| list.and_then(Value::as_array).cloned().unwrap_or_default();
    let mut found = Vec::new();
    for (outer, group) in items(settings.pointer("/hooks/PreToolUse")).iter().enumerate() {
        for (inner, handler) in items(group.get("hooks")).into_iter().enumerate() {
            found
                .push((format!("{}:pre_tool_use:{outer}:{inner}", change.path.display()), handler));
        }
    }
    found
}

fn hash(handler: &Value) -> String {
    let mut handler = handler.clone();
    if let Some(fields) = handler.as_object_mut() {
        fields.insert("async".into(), false.into());
    }
    let mut identity = json!({ "event_name": "pre_tool_use", "hooks": [handler] });
    identity.sort_all_objects();
    format!("sha256:{}", hex::encode(Sha256::digest(identity.to_string())))
}

fn table<'a>(parent: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike, String> {
    let mut new = Table::new();
    new.set_implicit(true);
    let item = parent.entry(name).or_insert(Item::Table(new));
    item.as_table_like_mut().ok_or_else(|| format!("its `{name}` is not a table"))
}

/// `config.toml` with trust in Pinfold's hook as `hooks` leaves it. The trust in other hooks follows
/// them to their new places.
pub fn with_trust(text: &str, hooks: &Change) -> Result<String, String> {
    let old = handlers(hooks, hooks.old.as_deref());
    let new = handlers(hooks, hooks.new.as_deref());
    let is_ours = |handler: &Value| settings::is_ours(handler, Agent::Codex);
    let invalid =
        |error: toml_edit::TomlError| format!("it is not valid TOML ({})", error.message());
    let mut config: DocumentMut = text.parse().map_err(invalid)?;
    let before = config.to_string();
    let state = table(table(config.as_table_mut(), "hooks")?, "state")?;

    let others = |all: &[(String, Value)]| -> Vec<String> {
        all.iter().filter(|(_, handler)| !is_ours(handler)).map(|(key, _)| key.clone()).collect()
    };
    for (key, handler) in old.iter().filter(|(_, handler)| is_ours(handler)) {
        if !new.contains(&(key.clone(), handler.clone())) {
            state.remove(key);
        }
    }
    for (from, to) in others(&old).into_iter().zip(others(&new)).filter(|(from, to)| from != to) {
        if let Some(trust) = state.remove(&from) {
            state.insert(&to, trust);
        }
    }
    for (key, handler) in new.iter().filter(|(_, handler)| is_ours(handler)) {
        table(state, key)?.insert("trusted_hash", toml_edit::value(hash(handler)));
    }
    let after = config.to_string();
    // The library ends every line with a line feed.
    Ok(match (after == before, text.contains("\r\n")) {
        (true, _) => text.into(),
        (false, true) => after.replace("\r\n", "\n").replace('\n', "\r\n"),
        (false, false) => after,
    })
}
