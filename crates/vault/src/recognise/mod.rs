//! Telling a credential from an ordinary setting. Every scan is one pass, with nothing to compile.

mod free_text;
pub(crate) mod known;
pub(crate) mod names;
mod text;
mod url;

use std::ops::Range;

pub use free_text::mask_free_text;
pub use known::known_hosts;
pub use names::is_secret_name;
pub use text::{holds_private_key, looks_random, redact, redact_named, redact_with};
pub(crate) use text::{merged, replace, unmistakable, words};
pub(crate) use url::is_local;
pub use url::{Url, urls};

use crate::{is_stand_in, stand_in};

/// The parts of a setting's value that are credentials, in order.
///
/// That is all of `API_KEY=…`, but only the password of `DATABASE_URL=…`, and nothing of a URL
/// that leads to this machine.
pub fn credential_parts(name: &str, value: &str) -> Vec<Range<usize>> {
    let mut parts = unmistakable(value);
    // All of the value too, since a password may hold what would end a URL in other text.
    for (at, text) in urls(value).chain([(0, value)]) {
        let url = Url::parse(text).filter(|url| !is_local(url.host()));
        let found = url.map(|url| url_parts(name, text, &url)).unwrap_or_default();
        parts.extend(found.into_iter().map(|part| at + part.start..at + part.end));
    }
    if Url::parse(value).is_none() {
        parts.extend(match connection_string_parts(value) {
            Some(passwords) => passwords,
            None if is_credential(name, value) => std::iter::once(0..value.len()).collect(),
            None => json_parts(value),
        });
    }
    parts.retain(|part| value.get(part.clone()).is_some_and(|part| !is_placeholder(part)));
    merged(parts)
}

/// The credentials in free text, such as a command line or a log, in order: those that show by their
/// shape, and the values in `API_TOKEN=…`, `${API_TOKEN:-…}` and `--password …`.
pub fn credentials_in(text: &str) -> Vec<Range<usize>> {
    let mut parts = text::evident(text);
    let mut before = "";
    for (at, word) in words(text, |c| !c.is_whitespace() && !";&".contains(c)) {
        let follows_option = names::is_secret_option(before) && !word.starts_with('-');
        let named = if follows_option { Some((before, 0)) } else { secret_assignment(word) };
        parts.extend(named.and_then(|(name, start)| {
            let quoted = word.get(start..)?.trim_start_matches(['"', '\'']);
            let value = quoted.trim_end_matches(['"', '\'', ',', '}']);
            let is_literal = !value.starts_with(['$', '{', '*', '<', '`', '%']);
            let start = at + word.len() - quoted.len();
            (is_literal && is_credential(name, value)).then(|| start..start + value.len())
        }));
        before = word;
    }
    parts.retain(|part| text.get(part.clone()).is_some_and(|part| !is_placeholder(part)));
    merged(parts)
}

/// The first secret's name that is given a value in a word, and where that value starts.
fn secret_assignment(word: &str) -> Option<(&str, usize)> {
    words(word, |c| c.is_ascii_alphanumeric() || "_-.".contains(c)).find_map(|(at, name)| {
        let rest = word.get(at + name.len()..)?;
        let value = rest.strip_prefix('=').or_else(|| rest.strip_prefix(":-"))?;
        is_secret_name(name).then_some((name, word.len() - value.len()))
    })
}

/// The value of a git setting or a URL, with stand-ins for its credentials. `None` if it has none.
///
/// Branch names and object ids can look like anything, so only the last part of `key` counts, and
/// looking random does not.
pub fn mask(key: &str, value: &str) -> Option<String> {
    let name = key.rsplit('.').next().unwrap_or(key);
    let (name, start) = match value.split_once(':').filter(|_| name == "extraheader") {
        Some((header, rest)) => (header, value.len() - rest.trim_start().len()),
        None => (name, 0),
    };
    let (kept, value) = value.split_at_checked(start)?;
    let is_telling = is_secret_name(name) || Url::parse(value).is_some();
    let parts = if is_telling { credential_parts(name, value) } else { unmistakable(value) };
    (!parts.is_empty())
        .then(|| kept.to_owned() + &replace(value, &parts, |_, part| stand_in(key, part)))
}

pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    const SWITCHES: &[&str] = &[
        "true", "false", "yes", "no", "on", "off", "none", "null", "enabled", "disabled", "basic",
        "bearer", "required", "optional", "auto", "always", "never",
    ];
    if !is_secret_name(name) {
        return looks_random(value) && !names::is_identifier_name(name);
    }
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
    let is_count = value.len() < 6 && value.bytes().all(|b| b.is_ascii_digit());
    let is_switch = SWITCHES.iter().any(|switch| switch.eq_ignore_ascii_case(value));
    // Base 64 begins with a slash now and then.
    !(is_count || is_switch || (is_path && !names::is_password_name(name) && !looks_random(value)))
}

/// A reference to another variable, or a stand-in.
fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_');
    let within = |open, close| value.strip_prefix(open).and_then(|it: &str| it.strip_suffix(close));
    value.is_empty()
        || is_stand_in(value)
        || value.strip_prefix('$').is_some_and(is_name)
        || within("${", "}")
            .is_some_and(|name| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'))
        || within("$(", ")").is_some()
        || within("[CREDENTIAL:", "]").is_some()
}

fn url_parts(name: &str, value: &str, url: &Url) -> Vec<Range<usize>> {
    // A lone user name is a token only if it is too long to be a person's.
    let login = url.credential.clone().filter(|part| url.has_password || part.len() >= 20);
    let mut parts: Vec<_> = login.into_iter().collect();
    if url.user().is_some_and(looks_random) {
        let start = url.scheme.len() + "://".len();
        parts.push(start..start + url.user().map_or(0, str::len));
    }
    parts.extend(secret_fields(value, &['?', '&', ';']));
    // Webhooks and node providers put the credential in the path.
    let offset = value.len() - url.rest.len();
    let is_hook = name.to_ascii_lowercase().contains("hook") || is_secret_name(name);
    let segments = words(url.rest, |c| !"/?&=;#".contains(c));
    let random = segments.filter(|(_, word)| looks_random(word) || (is_hook && word.len() >= 20));
    parts.extend(random.map(|(at, word)| offset + at..offset + at + word.len()));
    parts
}

/// The passwords of `Server=db;Password=…` and `host=db password=…`. `None` for any other shape.
pub(crate) fn connection_string_parts(value: &str) -> Option<Vec<Range<usize>>> {
    const HOSTS: &[&str] = &["host", "server", "data source", "endpoint", "accountname"];
    let separator = if value.contains(';') { ';' } else { ' ' };
    let fields = value.split(separator).filter_map(|field| field.split_once('='));
    let mut hosts =
        fields.filter(|(key, _)| HOSTS.iter().any(|it| it.eq_ignore_ascii_case(key.trim())));
    let (_, host) = hosts.next()?;
    Some(if is_local(host.trim()) { Vec::new() } else { secret_fields(value, &[separator]) })
}

/// The secret members of a JSON object, whose quotes may be escaped.
fn json_parts(value: &str) -> Vec<Range<usize>> {
    let pieces: Vec<_> =
        words(value, |c| c != '"').map(|(at, piece)| (at, piece.trim_end_matches('\\'))).collect();
    let members = pieces.array_windows().filter(|[(_, key), (_, between), (_, text)]| {
        between.trim() == ":" && is_secret_name(key) && is_credential(key, text)
    });
    members.map(|[.., (at, text)]| *at..at + text.len()).collect()
}

