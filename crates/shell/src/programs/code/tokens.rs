//! Just enough of Python, JavaScript, Ruby, Perl, PHP and awk to tell names from strings.

use std::iter::Peekable;
use std::str::Chars;

use crate::words::Words;

/// No command can hold this character.
pub const SLOT: char = '\0';
/// Words after which a slash starts a regular expression.
const BEFORE_PATTERNS: Words =
    Words("if unless while until and or not split grep return when m qr");

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    JavaScript,
    /// Ruby, Perl and PHP, in which backticks run a command and parentheses may be left out.
    Scripting,
    Awk,
}

impl Language {
    pub fn of(program: &str) -> Self {
        let is = |names: &[&str]| names.iter().any(|name| program.starts_with(name));
        if program.ends_with("awk") {
            Self::Awk
        } else if is(&["ruby", "perl", "php", "rails", "irb", "artisan"]) {
            Self::Scripting
        } else if is(&["node", "deno", "bun", "ts", "mongo", "zx"]) {
            Self::JavaScript
        } else {
            Self::Python
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Token {
    Name(String),
    Text(String),
    /// A command in backticks.
    Command(String),
    Sign(char),
}

impl Token {
    pub fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }
}

type Source<'a> = Peekable<Chars<'a>>;

pub fn tokens(code: &str, language: Language) -> Vec<Token> {
    use Language::{Awk, JavaScript, Python, Scripting};
    let mut tokens: Vec<Token> = Vec::new();
    let mut source = code.chars().peekable();
    let is_name = |c: &char| c.is_alphanumeric() || matches!(c, '_' | '$');
    while let Some(c) = source.next() {
        let last = tokens.last();
        let prefix = last.and_then(Token::name).unwrap_or_default();
        let follows_value =
            matches!(last, Some(Token::Name(_) | Token::Text(_) | Token::Sign(')' | ']')));
        let token = match (c, language) {
            (' ' | '\t' | '\r', _) => continue,
            ('#', Python | Scripting | Awk) => end_of_line(&mut source),
            ('/', JavaScript) if source.peek() == Some(&'/') => end_of_line(&mut source),
            ('/' | '|' | '!', Scripting) if matches!(prefix, "s" | "tr" | "y") => {
                tokens.extend(substitution(&mut source, c));
                Token::Sign(';')
            }
            ('/', JavaScript | Scripting | Awk)
                if !follows_value || BEFORE_PATTERNS.has(prefix) =>
            {
                pattern(&mut source)
            }
            ('`', Scripting) => Token::Command(quoted(&mut source, c, true)),
            ('(' | '{' | '[', Scripting)
                if prefix == "qx"
                    || tokens.ends_with(&[Token::Sign('%'), Token::Name("x".into())]) =>
            {
                let end = if c == '(' {
                    ')'
                } else if c == '{' {
                    '}'
                } else {
                    ']'
                };
                Token::Command(quoted(&mut source, end, true))
            }
            ('\'' | '"', Python) => {
                let is_prefix = matches!(prefix, "f" | "r" | "b" | "rb" | "rf" | "fr");
                let text = python_string(&mut source, c, is_prefix && prefix.contains('f'));
                tokens.truncate(tokens.len() - usize::from(is_prefix));
                Token::Text(text)
            }
            ('"', Scripting) | ('`', JavaScript) => Token::Text(quoted(&mut source, c, true)),
            ('"', _) | ('\'', JavaScript | Scripting) => Token::Text(quoted(&mut source, c, false)),
            _ if is_name(&c) => {
                let rest = std::iter::from_fn(|| source.next_if(is_name));
                Token::Name(std::iter::once(c).chain(rest).collect())
            }
            _ => Token::Sign(c),
        };
        tokens.push(token);
    }
    tokens
}

fn end_of_line(source: &mut Source) -> Token {
    source.find(|c| *c == '\n');
    Token::Sign('\n')
}

/// Skips a regular expression, which stands as a value with no name.
fn pattern(source: &mut Source) -> Token {
    while let Some(c) = source.next().filter(|c| !matches!(c, '/' | '\n')) {
        source.next_if(|_| c == '\\');
    }
    Token::Name(String::new())
}

/// Skips Perl's `s/…/…/`, and returns the replacement's tokens if the flag `e` makes it code.
fn substitution(source: &mut Source, end: char) -> Vec<Token> {
    quoted(source, end, false);
    let replacement = quoted(source, end, false);
    let mut flags = source.clone().take_while(char::is_ascii_alphabetic).take(8);
    if flags.any(|flag| flag == 'e') { tokens(&replacement, Language::Python) } else { Vec::new() }
}

fn python_string(source: &mut Source, quote: char, interpolates: bool) -> String {
    let two_more = |source: &Source| source.clone().take(2).eq([quote; 2]);
    if !two_more(source) {
        return quoted(source, quote, interpolates);
    }
    source.nth(1);
    let mut text = quoted(source, quote, interpolates);
    while source.peek().is_some() && !two_more(source) {
        text.push(quote);
        text += &quoted(source, quote, interpolates);
    }
    source.nth(1);
    text
}

/// The text up to `end`. Each expression that is put into it stands between two slots.
fn quoted(source: &mut Source, end: char, interpolates: bool) -> String {
    let mut text = String::new();
    while let Some(c) = source.next().filter(|c| *c != end) {
        match c {
            '\\' => text.extend(source.next().map(|c| if c == 'n' { '\n' } else { c })),
            '$' | '#' if interpolates && source.peek() == Some(&'{') => {}
            '{' if interpolates => {
                text.truncate(text.trim_end_matches("$ENV").len());
                text.push(SLOT);
                text.extend(std::iter::from_fn(|| source.next_if(|c| *c != '}' && *c != end)));
                text.push(SLOT);
                source.next_if_eq(&'}');
            }
            _ => text.push(c),
        }
    }
    text
}
