//! Wildcard patterns for commands, paths, refs and tool names.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Text in which `*` stands for any run of characters, and `\*` for a star.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Pattern {
    source: String,
    pieces: Vec<Piece>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Piece {
    Byte(u8),
    Star,
    DoubleStar,
}

impl Pattern {
    /// The pattern that matches this text and nothing else.
    pub fn literal(text: &str) -> Self {
        text.replace('\\', r"\\").replace('*', r"\*").into()
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Matches a command or a name. A final ` *` also matches nothing, so `make *` covers `make`.
    pub fn matches(&self, text: &str) -> bool {
        let stem = self.pieces.strip_suffix(&[Piece::Byte(b' '), Piece::Star]);
        [Some(self.pieces.as_slice()), stem]
            .into_iter()
            .flatten()
            .any(|pieces| matches(pieces, text, None))
    }

    /// Matches a path: `*` stays within one component, and `**` crosses them. `dir/**` covers `dir` too.
    pub fn matches_path(&self, path: &str) -> bool {
        [self.pieces.as_slice(), self.without_subtree()]
            .into_iter()
            .any(|pieces| matches(pieces, path, Some(b'/')))
    }

    /// The one file or tree that this pattern names, if it is `PATH` or `PATH/**`.
    pub fn tree(&self) -> Option<String> {
        let bytes = self.without_subtree().iter().map(|piece| match piece {
            Piece::Byte(byte) => Some(*byte),
            Piece::Star | Piece::DoubleStar => None,
        });
        String::from_utf8(bytes.collect::<Option<_>>()?).ok()
    }

    /// Orders patterns from the widest to the narrowest.
    pub(crate) fn specificity(&self) -> usize {
        let fixed = self.pieces.iter().filter(|piece| matches!(piece, Piece::Byte(_))).count();
        fixed + 2 * usize::from(fixed == self.pieces.len())
    }

    fn without_subtree(&self) -> &[Piece] {
        self.pieces.strip_suffix(&[Piece::Byte(b'/'), Piece::DoubleStar]).unwrap_or(&self.pieces)
    }
}

/// Follows every possible match at once, so that no input can force backtracking.
fn matches(pieces: &[Piece], text: &str, separator: Option<u8>) -> bool {
    // In a path, `/**/` also matches a lone `/`.
    let closes_empty_tree = |state: usize, fresh: usize| {
        let tree = [Piece::Byte(b'/'), Piece::DoubleStar, Piece::Byte(b'/')];
        separator.is_some()
            && state > fresh
            && pieces.get(..=state).is_some_and(|it| it.ends_with(&tree))
    };
    // `fresh` is the first piece that has matched nothing yet.
    let add = |states: &mut Vec<usize>, from: usize, fresh: usize| {
        for state in from..=pieces.len() {
            if states.last().is_none_or(|last| *last < state) {
                states.push(state);
            }
            if !matches!(pieces.get(state), Some(Piece::Star | Piece::DoubleStar))
                && !closes_empty_tree(state, fresh)
            {
                break;
            }
        }
    };
    let mut states = Vec::new();
    let mut next = Vec::new();
    add(&mut states, 0, 0);
    for byte in text.bytes() {
        for state in states.drain(..) {
            match pieces.get(state) {
                Some(Piece::Byte(expected)) if *expected == byte => {
                    add(&mut next, state + 1, state + 1)
                }
                Some(Piece::Star) if separator != Some(byte) => add(&mut next, state, state + 1),
                Some(Piece::DoubleStar) => add(&mut next, state, state + 1),
                _ => {}
            }
        }
        if next.is_empty() {
            return false;
        }
        std::mem::swap(&mut states, &mut next);
    }
    states.last() == Some(&pieces.len())
}

impl From<String> for Pattern {
    fn from(source: String) -> Self {
        let mut pieces = Vec::new();
        let mut bytes = source.bytes().peekable();
        while let Some(byte) = bytes.next() {
            pieces.push(match byte {
                b'\\' => {
                    Piece::Byte(bytes.next_if(|next| matches!(next, b'*' | b'\\')).unwrap_or(byte))
                }
                b'*' if bytes.next_if_eq(&b'*').is_some() => Piece::DoubleStar,
                b'*' => Piece::Star,
                _ => Piece::Byte(byte),
            });
        }
        Self { source, pieces }
    }
}

impl From<&str> for Pattern {
    fn from(source: &str) -> Self {
        source.to_owned().into()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
