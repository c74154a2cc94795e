//! The names and values of a settings file, found in one pass.
//!
//! No parser of a format is used: a file that is half saved or malformed holds its secrets all the same, and so do
//! its comments.

use std::ops::Range;

use super::Syntax;
use crate::dotenv::{Entry, shell_assignment};
use crate::recognise::{is_local, words};

const BLANKS: [char; 2] = [' ', '\t'];

/// In order, and apart. A string that is given to no name has an empty one.
pub(super) fn entries(text: &str, syntax: Syntax) -> Vec<Entry<'_>> {
    match syntax {
        Syntax::Netrc => netrc(text),
        Syntax::Pgpass => pgpass(text),
        Syntax::Csv => csv(text),
        Syntax::Pairs | Syntax::Code => {
            let is_code = syntax == Syntax::Code || text.starts_with("#!");
            let scanner = Scanner { text, at: 0, is_code, is_in_brackets: false };
            with_separate_names(scanner.entries())
        }
    }
}

fn entry<'a>(text: &'a str, name: &'a str, span: Range<usize>, quote: Option<char>) -> Entry<'a> {
    Entry { name, raw: text.get(span.clone()).unwrap_or_default(), span, quote }
}

fn netrc(text: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    let mut name = "";
    let mut end = 0;
    for (at, word) in words(text, |c| !c.is_whitespace()) {
        if at >= end && name.eq_ignore_ascii_case("password") {
            let value = string(text, at).unwrap_or(entry(text, "", at..at + word.len(), None));
            end = value.span.end;
            entries.push(Entry { name, ..value });
            name = "";
        } else {
            name = word;
        }
    }
    entries
}

/// Each line is `host:port:database:user:password`.
fn pgpass(text: &str) -> Vec<Entry<'_>> {
    let lines = words(text, |c| c != '\n' && c != '\r');
    let passwords = lines.filter_map(|(at, line)| {
        let end = at + line.len();
        Some(entry(text, "password", end - line.splitn(5, ':').nth(4)?.len()..end, None))
    });
    passwords.collect()
}

/// Each cell has the name of its column.
fn csv(text: &str) -> Vec<Entry<'_>> {
    let mut rows = words(text, |c| c != '\n' && c != '\r').map(|(at, row)| cells(text, at, row));
    let header = rows.next().unwrap_or_default();
    let cells = rows.flat_map(|row| row.into_iter().zip(&header));
    let named = cells.map(|(cell, column)| Entry { name: column.raw, ..cell });
    named.filter(|cell| !cell.raw.is_empty()).collect()
}

/// The cells of the row that is at `at`.
fn cells<'a>(text: &'a str, mut at: usize, row: &str) -> Vec<Entry<'a>> {
    let mut is_quoted = false;
    let ends_cell = move |c: char| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };
    let mut cells = Vec::new();
    for cell in row.split(ends_cell) {
        cells.push(match cell.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            Some(inner) => entry(text, "", at + 1..at + 1 + inner.len(), Some('"')),
            None => entry(text, "", at..at + cell.len(), None),
        });
        at += cell.len() + 1;
    }
    cells
}

/// Joins the two entries of `<add key="A" value="b"/>` and of `{name: A, value: b}`.
fn with_separate_names(entries: Vec<Entry<'_>>) -> Vec<Entry<'_>> {
    let is_one_of = |entry: &Entry, names: [&str; 2]| {
        names.iter().any(|name| entry.name.eq_ignore_ascii_case(name))
    };
    let mut joined: Vec<Entry> = Vec::with_capacity(entries.len());
    let mut follows_pair = false;
    for mut entry in entries {
        // A pair with a domain is a cookie, as a browser's saved login has them.
        if std::mem::take(&mut follows_pair)
            && entry.name == "domain"
            && !is_local(entry.raw)
            && let Some(cookie) = joined.last_mut()
        {
            cookie.name = "cookie token";
        }
        if is_one_of(&entry, ["value", "string"])
            && let Some(name) = joined.pop_if(|last| is_one_of(last, ["name", "key"]))
        {
            entry.name = name.raw;
            follows_pair = true;
        }
        joined.push(entry);
    }
    joined
}

/// The string whose quote opens at `at`. Only one in triple quotes can go past its line.
fn string(text: &str, at: usize) -> Option<Entry<'_>> {
    let rest = text.get(at..)?;
    let quote = rest.chars().next().filter(|c| "\"'".contains(*c))?;
    let triple = if quote == '"' { "\"\"\"" } else { "'''" };
    if let Some(length) = rest.strip_prefix(triple).and_then(|inner| inner.find(triple)) {
        return Some(entry(text, "", at + 3..at + 3 + length, Some(quote)));
    }
    let mut inner = rest.char_indices().skip(1).peekable();
    while let Some((offset, c)) = inner.next() {
        match c {
            '\n' => return None,
            '\\' if quote == '"' => drop(inner.next()),
            // YAML doubles a single quote to escape it.
            '\'' if quote == '\'' && inner.next_if(|(_, next)| *next == '\'').is_some() => {}
            _ if c == quote => return Some(entry(text, "", at + 1..at + offset, Some(quote))),
            _ => {}
        }
    }
    None
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    is_code: bool,
    /// Whether this line has opened a list or a table, in which a comma ends a value.
    is_in_brackets: bool,
}

