//! `.env` files, as people write them.

use std::ops::Range;

use zeroize::Zeroizing;

use crate::files::has_foreign_bytes;
use crate::recognise::words;

/// Whether a file of this name holds `NAME=value` lines, often with credentials among them.
pub fn is_dotenv(file_name: &[u8]) -> bool {
    let is_env = |part: &[u8; 4]| part.eq_ignore_ascii_case(b".env");
    matches!(
        file_name,
        b".envrc" | b".flaskenv" | b".dev.vars" | b".npmrc" | b".pypirc" | b".secrets"
    ) || file_name.last_chunk().is_some_and(is_env)
        || matches!(file_name.split_first_chunk(), Some((start, [b'.' | b'-' | b'_' | b'~', ..])) if is_env(start))
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("line {0} is not NAME=value")]
    NotAnAssignment(usize),
    #[error("the quote that opens on line {0} is never closed")]
    OpenQuote(usize),
    #[error("the value on line {0} is not UTF-8; save the file as that")]
    Encoding(usize),
}

/// One `NAME=value`.
pub struct Entry<'a> {
    pub name: &'a str,
    /// The value as written, between its quotes.
    pub raw: &'a str,
    /// Where `raw` is in the file.
    pub span: Range<usize>,
    pub(crate) quote: Option<char>,
}

impl Entry<'_> {
    /// The value, with its escapes read. References to other variables are left as they are.
    pub fn value(&self) -> Zeroizing<String> {
        let mut value = Zeroizing::new(String::with_capacity(self.raw.len()));
        let mut rest = self.raw.chars().filter(|&c| c != '\r').peekable();
        while let Some(c) = rest.next() {
            let escapes = match self.quote {
                Some('"') if c == '\\' => "nrt\"\\$",
                Some('\'') if c == '\\' => "'",
                _ => "",
            };
            value.push(match rest.next_if(|&next| escapes.contains(next)) {
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some(escaped) => escaped,
                None => c,
            });
        }
        value
    }
}

/// The assignments of a file, in order.
pub fn parse(text: &str) -> Result<Vec<Entry<'_>>, Malformed> {
    let (entries, faults) = read(text);
    faults.into_iter().next().map_or(Ok(entries), Err)
}

/// The file with new values for some of its entries, which must be in order.
pub fn rewrite(text: &str, changes: &[(&Entry, String)]) -> String {
    let spans: Vec<_> = changes.iter().map(|(entry, _)| entry.span.clone()).collect();
    let new =
        |index: usize, _: &str| changes.get(index).map(|(_, new)| new.clone()).unwrap_or_default();
    crate::recognise::replace(text, &spans, new)
}

/// All the assignments that can be read, in order, with those that are commented out.
pub(crate) fn entries_with_comments(text: &str) -> Vec<Entry<'_>> {
    let (mut entries, _) = read(text);
    let mut commented = Vec::new();
    for (from, gap) in gaps(text, &entries) {
        for (at, line) in words(gap, |c| c != '\n' && c != '\r') {
            let comment =
                line.split_once('#').map_or("", |(_, it)| it.trim_start_matches(['#', ' ', '\t']));
            let offset = from + at + line.len() - comment.len();
            commented.extend(assignment(comment, offset).map(unquoted));
        }
    }
    entries.extend(commented);
    entries.sort_by_key(|entry| entry.span.start);
    entries
}

/// The text between the values, with its offsets.
pub(crate) fn gaps<'a>(text: &'a str, entries: &[Entry]) -> impl Iterator<Item = (usize, &'a str)> {
    let ends = entries.iter().map(|entry| entry.span.end);
    let starts = entries.iter().map(|entry| entry.span.start).chain([text.len()]);
    let spans = std::iter::once(0).chain(ends).zip(starts);
    spans.map(|(from, to)| (from, text.get(from..to).unwrap_or_default()))
}

fn unquoted(entry: Entry) -> Entry {
    match entry.raw.strip_prefix(['"', '\'']).and_then(|raw| raw.strip_suffix(['"', '\''])) {
        Some(raw) => {
            let span = entry.span.start + 1..entry.span.end - 1;
            Entry { raw, span, quote: entry.raw.chars().next(), ..entry }
        }
        None => entry,
    }
}

/// The name in fish's `set -x NAME value` or csh's `setenv NAME value`, and the text from the value on.
pub(crate) fn shell_assignment(text: &str) -> Option<(&str, &str)> {
    let mut rest = text.strip_prefix("setenv ").or_else(|| text.strip_prefix("set "))?;
    loop {
        let word = rest.trim_start_matches([' ', '\t']);
        rest = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-".contains(c));
        let name = word.strip_suffix(rest).filter(|_| rest.starts_with([' ', '\t']))?;
        if !name.starts_with('-') {
            return Some((name, rest.trim_start_matches([' ', '\t'])));
        }
    }
}

