//! Text that is only partly known.
//!
//! What cannot be known is written into the text as a mark: one of Unicode's noncharacters. So
//! variables, words, pipes and nested scripts all carry it with no machinery of their own.

use std::borrow::Cow;

use crate::syntax::Span;
use crate::tokens;

/// Whatever a program prints.
pub const ANY: char = '\u{fdd0}';
/// The value of a variable that was set before the command.
pub const AMBIENT: char = '\u{fdd1}';
/// A number, date or generated name: never empty, and with no slash.
pub const NAME: char = '\u{fdd2}';
/// A secret, or text made from one.
pub const SECRET: char = '\u{fdd3}';
/// Something fetched from the network.
pub const DOWNLOAD: char = '\u{fdd4}';
/// Processes picked by their names.
pub const PROCESSES: char = '\u{fdd5}';
/// The shell code by which a known tool sets itself up, as `pyenv init -` prints.
pub const SETUP: char = '\u{fdd6}';
/// Stands between the elements of an array.
pub const BREAK: char = '\u{fdd7}';
/// The values in a file such as `.env`, in a form that can still be read.
pub const SECRET_FILE: char = '\u{fdd8}';

/// One argument of a command, after expansion.
#[derive(Clone, Debug, Default)]
pub struct Arg {
    pub text: String,
    /// Where it comes from in the command that is judged.
    pub span: Span,
}

impl Arg {
    /// Other text from the same place.
    pub fn with(&self, text: impl Into<String>) -> Self {
        Self { text: text.into(), span: self.span }
    }

    /// Several arguments as one, joined by spaces.
    pub fn joined(args: &[Self]) -> Option<Self> {
        let span = Span { start: args.first()?.span.start, end: args.last()?.span.end };
        let texts: Vec<_> = args.iter().map(|arg| arg.text.as_str()).collect();
        Some(Self { text: texts.join(" "), span })
    }
}

/// What it costs to copy these arguments.
pub fn weight(args: &[Arg]) -> usize {
    args.iter().map(|arg| arg.text.len() + 16).sum()
}

/// The arguments as the elements of one array.
pub fn array(args: &[Arg]) -> String {
    let texts: Vec<_> = args.iter().map(|arg| arg.text.as_str()).collect();
    texts.join(BREAK.encode_utf8(&mut [0; 4]))
}

pub fn is_mark(c: char) -> bool {
    (ANY..=*tokens::MARKS.end()).contains(&c)
}

pub fn is_secret(c: char) -> bool {
    matches!(c, SECRET | SECRET_FILE) || tokens::MARKS.contains(&c)
}

pub fn has_secret(text: &str) -> bool {
    !text.is_ascii() && text.contains(is_secret)
}

/// Whether `c` stands for text that could be anything.
pub fn is_open_mark(c: char) -> bool {
    is_mark(c) && c != NAME
}

pub fn is_known(text: &str) -> bool {
    text.is_ascii() || !text.contains(is_mark)
}

pub fn is_open(text: &str) -> bool {
    !text.is_ascii() && text.contains(is_open_mark)
}

/// Unknown text that was made from `sources`, and so may hold what they hold.
pub fn derived<'a>(sources: impl IntoIterator<Item = &'a str>) -> String {
    let mut text = String::from(ANY);
    for source in sources.into_iter().filter(|source| !source.is_ascii()) {
        for mark in source.chars().filter(|c| is_secret(*c) || matches!(*c, DOWNLOAD | PROCESSES)) {
            if !text.contains(mark) {
                text.push(mark);
            }
        }
    }
    text
}

/// The text for people, with `…` for each unknown stretch.
pub fn shown(text: &str) -> Cow<'_, str> {
    if is_known(text) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        if !is_mark(c) {
            shown.push(c);
        } else if !shown.ends_with('…') {
            shown.push('…');
        }
    }
    shown.into()
}

pub fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}
