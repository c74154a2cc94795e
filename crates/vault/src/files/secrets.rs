//! Which parts of a file are secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::defaults::is_default;
use super::entries::entries;
use super::{Format, Syntax};
use crate::dotenv::{self, Entry};
use crate::recognise::names::{self, Certainty};
use crate::recognise::{
    connection_string_parts, is_credential, is_local, known, looks_random, merged, secret_fields,
    unmistakable, words,
};
use crate::{Url, credential_parts, credentials_in, is_stand_in, urls};

/// What people write where a secret is still to go.
const PLACEHOLDERS: &[&str] = &[
    "example",
    "changeme",
    "change-me",
    "change_me",
    "placeholder",
    "your-",
    "your_",
    "xxxx",
    "dummy",
    "redacted",
    "****",
    "...",
];
/// The letters of the passwords that tests use, such as `Password123!`.
const MADE_UP: &[&str] = &[
    "password",
    "passwrd",
    "psswrd",
    "pass",
    "secret",
    "token",
    "test",
    "testpass",
    "testpassword",
    "testsecret",
    "testtoken",
    "testkey",
    "admin",
    "abc",
    "abcd",
    "abcdef",
    "qwerty",
];

/// The values of a file, in order and apart. Those in comments count too, since old keys are often kept there.
pub(super) fn values(text: &str, format: Format) -> Vec<Entry<'_>> {
    match format {
        Format::Dotenv => dotenv::entries_with_comments(text),
        Format::Secrets(syntax) | Format::Settings(syntax) => entries(text, syntax),
        Format::Key | Format::Swap => entries(text, Syntax::Pairs),
    }
}

/// Where the secrets are, in order and apart.
pub(super) fn find(text: &str, format: Format, entries: &[Entry]) -> Vec<Range<usize>> {
    let mut parts = match format {
        Format::Dotenv => in_dotenv(text, entries),
        Format::Settings(_) => in_settings(text, entries, false),
        Format::Secrets(_) | Format::Key | Format::Swap => in_settings(text, entries, true),
    };

    // A secret that another variable repeats is a secret there too.
    let secrets: BTreeSet<_> = parts.iter().filter_map(|part| text.get(part.clone())).collect();
    let repeats = entries.iter().filter(|it| it.raw.len() >= 12 && secrets.contains(it.raw));
    parts.extend(repeats.map(|entry| entry.span.clone()));

    let mut harmless = local_passwords(entries, format);
    let public = entries.iter().filter(|entry| is_public_by_convention(entry));
    harmless.extend(public.map(|entry| entry.raw));
    let mut parts = merged(parts);
    parts.retain(|part| {
        let value = text.get(part.clone()).unwrap_or_default();
        let next = entries.partition_point(|entry| entry.span.end < part.end);
        let entry = entries.get(next).filter(|entry| entry.span.start <= part.start);
        !(harmless.contains(value)
            || is_stand_in(value)
            || is_default(value)
            || entry.is_some_and(|entry| is_shown_anyway(value, entry)))
    });
    parts
}

/// Whether a part of a URL is in a web address that every visitor gets, or only repeats the user's name.
fn is_shown_anyway(part: &str, entry: &Entry) -> bool {
    let Some(url) = Url::parse(entry.raw) else { return false };
    let is_for_visitors = matches!(url.scheme, "http" | "https" | "ws" | "wss")
        && names::is_bundled_name(entry.name)
        && is_public_by_convention(entry)
        && !is_servers_key(part);
    let is_name = part.len() < 20 && url.user() == Some(part);
    is_for_visitors || is_name
}

/// Of the well-known kinds of key, only Google's is also given to browsers.
fn is_servers_key(value: &str) -> bool {
    known::kind_of(value).is_some_and(|kind| kind.prefix != "AIza")
}

