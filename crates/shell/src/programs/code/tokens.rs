//! Just enough of Python, JavaScript, Ruby, Perl, PHP and awk to tell names from strings.

use std::iter::Peekable;
use std::str::Chars;

use crate::value::AMBIENT;
use crate::words::Words;

/// Words after which a slash starts a regular expression.
const BEFORE_PATTERNS: Words = Words("if unless while until and or not split grep return when m qr");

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
    let mut tokens: Vec<Token> = Vec::new();
    let mut source = code.chars().peekable();
    let is_name = |c: &char| c.is_alphanumeric() || matches!(c, '_' | '$');
    while let Some(c) = source.next() {
        let last = tokens.last();
        let wants_value =
            !matches!(last, Some(Token::Name(_) | Token::Text(_) | Token::Sign(')' | ']')));
        let prefix = last.and_then(Token::name).unwrap_or_default();
        let wants_value = wants_value || BEFORE_PATTERNS.has(prefix);
        let token = match c {
            ' ' | '\t' | '\r' => continue,
            '#' if language != Language::JavaScript => end_of_line(&mut source),
            '/' if language == Language::JavaScript && source.peek() == Some(&'/') => {
                end_of_line(&mut source)
            }
            '/' | '|' | '!'
                if language == Language::Scripting && matches!(prefix, "s" | "tr" | "y") =>
            {
                quoted(&mut source, c, false);
                let replacement = quoted(&mut source, c, false);
                if source
                    .clone()
                    .take_while(char::is_ascii_alphabetic)
                    .take(8)
                    .any(|flag| flag == 'e')
                {
                    tokens.extend(self::tokens(&replacement.replace(c, " "), Language::Python));
                }
                Token::Sign(';')
            }
            '/' if language != Language::Python && wants_value => {
                source
                    .by_ref()
                    .scan(false, |escaped, c| {
                        let ends = c == '\n' || c == '/' && !*escaped;
                        *escaped = c == '\\' && !*escaped;
                        (!ends).then_some(())
                    })
                    .count();
                Token::Name(String::new())
            }
            '`' if language == Language::Scripting => Token::Command(quoted(&mut source, c, true)),
            '\'' | '"' | '`' if c == '"' || language != Language::Awk => {
                let is_prefix = language == Language::Python
                    && matches!(prefix, "f" | "r" | "b" | "rb" | "rf" | "fr");
                let interpolates = is_prefix && prefix.contains('f')
                    || c == '`'
                    || c == '"' && language == Language::Scripting;
                if is_prefix {
                    tokens.pop();
                }
                Token::Text(string(&mut source, c, interpolates, language))
            }
            _ if is_name(&c) => Token::Name(
                std::iter::once(c).chain(std::iter::from_fn(|| source.next_if(is_name))).collect(),
            ),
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

fn string(source: &mut Source, quote: char, interpolates: bool, language: Language) -> String {
    if language != Language::Python || !source.clone().take(2).eq([quote; 2]) {
        return quoted(source, quote, interpolates);
    }
    source.nth(1);
    let mut text = quoted(source, quote, interpolates);
    while source.peek().is_some() && !source.clone().take(2).eq([quote; 2]) {
        text.push(quote);
        text += &quoted(source, quote, interpolates);
    }
    source.nth(1);
    text
}

/// The text up to `end`, with a mark for each value that is put into it.
fn quoted(source: &mut Source, end: char, interpolates: bool) -> String {
    let mut text = String::new();
    while let Some(c) = source.next().filter(|c| *c != end) {
        match c {
            '\\' => text.extend(source.next().map(|c| if c == 'n' { '\n' } else { c })),
            '$' | '#' if interpolates && source.peek() == Some(&'{') => {}
            '{' if interpolates => {
                let inside: String = source.by_ref().take_while(|c| *c != '}').collect();
                let is_home = inside.to_ascii_lowercase().contains("home");
                text.truncate(text.trim_end_matches("$ENV").len());
                text.push(if is_home { '~' } else { AMBIENT });
            }
            _ => text.push(c),
        }
    }
    text
}