pub(crate) fn secret_fields(text: &str, separators: &[char]) -> Vec<Range<usize>> {
    let fields = words(text, |c| !separators.contains(&c));
    let found = fields.filter_map(|(at, field)| {
        let (key, value) = field.split_once('=')?;
        let secret = key == "sig" || (is_secret_name(key) && is_credential(key, value));
        secret.then(|| at + key.len() + 1..at + field.len())
    });
    found.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each value marks its credentials «so».
    #[test]
    fn finds_credentials_and_leaves_settings() {
        for (name, marked) in [
            ("API_KEY", "«abc»"),
            ("dbPassword", "«correct horse»"),
            ("PGPASSWORD", "«/pa$$word»"),
            ("SMTP_PASS", "«12345678»"),
            ("AWS_SECRET_ACCESS_KEY", "«/JalrXUtnFEMI0K7MDENGxbPxRfiCYzXAMPLEKEY»"),
            ("AWS_ACCESS_KEY_ID", "«AKIAIOSFODNN7EXAMPLE»"),
            ("MYSTERY", "«Zx81nQp0Lk3vBt7YwRc2HsDf9GmJ»"),
            ("MYSTERY", "«0123456789abcdef0123456789abcdef»"),
            ("FLAGS", "--token «ghp_0123456789abcdefghijABCDEFGHIJ012345» --fast"),
            ("DATABASE_URL", "postgres://app:«p@ss»@db.example.com:5432/app"),
            ("DATABASE_URL", "postgres://app:«p/s#s»@db.example.com/app"),
            ("DATABASE_URL", "jdbc:mysql://db.example.com/app?user=a&password=«pw»"),
            ("BROKERS", "amqp://a:«one»@a.example.com,amqp://b:«two»@b.example.com"),
            ("FLAGS", "--fast --db=postgres://app:«pw»@db.example.com"),
            ("SETTINGS", r#"{"user": "me", "password": "«a b»"}"#),
            ("REDIS_URL", "redis://:«pw»@cache.example.com"),
            ("SENTRY_DSN", "https://«0123456789abcdef01234567»@o1.example.com/2"),
            ("SLACK_WEBHOOK_URL", "https://hooks.example.com/T0/B0/«abcdefghijklmnopqrstuvwx»"),
            ("CONNECTION", "Server=db.example.com;User Id=sa;Password=«a b»;"),
            ("CONNECTION", "host=db.example.com password=«pw» user=a"),
            ("CONNECTION", "Server=localhost,1433;Password=pw"),
            ("DATABASE_URL", "postgres://app:pw@localhost:5432/app"),
            ("DATABASE_URL", "postgres://app:pw@[::1]/app"),
            ("DATABASE_URL", "postgres://app:${DB_PASSWORD}@db.example.com/app"),
            ("REGISTRY", "https://example.com:8443/@scope/name"),
            ("REMOTE", "ssh://git@example.com/repo"),
            ("AUTH_URL", "https://example.com/login"),
            ("PORT", "5432"),
            ("MAX_TOKENS", "100000"),
            ("TOKEN_TTL", "3600000"),
            ("USE_AUTH", "true"),
            ("SSL_KEY", "./certs/dev.key"),
            ("API_KEY", "${OTHER_KEY}"),
            ("API_KEY", ""),
            ("AUTHOR", "Someone"),
            ("KEYBOARD", "dvorak"),
            ("GIT_SHA", "0123456789abcdef0123456789abcdef01234567"),
            ("NEXT_PUBLIC_MAP_KEY", "Zx81nQp0Lk3vBt7YwRc2HsDf9GmJ"),
            ("MODEL", "meta-llama/Meta-Llama-3-70B-Instruct"),
            ("CLASS", "sk-fading-circle-of-some-length"),
        ] {
            let value = marked.replace(['«', '»'], "");
            let found =
                replace(&value, &credential_parts(name, &value), |_, part| format!("«{part}»"));
            assert_eq!(found, marked, "{name}");
        }
    }

    #[test]
    fn finds_credentials_in_free_text() {
        for marked in [
            r#"Environment="DB_PASSWORD=«hunter2»" LANG=C"#,
            "mysqld --password=«hunter2» --port=1; curl --api-token '«hunter2»'",
            "${HOME}/bin/x ${API_TOKEN:-«hunter2»} https://me:«pw»@example.com/pinfold",
            "API_TOKEN=$OTHER A_KEY={env:B} https://me:${PASSWORD}@example.com",
            "Bash(export API_KEY=*) MAX_TOKENS=100 --password-stdin example.com --no-auth x.js",
        ] {
            let text = marked.replace(['«', '»'], "");
            let found = replace(&text, &credentials_in(&text), |_, part| format!("«{part}»"));
            assert_eq!(found, marked);
        }
    }

    #[test]
    fn masks_only_the_logins_among_git_settings() {
        let id = "0123456789abcdef0123456789abcdef01234567";
        assert_eq!(mask("branch.fix-auth.remote", "origin"), None);
        assert_eq!(mask("user.signingkey", id), None);
        assert_eq!(mask("http.extraheader", "X-Team: ours"), None);
        for (key, value, start) in [
            ("remote.origin.url", "https://me:real@example.com/a.git", "https://me:pinfold"),
            (
                "http.https://example.com/.extraheader",
                "AUTHORIZATION: basic real",
                "AUTHORIZATION: pinfold",
            ),
            ("sendemail.smtppass", "real", "pinfold"),
        ] {
            let masked = mask(key, value).unwrap();
            assert!(masked.starts_with(start) && !masked.contains("real"), "{masked}");
            assert_eq!(mask(key, &masked), None);
        }
    }
}