/// Whether a setting names a column or an entry of a cache, as `SORT_KEY=createdAt` does.
fn names_a_field(entry: &Entry) -> bool {
    const ENDS: &[&str] = &["SORT_KEY", "PARTITION_KEY", "PRIMARY_KEY", "FOREIGN_KEY", "CACHE_KEY"];
    ENDS.iter().any(|end| entry.name.ends_with(end))
        && entry.raw.len() < 20
        && entry.raw.bytes().all(|b| b.is_ascii_alphabetic() || b"_-".contains(&b))
}

/// Whether a value is words and numbers such as `color-primary-500`.
fn is_slug(value: &str) -> bool {
    let is_word = |piece: &str| piece.len() < 14 && piece.bytes().all(|b| b.is_ascii_lowercase());
    let is_number = |piece: &str| piece.len() < 5 && piece.bytes().all(|b| b.is_ascii_digit());
    value.split(['-', '.']).all(|piece| is_word(piece) || is_number(piece))
}

fn shifted(parts: Vec<Range<usize>>, by: usize) -> impl Iterator<Item = Range<usize>> {
    parts.into_iter().map(move |part| part.start + by..part.end + by)
}

fn in_dotenv(text: &str, entries: &[Entry]) -> Vec<Range<usize>> {
    let mut parts = unmistakable(text);
    for (from, gap) in dotenv::gaps(text, entries) {
        let stray = words(gap, |c| !c.is_whitespace() && !"#\"'=".contains(c));
        for (at, word) in stray.filter(|(_, word)| looks_random(word) || word.contains("://")) {
            parts.extend(shifted(credential_parts("", word), from + at));
        }
    }
    for entry in entries.iter().filter(|entry| !names_a_field(entry)) {
        parts.extend(shifted(credential_parts(entry.name, entry.raw), entry.span.start));
    }
    parts
}

fn in_settings(text: &str, entries: &[Entry], is_for_secrets: bool) -> Vec<Range<usize>> {
    let mut parts = unmistakable(text);
    parts.retain(|part| is_real_key(text, part, is_for_secrets));
    for (at, url) in urls(text) {
        parts.extend(shifted(in_url(url), at));
    }
    for entry in entries {
        parts.extend(shifted(in_value(entry.name, entry.raw, is_for_secrets), entry.span.start));
    }
    let whole = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let is_one_word = !whole.trim_end_matches('=').contains(['=', ':', '"', '<']);
    if is_for_secrets && is_one_word && is_plausible(whole) {
        parts.extend(text.find(whole).map(|at| at..at + whole.len()));
    }
    parts
}

/// Whether something with the shape of a key is one. Fixtures and manuals are full of such shapes.
fn is_real_key(text: &str, part: &Range<usize>, is_for_secrets: bool) -> bool {
    let key = text.get(part.clone()).unwrap_or_default();
    if text.get(..part.start).is_some_and(|before| before.ends_with("-----")) {
        let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/".contains(c);
        let has_body = words(key, is_base64).take(4).any(|(_, word)| word.len() >= 60);
        // Otherwise its first line is only quoted, and what follows is the rest of the file.
        return has_body || (part.end < text.len() && !key.contains(['"', '\'', '<']));
    }
    let Some(kind) = known::kind_of(key) else { return is_for_secrets };
    let is_mixed = |run: &str| run.len() >= 10 && has_letter_and_digit(run);
    let body = key.get(kind.prefix.len()..).unwrap_or_default();
    let is_whole = key.len() == kind.length && body.chars().all(char::is_alphanumeric);
    (is_whole || body.split(['-', '_', '.']).any(is_mixed)) && is_literal(key)
}

fn in_url(text: &str) -> Vec<Range<usize>> {
    let Some(url) = Url::parse(text).filter(|url| !is_local(url.host())) else { return Vec::new() };
    let is_password = |part: &Range<usize>| {
        let value = text.get(part.clone()).unwrap_or_default();
        let is_given = url.has_password || looks_random(value);
        is_given && is_literal(value) && !is_made_up(value) && !value.contains(['<', '\\', ','])
    };
    let mut parts = plausible(text, secret_fields(text, &['?', '&', ';']));
    parts.retain(|part| text.get(part.clone()).is_some_and(looks_random));
    parts.extend(url.credential.clone().filter(is_password));
    parts
}

