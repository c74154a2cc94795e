//! What the TOML settings of uv and cargo share.

pub(super) use toml::{Table, Value};

/// The error names only the line, since the parser's own would quote it, token and all.
pub(super) fn parse(text: &str) -> Result<Table, String> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {} is not valid TOML", before.matches('\n').count() + 1)
    })
}

/// Replaces each string by what `convert` makes of its key and text, or removes it. An array that
/// loses a member goes whole, since the rest could mean something else.
pub(super) fn filter(table: &mut Table, convert: &mut dyn FnMut(&str, &str) -> Option<String>) {
    table.retain(|key, value| keep(key, value, convert));
}

fn keep(
    key: &str,
    value: &mut Value,
    convert: &mut dyn FnMut(&str, &str) -> Option<String>,
) -> bool {
    match value {
        Value::String(text) => convert(key, text).map(|new| *text = new).is_some(),
        Value::Array(members) => members.iter_mut().all(|member| keep(key, member, convert)),
        Value::Table(table) => {
            filter(table, convert);
            true
        }
        _ => true,
    }
}
