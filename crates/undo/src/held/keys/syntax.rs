//! Reading each format of settings, and changing a key with the comments and layout kept.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use toml_edit::{DocumentMut, Item, TableLike};

use super::value::{Key, MAX_DEPTH, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Settings that people keep are far smaller.
const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// For a tool that ignores the whole file, and so its restrictions, over one comment.
    Json,
    /// With comments and trailing commas.
    Jsonc,
    Toml,
    Yaml,
}

/// A key's new value. `None` removes it.
pub type Edit = (Key, Option<Value>);

/// Whether all readers agree on where its lines, and so its comments, end.
fn has_plain_lines(text: &str) -> bool {
    let is_odd = |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{2028}' | '\u{2029}');
    !text.lines().any(|line| line.contains(is_odd))
}

impl Syntax {
    /// The table that a text holds. `None` if it holds none, or could be read in two ways.
    pub fn read(self, text: &str) -> Option<Value> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        if text.len() > MAX_BYTES || !has_plain_lines(text) {
            return None;
        }
        let value = match self {
            _ if text.trim_ascii().is_empty() => Value::Null,
            Self::Json => serde_json::from_str(text).ok()?,
            Self::Jsonc => jsonc_parser::parse_to_serde_value(text, &jsonc()).ok()?,
            Self::Toml => from_toml_table(text.parse::<DocumentMut>().ok()?.as_table(), 0)?,
            Self::Yaml => serde_saphyr::from_str(text).ok()?,
        };
        match value {
            Value::Null => Some(Value::Table(Vec::new())),
            Value::Table(_) => Some(value),
            _ => None,
        }
    }

    /// Whether a reader that took the old text might refuse the new one for how it starts.
    pub fn minds_new_mark(self, old: &str, new: &str) -> bool {
        self == Self::Json && new.starts_with(BYTE_ORDER_MARK) && !old.starts_with(BYTE_ORDER_MARK)
    }

    /// Edits a text that [`Syntax::read`] took. The caller checks what the result says.
    pub fn edited(self, text: &str, edits: &[Edit]) -> Option<String> {
        let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let mark = text.strip_suffix(body).unwrap_or_default();
        let unix = body.replace("\r\n", "\n");
        let edited = match self {
            Self::Json | Self::Jsonc => edit_json(&unix, edits)?,
            Self::Toml => edit_toml(&unix, edits)?,
            Self::Yaml => edits.iter().try_fold(unix, |text, edit| edit_yaml(&text, edit))?,
        };
        let line_end = if body.contains("\r\n") { "\r\n" } else { "\n" };
        Some(format!("{mark}{}", edited.replace('\n', line_end)))
    }
}

fn jsonc() -> ParseOptions {
    ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

fn edit_json(text: &str, edits: &[Edit]) -> Option<String> {
    let text = if text.is_empty() { "{}\n" } else { text };
    let root = CstRootNode::parse(text, &jsonc()).ok()?;
    for (key, value) in edits {
        let (name, above) = key.split_last()?;
        let top = root.object_value_or_set();
        let table = above.iter().fold(top, |table, name| table.object_value_or_set(name));
        match (table.get(name), value) {
            (Some(entry), Some(value)) => entry.set_value(to_json(value)),
            (Some(entry), None) => entry.remove(),
            (None, Some(value)) => drop(table.append(name, to_json(value))),
            (None, None) => {}
        }
    }
    Some(root.to_string())
}

fn to_json(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Flag(flag) => CstInputValue::Bool(*flag),
        Value::Literal(number) => CstInputValue::Number(number.clone()),
        Value::Text(text) => CstInputValue::String(text.clone()),
        Value::List(items) => CstInputValue::Array(items.iter().map(to_json).collect()),
        Value::Table(entries) => CstInputValue::Object(
            entries.iter().map(|(name, value)| (name.clone(), to_json(value))).collect(),
        ),
    }
}

fn from_toml_table(table: &dyn TableLike, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        return None;
    }
    let entry = |(name, item): (&str, &Item)| {
        let value = match item {
            Item::None => Value::Null,
            Item::Value(value) => from_toml(value, depth + 1)?,
            Item::Table(table) => from_toml_table(table, depth + 1)?,
            Item::ArrayOfTables(tables) => {
                let tables = tables.iter().map(|table| from_toml_table(table, depth + 1));
                Value::List(tables.collect::<Option<_>>()?)
            }
        };
        Some((name.to_owned(), value))
    };
    table.iter().map(entry).collect::<Option<_>>().map(Value::Table)
}

fn from_toml(value: &toml_edit::Value, depth: usize) -> Option<Value> {
    use toml_edit::Value as Toml;
    match value {
        _ if depth > MAX_DEPTH => None,
        Toml::String(text) => Some(Value::Text(text.value().clone())),
        Toml::Boolean(flag) => Some(Value::Flag(*flag.value())),
        Toml::Integer(number) => Some(Value::Literal(number.value().to_string())),
        Toml::Float(number) => Some(Value::Literal(number.display_repr().into_owned())),
        Toml::Datetime(date) => Some(Value::Literal(date.value().to_string())),
        Toml::InlineTable(table) => from_toml_table(table, depth),
        Toml::Array(items) => {
            let items = items.iter().map(|item| from_toml(item, depth + 1));
            items.collect::<Option<_>>().map(Value::List)
        }
    }
}

fn edit_toml(text: &str, edits: &[Edit]) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    for (key, value) in edits {
        let (name, above) = key.split_last()?;
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for name in above {
            if !table.get(name).is_some_and(Item::is_table_like) {
                let mut new = toml_edit::Table::new();
                new.set_implicit(true);
                table.insert(name, Item::Table(new));
            }
            table = table.get_mut(name)?.as_table_like_mut()?;
        }
        let Some(value) = value else {
            table.remove(name);
            continue;
        };
        let mut new = to_toml(value)?;
        match table.get_mut(name).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => drop(table.insert(name, Item::Value(new))),
        }
    }
    Some(document.to_string())
}

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Null => None,
        Value::Flag(flag) => Some((*flag).into()),
        Value::Literal(literal) => literal.parse().ok(),
        Value::Text(text) => Some(text.into()),
        Value::List(items) => items.iter().map(to_toml).collect(),
        Value::Table(entries) => {
            entries.iter().map(|(name, value)| Some((name.as_str(), to_toml(value)?))).collect()
        }
    }
}

/// Replaces the lines of a key at the top. The settings that are held by key in YAML have no deeper ones.
fn edit_yaml(text: &str, (key, value): &Edit) -> Option<String> {
    let [name] = key.as_slice() else { return None };
    let starts_key =
        |line: &&str| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(':'));
    let mut lines = text.lines();
    let before: Vec<_> = lines.by_ref().take_while(|line| !starts_key(line)).collect();
    let after = lines.skip_while(|line| line.starts_with([' ', '-']));
    let new = value.as_ref().map(|value| format!("{name}: {value}"));
    let all = before.into_iter().chain(new.as_deref()).chain(after);
    Some(all.flat_map(|line| [line, "\n"]).collect())
}
