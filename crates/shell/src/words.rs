//! Wildcards, and lists of words that are searched as they stand, with nothing built first.

/// Words separated by spaces or newlines.
#[derive(Clone, Copy)]
pub struct Words(pub &'static str);

impl Words {
    pub fn has(self, word: &str) -> bool {
        let is_edge = |at: usize| self.0.as_bytes().get(at).is_none_or(u8::is_ascii_whitespace);
        !word.is_empty()
            && self.0.contains(word)
            && self
                .0
                .match_indices(word)
                .any(|(at, _)| is_edge(at.wrapping_sub(1)) && is_edge(at + word.len()))
    }

    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split_ascii_whitespace()
    }

    /// Whether one of the words, read as a wildcard pattern, matches `text`.
    pub fn matches(self, text: &str) -> bool {
        self.iter().any(|pattern| wildcard(pattern, text))
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.bytes().any(|byte| is_wildcard(byte.into()))
}

pub fn is_wildcard(c: char) -> bool {
    matches!(c, '*' | '?' | '[' | '(')
}

/// Matches as the shell does, except that `[…]` stands for any one byte.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let mut pattern = pattern.as_bytes();
    let mut text = text.as_bytes();
    let mut after_star: Option<(&[u8], &[u8])> = None;
    loop {
        (pattern, text) = match (pattern, text) {
            ([], []) | ([b'*'], _) => return true,
            ([b'*', rest @ ..], _) => *after_star.insert((rest, text)),
            ([b'[', _, set @ ..], [_, tail @ ..]) if set.contains(&b']') => {
                (set.splitn(2, |&byte| byte == b']').nth(1).unwrap_or_default(), tail)
            }
            ([wanted, rest @ ..], [found, tail @ ..]) if wanted == found || *wanted == b'?' => {
                (rest, tail)
            }
            _ => match after_star {
                Some((rest, [_, tail @ ..])) => *after_star.insert((rest, tail)),
                _ => return false,
            },
        };
    }
}

/// The words of a name such as `db:drop`, `wipe_all.sh` or `deleteUser`, in lower case.
pub fn split_name(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for c in name.chars() {
        let continues = previous.is_ascii_alphabetic()
            && !(previous.is_ascii_lowercase() && c.is_ascii_uppercase());
        match words.last_mut() {
            _ if !c.is_ascii_alphabetic() => {}
            Some(word) if continues => word.push(c.to_ascii_lowercase()),
            _ => words.push(c.to_ascii_lowercase().into()),
        }
        previous = c;
    }
    words
}