fn in_value(name: &str, value: &str, is_for_secrets: bool) -> Vec<Range<usize>> {
    if Url::parse(value).is_some() {
        let is_hook = name.to_ascii_lowercase().contains("hook");
        return if is_hook { plausible(value, credential_parts(name, value)) } else { Vec::new() };
    }
    if let Some(mut passwords) = connection_string_parts(value) {
        passwords.retain(|part| value.get(part.clone()).is_some_and(is_literal));
        return passwords;
    }
    if is_secret(name, value, is_for_secrets) {
        return std::iter::once(0..value.len()).collect();
    }
    if !value.contains([' ', '=']) {
        return Vec::new();
    }
    // A command line or a header.
    let mut parts = credentials_in(value);
    let words = Vec::from_iter(words(value, |c| c != ' '));
    for [(_, before), (at, word)] in words.array_windows() {
        let is_scheme = ["bearer", "basic"].iter().any(|it| before.eq_ignore_ascii_case(it));
        let is_header = before.strip_suffix(':').is_some_and(|it| it.contains('-') && is_sure(it));
        let follows_a_word = *at <= "token ".len() && before.chars().all(char::is_alphabetic);
        if is_scheme || is_header || (follows_a_word && is_sure(name)) {
            parts.push(*at..at + word.len());
        }
    }
    plausible(value, parts)
}

fn is_sure(name: &str) -> bool {
    names::certainty(name) == Certainty::Sure
}

fn is_secret(name: &str, value: &str, is_for_secrets: bool) -> bool {
    if !is_for_secrets {
        return is_plausible(value)
            && match names::certainty(name) {
                // A design system has tokens too.
                Certainty::Sure => !(name == "token" && is_slug(value)),
                Certainty::Possible => looks_random(value) && !name.eq_ignore_ascii_case("key"),
                Certainty::No => false,
            };
    }
    match names::certainty(name) {
        Certainty::Sure => {
            let is_phrase = value.contains(char::is_whitespace) && !names::is_password_name(name);
            is_literal(value) && is_credential(name, value) && !is_phrase
        }
        Certainty::Possible => is_plausible(value),
        // Plain hexadecimal is mostly the id of an account or a zone.
        Certainty::No => {
            let is_hexadecimal = value.chars().all(|c| c.is_ascii_hexdigit());
            looks_random(value) && !is_hexadecimal && is_credential(name, value) && !name.is_empty()
        }
    }
}

/// Those of the parts that are plausible, without the quotes and escapes around them.
fn plausible(text: &str, parts: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let unquoted = |part: Range<usize>| {
        let inner = text.get(part.clone())?.trim_start_matches(['\\', '"', '\'']);
        let value = inner.split(['\\', '"', '\'', '<', ')']).next()?;
        let start = part.end - inner.len();
        is_plausible(value).then(|| start..start + value.len())
    };
    parts.into_iter().filter_map(unquoted).collect()
}

/// Whether a value is itself, and neither a reference to a secret nor a place for one.
fn is_literal(value: &str) -> bool {
    const REFERENCES: &[&str] =
        &["env(", "env:", "enc[", "enc(", "arn:", "vault:", "file:", "npm:"];
    let lower_case = value.to_ascii_lowercase();
    let is_reference = value.starts_with(['$', '{', '<', '%', '@', '!', '*', '&', '`', '~', '^'])
        && !is_password_like(value);
    !value.is_empty()
        && !is_reference
        && !["${", "{{", "$("].iter().any(|it| value.contains(it))
        && !REFERENCES.iter().any(|it| lower_case.starts_with(it))
        && !PLACEHOLDERS.iter().any(|it| lower_case.contains(it))
}

