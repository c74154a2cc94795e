//! A guess at the text that an expression stands for, from its strings and the variables set to them.

use std::collections::BTreeMap;

use super::calls;
use super::tokens::{Language, SLOT, Token};
use crate::programs::Deployment;
use crate::value::{AMBIENT, BREAK, NAME};
use crate::words::Words;

/// Stands between the elements of a list.
pub const ELEMENT: char = BREAK;

const HOME: Words = Words("home homedir HOME");
const SCRATCH: Words =
    Words("mkdtemp mkdtempSync mkstemp mktmpdir TemporaryDirectory NamedTemporaryFile");
const LISTINGS: Words = Words("listdir readdirSync iterdir scandir walk");
/// Names that add nothing to the text around them.
const SILENT: Words =
    Words("os path fs process env ENV $ENV new await True False true false print r name delete");
const NETWORK: Words = Words("requests urllib httpx socket fetch https axios");
const LONGEST_VALUE: usize = 4096;

pub struct Values {
    language: Language,
    bound: BTreeMap<String, String>,
    named: Deployment,
    pub starts_programs: bool,
    pub uses_network: bool,
    pub uses_service: bool,
}

impl Values {
    pub fn new(tokens: &[Token], language: Language) -> Self {
        let mut values = Self {
            language,
            bound: BTreeMap::new(),
            named: Deployment::default(),
            starts_programs: false,
            uses_network: false,
            uses_service: false,
        };
        // A comprehension binds its variable after using it.
        for (at, token) in tokens.iter().enumerate() {
            if let Token::Name(text) | Token::Text(text) = token {
                values.starts_programs |= text == "subprocess" || text.ends_with("child_process");
                values.uses_service |= calls::is_client_library(text);
                values.uses_network |= text.len() > 4 && NETWORK.has(text);
            }
            match token {
                Token::Text(text) => values.named.learn(text),
                _ => values
                    .bind(token, tokens.get(at + 1..tokens.len().min(at + 64)).unwrap_or_default()),
            }
        }
        values
    }

    /// What the code's strings and the command around it say about the system that is acted on.
    pub fn deployment(&self, around: Deployment) -> Deployment {
        self.named.and(around)
    }

    /// Takes note of `name = …` and `for name in …`.
    pub fn bind(&mut self, token: &Token, after: &[Token]) {
        if let (Some("with"), Some(at)) =
            (token.name(), after.iter().position(|token| token.name() == Some("as")))
        {
            // `with … as name` is `name = …`.
            let (expression, rest) = after.split_at(at);
            if let Some(name) = rest.get(1) {
                self.bind(name, &[&[Token::Sign('=')], expression].concat());
            }
            return;
        }
        let expression = match after {
            [Token::Sign('='), Token::Sign('=' | '>' | '~'), ..] => return,
            [Token::Sign('='), expression @ ..] => expression,
            [Token::Name(word), expression @ ..] if word == "in" || word == "of" => expression,
            _ => return,
        };
        if let Token::Name(name) = token {
            let value = self.split(expression, false).into_iter().next().unwrap_or_default();
            // A loop over a list takes any one element, so only a list of one is known.
            let is_loop = matches!(after.first(), Some(Token::Name(_)));
            let is_known = value.len() < LONGEST_VALUE && !(is_loop && value.contains(ELEMENT));
            self.bound.insert(name.clone(), if is_known { value } else { AMBIENT.into() });
        }
    }

    /// The positional arguments of the call that starts here, with or without parentheses.
    pub fn arguments(&self, after: &[Token]) -> Vec<String> {
        let inside = after.strip_prefix(&[Token::Sign('(')]);
        self.split(inside.unwrap_or(after), inside.is_some())
    }

    /// What a method is called on, as in `Path("x").unlink()`.
    pub fn receiver(&self, before: &[Token]) -> String {
        self.last_value(before.split_last().map_or(&[], |(_, rest)| rest))
    }

    pub fn last_value(&self, tokens: &[Token]) -> String {
        let mut open = 0;
        let is_part = |token: &&Token| {
            open += match token {
                Token::Sign(')') => 1,
                Token::Sign('(') => -1,
                _ => 0,
            };
            open > 0 || open == 0 && !matches!(token, Token::Sign(sign) if !"().".contains(*sign))
        };
        let length = tokens.iter().rev().take(64).take_while(is_part).count();
        let expression = tokens.get(tokens.len() - length..).unwrap_or_default();
        self.split(expression, true).pop().unwrap_or(AMBIENT.into())
    }

