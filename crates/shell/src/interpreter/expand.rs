//! From words to arguments: braces, `~`, substitutions and field splitting. Patterns stay as they are.

use std::borrow::Cow;

use super::braces::{self, Atom};
use super::{CWD, Frame, Interpreter};
use crate::syntax::{self, Chain, Part, Word};
use crate::value::{ANY, Arg, BREAK, NAME, array, base_name};

/// A piece of a word, after its own expansion.
pub(super) enum Piece<'a> {
    Bare(Cow<'a, str>),
    /// Text that stays in one field, except between the elements of an array.
    Whole(Cow<'a, str>),
    /// The unquoted result of an expansion.
    Split(String),
}

impl Piece<'_> {
    fn text(&self) -> &str {
        match self {
            Self::Bare(text) | Self::Whole(text) => text,
            Self::Split(text) => text,
        }
    }
}

impl Interpreter<'_> {
    pub(super) fn expand_words(&mut self, words: &[Word]) -> Vec<Arg> {
        let mut args = Vec::with_capacity(words.len());
        for word in words {
            self.expand_word(word, &mut args);
        }
        args
    }

    pub(super) fn expand_word(&mut self, word: &Word, args: &mut Vec<Arg>) {
        let span = self.place(word.span);
        let mut push = |text| args.push(Arg { text, span });
        let pieces = self.pieces(&word.parts);
        let has =
            |sign| pieces.iter().any(|p| matches!(p, Piece::Bare(text) if text.contains(sign)));
        if !(has("{") && (has(",") || has(".."))) {
            return self.fields(pieces.iter(), &mut push);
        }
        if has("..") {
            self.construct("shell.expansion", word.span);
        }
        let bare = pieces.iter().filter(|piece| matches!(piece, Piece::Bare(_)));
        if !self.spend(16 * bare.map(|piece| piece.text().len()).sum::<usize>()) {
            return;
        }
        let atoms = pieces.iter().enumerate().flat_map(|(index, piece)| match piece {
            Piece::Bare(text) => text.chars().map(Atom::Char).collect(),
            _ => vec![Atom::Piece(index)],
        });
        let atoms: Vec<_> = atoms.collect();
        for atoms in braces::expand(&atoms, |count| self.spend(16 * count)).unwrap_or_default() {
            let runs = atoms.chunk_by(|a, b| matches!((a, b), (Atom::Char(_), Atom::Char(_))));
            let run = |atoms: &[Atom]| match atoms.first() {
                Some(Atom::Piece(index)) => match pieces.get(*index) {
                    Some(Piece::Split(text)) => Piece::Split(text.clone()),
                    other => Piece::Whole(other.map_or("", Piece::text).into()),
                },
                _ => Piece::Bare(atoms.iter().filter_map(Atom::char).collect()),
            };
            if self.has_fuel() {
                self.fields(runs.map(run).collect::<Vec<_>>().iter(), &mut push);
            }
        }
    }

    /// Expands an assignment's value or a here-document, in which nothing is split.
    pub(super) fn expand_unsplit(&mut self, parts: &[Part]) -> String {
        let mut text = String::new();
        for piece in self.pieces(parts) {
            match piece {
                Piece::Bare(bare) if text.is_empty() => text += &self.with_tilde(&bare),
                other => text += other.text(),
            }
        }
        text
    }

    pub(super) fn pieces<'p>(&mut self, parts: &'p [Part]) -> Vec<Piece<'p>> {
        let mut pieces = Vec::with_capacity(parts.len());
        let result = |text: String, quoted| {
            if quoted { Piece::Whole(text.into()) } else { Piece::Split(text) }
        };
        for part in parts {
            let piece = match part {
                Part::Bare(text) => Piece::Bare(text.into()),
                Part::Quoted(text) => Piece::Whole(text.into()),
                Part::Escaped(text) => {
                    self.harm("shell.expansion");
                    Piece::Whole(text.into())
                }
                Part::Parameter { parameter, quoted } => {
                    result(self.deeper(|this| this.parameter(parameter, *quoted)), *quoted)
                }
                Part::Command { body, quoted } => result(self.substitute(body), *quoted),
                Part::Process(body) => {
                    let output = self.substitute(body);
                    Piece::Whole(self.files.pipe_holding(output).into())
                }
                Part::Arithmetic(parts) => {
                    self.deeper(|this| this.arithmetic(parts));
                    Piece::Whole(NAME.to_string().into())
                }
                Part::Array(words) => {
                    Piece::Bare(array(&self.deeper(|this| this.expand_words(words))).into())
                }
            };
            if self.spend(piece.text().len() + 16) {
                pieces.push(piece);
            }
        }
        pieces
    }

    fn substitute(&mut self, body: &[Chain]) -> String {
        self.harm("shell.substitution");
        let outer = std::mem::replace(&mut self.captured, true);
        let mut output = self.subshell(|this| this.list(body));
        self.captured = outer;
        output.truncate(output.trim_end_matches('\n').len());
        output
    }

    fn fields<'p>(
        &mut self,
        pieces: impl Iterator<Item = &'p Piece<'p>>,
        push: &mut impl FnMut(String),
    ) {
        let mut field: Option<String> = None;
        let mut count = 0;
        for piece in pieces {
            if !self.spend(piece.text().len()) {
                return;
            }
            match piece {
                Piece::Bare(text) => {
                    let text = if field.is_none() { self.with_tilde(text) } else { text.clone() };
                    field.get_or_insert_default().push_str(&text);
                }
                Piece::Whole(text) => {
                    let mut elements = text.split(BREAK);
                    field.get_or_insert_default().push_str(elements.next().unwrap_or_default());
                    for element in elements {
                        if let Some(finished) = field.replace(element.into()) {
                            push(finished);
                        }
                        count += 1;
                    }
                }
                Piece::Split(text) => {
                    let separators = self.value_of("IFS");
                    self.spend(text.len() * separators.len());
                    for c in text.chars().take_while(|_| self.has_fuel()) {
                        if c == BREAK || separators.contains(c) {
                            if let Some(finished) = field.take() {
                                push(finished);
                            }
                            count += 1;
                        } else {
                            field.get_or_insert_default().push(c);
                        }
                    }
                }
            }
        }
        self.spend(count * 64);
        if let Some(last) = field {
            push(last);
        }
    }

    /// Expands a `~` that starts the text, or follows its first `=`.
    pub fn with_tilde<'t>(&mut self, text: &'t str) -> Cow<'t, str> {
        let (before, rest) = match text.split_once('~') {
            Some((before, rest)) if before.is_empty() || before.ends_with('=') => (before, rest),
            _ => return text.into(),
        };
        let (user, path) = rest.split_at(rest.find(['/', ':']).unwrap_or(rest.len()));
        let home = self.value_of("HOME");
        let directory = match user {
            "+" => self.value_of(CWD),
            "-" => self.value_of("OLDPWD"),
            _ if user.is_empty() || user == base_name(&home) => home,
            "root" => "/root".into(),
            _ if before.is_empty() && syntax::is_name(user) => format!("/home/{user}"),
            _ => return text.into(),
        };
        format!("{before}{directory}{path}").into()
    }

    pub(super) fn arithmetic(&mut self, parts: &[Part]) {
        self.harm("shell.expansion");
        let expression = self.expand_unsplit(parts);
        self.latent_code(&expression);
    }

    /// Bash expands a subscript again wherever text is read as a number or a variable's name, so
    /// the text `a[$(cmd)]` runs `cmd` although it was quoted.
    pub fn latent_code(&mut self, text: &str) {
        let Some((_, rest)) = text.split_once('[') else { return };
        let subscript = rest.split(']').next().unwrap_or(rest);
        if rest.contains(']') && (subscript.contains("$(") || subscript.contains('`')) {
            self.expand_again(rest);
        }
    }

    /// Expands text that is the result of an expansion, as a prompt is.
    pub(super) fn expand_again(&mut self, text: &str) -> String {
        if !self.spend(text.len() * 16) {
            return String::new();
        }
        let frame = Frame::Within(self.current.span);
        match syntax::parse_expansions(text, self.depth) {
            Ok(parts) => {
                self.deeper(|this| this.in_frame(frame, |this| this.expand_unsplit(&parts)))
            }
            Err(_) => {
                self.harm("code.unseen");
                ANY.into()
            }
        }
    }
}
