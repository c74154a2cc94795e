//! Composer's settings and logins.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{Carrier, host_of};

/// Composer uses the first of these that exists.
const HOMES: [&str; 2] = [".config/composer", ".composer"];
const FILES: [&str; 3] = ["config.json", "auth.json", "composer.json"];
/// Keys whose tables hold a login for each host.
const LOGINS: &[&str] = &["bearer", "github-oauth", "gitlab-oauth", "gitlab-token", "http-basic"];
/// Logins that the gate cannot put back, and places on the host.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "bitbucket-oauth", "client-certificate", "custom-headers", "forgejo-token", "header",
    "cache-dir", "capath", "data-dir",
];

pub(super) fn carry(carrier: &mut Carrier) {
    let on_host =
        [carrier.config_home().join("composer"), carrier.trusted_host.home.join(HOMES[1])];
    let moved = carrier.variable("COMPOSER_HOME").map(|home| (PathBuf::from(home), HOMES[0]));
    let found = moved.or_else(|| on_host.into_iter().zip(HOMES).find(|(home, _)| home.is_dir()));
    if let Some((home, usual)) = found {
        for name in FILES {
            carrier.user_file(&home.join(name), &format!("{usual}/{name}"), document);
        }
        carrier.additions.set("COMPOSER_HOME", carrier.trusted_host.home.join(usual));
    }
    carrier.variables("COMPOSER_AUTH", |carrier, rest, value| {
        document(carrier, value).ok().filter(|_| rest.is_empty())
    });
}

fn document(carrier: &mut Carrier, text: &str) -> Result<String, String> {
    let mut document: Value = serde_json::from_str(text)
        .map_err(|error| format!("line {} is not valid JSON", error.line()))?;
    keep(carrier, "", &mut document);
    Ok(document.to_string())
}

/// Converts a value in place, and says whether it stays.
fn keep(carrier: &mut Carrier, key: &str, value: &mut Value) -> bool {
    match value {
        _ if LEFT_OUT.contains(&key) => return false,
        Value::Object(by_host) if LOGINS.contains(&key) => lend_logins(carrier, by_host),
        Value::Object(members) => members.retain(|key, member| keep(carrier, key, member)),
        Value::Array(members) => members.retain_mut(|member| keep(carrier, key, member)),
        Value::String(text) => {
            let converted = match key {
                "url" => Some(carrier.registries(text)),
                "cafile" => carrier.authority(text),
                // A package's name can hold a word such as `auth`.
                _ if key.contains('/') => carrier.plain("", text),
                _ => carrier.plain(key, text),
            };
            let Some(converted) = converted else { return false };
            *text = converted;
        }
        _ => {}
    }
    true
}

/// A login is lent only to a repository that these settings name. One for a forge is good for much else.
fn lend_logins(carrier: &mut Carrier, by_host: &mut Map<String, Value>) {
    by_host.retain(|name, login| {
        let Some(named) = host_of(&format!("https://{name}")) else { return false };
        let registries = carrier.registries.iter().map(|(_, host)| host);
        let hosts: Vec<_> =
            registries.filter(|it| it.exact_host() == named.exact_host()).cloned().collect();
        match login {
            _ if hosts.is_empty() => return false,
            Value::String(token) => *token = carrier.token(&hosts, token),
            Value::Object(fields) => {
                for (field, value) in fields {
                    let text = value.as_str().unwrap_or_default();
                    *value = match field.as_str() {
                        "username" => carrier.user(&hosts, text).into(),
                        _ => carrier.token(&hosts, text).into(),
                    };
                }
            }
            _ => return false,
        }
        true
    });
}
