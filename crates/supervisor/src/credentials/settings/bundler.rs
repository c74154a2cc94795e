//! Bundler's settings, whose keys are the same in its file and in variables.

use pinfold_policy::HostPattern;

use super::{Carrier, host_of};

const FILE: &str = ".bundle/config";
/// Keys that lead to places on the host.
const LEFT_OUT: &[&str] =
    &["SSL_CLIENT_CERT", "USER_CACHE", "USER_CONFIG", "USER_HOME", "USER_PLUGIN"];

pub(super) fn carry(carrier: &mut Carrier) {
    carrier.user_file(&carrier.path("BUNDLE_USER_CONFIG", FILE), FILE, |carrier, text| {
        let mut carried = String::from("---\n");
        let pairs = text.lines().filter_map(|line| line.strip_prefix("BUNDLE_")?.split_once(": "));
        for (key, value) in pairs {
            if let Some(value) = setting(carrier, key, scalar(value)) {
                carried += &format!("BUNDLE_{key}: \"{value}\"\n");
            }
        }
        Ok(carried)
    });
    carrier.variables("BUNDLE_", setting);
}

/// A value of YAML's, without its quotes and the comment after it.
fn scalar(written: &str) -> &str {
    let value = written.split(" #").next().unwrap_or_default();
    value.trim().trim_matches(['"', '\''])
}

fn setting(carrier: &mut Carrier, key: &str, value: &str) -> Option<String> {
    // A key spells a dot with two underscores, and a dash with three.
    let dotted = key.replace("___", "-").replace("__", ".").to_ascii_lowercase();
    match dotted.split_once('.') {
        _ if key == "SSL_CA_CERT" => carrier.authority(value),
        None if LEFT_OUT.contains(&key) => None,
        Some(("mirror", _)) => Some(carrier.registries(value)),
        None | Some(("build" | "local" | "gem", _)) => carrier.plain(key, value),
        Some(_) => {
            let url = if dotted.contains("://") { dotted } else { format!("https://{dotted}") };
            Some(login(carrier, host_of(&url)?, value))
        }
    }
}

/// `user:password`, or a token alone.
fn login(carrier: &mut Carrier, host: HostPattern, login: &str) -> String {
    carrier.allow(host.clone());
    let hosts = [host];
    // Bundler takes the login as part of a URL.
    let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    match login.split_once(':') {
        Some((user, password)) => {
            format!("{}:{}", carrier.user(&hosts, user), carrier.token(&hosts, &decoded(password)))
        }
        None => carrier.token(&hosts, login),
    }
}
