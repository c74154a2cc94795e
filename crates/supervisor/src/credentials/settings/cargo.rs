//! Cargo's settings. Its two files become one inside.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use pinfold_gate::{Source, Value};
use pinfold_policy::HostPattern;
use pinfold_policy::text::shell_word;

use super::toml::{self, Table};
use super::{Carrier, host_of};
use crate::trusted_host::{TrustedHost, output_for};

/// These lead to places, programs or proxies outside.
const SECTIONS_LEFT_OUT: &[&str] = &["credential-alias", "include", "install", "patch", "paths"];
const KEYS_LEFT_OUT: &[&str] = &[
    "build-dir",
    "credential-provider",
    "global-credential-providers",
    "proxy",
    "proxy-cainfo",
    "rustc-wrapper",
    "rustc-workspace-wrapper",
    "secret-key",
    "target-dir",
    "token",
];
const VARIABLES: &[&str] =
    &["BUILD_JOBS", "INCREMENTAL", "NET_", "PROFILE_", "REGISTRY_DEFAULT", "TERM_"];

pub(super) fn carry(carrier: &mut Carrier) {
    let home = carrier.path("CARGO_HOME", ".cargo");
    carrier.user_file(&home.join(".crates.toml"), ".cargo/.crates.toml", |_, text| {
        // The URL of a crate's repository can hold a login.
        let lines = text.split_inclusive('\n');
        Ok(lines.filter(|line| pinfold_vault::redact(line) == *line).collect())
    });
    // The hosts of the registries that have names, by those names as variables spell them.
    let mut hosts = BTreeMap::new();
    let mut tokens = BTreeMap::new();
    let mut read = |carrier: &mut Carrier, names: [&str; 2]| {
        names.into_iter().find_map(|name| {
            carrier.read(&home.join(name), |carrier, text| {
                let mut table = toml::parse(text)?;
                lend_tokens(carrier, &table, &mut hosts, &mut tokens);
                table.retain(|section, _| !SECTIONS_LEFT_OUT.contains(&section));
                // `[env]` may give a value as `{ value = … }`, under the name that tells what it is.
                if let Some(variables) = table.get_mut("env").and_then(toml::Value::as_table_mut) {
                    variables.retain(|name, _| !pinfold_vault::is_secret_name(name));
                }
                toml::filter(&mut table, &mut |key, value| setting(carrier, key, value));
                Ok(table)
            })
        })
    };
    let config = read(carrier, ["config", "config.toml"]);
    read(carrier, ["credentials", "credentials.toml"]);

    carrier.variables("CARGO_", |carrier, key, value| {
        let registry = key.strip_prefix("REGISTRIES_").and_then(|key| key.rsplit_once('_'));
        match registry {
            Some((_, "INDEX")) => Some(carrier.registries(value)),
            Some((_, "PROTOCOL")) => Some(value.into()),
            Some((name, "TOKEN")) => {
                let host = host_named(carrier, name, &hosts)?;
                Some(carrier.token(&[host], value))
            }
            _ if key == "HTTP_CAINFO" => carrier.authority(value),
            _ if VARIABLES.iter().any(|start| key.starts_with(start)) => carrier.plain(key, value),
            _ => None,
        }
    });
    if carrier
        .additions
        .env
        .iter()
        .any(|(name, _)| name.as_encoded_bytes().starts_with(b"CARGO_REGISTRIES_"))
        || !tokens.is_empty()
    {
        // A private registry is refused unless some provider is named.
        carrier.additions.set("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS", "cargo:token");
    }
    if config.is_some() || !tokens.is_empty() {
        let mut config = config.unwrap_or_default();
        for (name, stand_in) in tokens {
            if let Some(registry) =
                child(&mut config, "registries").and_then(|all| child(all, &name))
            {
                registry.insert("token".into(), stand_in.into());
            }
        }
        carrier.place(carrier.trusted_host.home.join(".cargo/config.toml"), config.to_string());
    }
}

fn child<'a>(table: &'a mut Table, key: &str) -> Option<&'a mut Table> {
    table.entry(key).or_insert_with(|| Table::new().into()).as_table_mut()
}

fn setting(carrier: &mut Carrier, key: &str, value: &str) -> Option<String> {
    match key {
        "index" | "registry" => Some(carrier.registries(value)),
        "cainfo" => carrier.authority(value),
        _ if KEYS_LEFT_OUT.contains(&key) => None,
        _ => carrier.plain(key, value),
    }
}

fn host_named(
    carrier: &Carrier,
    name: &str,
    hosts: &BTreeMap<String, HostPattern>,
) -> Option<HostPattern> {
    carrier
        .variable(&format!("CARGO_REGISTRIES_{name}_INDEX"))
        .map_or_else(|| hosts.get(name).cloned(), host_of)
}

/// A token whose registry has no index in the user's settings has no host, and stays behind.
fn lend_tokens(
    carrier: &mut Carrier,
    table: &Table,
    hosts: &mut BTreeMap<String, HostPattern>,
    tokens: &mut BTreeMap<String, String>,
) {
    let registries =
        table.get("registries").and_then(toml::Value::as_table).filter(|_| carrier.is_trusted());
    for (name, registry) in registries.into_iter().flatten() {
        let text = |key| registry.get(key).and_then(toml::Value::as_str);
        let spelled = name.to_ascii_uppercase().replace('-', "_");
        hosts.extend(text("index").and_then(host_of).map(|host| (spelled.clone(), host)));
        let Some(host) = host_named(carrier, &spelled, hosts) else { continue };
        if let Some(token) = text("token") {
            tokens.insert(name.clone(), carrier.token(&[host], token));
        } else if let Some(command) = registry.get("credential-provider").and_then(token_command) {
            let index = text("index").unwrap_or_default().to_owned();
            let provider = Provider {
                trusted_host: carrier.trusted_host.clone(),
                command,
                index,
                token: OnceLock::new(),
            };
            tokens.insert(name.clone(), carrier.token_from(&[host], Box::new(provider)));
        }
    }
}

/// The command of a `cargo:token-from-stdout` provider.
fn token_command(provider: &toml::Value) -> Option<String> {
    let words: Vec<_> = match provider.as_array() {
        Some(words) => words.iter().filter_map(toml::Value::as_str).collect(),
        None => provider.as_str()?.split_whitespace().collect(),
    };
    let command =
        words.strip_prefix(&["cargo:token-from-stdout"]).filter(|command| !command.is_empty())?;
    Some(command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
}

/// A program that prints a token. It is run when a request first needs one.
struct Provider {
    trusted_host: TrustedHost,
    command: String,
    index: String,
    token: OnceLock<Value>,
}

impl Source for Provider {
    fn current(&self) -> Option<Value> {
        self.token.get().cloned()
    }

    fn load(&self) -> Result<Value, String> {
        let mut command =
            self.trusted_host.command(&self.command).map_err(|error| error.to_string())?;
        let output = output_for(command.env("CARGO_REGISTRY_INDEX_URL", &self.index), b"");
        let output = output
            .ok()
            .filter(|output| output.status.success())
            .ok_or("its credential provider failed")?;
        let token = pinfold_vault::Value::new(&output.stdout).map_err(|error| error.to_string())?;
        Ok(self.token.get_or_init(|| Arc::new(token.expose().to_owned().into())).clone())
    }
}
