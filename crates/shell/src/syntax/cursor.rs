//! The parser's position and budgets. Line continuations vanish here, as they do in Bash's reader.

use super::redirects::PendingDocument;
use super::{MAX_BYTES, MAX_DEPTH, MAX_NODES, Parsed, Problem, Span, SyntaxError};

/// How often, on average, each byte may be read. Only `((` and embedded text are read twice.
const READS_PER_BYTE: usize = 16;

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    pub pending: Vec<PendingDocument>,
    pub in_substitution: bool,
    /// Where this text lies in the outermost one.
    window: Span,
    depth: usize,
    nodes: usize,
    rereads_left: usize,
}

pub(super) fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, depth: usize) -> Parsed<Self> {
        if text.len() > MAX_BYTES {
            return Err(SyntaxError { problem: Problem::TooLong, offset: 0 });
        }
        if let Some(offset) = text.find('\0') {
            return Err(SyntaxError { problem: Problem::Nul, offset });
        }
        Ok(Self {
            text,
            at: 0,
            pending: Vec::new(),
            in_substitution: false,
            window: Span { start: 0, end: text.len() },
            depth,
            nodes: 0,
            rereads_left: READS_PER_BYTE * text.len() + 4096,
        })
    }

    /// Parses `text`, which was cut from `start..self.at`, under the same budgets.
    pub fn embedded<T>(
        &mut self,
        text: &str,
        start: usize,
        parse: impl FnOnce(&mut Parser) -> Parsed<T>,
    ) -> Parsed<T> {
        self.reread(text.len())?;
        let mut inner = Parser {
            text,
            at: 0,
            pending: Vec::new(),
            in_substitution: false,
            window: self.span_from(start),
            ..*self
        };
        let result = inner.nested(parse);
        (self.nodes, self.rereads_left) = (inner.nodes, inner.rereads_left);
        result
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_DEPTH {
            return self.fail(Problem::TooDeep);
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    pub fn count_node(&mut self) -> Parsed<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES { self.fail(Problem::TooManyNodes) } else { Ok(()) }
    }

    /// Goes back to `position`. Paying for it keeps the total time linear.
    pub fn rewind(&mut self, position: usize) -> Parsed<()> {
        self.reread(self.at.saturating_sub(position))?;
        self.at = position;
        Ok(())
    }

    fn reread(&mut self, bytes: usize) -> Parsed<()> {
        let Some(left) = self.rereads_left.checked_sub(bytes) else {
            return self.fail(Problem::TooManySteps);
        };
        self.rereads_left = left;
        Ok(())
    }

    pub fn span_from(&self, start: usize) -> Span {
        let place = |offset: usize| (self.window.start + offset).min(self.window.end);
        Span { start: place(start), end: place(self.at) }
    }

    pub fn fail<T>(&self, problem: Problem) -> Parsed<T> {
        self.fail_at(self.at, problem)
    }

    pub fn fail_at<T>(&self, position: usize, problem: Problem) -> Parsed<T> {
        Err(SyntaxError { problem, offset: self.span_from(position).start })
    }

    /// Fails on whatever comes next, or for want of `wanted` at the end of the text.
    pub fn unexpected<T>(&self, wanted: &'static str) -> Parsed<T> {
        let rest = self.rest();
        let length = rest.bytes().position(ends_word).unwrap_or(rest.len()).max(1);
        match rest.get(..length) {
            None | Some("\n") => self.fail(Problem::Expected(wanted)),
            Some(token) => self.fail(Problem::Unexpected(token.chars().take(20).collect())),
        }
    }

    pub fn rest(&self) -> &'a str {
        self.text.get(self.at..).unwrap_or_default()
    }

    pub fn since(&self, start: usize) -> &'a str {
        self.text.get(start..self.at).unwrap_or_default()
    }

    fn byte(&self, position: usize) -> Option<u8> {
        self.text.as_bytes().get(position).copied()
    }

    fn past_continuations(&self, mut position: usize) -> usize {
        while self.byte(position) == Some(b'\\') && self.byte(position + 1) == Some(b'\n') {
            position += 2;
        }
        position
    }

    pub fn peek(&mut self) -> Option<u8> {
        self.at = self.past_continuations(self.at);
        self.byte(self.at)
    }

    /// Takes the next character, even if it starts a line continuation.
    pub fn take_char(&mut self) -> Option<char> {
        let next = self.rest().chars().next()?;
        self.at += next.len_utf8();
        Some(next)
    }

    /// Takes the bytes that `accept` passes, joined across line continuations.
    pub fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> String {
        let mut taken = String::new();
        while self.peek().is_some_and(&accept) {
            let start = self.at;
            self.at += self.rest().bytes().take_while(|&byte| accept(byte)).count();
            taken.push_str(self.since(start));
        }
        taken
    }

    fn end_of(&mut self, token: &str) -> Option<usize> {
        self.peek()?;
        token.bytes().try_fold(self.at, |position, wanted| {
            let position = self.past_continuations(position);
            (self.byte(position) == Some(wanted)).then_some(position + 1)
        })
    }

    pub fn sees(&mut self, token: &str) -> bool {
        self.end_of(token).is_some()
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.end_of(token).map(|end| self.at = end).is_some()
    }

    fn end_of_keyword(&mut self, keyword: &str) -> Option<usize> {
        let end = self.end_of(keyword)?;
        let end = self.past_continuations(end);
        let opens_process = matches!(self.byte(end), Some(b'<' | b'>'))
            && self.byte(self.past_continuations(end + 1)) == Some(b'(');
        (self.byte(end).is_none_or(ends_word) && !opens_process).then_some(end)
    }

    pub fn sees_keyword(&mut self, keyword: &str) -> bool {
        self.end_of_keyword(keyword).is_some()
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.end_of_keyword(keyword).map(|end| self.at = end).is_some()
    }

    /// Skips spaces, tabs and a comment.
    pub fn skip_blanks(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\t')) {
            self.at += 1;
        }
        if self.peek() == Some(b'#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Skips blanks and newlines, reading the here-documents that each newline starts.
    pub fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_documents()?;
            self.skip_blanks();
        }
        Ok(())
    }
}
