//! What a client sees in the place of a secret that a server said, and may hand back.

use std::collections::HashMap;
use std::io;

use sha2::{Digest, Sha256};

/// Then the digits, and `]`.
const START: &str = "[redacted-";
const DIGITS: usize = 12;
const LENGTH: usize = START.len() + DIGITS + 1;
/// Past this, a new mark cannot be handed back.
const MOST_BYTES: usize = 64 << 20;
/// A secret can hold the mark of another, once for each step of scrubbing.
const DEEPEST: usize = 8;

/// A request holds a mark of another session.
#[derive(Debug, thiserror::Error)]
#[error(
    "Pinfold did not pass this on: {0} stands for a secret that it no longer knows, and would be stored in the \
     secret's place. Read the text again, and use what that gives"
)]
pub struct UnknownMark(String);

pub struct Marks {
    /// Keeps a mark from telling anything about its secret.
    key: [u8; 32],
    secrets: HashMap<String, String>,
    bytes: usize,
}

/// What has the shape of a mark, with its offset.
fn marks_in(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(START).filter_map(|(at, _)| {
        let mark = text.get(at..at + LENGTH)?;
        let digits = mark.strip_prefix(START)?.strip_suffix(']')?;
        digits.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some((at, mark))
    })
}

impl Marks {
    pub fn new() -> io::Result<Self> {
        Ok(Self { key: pinfold_plumbing::random()?, secrets: HashMap::new(), bytes: 0 })
    }

    pub fn may_be_in(text: &str) -> bool {
        text.contains(START)
    }

    pub fn mark(&mut self, secret: &str) -> String {
        let digest = Sha256::new_with_prefix(self.key).chain_update(secret).finalize();
        let digits = String::from_iter(digest.iter().map(|byte| format!("{byte:02x}")));
        let mark = format!("{START}{digits:.DIGITS$}]");
        self.keep(&mark, secret);
        mark
    }

    fn keep(&mut self, mark: &str, secret: &str) {
        if self.bytes < MOST_BYTES && !self.secrets.contains_key(mark) {
            self.bytes += mark.len() + secret.len();
            self.secrets.insert(mark.into(), secret.into());
        }
    }

    /// What a server says that only looks like a mark stands for itself.
    pub fn note_lookalikes(&mut self, text: &str) {
        for (_, mark) in marks_in(text) {
            self.keep(mark, mark);
        }
    }

    /// The text with the secrets in it. `None` if it has no mark.
    pub fn restore(&self, text: &str) -> Result<Option<String>, UnknownMark> {
        if !Self::may_be_in(text) {
            return Ok(None);
        }
        let mut restored = text.to_owned();
        for _ in 0..DEEPEST {
            let mut next = String::new();
            let mut copied = 0;
            for (at, mark) in marks_in(&restored) {
                let secret = self.secrets.get(mark).filter(|_| next.len() < MOST_BYTES);
                next.push_str(restored.get(copied..at).unwrap_or_default());
                next.push_str(secret.ok_or_else(|| UnknownMark(mark.into()))?);
                copied = at + LENGTH;
            }
            if copied == 0 {
                break;
            }
            restored = next + restored.get(copied..).unwrap_or_default();
        }
        Ok(Some(restored))
    }
}
