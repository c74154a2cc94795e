//! What the name of a setting or a file says about its contents.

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
    &["password", "smtppass", "secret", "token", "apikey", "secretkey", "accesskey"];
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

/// Whether a file of this name is worth reading for secrets. It is asked of every file in a workspace.
pub fn may_hold_secrets(file_name: &[u8]) -> bool {
    const KEYS: &[&[u8]] = &[b"pem", b"key", b"p8", b"ppk", b"p12", b"pfx", b"jks"];
    let mut pieces = file_name.rsplitn(2, |&byte| byte == b'.');
    let is_key = match (pieces.next(), pieces.next()) {
        (Some(b"json"), Some(stem)) => {
            let has =
                |word: &[u8]| stem.windows(word.len()).any(|it| it.eq_ignore_ascii_case(word));
            has(b"account") || has(b"credentials") || has(b"adminsdk") || stem.ends_with(b"key")
        }
        (Some(extension), Some(_)) => KEYS.iter().any(|it| it.eq_ignore_ascii_case(extension)),
        _ => {
            let endings: [&[u8]; 5] = [b"_rsa", b"_ecdsa", b"_ed25519", b"_key", b"-key"];
            file_name.starts_with(b"id_") || endings.iter().any(|it| file_name.ends_with(it))
        }
    };
    is_key || crate::dotenv::is_dotenv(file_name)
}
