//! Secrets that show by their shape alone.

use std::borrow::Cow;
use std::ops::Range;

use super::{Url, known, urls};
use crate::is_stand_in;

/// The longest runs of characters that `belongs` accepts, with their offsets.
pub fn words(text: &str, belongs: impl Fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    let pieces = text.split(move |c| !belongs(c)).filter(|word| !word.is_empty());
    pieces.map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

/// Keys with a well-known prefix, JSON web tokens and the bodies of private keys.
pub fn unmistakable(text: &str) -> Vec<Range<usize>> {
    let tokens = words(text, |c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    let tokens = tokens.map(|(at, word)| (at, word.trim_end_matches('.')));
    let tokens = tokens.filter(|(_, word)| is_token(word)).map(|(at, word)| at..at + word.len());
    merged(tokens.chain(private_keys(text)).collect())
}

fn is_token(word: &str) -> bool {
    if word.len() < 20 {
        return false;
    }
    if word.starts_with("eyJ") {
        return word.split('.').count() == 3;
    }
    // Names such as `npm_config_registry` begin like keys, but have no long unbroken run.
    known::kind_of(word).is_some_and(|kind| {
        let body = word.get(kind.prefix.len()..).unwrap_or_default();
        let unbroken = body.split(['-', '_', '.']).any(|run| run.len() >= 16);
        let mixed = body.contains(|c: char| c.is_ascii_digit())
            && body.contains(|c: char| c.is_ascii_uppercase());
        (unbroken || mixed) && !is_stand_in(word)
    })
}

fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let label_at = from + text.get(from..)?.find("-----BEGIN ")? + "-----BEGIN ".len();
            let (label, rest) = text.get(label_at..)?.split_once("-----")?;
            from = label_at + label.len();
            if label.contains("PRIVATE KEY") {
                let start = text.len() - rest.len();
                from = start + rest.find("-----END").unwrap_or(rest.len());
                return Some(start..from);
            }
        }
    })
}

/// Whether a file is a private key, or holds one.
pub fn holds_private_key(file_name: &[u8], contents: &[u8]) -> bool {
    let is_store =
        [b".p12", b".pfx", b".jks"].iter().any(|it| file_name.to_ascii_lowercase().ends_with(*it));
    let text = String::from_utf8_lossy(contents);
    // Rails keeps its master key as bare hexadecimal.
    let is_bare = file_name.ends_with(b".key") && looks_random(text.trim());
    is_store
        || is_bare
        || text.starts_with("PuTTY-User-Key-File")
        || private_keys(&text).next().is_some()
}

/// Whether `text` is long hexadecimal, or changes between cases and digits more than words do.
pub fn looks_random(text: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    if text.len() < 24 || !text.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=_-".contains(&b))
    {
        return false;
    }
    let hexadecimal = text.len() >= 32 && text.bytes().all(|b| b.is_ascii_hexdigit());
    let changes = text.bytes().zip(text.bytes().skip(1)).filter(|&(a, b)| class(a) != class(b));
    let breaks = text.bytes().filter(|b| b"/_-".contains(b));
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    hexadecimal
        || (has_digit && changes.count() * 3 >= text.len() && breaks.count() * 10 <= text.len())
}

/// What is [unmistakable], and the passwords in URLs.
pub fn evident(text: &str) -> Vec<Range<usize>> {
    let mut found = unmistakable(text);
    for (at, word) in urls(text) {
        let password =
            Url::parse(word).filter(|url| url.has_password).and_then(|url| url.credential);
        found.extend(password.map(|part| at + part.start..at + part.end));
    }
    found
}

/// Free text, such as a command line, with its evident secrets replaced by `[redacted]`.
pub fn redact(text: &str) -> Cow<'_, str> {
    without(text, evident(text))
}

/// Like [`redact`], with what `mark` makes of each secret in its place.
pub fn redact_with(text: &str, mut mark: impl FnMut(&str) -> String) -> Cow<'_, str> {
    let found = evident(text);
    if found.is_empty() {
        return text.into();
    }
    replace(text, &merged(found), |_, secret| mark(secret)).into()
}

/// Like [`redact`], and slower: it also takes out the values that a name gives away.
pub fn redact_named(text: &str) -> Cow<'_, str> {
    without(text, super::credentials_in(text))
}

fn without(text: &str, found: Vec<Range<usize>>) -> Cow<'_, str> {
    if found.is_empty() {
        return text.into();
    }
    replace(text, &merged(found), |_, _| "[redacted]".into()).into()
}

/// Sorts ranges and joins those that overlap.
pub fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}

/// Replaces each of `parts`, which are in order and apart, by what `with` makes of its index and text.
pub fn replace(
    text: &str,
    parts: &[Range<usize>],
    mut with: impl FnMut(usize, &str) -> String,
) -> String {
    let mut result = String::with_capacity(text.len());
    let mut from = 0;
    for (index, part) in parts.iter().enumerate() {
        result.push_str(text.get(from..part.start).unwrap_or_default());
        result.push_str(&with(index, text.get(part.clone()).unwrap_or_default()));
        from = part.end;
    }
    result + text.get(from..).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redacts_tokens_and_passwords_only() {
        let token = format!("ghp_{}", "a1".repeat(18));
        let line = format!("curl -H 'Authorization: Bearer {token}' https://me:pw@ok.test/x.");
        let wanted = "curl -H 'Authorization: Bearer [redacted]' https://me:[redacted]@ok.test/x.";
        assert_eq!(redact(&line), wanted);
        let plain = "npm_config_registry_of_mine=http://ok.test:81/@a/b npm i";
        assert_eq!(redact(plain), plain);
    }
}
