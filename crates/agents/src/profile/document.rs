//! Agents' settings as one kind of tree, whether they are JSON, JSON with comments or TOML.

use std::path::Path;

use serde_json::{Map, Value};

/// The values of the `${NAME}`s in a profile.
pub type Names<'a> = dyn Fn(&str) -> Option<String> + 'a;

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

/// The error says what is wrong and where, and quotes nothing, since the text may hold a key.
pub fn parse(path: &Path, text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    let document = if is_toml(path) {
        toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("{} on line {}", error.message(), before.matches('\n').count() + 1)
        })?
    } else {
        jsonc_parser::parse_to_serde_value(text, &Default::default())
            .map_err(|error| error.to_string())?
    };
    match document {
        Value::Null => Ok(Map::new().into()),
        Value::Object(_) => Ok(document),
        _ => Err("it does not hold an object".into()),
    }
}

/// The document as the text of a file: TOML or JSON, by the path.
pub fn render(path: &Path, document: &Value) -> Result<String, String> {
    if is_toml(path) {
        toml::to_string(document).map_err(|error| error.to_string())
    } else {
        Ok(format!("{document:#}\n"))
    }
}

/// Splits a dotted path, and fills in each step. `None` if a name has no value.
pub fn steps(path: &str, names: &Names<'_>) -> Option<Vec<String>> {
    path.split('.').filter(|step| !step.is_empty()).map(|step| fill_text(step, names)).collect()
}

/// The value beneath these keys, unless it is missing or null.
pub fn get(document: &Value, steps: impl IntoIterator<Item: AsRef<str>>) -> Option<&Value> {
    steps
        .into_iter()
        .try_fold(document, |node, step| node.get(step.as_ref()))
        .filter(|found| !found.is_null())
}

/// The place at a path, with objects made on the way to it.
pub fn place(document: &mut Value, steps: impl IntoIterator<Item: AsRef<str>>) -> &mut Value {
    steps.into_iter().fold(document, |node, step| {
        if !node.is_object() {
            *node = Map::new().into();
        }
        match node {
            Value::Object(entries) => entries.entry(step.as_ref()).or_insert(Value::Null),
            other => other,
        }
    })
}

/// Objects merge key by key, lists gain the items that they lack, and anything else is replaced.
pub fn merge(below: &mut Value, above: Value) {
    match (below, above) {
        (_, Value::Null) => {}
        (Value::Object(below), Value::Object(above)) => {
            for (key, value) in above {
                merge(below.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(below), Value::Array(above)) => {
            let new: Vec<_> = above.into_iter().filter(|item| !below.contains(item)).collect();
            below.extend(new);
        }
        (below, above) => *below = above,
    }
}

/// Fills in a template's keys and strings. A part whose name has no value is left out, and so is what that empties.
pub fn fill(template: &Value, names: &Names<'_>) -> Option<Value> {
    Some(match template {
        Value::Null => return None,
        Value::String(text) => fill_text(text, names)?.into(),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().filter_map(|item| fill(item, names)).collect();
            Some(items).filter(|items| !items.is_empty())?.into()
        }
        Value::Object(entries) => {
            let entries: Map<_, _> = entries
                .iter()
                .filter_map(|(key, value)| fill_text(key, names).zip(fill(value, names)))
                .collect();
            Some(entries).filter(|entries| !entries.is_empty())?.into()
        }
        other => other.clone(),
    })
}

/// Whether `NAME` has a value, or `NAME=VALUE` has that one.
pub fn test(condition: &str, names: &Names<'_>) -> bool {
    match condition.split_once('=') {
        Some((name, wanted)) => names(name).is_some_and(|value| value == wanted),
        None => names(condition).is_some(),
    }
}

/// `${NAME}` is the name's value, and `${CONDITION:+TEXT}` is the text if the [condition](test) holds.
pub fn fill_text(template: &str, names: &Names<'_>) -> Option<String> {
    let mut pieces = template.split("${");
    let mut filled = pieces.next()?.to_owned();
    for piece in pieces {
        let (reference, rest) = piece.split_once('}')?;
        filled += &match reference.split_once(":+") {
            Some((condition, text)) => test(condition, names).then(|| text.to_owned()),
            None => names(reference),
        }?;
        filled += rest;
    }
    Some(filled)
}
