//! Words and quoting.

use super::cursor::{Parser, ends_word};
use super::{Parsed, Part, Problem, Word, is_name};

pub(super) fn push_text(parts: &mut Vec<Part>, text: &str, quoted: bool) {
    match (parts.last_mut(), quoted) {
        (Some(Part::Bare(last)), false) | (Some(Part::Quoted(last)), true) => last.push_str(text),
        (_, false) => parts.push(Part::Bare(text.into())),
        (_, true) => parts.push(Part::Quoted(text.into())),
    }
}

/// Whether `parts` spell `name=` or `name+=`, so that a parenthesis opens an array.
fn awaits_array(parts: &[Part]) -> bool {
    let [Part::Bare(text)] = parts else { return false };
    text.strip_suffix('=').is_some_and(|name| is_name(name.strip_suffix('+').unwrap_or(name)))
}

impl Parser<'_> {
    pub fn at_process(&mut self) -> bool {
        self.sees("<(") || self.sees(">(")
    }

    pub fn at_word(&mut self) -> bool {
        self.peek().is_some_and(|byte| !ends_word(byte)) || self.at_process()
    }

    pub fn at_regex(&mut self) -> bool {
        self.at_word() || matches!(self.peek(), Some(b'(' | b'|'))
    }

    pub fn required_word(&mut self, wanted: &'static str) -> Parsed<Word> {
        self.skip_blanks();
        if self.at_word() { self.word() } else { self.unexpected(wanted) }
    }

    pub fn word(&mut self) -> Parsed<Word> {
        self.finish_word(self.at, Vec::new())
    }

    /// Finishes a word like `a[x y]`, which looked like an assignment and is none.
    pub fn word_after_subscript(
        &mut self,
        start: usize,
        name: String,
        subscript: Vec<Part>,
    ) -> Parsed<Word> {
        let mut parts = vec![Part::Bare(name + "[")];
        parts.extend(subscript);
        parts.push(Part::Bare("]".into()));
        self.finish_word(start, parts)
    }

    pub fn assigned_value(&mut self) -> Parsed<Word> {
        let start = self.at;
        let parts = if self.eat("(") { vec![self.nested(Self::array)?] } else { Vec::new() };
        self.finish_word(start, parts)
    }

    fn finish_word(&mut self, start: usize, mut parts: Vec<Part>) -> Parsed<Word> {
        self.count_node()?;
        loop {
            if self.at_word() {
                self.piece(&mut parts)?;
            } else if !self.sees("(") {
                break;
            } else if awaits_array(&parts) {
                self.eat("(");
                parts.push(self.nested(Self::array)?);
            } else if self.at_extended_pattern(&parts) {
                self.group(&mut parts)?;
            } else {
                break;
            }
        }
        Ok(Word { parts, span: self.span_from(start) })
    }

    fn at_extended_pattern(&mut self, parts: &[Part]) -> bool {
        let after_operator = matches!(parts.last(), Some(Part::Bare(text))
            if text.ends_with(['?', '*', '+', '@', '!']));
        // `name+ ()` with empty parentheses defines a function.
        after_operator && !self.rest().trim_start_matches(['(', ' ', '\t']).starts_with(')')
    }

    /// The right side of `=~`, where `|` and parentheses belong to the word.
    pub fn regex(&mut self) -> Parsed<Word> {
        let start = self.at;
        let mut parts = Vec::new();
        while self.at_regex() {
            if self.sees("(") { self.group(&mut parts)? } else { self.piece(&mut parts)? }
        }
        Ok(Word { parts, span: self.span_from(start) })
    }

    /// Balanced parentheses inside a pattern, within which nothing ends the word.
    fn group(&mut self, parts: &mut Vec<Part>) -> Parsed<()> {
        let start = self.at;
        let mut open = 0_usize;
        loop {
            match self.peek() {
                None => return self.fail_at(start, Problem::Unclosed("`(`")),
                Some(b'(') => open += 1,
                Some(b')') => open -= 1,
                Some(_) => {}
            }
            self.piece(parts)?;
            if open == 0 {
                return Ok(());
            }
        }
    }

    fn array(&mut self) -> Parsed<Part> {
        if !self.pending.is_empty() {
            return self.fail(Problem::Ambiguous("an array after `<<`"));
        }
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            let start = self.at;
            if self.eat(")") {
                return Ok(Part::Array(words));
            } else if self.eat("[") {
                let subscript = self.arithmetic(super::expansions::Closer::Bracket)?;
                words.push(self.word_after_subscript(start, String::new(), subscript)?);
            } else {
                words.push(self.required_word("`)`")?);
            }
        }
    }

    /// Takes one piece of unquoted text: a quotation, an expansion, or plain characters.
    pub fn piece(&mut self, parts: &mut Vec<Part>) -> Parsed<()> {
        match self.peek() {
            Some(b'\\') => {
                self.at += 1;
                let escaped = self.take_char().unwrap_or('\\');
                push_text(parts, escaped.encode_utf8(&mut [0; 4]), true);
            }
            Some(b'\'') => push_text(parts, self.single_quoted()?, true),
            Some(b'"') => self.double_quoted(parts)?,
            Some(b'$') => self.dollar(parts, false)?,
            Some(b'`') => parts.push(self.backticks(false, false)?),
            Some(b'<' | b'>') if self.eat("<(") || self.eat(">(") => {
                parts.push(Part::Process(self.substitution()?));
            }
            _ => self.plain(parts, false),
        }
        Ok(())
    }

    /// Takes one character, and those after it that are special nowhere.
    pub fn plain(&mut self, parts: &mut Vec<Part>, quoted: bool) {
        let start = self.at;
        if self.take_char().is_some_and(|first| !matches!(first, '(' | ')')) {
            let special = |byte| ends_word(byte) || b"\\'\"$`[]{}".contains(&byte);
            self.at += self.rest().bytes().take_while(|&byte| !special(byte)).count();
        }
        push_text(parts, self.since(start), quoted);
    }

    pub fn double_quoted(&mut self, parts: &mut Vec<Part>) -> Parsed<()> {
        let start = self.at;
        self.eat("\"");
        if self.sees("\"") {
            push_text(parts, "", true);
        }
        while !self.eat("\"") {
            if self.peek().is_none() {
                return self.fail_at(start, Problem::Unclosed("the double quote"));
            }
            self.quoted_piece(parts, true)?;
        }
        Ok(())
    }

    /// The whole text, read as the body of an unquoted here-document.
    pub fn expansions(&mut self) -> Parsed<Vec<Part>> {
        let mut parts = Vec::new();
        while self.peek().is_some() {
            self.quoted_piece(&mut parts, false)?;
        }
        Ok(parts)
    }

    /// Takes one piece of text in which only `$`, backticks and some backslashes are live.
    pub fn quoted_piece(&mut self, parts: &mut Vec<Part>, in_quotes: bool) -> Parsed<()> {
        match self.peek() {
            Some(b'\\') => {
                self.at += 1;
                let escaped = self.take_char();
                if !(matches!(escaped, Some('$' | '`' | '\\')) || in_quotes && escaped == Some('"'))
                {
                    push_text(parts, "\\", true);
                }
                if let Some(escaped) = escaped {
                    push_text(parts, escaped.encode_utf8(&mut [0; 4]), true);
                }
            }
            Some(b'$') => self.dollar(parts, true)?,
            Some(b'`') => parts.push(self.backticks(true, in_quotes)?),
            _ => self.plain(parts, true),
        }
        Ok(())
    }
}

impl<'a> Parser<'a> {
    pub fn single_quoted(&mut self) -> Parsed<&'a str> {
        let inside = self.rest().get(1..).and_then(|rest| rest.split_once('\''));
        let Some((text, _)) = inside else {
            return self.fail(Problem::Unclosed("the single quote"));
        };
        self.at += text.len() + 2;
        Ok(text)
    }
}