/// Reads on past faults, since a mask must cover what it can.
fn read(text: &str) -> (Vec<Entry<'_>>, Vec<Malformed>) {
    let mut entries = Vec::new();
    let mut faults = Vec::new();
    let mut at = 0;
    let mut number = 1;
    // Once a kind of quote is seen to stay open, looking again would only cost time.
    let mut unclosed = std::collections::BTreeSet::new();
    while let Some(rest) = text.get(at..).filter(|rest| !rest.is_empty()) {
        let line = first_line(rest);
        let content = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let mut end = at + line.len();
        if content.is_empty() || content.starts_with('#') {
        } else if let Some(mut entry) = assignment(content, end - content.len()) {
            if let Some(quote) = entry.raw.chars().next().filter(|c| "\"'`".contains(*c)) {
                let start = entry.span.start + 1;
                let after = text.get(start..).filter(|_| !unclosed.contains(&quote));
                if let Some(raw) = after.and_then(|after| quoted(after, quote)) {
                    entry =
                        Entry { raw, span: start..start + raw.len(), quote: Some(quote), ..entry };
                    let tail = text.get(entry.span.end..).unwrap_or_default();
                    end = entry.span.end + first_line(tail).len();
                    number += raw.matches('\n').count();
                } else {
                    unclosed.insert(quote);
                    faults.push(Malformed::OpenQuote(number));
                }
            }
            if has_foreign_bytes(entry.raw) {
                faults.push(Malformed::Encoding(number));
            }
            entries.push(entry);
        } else if !content.starts_with("export ") {
            faults.push(Malformed::NotAnAssignment(number));
        }
        at = end + if text.get(end..).is_some_and(|rest| rest.starts_with("\r\n")) { 2 } else { 1 };
        number += 1;
    }
    (entries, faults)
}

fn first_line(text: &str) -> &str {
    text.split(['\n', '\r']).next().unwrap_or_default()
}

/// Reads one line, which begins at `offset` in its file, as if its value had no quotes.
fn assignment(line: &str, offset: usize) -> Option<Entry<'_>> {
    let exported = ["export", "declare -x", "set"].iter().find_map(|it| line.strip_prefix(it));
    let exported = exported.filter(|rest| rest.starts_with([' ', '\t']));
    let statement = exported.filter(|rest| !rest.trim_start().starts_with('=')).unwrap_or(line);
    let split_at = |separator| {
        let (name, value) = statement.split_once(separator)?;
        let name = name.trim();
        (!name.is_empty() && !name.contains(char::is_whitespace)).then_some((name, value))
    };
    let (name, value) =
        shell_assignment(line).or_else(|| split_at("=")).or_else(|| split_at(": "))?;
    // A `#` begins a comment only after white space.
    let comment = value
        .match_indices('#')
        .map(|(at, _)| at)
        .find(|&at| value.get(..at).is_some_and(|before| before.ends_with([' ', '\t'])));
    let start = offset + line.len() - value.trim_start().len();
    let raw = value.get(..comment.unwrap_or(value.len()))?.trim();
    Some(Entry { name, raw, span: start..start + raw.len(), quote: None })
}

/// The text up to the closing quote.
fn quoted(text: &str, quote: char) -> Option<&str> {
    let mut escaped = false;
    for (at, c) in text.char_indices() {
        if c == quote {
            let tail = text.get(at + 1..)?.trim_start_matches([' ', '\t']);
            let ends_line = tail.is_empty() || tail.starts_with(['\n', '\r', '#', ';']);
            // `'C:\dir\'` ends at its last quote, and `"{"a":1}"` does too.
            if ends_line && (!escaped || quote != '"') {
                return text.get(..at);
            }
        }
        escaped = c == '\\' && !escaped;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<String> {
        parse(text)
            .unwrap()
            .iter()
            .map(|entry| format!("{}={}", entry.name, *entry.value()))
            .collect()
    }

    #[test]
    fn reads_files_as_people_write_them() {
        let text = "\u{feff}# note\n\nA=1\nexport B = two words # why\n  C='a \"b\" #c' # why\n\
                    D=\"x\\ny\\\"\"\nE=\"one\ntwo\"\nF=\nG=a#b\nH= # nothing\nI: yaml\nJ=\"{\"a\":1}\"\n\
                    K='C:\\dir\\'\nexport A\nexport=1\nL=`it's`\nset -gx M 'a=b'";
        let wanted = [
            "A=1",
            "B=two words",
            "C=a \"b\" #c",
            "D=x\ny\"",
            "E=one\ntwo",
            "F=",
            "G=a#b",
            "H=",
            "I=yaml",
            "J={\"a\":1}",
            "K=C:\\dir\\",
            "export=1",
            "L=it's",
            "M=a=b",
        ];
        assert_eq!(pairs(text), wanted);
        assert_eq!(pairs(&text.replace('\n', "\r\n")), wanted);
    }

    #[test]
    fn names_the_line_of_a_fault() {
        assert_eq!(
            parse("A=\"1\n2\"\r\nwhat is this\n").err(),
            Some(Malformed::NotAnAssignment(3))
        );
        assert_eq!(parse("A=1\nB=\"open\nC=3\n").err(), Some(Malformed::OpenQuote(2)));
    }
}
