//! A recursive-descent parser for Bash, bounded in size, depth and time.
//!
//! It may accept a script that Bash rejects, since nothing runs then. Where it cannot be sure
//! that it reads a script as Bash does, it refuses.

mod commands;
mod compound;
mod cursor;
mod escapes;
mod expansions;
mod redirects;
mod tree;
mod words;

use cursor::Parser;
pub(crate) use escapes::unescape;
pub use tree::*;

pub const MAX_BYTES: usize = 256 * 1024;
pub const MAX_NODES: usize = 20_000;
pub const MAX_DEPTH: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct SyntaxError {
    pub problem: Problem,
    /// The byte at which the problem starts.
    pub offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("the command is longer than {} KiB", MAX_BYTES / 1024)]
    TooLong,
    #[error("the command has more than {MAX_NODES} parts")]
    TooManyNodes,
    #[error("the command is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the command takes too many steps to follow")]
    TooManySteps,
    #[error("the command contains a NUL byte")]
    Nul,
    #[error("{0} is never closed")]
    Unclosed(&'static str),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("unexpected `{0}`")]
    Unexpected(String),
    #[error("{0} can be read in more than one way")]
    Ambiguous(&'static str),
}

impl Problem {
    /// Whether the text is past a limit, rather than malformed.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::TooLong | Self::TooManyNodes | Self::TooDeep | Self::TooManySteps)
    }
}

type Parsed<T> = Result<T, SyntaxError>;

/// Parses a whole script.
pub fn parse(text: &str) -> Parsed<List> {
    parse_at_depth(text, 0)
}

/// Parses a script that was found `depth` levels inside another.
pub(crate) fn parse_at_depth(text: &str, depth: usize) -> Parsed<List> {
    Parser::new(text, depth)?.script()
}

/// Parses text in which only `$` and backticks are live, as in a here-document or a prompt.
pub(crate) fn parse_expansions(text: &str, depth: usize) -> Parsed<Vec<Part>> {
    Parser::new(text, depth)?.expansions()
}

/// Whether `text` can name a variable.
pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.bytes().all(is_name_byte)
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
