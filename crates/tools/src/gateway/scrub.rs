//! Keeping secrets out of what a server says.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Mutex;

use pinfold_gate::Credentials;
use pinfold_supervisor::Live;

use super::Upstream;
use super::marks::{Marks, UnknownMark};
use crate::lock;
use crate::mcp::json::{Raw, change_strings};

/// Values that the client hands back unread. They may well look like tokens.
const OPAQUE: [&str; 5] =
    ["requestState", "nextCursor", "progressToken", "taskId", "elicitationId"];
/// Shorter values would match ordinary text.
const SHORTEST_SECRET: usize = 8;

pub struct Scrubber {
    lent: Credentials,
    /// Secrets that the server was given as they are, in a variable or a header.
    given: Vec<String>,
    marks: Mutex<Marks>,
}

impl Scrubber {
    pub fn new(live: &Live, upstream: &Upstream, marks: Marks) -> Self {
        let variable = |entry: &str| match entry.split_once('=') {
            Some((name, value)) => Some((name.to_owned(), value.to_owned())),
            None => Some((entry.to_owned(), std::env::var(entry).ok()?)),
        };
        let mut settings = Vec::from_iter(
            live.warden.policy().env.iter().filter_map(|entry| variable(&entry.value)),
        );
        if let Upstream::Url { headers, .. } = upstream {
            let last_word = |value: &str| value.rsplit(' ').next().unwrap_or_default().to_owned();
            settings.extend(headers.iter().map(|(name, value)| (name.clone(), last_word(value))));
        }
        let secrets = settings.iter().flat_map(|(name, value)| {
            pinfold_vault::credential_parts(name, value)
                .into_iter()
                .filter_map(|part| value.get(part))
        });
        let given =
            secrets.filter(|secret| secret.len() >= SHORTEST_SECRET).map(Into::into).collect();
        Self { lent: live.credentials.clone(), given, marks: marks.into() }
    }

    /// For what is pinned, and so must read the same in every session. No client hands it back.
    pub fn scrub_definitions(&self, json: &mut Raw) {
        let lent = self.lent.scrubber();
        change_strings(json, |key, text| {
            let mut clean = lent_as_stand_ins(text.into(), &lent);
            clean = self.redact(key, clean, |_| "[redacted]".into());
            matches!(clean, Cow::Owned(_)).then(|| clean.into_owned())
        });
    }

    /// Puts a mark in the place of each secret, which [`restore`](Self::restore) turns back.
    pub fn scrub(&self, json: &mut Raw) {
        let lent = self.lent.scrubber();
        let mark = |secret: &str| lock(&self.marks).mark(secret);
        change_strings(json, |key, text| {
            lock(&self.marks).note_lookalikes(text);
            let mut clean = Cow::from(text);
            if lent(text.as_bytes()).is_some() {
                let words = text.split_inclusive(|c: char| c.is_whitespace() || "\"',".contains(c));
                let marked = words.map(|word| with_mark(word, &lent, mark));
                // What is left goes across words.
                let marked = String::from_iter(marked);
                clean = with_mark(&marked, &lent, mark).into_owned().into();
            }
            clean = self.redact(key, clean, mark);
            matches!(clean, Cow::Owned(_)).then(|| clean.into_owned())
        });
    }

    /// Gives the server back what it said, so that a file which is read and then written stays whole.
    pub fn restore(&self, json: &mut Raw) -> Result<(), UnknownMark> {
        if !Marks::may_be_in(json.get()) {
            return Ok(());
        }
        let unknown = Cell::new(None);
        change_strings(json, |_, text| {
            let restored = lock(&self.marks).restore(text);
            restored.unwrap_or_else(|error| {
                unknown.set(Some(error));
                None
            })
        });
        unknown.take().map_or(Ok(()), Err)
    }

    fn redact<'a>(
        &self,
        key: &str,
        mut text: Cow<'a, str>,
        mark: impl Fn(&str) -> String,
    ) -> Cow<'a, str> {
        for secret in &self.given {
            if text.contains(secret) {
                text = text.replace(secret, &mark(secret)).into();
            }
        }
        if !OPAQUE.contains(&key)
            && !is_media(key, &text)
            && let Cow::Owned(redacted) = pinfold_vault::redact_with(&text, mark)
        {
            return redacted.into();
        }
        text
    }
}

fn lent_as_stand_ins<'a>(
    text: Cow<'a, str>,
    lent: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Cow<'a, str> {
    match lent(text.as_bytes()) {
        Some(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        None => text,
    }
}

/// A text with one mark from the first word that `lent` changes to the last.
fn with_mark<'a>(
    text: &'a str,
    lent: impl Fn(&[u8]) -> Option<Vec<u8>>,
    mark: impl Fn(&str) -> String,
) -> Cow<'a, str> {
    let Some(changed) = lent(text.as_bytes()) else { return text.into() };
    let is_same = |(old, new): &(u8, &u8)| old == *new;
    let same_start = text.bytes().zip(&changed).take_while(is_same).count();
    let same_end = text.bytes().rev().zip(changed.iter().rev()).take_while(is_same).count();
    let is_in_word = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let start = text.get(..text.floor_char_boundary(same_start)).unwrap_or_default();
    let start = start.trim_end_matches(is_in_word);
    let end_at = text.ceil_char_boundary((text.len() - same_end).max(same_start));
    let end = text.get(end_at..).unwrap_or_default().trim_start_matches(is_in_word);
    let secret = text.get(start.len()..text.len() - end.len()).unwrap_or(text);
    [start, &mark(secret), end].concat().into()
}

/// Enough Base64 holds something that looks like a key.
fn is_media(key: &str, text: &str) -> bool {
    matches!(key, "data" | "blob")
        && text.len() > 64
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
