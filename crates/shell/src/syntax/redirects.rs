//! Redirections and here-documents.

use std::cell::OnceCell;
use std::rc::Rc;

use super::cursor::Parser;
use super::{Parsed, Part, Problem, Redirect, Target, Word, is_name_byte};

type Build = fn(Word) -> Target;

/// Longer operators come first.
const OPERATORS: [(&str, Build); 10] = [
    ("<<<", Target::HereString),
    ("&>>", Target::Append),
    ("&>", Target::Overwrite),
    (">>", Target::Append),
    (">|", Target::Overwrite),
    (">&", Target::CopyOutput),
    ("<&", Target::CopyInput),
    ("<>", Target::Append),
    (">", Target::Overwrite),
    ("<", Target::Read),
];

/// A here-document whose body starts after the next newline.
pub(super) struct PendingDocument {
    delimiter: String,
    quoted: bool,
    strip_tabs: bool,
    body: Rc<OnceCell<Vec<Part>>>,
}

impl Parser<'_> {
    pub fn redirect(&mut self) -> Parsed<Option<Redirect>> {
        if !matches!(self.peek(), Some(b'<' | b'>' | b'&' | b'{' | b'0'..=b'9')) {
            return Ok(None);
        }
        let start = self.at;
        let descriptor = self.descriptor();
        let target = if self.at_process() || self.at > start && self.sees("&") {
            None
        } else if !self.sees("<<<") && self.eat("<<") {
            Some(self.here_document()?)
        } else if let Some((_, build)) = OPERATORS.iter().find(|(operator, _)| self.eat(operator)) {
            Some(build(self.redirect_word()?))
        } else {
            None
        };
        match target {
            Some(target) => Ok(Some(Redirect { descriptor, target, span: self.span_from(start) })),
            None => self.rewind(start).map(|()| None),
        }
    }

    /// Takes the `2` of `2>` or the `{name}` of `{name}>`.
    fn descriptor(&mut self) -> Option<u32> {
        let start = self.at;
        if !self.eat("{") {
            let number = self.take_while(|byte| byte.is_ascii_digit()).parse::<i32>().ok();
            if number.is_none() {
                self.at = start;
            }
            return number.map(i32::unsigned_abs);
        }
        if super::is_name(&self.take_while(is_name_byte)) && self.eat("}") {
            return Some(u32::MAX);
        }
        self.at = start;
        None
    }

    fn redirect_word(&mut self) -> Parsed<Word> {
        let copies = self.text.get(..self.at).is_some_and(|before| before.ends_with('&'));
        self.skip_blanks();
        let start = self.at;
        // In `<&-cmd` the hyphen is a token by itself.
        if copies && self.eat("-") {
            return Ok(Word { parts: vec![Part::Bare("-".into())], span: self.span_from(start) });
        }
        self.required_word("a file name")
    }

    fn here_document(&mut self) -> Parsed<Target> {
        let strip_tabs = self.eat("-");
        let start = self.at;
        let mut delimiter = String::new();
        let mut quoted = false;
        for part in self.required_word("a here-document delimiter")?.parts {
            quoted |= matches!(part, Part::Quoted(_) | Part::Escaped(_));
            match part {
                Part::Bare(text) | Part::Quoted(text) | Part::Escaped(text) => delimiter += &text,
                Part::Parameter { parameter, .. } if !parameter.braced => {
                    delimiter += &format!("${}", parameter.name);
                }
                _ => return self.fail_at(start, Problem::Ambiguous("this delimiter")),
            }
        }
        // Bash marks its own quoting with these two bytes, and compares the marked text.
        if delimiter.contains(['\x01', '\x7f']) {
            return self.fail_at(start, Problem::Ambiguous("this delimiter"));
        }
        let body = Rc::new(OnceCell::new());
        self.pending.push(PendingDocument { delimiter, quoted, strip_tabs, body: body.clone() });
        Ok(Target::HereDocument(body))
    }

    pub fn read_documents(&mut self) -> Parsed<()> {
        for document in std::mem::take(&mut self.pending) {
            let start = self.at;
            let text = self.document_text(&document)?;
            let parts = if document.quoted {
                vec![Part::Quoted(text)]
            } else {
                self.embedded(&text, start, |parser| parser.expansions())?
            };
            document.body.get_or_init(|| parts);
        }
        Ok(())
    }

    fn document_text(&mut self, document: &PendingDocument) -> Parsed<String> {
        let mut text = String::new();
        while !self.rest().is_empty() {
            let start = self.at;
            let whole = self.document_line(document.quoted);
            let line = if document.strip_tabs { whole.trim_start_matches('\t') } else { &whole };
            if line == document.delimiter || whole == document.delimiter {
                break;
            }
            // Inside `$(…)`, Bash also stops at `EOF)` and reads the rest of that line as code.
            if self.in_substitution
                && let Some(rest) = line.strip_prefix(&document.delimiter)
                && rest.contains(')')
            {
                if self.since(start).contains("\\\n") || !rest.trim_start().starts_with(')') {
                    return self.fail_at(start, Problem::Ambiguous("this here-document's end"));
                }
                self.rewind(start + whole.len() - rest.len())?;
                break;
            }
            text.push_str(line);
            text.push('\n');
        }
        Ok(text)
    }

    fn document_line(&mut self, quoted: bool) -> String {
        let mut line = String::new();
        loop {
            let rest = self.rest();
            let (piece, ended) = rest.split_once('\n').map_or((rest, false), |(l, _)| (l, true));
            self.at += piece.len() + usize::from(ended);
            line.push_str(piece);
            let backslashes = piece.bytes().rev().take_while(|&byte| byte == b'\\').count();
            if quoted || !ended || backslashes % 2 == 0 {
                return line;
            }
            line.pop();
        }
    }
}
