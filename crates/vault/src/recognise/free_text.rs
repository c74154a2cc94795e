//! Masking scripts, notes and transcripts. Code assigns to `key` and `token` all the time, and must still run, so a
//! name counts only if what follows it looks like a literal secret.

use std::borrow::Cow;
use std::ops::Range;

use super::names::{is_password_name, is_secret_name};
use super::text::{evident, merged, replace, words};
use super::{is_credential, is_placeholder, secret_fields};
use crate::stand_in;

/// Words that stand between a name and its value.
const FILLERS: [&str; 6] = ["=", ":", ":=", "=>", "Bearer", "Basic"];
const LONGEST_NAME: usize = 64;
const SHORTEST_PASSWORD: usize = 4;
const SHORTEST_TOKEN: usize = 12;
const SHORTEST_WEBHOOK_SECRET: usize = 20;

/// The text with stand-ins, which lead nowhere, in the place of the secrets that can be told in it.
pub fn mask_free_text(text: &str) -> Cow<'_, str> {
    let mut parts = evident(text);
    for (at, line) in words(text, |c| c != '\n') {
        parts.extend(named_secrets(line).into_iter().map(|part| at + part.start..at + part.end));
    }
    if parts.is_empty() {
        return text.into();
    }
    replace(text, &merged(parts), |_, part| stand_in("text", part)).into()
}

fn named_secrets(line: &str) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut name = "";
    let mut is_assigned = false;
    for (at, word) in words(line, |c| !c.is_whitespace() && !"\"'`,;(){}[]<\\".contains(c)) {
        if word.contains("://") {
            parts.extend(url_secrets(word).into_iter().map(|part| at + part.start..at + part.end));
            is_assigned = false;
            continue;
        }
        if FILLERS.contains(&word) {
            is_assigned = true;
            continue;
        }
        let end = at + word.len();
        if (is_assigned || name.starts_with("--")) && is_secret(name, line, at..end) {
            parts.push(at..end);
        }
        let (own_name, value) = word.split_once(['=', ':']).unwrap_or((word, ""));
        let value = value.trim_start_matches('-');
        if is_secret(own_name, line, end - value.len()..end) {
            parts.push(end - value.len()..end);
        }
        name = own_name;
        is_assigned = value.is_empty() && own_name != word;
    }
    parts
}

fn url_secrets(url: &str) -> Vec<Range<usize>> {
    let mut parts = secret_fields(url, &['?', '&']);
    parts.retain(|part| url.get(part.clone()).is_some_and(looks_like_a_token));
    if url.contains("hooks") {
        let segments = words(url, |c| !"/?&=#".contains(c)).filter(|(_, segment)| {
            segment.len() >= SHORTEST_WEBHOOK_SECRET
                && looks_like_a_token(segment)
                && !segment.contains('.')
        });
        parts.extend(segments.map(|(at, segment)| at..at + segment.len()));
    }
    parts
}

fn is_secret(name: &str, line: &str, place: Range<usize>) -> bool {
    let value = line.get(place.clone()).unwrap_or_default();
    if value.len() < SHORTEST_PASSWORD || name.len() > LONGEST_NAME || !is_secret_name(name) {
        return false;
    }
    let before = line.get(..place.start).unwrap_or_default();
    let after = line.get(place.end..).unwrap_or_default();
    let is_computed = value.starts_with(['$', '/', '~'])
        || before.ends_with('{')
        || after.starts_with(['(', '[']);
    if is_computed || is_placeholder(value) || !is_credential(name, value) {
        return false;
    }
    let is_quoted = before.ends_with(['"', '\'']);
    let is_variable = !name.contains(char::is_lowercase) && !before.ends_with(' ');
    let is_literal = is_quoted || is_variable;
    let is_password =
        is_password_name(name) && is_literal && !value.eq_ignore_ascii_case("password");
    is_password || (looks_like_a_token(value) && (is_literal || !value.contains('.')))
}

fn looks_like_a_token(value: &str) -> bool {
    value.len() >= SHORTEST_TOKEN
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && !value.contains('$')
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each text marks its secrets «so».
    #[test]
    fn masks_literal_secrets_and_leaves_code() {
        for marked in [
            "export NTFY_TOKEN=«tk4x9w2m7q1z»\nDB_PASSWORD=«horse»",
            "token = \"«tk4x9w2m7q1z»\"; password: '«horse»'",
            r#"{"apiKey": "«tk4x9w2m7q1z»", "key": "tool_input"}"#,
            "curl -H 'Authorization: Bearer «tk4x9w2m7q1z»' --token «tk4x9w2m7q1z»",
            "TOKEN=${NTFY_TOKEN:-«tk4x9w2m7q1z»} https://me:«pw»@ok.test/?token=«tk4x9w2m7q1z»",
            "https://hooks.ok.test/services/T0/B0/«abcdefghij0123456789abcd»",
            "tokens=$(jq .tokens); key=lambda x: x; token=base64.b64decode(text)",
            "password = read_password(); PWD=/home/me; API_KEY=\"$OTHER_KEY\"; max_tokens=200000",
            "https://ok.test/commit/0123456789abcdef0123456789abcdef01234567 rotate the key v2-2026-autumn",
        ] {
            let pieces = marked.split(['«', '»']).enumerate();
            let wanted: String = pieces
                .map(|(index, it)| if index % 2 == 0 { it.into() } else { stand_in("text", it) })
                .collect();
            assert_eq!(mask_free_text(&marked.replace(['«', '»'], "")), wanted);
        }
    }
}