    /// The values of the expressions between commas, up to the end of the brackets or the statement.
    fn split(&self, tokens: &[Token], spans_lines: bool) -> Vec<String> {
        let mut values = Vec::new();
        let mut value = String::new();
        let mut brackets = Vec::new();
        // What goes between two strings: a slash, as in `join(a, b)`, unless an operator says otherwise.
        let usual = if self.language == Language::Awk { None } else { Some('/') };
        let mut separator = usual;
        for (at, token) in tokens.iter().enumerate() {
            let next = tokens.get(at + 1);
            let text = match token {
                Token::Sign(open @ ('(' | '[' | '{')) => {
                    brackets.push(*open);
                    continue;
                }
                Token::Sign(')' | ']' | '}') if brackets.pop().is_none() => break,
                Token::Sign(';' | ':') if brackets.is_empty() => break,
                Token::Sign('\n') if brackets.is_empty() && !spans_lines => break,
                Token::Name(name) if matches!(name.as_str(), "if" | "for" | "or" | "do") => break,
                Token::Name(_) if next == Some(&Token::Sign('=')) && brackets.is_empty() => break,
                Token::Sign(',') if brackets.is_empty() => {
                    values.push(std::mem::take(&mut value));
                    continue;
                }
                Token::Sign(',') if brackets.last() == Some(&'[') => {
                    value.push(ELEMENT);
                    separator = None;
                    continue;
                }
                Token::Sign(sign) => {
                    separator = separator.filter(|_| *sign != '+');
                    continue;
                }
                // Options in braces and keyword arguments name no file.
                _ if brackets.contains(&'{') && token.name() != Some("HOME") => continue,
                Token::Text(text) if text == "HOME" => "~".into(),
                Token::Text(text)
                    if at > 1
                        && tokens.get(at - 2).and_then(Token::name).is_some_and(names_module) =>
                {
                    if text.contains(char::is_uppercase) {
                        AMBIENT.into()
                    } else {
                        continue;
                    }
                }
                Token::Text(text) => self.filled(text),
                Token::Command(_) => AMBIENT.into(),
                Token::Name(name) => match self.value_of(name, next) {
                    Some(text) => text,
                    None => continue,
                },
            };
            value.extend(separator.filter(|_| !value.is_empty()));
            value += &text;
            separator = usual;
        }
        values.extend((!value.is_empty()).then_some(value));
        values
    }

    /// A string with the values that are put into it.
    pub fn filled(&self, text: &str) -> String {
        let value = |expression: &str| {
            let is_home =
                expression.split(|c: char| !c.is_alphanumeric()).any(|word| HOME.has(word));
            let usual = if is_home { "~".into() } else { AMBIENT.to_string() };
            let is_short = |value: &&String| value.len() < 256 && text.len() < LONGEST_VALUE;
            self.bound.get(expression).filter(is_short).cloned().unwrap_or(usual)
        };
        let pieces = text.split(SLOT).enumerate();
        pieces.map(|(at, piece)| if at % 2 == 0 { piece.into() } else { value(piece) }).collect()
    }

    fn value_of(&self, name: &str, next: Option<&Token>) -> Option<String> {
        if let Some(value) = self.bound.get(name).filter(|value| !value.is_empty()) {
            return Some(value.clone());
        }
        match name {
            _ if HOME.has(name) => Some("~".into()),
            _ if SCRATCH.has(name) => Some(format!("/tmp/{NAME}")),
            _ if LISTINGS.has(name) => Some("*".into()),
            "tmpdir" | "gettempdir" => Some("/tmp".into()),
            "cwd" | "getcwd" | "__dirname" => Some(".".into()),
            "executable" => Some("python".into()),
            _ if SILENT.has(name) || matches!(next, Some(Token::Sign('(' | '.' | '['))) => None,
            _ => Some(AMBIENT.into()),
        }
    }
}

/// Whether the string after this name is the name of a module or an environment variable.
fn names_module(name: &str) -> bool {
    Words("require __import__ environ getenv env ENV").has(name)
}