impl<'a> Scanner<'a> {
    fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn before(&self) -> &'a str {
        self.text.get(..self.at).unwrap_or_default()
    }

    /// Goes on to where only this end of the text is left.
    fn skip_to(&mut self, rest: &str) {
        self.at = self.text.len() - rest.len();
    }

    fn entries(mut self) -> Vec<Entry<'a>> {
        let mut entries = Vec::new();
        while let Some(c) = self.rest().chars().next() {
            let start = self.at;
            match c {
                '\n' | '\r' => self.is_in_brackets = false,
                '{' | '[' => self.is_in_brackets = true,
                '\\' if self.rest().starts_with("\\\"") => self.at += 2,
                // After a letter it is an apostrophe.
                '"' | '\'' if !self.before().ends_with(char::is_alphanumeric) => {
                    entries.extend(self.after_quote());
                }
                _ if is_in_name(c) => entries.extend(self.after_word()),
                _ => {}
            }
            if self.at == start {
                self.at += c.len_utf8();
            }
        }
        entries
    }

    fn string(&mut self) -> Option<Entry<'a>> {
        let string = string(self.text, self.at)?;
        self.at = string.span.end + (string.span.start - self.at);
        Some(string)
    }

    fn after_quote(&mut self) -> Option<Entry<'a>> {
        let is_first_argument = self.before().trim_end_matches(BLANKS).ends_with('(');
        let string = self.string()?;
        let name = string.raw;
        let rest = self.rest().trim_start_matches(BLANKS);
        // `define('NAME', 'value')`, and `["--token", "value"]`.
        if let Some(next) = rest.strip_prefix(',').map(str::trim_start)
            && (is_first_argument || (name.starts_with("--") && !name.contains(['=', ' '])))
            && next.starts_with(['"', '\''])
            && !next.get(1..).is_some_and(|value| value.starts_with("--"))
        {
            self.skip_to(next);
            return Some(Entry { name, ..self.string()? });
        }
        let rest = rest.strip_prefix(']').unwrap_or(rest).trim_start_matches(BLANKS);
        match rest.strip_prefix(':').or_else(|| after_equals(rest)) {
            Some(value) if !name.contains("://") => {
                self.is_in_brackets |= rest.starts_with(':');
                self.value(name, value)
            }
            _ => Some(string),
        }
    }

    fn after_word(&mut self) -> Option<Entry<'a>> {
        let before = self.before();
        let start = self.at;
        let line = self.rest();
        self.skip_to(line.trim_start_matches(is_in_name));
        let name = self.text.get(start..self.at)?;
        let rest = self.rest().trim_start_matches(BLANKS);

        if let Some(content) = rest.strip_prefix('>').filter(|_| before.ends_with('<')) {
            return self.element(name, content);
        }
        if let Some(value) = after_equals(rest) {
            return self.value(name, value);
        }
        if let Some(value) = rest.strip_prefix(':') {
            return self.value(name, Some(value).filter(|it| it.starts_with([' ', '\t', '"']))?);
        }
        let indented = before.trim_end_matches([' ', '\t', '\u{feff}']);
        if !indented.is_empty() && !indented.ends_with(['\n', '\r']) {
            return None;
        }
        if let Some((name, value)) = shell_assignment(line) {
            self.skip_to(value);
            return self.string().map(|it| Entry { name, ..it }).or_else(|| self.bare(name));
        }
        // `requirepass value`, as servers' files have it.
        let value = rest.split(['\n', '\r']).next()?.trim_end();
        let is_one_word = !value.contains([' ', '\t', '=', ':']);
        if is_one_word && self.rest().starts_with(BLANKS) { self.value(name, rest) } else { None }
    }

    fn element(&mut self, name: &'a str, content: &'a str) -> Option<Entry<'a>> {
        let content = content.trim_start();
        let content = content.strip_prefix("<![CDATA[").unwrap_or(content);
        let value = content.split('<').next()?.trim_end().trim_end_matches("]]>");
        self.skip_to(content);
        self.take(name, value.len())
    }

    /// The value that `rest`, an end of the text, starts with.
    fn value(&mut self, name: &'a str, rest: &'a str) -> Option<Entry<'a>> {
        let is_variable = rest.starts_with(|c: char| !c.is_whitespace())
            && self.rest().starts_with('=')
            && !name.contains(char::is_lowercase);
        self.skip_to(rest.trim_start_matches(BLANKS));
        if let Some(string) = self.string() {
            return Some(Entry { name, ..string });
        }
        if self.rest().starts_with(['{', '[', '(', '#']) || (self.is_code && !is_variable) {
            return None;
        }
        // A YAML block, whose first line is all that a secret has.
        if let Some(block) = self.rest().strip_prefix(['|', '>'])
            && block.trim_start_matches(['-', '+']).starts_with(['\n', '\r'])
        {
            self.skip_to(block.trim_start_matches(['-', '+']).trim_start());
        }
        self.bare(name)
    }

    fn bare(&mut self, name: &'a str) -> Option<Entry<'a>> {
        let rest = self.rest();
        let ends_value = |(at, c): &(usize, char)| match c {
            '\n' | '\r' => true,
            ',' | '}' | ']' => self.is_in_brackets,
            ' ' | '\t' | ';' if self.is_code => true,
            '#' | ';' => rest.get(..*at).is_some_and(|before| before.ends_with(BLANKS)),
            _ => false,
        };
        let end = rest.char_indices().find(ends_value).map_or(rest.len(), |(at, _)| at);
        self.take(name, rest.get(..end)?.trim_end().len())
    }

    fn take(&mut self, name: &'a str, length: usize) -> Option<Entry<'a>> {
        let start = self.at;
        self.at += length;
        (length > 0).then(|| entry(self.text, name, start..self.at, None))
    }
}

fn after_equals(text: &str) -> Option<&str> {
    let value = ["=>", ":=", "="].iter().find_map(|sign| text.strip_prefix(sign))?;
    (!value.starts_with('=')).then_some(value)
}
