//! Go's settings.

use super::Carrier;

/// The rest say where things are on the host.
const CARRIED: &[&str] = &[
    "111MODULE",
    "AMD64",
    "ARCH",
    "ARM",
    "EXPERIMENT",
    "FLAGS",
    "INSECURE",
    "NOPROXY",
    "NOSUMDB",
    "OS",
    "PRIVATE",
    "TOOLCHAIN",
    "VCS",
];

pub(super) fn carry(carrier: &mut Carrier) {
    let path =
        carrier.variable("GOENV").map_or_else(|| carrier.config_home().join("go/env"), Into::into);
    carrier.user_file(&path, ".config/go/env", |carrier, text| {
        let pairs = text.lines().filter_map(|line| line.trim().strip_prefix("GO")?.split_once('='));
        Ok(pairs
            .filter_map(|(key, value)| Some(format!("GO{key}={}\n", setting(carrier, key, value)?)))
            .collect())
    });
    carrier.variables("GO", setting);
}

fn setting(carrier: &mut Carrier, key: &str, value: &str) -> Option<String> {
    match key {
        "PROXY" => {
            Some(value.split_inclusive([',', '|']).map(|entry| proxy(carrier, entry)).collect())
        }
        "SUMDB" => Some(carrier.registries(value)),
        _ if CARRIED.contains(&key) => carrier.plain(key, value),
        _ => None,
    }
}

/// One entry of `GOPROXY`, with the separator after it. A host with no scheme is reached by HTTPS.
fn proxy(carrier: &mut Carrier, entry: &str) -> String {
    let url = entry.trim_end_matches([',', '|']);
    let scheme = if url.contains('.') && !url.contains(":/") { "https://" } else { "" };
    entry.replacen(url, &carrier.registries(&format!("{scheme}{url}")), 1)
}
