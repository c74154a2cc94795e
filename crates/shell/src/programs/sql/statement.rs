//! How much one statement can lose.

use super::tokens::Token::{self, Body, Name, Sign, Value, Word};
use crate::words::{Words, split_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Reads,
    /// Adds to it, or changes rows that are picked by their keys.
    Changes,
    /// Deletes some rows, or changes an unknown number.
    Narrows,
    Destroys,
}

const READING: Words = Words(
    "select show describe desc explain pragma values table with use begin commit rollback set",
);
const DESTROYING: Words = Words(
    "drop truncate delete revoke shutdown kill flush purge reset pg_terminate_backend
    pg_drop_replication_slot superuser program",
);
const VERBS: Words = Words("select insert update delete merge with values create execute");
/// Whatever is nested more deeply goes by its keywords.
const DEEPEST: usize = 16;

pub fn outcome(statement: &[Token]) -> Outcome {
    nested_outcome(statement, 0)
}

fn nested_outcome(statement: &[Token], depth: usize) -> Outcome {
    let words = statement.iter().flat_map(|token| match token {
        Word(word) => vec![(*word).to_owned()],
        Body(body) => split_name(body),
        _ => Vec::new(),
    });
    let words = Vec::from_iter(words);
    // Only where the keywords leave doubt does the structure matter.
    let is_doubtful = words.iter().any(|word| Words("delete update explain").has(word));
    let structured = (is_doubtful && depth < DEEPEST).then(|| by_structure(statement, depth + 1));
    structured.flatten().unwrap_or_else(|| by_keywords(&words))
}

pub fn by_keywords(words: &[String]) -> Outcome {
    let has = |wanted: &str| words.iter().any(|word| word == wanted);
    let Some(first) = words.first().map(String::as_str) else { return Outcome::Reads };
    let is_scratch = |name: &String| {
        ["tmp_", "temp_", "test_"].iter().any(|p| name.starts_with(p)) || name.ends_with("_test")
    };
    match first {
        "explain" if !has("analyze") => Outcome::Reads,
        "show" | "describe" | "desc" => Outcome::Reads,
        "select" if !words.iter().any(|word| word.starts_with("pg_") && DESTROYING.has(word)) => {
            if has("into") || has("setval") || has("nextval") {
                Outcome::Changes
            } else {
                Outcome::Reads
            }
        }
        "create" | "insert" | "comment" if !has("superuser") => Outcome::Changes,
        "drop"
            if !words.iter().any(|w| w.contains("prod"))
                && words.len() <= 5
                && words.last().is_some_and(is_scratch) =>
        {
            Outcome::Changes
        }
        "drop" | "alter" if has("index") || has("default") || has("null") && !has("column") => {
            Outcome::Narrows
        }
        "grant" => Outcome::Narrows,
        "alter" if has("user") || has("role") || has("system") || has("rename") => Outcome::Narrows,
        "set" if has("global") => Outcome::Narrows,
        "update" if has("where") => Outcome::Narrows,
        "update" | "restore" => Outcome::Destroys,
        _ if words.iter().any(|word| DESTROYING.has(word)) => Outcome::Destroys,
        _ if READING.has(first) && !has("insert") && !has("into") && !has("update") => {
            Outcome::Reads
        }
        _ => Outcome::Changes,
    }
}

fn by_structure(statement: &[Token], depth: usize) -> Option<Outcome> {
    let (first, rest) = statement.split_first()?;
    let verb = || rest.split_at_checked(places(rest, VERBS).next()?);
    Some(match first {
        Word("explain") => match verb()? {
            (options, explained)
                if options.iter().any(|it| matches!(it, Word("analyze" | "analyse"))) =>
            {
                nested_outcome(explained, depth)
            }
            _ => Outcome::Reads,
        },
        Word("with") => {
            let (tables, main) = verb()?;
            let queries = places(tables, Words("as materialized"))
                .filter_map(|at| Some(bracketed(tables.get(at + 1..)?)?.0));
            queries.chain([main]).map(|query| nested_outcome(query, depth)).max()?
        }
        Word(verb @ ("update" | "delete")) => {
            let after = places(rest, Words("where")).next().and_then(|at| rest.get(at + 1..));
            let condition =
                *split(after.unwrap_or_default(), Words("returning order limit")).first()?;
            match condition {
                _ if *verb == "update" && picks_by_key(condition) => Outcome::Changes,
                _ if names_column(condition, depth) => Outcome::Narrows,
                _ => Outcome::Destroys,
            }
        }
        Word("alter") if rest.first() == Some(&Word("table")) => {
            // `ON DELETE CASCADE` deletes nothing, but ClickHouse's `ALTER TABLE t DELETE` does.
            let loses = |pair: &[Token]| match pair {
                [Word("on"), _] => false,
                _ => matches!(pair, [_, Word("drop" | "delete" | "update")]),
            };
            if rest.windows(2).any(loses) { Outcome::Destroys } else { Outcome::Changes }
        }
        _ => return None,
    })
}

/// Whether a condition depends on the row at all, unlike `1 = 1`.
fn names_column(condition: &[Token], depth: usize) -> bool {
    let is_column = |token: &Token| match token {
        Word(word) => !Words("true false null not is like in between").has(word),
        other => matches!(other, Name(_)),
    };
    let depends = |part: &[Token]| match bracketed(part) {
        Some((inner, [])) => depth < DEEPEST && names_column(inner, depth + 1),
        _ => part.iter().any(is_column),
    };
    let choices = split(condition, Words("or"));
    choices.into_iter().all(|choice| split(choice, Words("and")).into_iter().any(depends))
}

fn picks_by_key(condition: &[Token]) -> bool {
    let is_key = |part: &[Token]| match part {
        [Word(column) | Name(column), Sign('='), Value]
        | [_, Sign('.'), Word(column) | Name(column), Sign('='), Value] => {
            ["id", "email", "key", "name"].iter().any(|key| column.ends_with(key))
        }
        _ => false,
    };
    places(condition, Words("or xor case")).next().is_none()
        && split(condition, Words("and")).into_iter().any(is_key)
}

/// Each token, with the number of brackets that are open after it.
fn depths<'t>(tokens: &'t [Token]) -> impl Iterator<Item = (&'t Token<'t>, usize)> {
    tokens.iter().scan(0, |open: &mut usize, token| {
        *open = (*open + usize::from(*token == Sign('(')))
            .saturating_sub(usize::from(*token == Sign(')')));
        Some((token, *open))
    })
}

/// Where these words stand outside all brackets.
fn places(tokens: &[Token], words: Words) -> impl Iterator<Item = usize> {
    let is_one = move |(at, (token, open)): (usize, (&Token, usize))| {
        matches!(token, Word(word) if open == 0 && words.has(word)).then_some(at)
    };
    depths(tokens).enumerate().filter_map(is_one)
}

fn split<'t>(tokens: &'t [Token<'t>], words: Words) -> Vec<&'t [Token<'t>]> {
    let mut start = 0;
    let ends = places(tokens, words).chain([tokens.len()]);
    ends.filter_map(|end| tokens.get(std::mem::replace(&mut start, end + 1)..end)).collect()
}

/// What is in the brackets that the tokens start with, and what follows them.
fn bracketed<'t>(tokens: &'t [Token<'t>]) -> Option<(&'t [Token<'t>], &'t [Token<'t>])> {
    let end = depths(tokens).position(|(_, open)| open == 0)?;
    tokens.get(1..end).zip(tokens.get(end + 1..))
}
