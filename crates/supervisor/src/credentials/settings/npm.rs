//! npm's settings, which pnpm, Yarn 1 and Bun read too.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Carrier, expand_variables, host_of};
use crate::view;

const SYSTEM_FILES: &[&str] = &["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"];
const REGISTRY_VARIABLES: &[&str] =
    &["BUN_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "YARN_REGISTRY"];

/// Keys that lead to places or proxies outside, or that `npm run` sets to describe itself.
const LEFT_OUT: &[&str] = &[
    "ca",
    "ca[]",
    "cache",
    "cache-dir",
    "cert",
    "certfile",
    "global-bin-dir",
    "global-dir",
    "global-prefix",
    "globalconfig",
    "http-proxy",
    "https-proxy",
    "init-module",
    "key",
    "keyfile",
    "local-prefix",
    "logs-dir",
    "no-proxy",
    "node-gyp",
    "noproxy",
    "npm-version",
    "otp",
    "proxy",
    "state-dir",
    "tmp",
    "tokenhelper",
    "user-agent",
    "userconfig",
];

pub(super) fn carry(carrier: &mut Carrier) {
    for path in SYSTEM_FILES.iter() {
        carrier.system_file(path, file);
    }
    let named = Some("npm_config_userconfig").filter(|name| carrier.variable(name).is_some());
    carrier.user_file(
        &carrier.path(named.unwrap_or("NPM_CONFIG_USERCONFIG"), ".npmrc"),
        ".npmrc",
        file,
    );
    carrier.variables("npm_config_", |carrier, key, value| {
        let key = if key.starts_with(['/', '_']) { key.to_owned() } else { key.replace('_', "-") };
        setting(carrier, &key, value, None)
    });
    for name in REGISTRY_VARIABLES {
        carrier.variables(name, |carrier, rest, value| {
            rest.is_empty().then(|| carrier.registries(value))
        });
    }
    choose_prefix(carrier);
}

/// Gives `npm install -g` a place that the run can write.
fn choose_prefix(carrier: &mut Carrier) {
    if let Some(prefix) = carrier.npm_prefix.take() {
        return carrier.additions.set("npm_config_prefix", prefix);
    }
    let home = &carrier.trusted_host.home;
    let Some(node) = view::locate("node".as_ref()) else { return };
    // nvm refuses to work beside a prefix.
    if node.starts_with(home) || carrier.variable("NVM_BIN").is_some() {
        return;
    }
    carrier.additions.set("npm_config_prefix", home.join(".local"));
    // npm would look for the system's settings below the new prefix.
    let settings = node.ancestors().nth(2).map(|prefix| prefix.join("etc/npmrc"));
    if let Some(settings) = settings.filter(|it| view::shows(it) && it.exists()) {
        carrier.additions.set("npm_config_globalconfig", settings);
    }
}

pub(super) fn file(carrier: &mut Carrier, text: &str) -> Result<String, String> {
    let lines = text
        .split(['\r', '\n'])
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with([';', '#', '[']));
    let expand = |text| expand_variables(text, |name| carrier.variable(name.trim_end_matches('?')));
    let pairs = lines.filter_map(|line| line.split_once('='));
    let pairs: Vec<_> =
        pairs.map(|(key, value)| (expand(unquoted(key)), expand(unquoted(value)))).collect();
    let registry = pairs.iter().rfind(|(key, _)| key == "registry").map(|(_, url)| url.as_str());
    let mut carried = String::new();
    for (key, value) in &pairs {
        if let Some(value) = setting(carrier, key, value, registry) {
            let needs_quotes = value.contains([';', '#', '\\', '\n']);
            let value =
                if needs_quotes { serde_json::Value::from(value).to_string() } else { value };
            carried.extend([key, "=", &value, "\n"]);
        }
    }
    Ok(carried)
}

/// Without its quotes, or else without the comment after it.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let quoted =
        ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.rsplit_once(quote));
    quoted.or_else(|| text.split_once([';', '#'])).map_or(text, |(value, _)| value.trim_end())
}

/// `registry` is the one that a login belongs to if its key names none.
fn setting(
    carrier: &mut Carrier,
    key: &str,
    value: &str,
    registry: Option<&str>,
) -> Option<String> {
    let (scope, name) = key.rsplit_once(':').unwrap_or(("", key));
    // A key can hold a registry's path, and a path can hold a token.
    if scope.starts_with("//") {
        carrier.plain("", &format!("https:{scope}"))?;
    }
    let host = if scope.starts_with("//") {
        host_of(&format!("https:{scope}"))
    } else {
        registry.and_then(host_of)
    };
    let hosts = host.as_slice();
    let login = match name.to_ascii_lowercase().as_str() {
        "registry" => return Some(carrier.registries(value)),
        "prefix" => {
            let prefix = carrier.trusted_host.expand(value);
            carrier.npm_prefix =
                Some(prefix).filter(|it| it.starts_with(&carrier.trusted_host.home));
            return carrier.withhold();
        }
        "store-dir" => {
            let store = carrier.trusted_host.expand(value);
            carrier.pnpm_store = Some(store).filter(|it| it.is_absolute() && carrier.is_trusted());
            return carrier.withhold();
        }
        "cafile" => return carrier.authority(value),
        name if LEFT_OUT.contains(&name) => return carrier.withhold(),
        // Its variable is not set here, though a run may be lent it.
        _ if value.starts_with("${") && value.ends_with('}') => return Some(value.into()),
        "username" => return Some(carrier.user(hosts, value)),
        "_authtoken" => carrier.token(hosts, value),
        "_auth" => carrier.encoded_login(hosts, value),
        "_password" => {
            let password = BASE64_STANDARD.decode(value).unwrap_or_default();
            BASE64_STANDARD.encode(carrier.token(hosts, &String::from_utf8_lossy(&password)))
        }
        _ => return carrier.plain(name, value),
    };
    if let Some(host) = host {
        carrier.allow(host);
    }
    Some(login)
}
