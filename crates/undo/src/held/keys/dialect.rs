//! Whether one key of a tool's settings, with one value, is harmless.

use super::syntax::Syntax;
use super::value::Value;

/// How one tool spells its settings, and which of them are harmless.
pub struct Dialect {
    pub syntax: Syntax,
    /// Whether `"a.b"` means what `"a": {"b"}` does.
    pub has_dotted_keys: bool,
    /// Where the keys may be given again for one language.
    pub language_block: Option<&'static str>,
    /// Patterns between spaces. `{a,b}` is either name, `*` any plain one, and a last `**` all that is beneath.
    pub keys: &'static [(Shape, &'static str)],
}

/// The values with which a key is harmless.
#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Flag,
    Count,
    /// Of a model, a theme or an extension: no path, option or template.
    Name,
    /// A few words with no variable or template in them.
    Label,
    /// Of a tool, or a list of them: no path, ref or URL.
    Version,
    OneOf(&'static str),
    /// A URL that an editor may fetch, so only one that tells no stranger anything.
    Schema,
    Empty,
    EmptyTable,
}

const SCHEMA_PLACES: &[&str] = &[
    "https://json.schemastore.org/",
    "https://opencode.ai/",
    "https://raw.githubusercontent.com/devcontainers/",
    "https://raw.githubusercontent.com/google-gemini/",
    "https://www.schemastore.org/",
    "vscode://schemas/",
    "zed://schemas/",
];

/// In JavaScript these lead out of the table that they are in.
const PROTOTYPE_NAMES: &[&str] = &["__proto__", "constructor", "prototype"];

/// Whether it starts with a letter or digit, and goes on with those and these marks.
fn is_word(text: &str, marks: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        && !text.contains("..")
}

impl Shape {
    fn fits(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Any, _) | (Self::Flag, Value::Flag(_)) => true,
            (Self::Count, Value::Literal(number)) => number.parse::<u32>().is_ok(),
            (Self::Name, Value::Text(text)) => is_word(text, "-_./:@[] "),
            (Self::Label, Value::Text(text)) => !text.contains(['$', '{', '`']),
            (Self::Version, Value::Text(text)) => is_word(text, "-_.+"),
            (Self::Version, Value::List(items)) => items.iter().all(|item| self.fits(item)),
            (Self::OneOf(words), Value::Text(text)) => words.split(' ').any(|word| word == text),
            (Self::Schema, Value::Text(url)) => {
                let mut rests = SCHEMA_PLACES.iter().filter_map(|place| url.strip_prefix(place));
                rests.any(|rest| is_word(rest, "-_./"))
            }
            (Self::Empty, Value::List(items)) => items.is_empty(),
            (Self::Empty | Self::EmptyTable, _) => value.is_empty_table(),
            _ => false,
        }
    }
}

/// How a key lies to a pattern.
#[derive(PartialEq, Eq)]
enum Match {
    Same,
    /// The key is of a table that holds the pattern's.
    Above,
    Apart,
}

fn compare(pattern: &str, mut names: &[&str]) -> Match {
    let mut rest = pattern;
    while !rest.is_empty() {
        if rest == "**" {
            return Match::Same;
        }
        let Some(name) = names.first() else { return Match::Above };
        let (choices, after) = match rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or((braced, "")),
            None => rest.split_once('.').unwrap_or((rest, "")),
        };
        let taken = choices.split(',').find_map(|choice| match choice {
            "*" if is_word(name, "-_+ ") => Some(1),
            "[*]" if name.starts_with('[') && name.ends_with(']') => Some(1),
            "*" | "[*]" => None,
            _ => {
                let parts: Vec<_> = choice.split('.').collect();
                names.starts_with(&parts).then_some(parts.len())
            }
        });
        let Some(left) = taken.and_then(|taken| names.get(taken..)) else { return Match::Apart };
        names = left;
        rest = after.trim_start_matches('.');
    }
    if names.is_empty() { Match::Same } else { Match::Apart }
}

impl Dialect {
    /// A key's names, however it was spelt.
    pub fn names<'a>(&self, key: &'a [String]) -> Vec<&'a str> {
        let is_separator = |c| self.has_dotted_keys && c == '.';
        key.iter().flat_map(|name| name.split(is_separator)).collect()
    }

    pub fn is_harmless(&self, key: &[String], value: &Value) -> bool {
        let names = self.names(key);
        if names.iter().any(|name| PROTOTYPE_NAMES.contains(name)) {
            return false;
        }
        let in_block = self.language_block.and_then(|block| {
            let (start, rest) = names.split_at_checked(block.split('.').count())?;
            (compare(block, start) == Match::Same).then_some(rest)
        });
        let names = in_block.unwrap_or(&names);
        self.keys.iter().any(|(shape, patterns)| {
            patterns.split_whitespace().any(|pattern| match compare(pattern, names) {
                Match::Same => shape.fits(value),
                Match::Above => value.is_empty_table(),
                Match::Apart => false,
            })
        })
    }
}
