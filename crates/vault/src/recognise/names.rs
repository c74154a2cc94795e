//! What the name of a setting says about its value.

const PASSWORDS: &[&str] = &["password", "passwd", "passphrase", "pass", "pwd", "pw"];
const SECRETS: &[&str] = &[
    "secret",
    "secrets",
    "token",
    "key",
    "keys",
    "apikey",
    "credential",
    "credentials",
    "auth",
    "authorization",
    "pat",
    "salt",
    "pepper",
    "cookie",
    "mnemonic",
    "bearer",
    "jwt",
];
/// These also count at the end of a longer word, as in `PGPASSWORD`.
const ENDINGS: &[&str] =
    &["password", "smtppass", "requirepass", "secret", "token", "apikey", "secretkey", "accesskey"];
/// A last word that makes the setting about a secret, and not the secret itself.
const ABOUT: &[&str] = &[
    "id",
    "ids",
    "url",
    "uri",
    "endpoint",
    "host",
    "port",
    "domain",
    "file",
    "path",
    "dir",
    "sock",
    "name",
    "user",
    "username",
    "email",
    "header",
    "prefix",
    "type",
    "mode",
    "method",
    "provider",
    "providers",
    "driver",
    "backend",
    "algorithm",
    "issuer",
    "audience",
    "scope",
    "region",
    "ttl",
    "expiry",
    "expiration",
    "lifetime",
    "timeout",
    "in",
    "seconds",
    "minutes",
    "hours",
    "days",
    "length",
    "size",
    "limit",
    "rounds",
    "version",
    "enabled",
    "required",
    "helper",
];
const PUBLIC: &[&str] = &["public", "publishable", "anon"];
/// Bundlers put the variables whose names start so into the code that they build.
const BUNDLED: &[&str] = &[
    "NEXT_PUBLIC_",
    "NUXT_PUBLIC_",
    "EXPO_PUBLIC_",
    "PUBLIC_",
    "VITE_",
    "REACT_APP_",
    "VUE_APP_",
    "GATSBY_",
    "STORYBOOK_",
    "NG_APP_",
];
/// With one of these, a name that says public is a mistake.
const PRIVATE: &[&str] = &["secret", "private", "service", "admin"];
/// The words before `key` that make it a secret.
const SECRET_KINDS: &[&str] = &[
    "api",
    "access",
    "secret",
    "private",
    "auth",
    "master",
    "encryption",
    "license",
    "client",
    "app",
    "admin",
    "service",
    "role",
    "account",
    "subscription",
];
/// The words before `key` or `token` that make it none.
const HARMLESS_KINDS: &[&str] = &[
    "page",
    "request",
    "next",
    "continuation",
    "sync",
    "cache",
    "idempotency",
    "sort",
    "primary",
    "foreign",
    "partition",
    "hash",
    "site",
    "host",
];
const IDENTIFIERS: &[&str] =
    &["id", "sid", "sha", "hash", "commit", "digest", "checksum", "address", "rev", "version"];

/// The words of `SOME_NAME`, `some-name` or `someName`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut after_lower = false;
    for c in name.chars() {
        if after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        after_lower = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(Into::into).collect()
}

fn any_of(words: &[String], list: &[&str]) -> bool {
    words.iter().any(|word| list.contains(&word.as_str()))
}

/// Whether a setting of this name holds a credential.
pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let ends_secret = |word: &String| ENDINGS.iter().any(|ending| word.ends_with(ending));
    // `PWD` alone is the shell's.
    name != "PWD"
        && (any_of(&words, PASSWORDS) || any_of(&words, SECRETS) || words.iter().any(ends_secret))
        && !words.last().is_some_and(|last| ABOUT.contains(&last.as_str()))
        && (!any_of(&words, PUBLIC) || any_of(&words, &["secret", "password"]))
}

pub fn is_password_name(name: &str) -> bool {
    words(name)
        .last()
        .is_some_and(|last| PASSWORDS.contains(&last.as_str()) || last.ends_with("password"))
}

/// Whether the word after this one on a command line is a credential.
pub fn is_secret_option(word: &str) -> bool {
    word.starts_with("--")
        && !word.starts_with("--no-")
        && !word.contains('=')
        && (is_password_name(word)
            || ["token", "secret", "api-key"].iter().any(|it| word.ends_with(it)))
}

/// Whether a setting of this name is expected to look random without being secret.
pub fn is_identifier_name(name: &str) -> bool {
    let words = words(name);
    any_of(&words, IDENTIFIERS) || any_of(&words, PUBLIC)
}

/// Whether a bundler puts a variable of this name into the code that it builds.
pub fn is_bundled_name(name: &str) -> bool {
    BUNDLED.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a setting of this name is meant to be read by every visitor of a site or user of an app.
pub fn is_public_name(name: &str) -> bool {
    let words = words(name);
    (is_bundled_name(name) || any_of(&words, PUBLIC))
        && !any_of(&words, PRIVATE)
        && !any_of(&words, PASSWORDS)
}

/// How sure a name makes it that its value is a secret, in a file where most names are not those of variables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Certainty {
    No,
    /// Such as `key` or `salt`.
    Possible,
    Sure,
}

pub fn certainty(name: &str) -> Certainty {
    if !is_secret_name(name) {
        return Certainty::No;
    }
    let words = words(name);
    let words = Vec::from_iter(words.iter().map(String::as_str));
    match words.as_slice() {
        [.., kind, "key" | "token"] if HARMLESS_KINDS.contains(kind) => Certainty::No,
        [.., kind, "key"] | [.., kind, "key", "base" | "data"] if SECRET_KINDS.contains(kind) => {
            Certainty::Sure
        }
        [.., "authorization" | "pat" | "credential" | "credentials"] => Certainty::Sure,
        [.., last] if ENDINGS.iter().any(|ending| last.ends_with(ending)) => Certainty::Sure,
        _ if is_password_name(name) || !name.contains(char::is_lowercase) => Certainty::Sure,
        _ => Certainty::Possible,
    }
}
