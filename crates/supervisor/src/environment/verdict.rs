//! Whether one of the user's variables goes into a run. What is not plainly harmless stays out.

use std::path::Path;

use pinfold_vault::{Url, credential_parts, credentials_in, is_secret_name, stand_in};

use super::names::{
    CARRIED_ELSEWHERE, HABITS, OF_THE_SESSION, OPTIONAL_LOGINS, SETTINGS, is_among,
};
use crate::view::{SEARCH_PATHS, moves_a_cache};

const SWITCHES: &[&str] = &["", "0", "1", "true", "false", "yes", "no", "on", "off"];
#[rustfmt::skip]
const PLAIN_WORDS: &[&str] = &[
    "auto", "always", "never", "none", "enabled", "disabled", "development", "dev", "local", "localhost", "staging",
    "production", "prod", "release", "trace", "debug", "info", "warn", "warning", "error", "json", "utf-8",
];
/// Words in the name of a number that is secret.
const SECRET_NUMBERS: &[&str] = &["PIN", "OTP", "CODE", "CVV", "CVC"];
const LONGEST_NUMBER: usize = 6;
/// A part of a URL's path that is this long may be what grants access.
const SHORTEST_TOKEN: usize = 16;
/// Options that would lead Java past the gate, or make it distrust the gate.
const NETWORK_OPTIONS: &[&str] = &["proxyHost", "ProxyHost", "trustStore"];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Pass,
    /// It passes with this value, which has stand-ins for its credentials.
    Mask(String),
    LeaveOut,
    /// It stays out, and the user need not hear of that.
    Ignore,
}

/// What a run finds at a path of the host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Shown,
    /// The host has nothing there, and the run can make it.
    Creatable,
    /// Neither has anything there.
    Absent,
    Hidden,
}

pub(super) fn verdict(name: &str, value: &str, reach: impl Fn(&Path) -> Reach) -> Verdict {
    if is_among(HABITS, name) {
        return Verdict::Pass;
    }
    if is_among(OF_THE_SESSION, name) || moves_a_cache(name) {
        return Verdict::Ignore;
    }
    if is_among(CARRIED_ELSEWHERE, name) {
        return if is_secret_name(name) { Verdict::LeaveOut } else { Verdict::Ignore };
    }
    if is_one_of(SWITCHES, value) {
        return Verdict::Pass;
    }
    if is_secret_name(name) {
        // An application often refuses to start without its key, even for tests that never use it.
        let is_masked =
            !is_among(OPTIONAL_LOGINS, name) && !credential_parts(name, value).is_empty();
        return if is_masked { Verdict::Mask(stand_in(name, value)) } else { Verdict::LeaveOut };
    }
    let is_harmless = if SEARCH_PATHS.contains(&name) {
        true
    } else if value.starts_with('/') && !value.contains([':', ' ']) {
        matches!(reach(value.as_ref()), Reach::Shown | Reach::Creatable)
    } else if is_among(SETTINGS, name) {
        works_inside(value, reach)
    } else {
        is_plain(name, value) || value.split(':').all(|it| reach(it.as_ref()) == Reach::Shown)
    };
    if is_harmless { without_credentials(name, value) } else { Verdict::LeaveOut }
}

fn is_one_of(words: &[&str], value: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// Whether a value of an unknown variable is a common word, a small number, or a URL that is only an address.
fn is_plain(name: &str, value: &str) -> bool {
    let is_number = value.len() <= LONGEST_NUMBER
        && value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && !SECRET_NUMBERS.iter().any(|word| name.to_ascii_uppercase().contains(word));
    let is_address = Url::parse(value).is_some_and(|url| {
        let is_short = url.rest.split(['/', '?', '&', '=']).all(|it| it.len() < SHORTEST_TOKEN);
        let has_lone_login = url.credential.is_some() && !url.has_password;
        is_short && !value.contains(' ') && !(has_lone_login && url.scheme.starts_with("http"))
    });
    is_number || is_address || is_one_of(PLAIN_WORDS, value)
}

/// Options that name a file which the run lacks would stop their program from starting.
fn works_inside(options: &str, reach: impl Fn(&Path) -> Reach) -> bool {
    let mut words = options.split(|c: char| c.is_whitespace() || "=:,\"'".contains(c));
    let lacks_a_file = words.any(|word| reach(word.as_ref()) == Reach::Hidden);
    !lacks_a_file && !NETWORK_OPTIONS.iter().any(|option| options.contains(option))
}

fn without_credentials(name: &str, value: &str) -> Verdict {
    let mut parts = credential_parts(name, value);
    parts.extend(credentials_in(value));
    if parts.is_empty() {
        return Verdict::Pass;
    }
    // It may be a setting that only looks random, which a stand-in would falsify.
    if parts.iter().any(|part| part.len() == value.len()) {
        return Verdict::LeaveOut;
    }
    parts.sort_by_key(|part| part.start);
    let mut masked = String::new();
    let mut done = 0;
    for part in parts {
        if let Some(before) = value.get(done..part.start) {
            masked.extend([before, &stand_in(name, "")]);
        }
        done = done.max(part.end);
    }
    masked.push_str(value.get(done..).unwrap_or_default());
    Verdict::Mask(masked)
}