/// Whether a value only happens to start with a symbol, as one in four generated passwords does.
fn is_password_like(value: &str) -> bool {
    let has_both_cases = value.contains(char::is_lowercase) && value.contains(char::is_uppercase);
    // A stored hash, such as `$2b$12$…`.
    let is_hash = value.starts_with('$') && value.matches('$').count() > 2;
    has_both_cases && has_letter_and_digit(value) && !is_hash && !value.contains([' ', '{', '<'])
}

fn is_made_up(value: &str) -> bool {
    let letters = value.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphabetic(), "");
    MADE_UP.contains(&letters.as_str())
}

fn has_letter_and_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_alphabetic()) && text.contains(|c: char| c.is_ascii_digit())
}

/// Random letters have capitals side by side.
fn is_camel_case(letters: &str) -> bool {
    let mut words = letters.split(char::is_uppercase).skip(1).peekable();
    words.peek().is_some() && words.all(|rest| !rest.is_empty())
}

/// Whether a value could be a real password or key, and is no word, label, path or version.
fn is_plausible(value: &str) -> bool {
    let is_long_run = value.len() >= 20
        && value.chars().all(|c| c.is_ascii_alphabetic())
        && !is_camel_case(value);
    let is_version =
        || value.starts_with(|c: char| c.is_ascii_digit()) && value.split('.').count() > 2;
    value.len() >= 8
        && (is_long_run || has_letter_and_digit(value))
        && value.chars().all(|c| c.is_ascii_graphic())
        && !is_version()
        && !["://", "[0]", "[-1]"].iter().any(|it| value.contains(it))
        && is_literal(value)
        && is_credential("token", value)
        && !is_made_up(value)
}

/// Whether a build puts a value in what every visitor downloads, and it is meant for that.
fn is_public_by_convention(entry: &Entry) -> bool {
    const PUBLIC_KEYS: &[&str] =
        &["pk_live_", "pk_test_", "sb_publishable_", "pk.ey", "phc_", "price_"];
    if entry.raw.len() < 8 {
        return false;
    }
    let is_servers = is_servers_key(entry.raw);
    let has_password = Url::parse(entry.raw).is_some_and(|url| url.has_password);
    PUBLIC_KEYS.iter().any(|prefix| entry.raw.starts_with(prefix))
        || (!is_servers && !has_password && names::is_public_name(entry.name))
}

/// Passwords for servers on this machine: in a loopback URL, or beside a loopback `…HOST`.
fn local_passwords<'a>(entries: &[Entry<'a>], format: Format) -> BTreeSet<&'a str> {
    let stem = |entry: &Entry, ending: &str| {
        let (stem, end) =
            entry.name.split_at_checked(entry.name.len().checked_sub(ending.len())?)?;
        end.eq_ignore_ascii_case(ending).then(|| stem.to_owned())
    };
    let mut hosts = BTreeMap::new();
    for entry in entries {
        if let Some(stem) = stem(entry, "host") {
            *hosts.entry(stem).or_insert(true) &= is_local(entry.raw);
        }
    }
    let count = |name: &str| entries.iter().filter(|it| it.name.eq_ignore_ascii_case(name)).count();
    let has_host_for_each = count("host") >= count("password") + count("pass");
    let password = |entry: &Entry<'a>| {
        if let Some(url) = Url::parse(entry.raw) {
            return entry.raw.get(url.credential.clone().filter(|_| is_local(url.host()))?);
        }
        let stem = stem(entry, "password").or_else(|| stem(entry, "pass"))?;
        // A bare `HOST` is where the program itself listens, and a bare `host` is only its section's.
        let is_named = !stem.is_empty() || (format != Format::Dotenv && has_host_for_each);
        (is_named && hosts.get(&stem) == Some(&true)).then_some(entry.raw)
    };
    entries.iter().filter_map(password).filter(|value| unmistakable(value).is_empty()).collect()
}
