//! The HTTP headers that repeat parts of a stateless request, so that a proxy can route it unread.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::frame::{Request, VERSION_KEY};
use super::json::{Object, Raw};

/// Names the version of the protocol.
pub const VERSION: &str = "mcp-protocol-version";
/// Names the session that the handshake began.
pub const SESSION: &str = "mcp-session-id";
const ENCODED: (&str, &str) = ("=?base64?", "?=");

/// For each tool that has been listed, its headers and the paths of the arguments that they repeat.
#[derive(Default)]
pub struct Mirrors(HashMap<String, Vec<(String, Vec<String>)>>);

impl Mirrors {
    /// Takes note of a result of `tools/list`.
    pub fn learn(&mut self, list: &Raw) {
        for tool in Object::of(Some(list)).get::<Vec<Value>>("tools").unwrap_or_default() {
            let mut found = Vec::new();
            if let Some(schema) = tool.get("inputSchema") {
                collect(schema, &[], &mut found);
            }
            let name = tool.get("name").and_then(Value::as_str).unwrap_or_default();
            if found.is_empty() {
                self.0.remove(name);
            } else {
                self.0.insert(name.into(), found);
            }
        }
    }

    /// The headers that a request must have, with their values not yet encoded.
    pub fn expected(&self, request: &Request) -> Vec<(String, String)> {
        let params = request.params();
        let method = request.method.as_str();
        let name: Option<String> = match method {
            "tools/call" | "prompts/get" => params.get("name"),
            "resources/read" => params.get("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => params.get("taskId"),
            _ => None,
        };
        let mut headers = vec![("mcp-method".to_owned(), method.to_owned())];
        headers.extend(
            params.child("_meta").get(VERSION_KEY).map(|version| (VERSION.into(), version)),
        );
        if let Some(mirrors) =
            name.as_ref().filter(|_| method == "tools/call").and_then(|name| self.0.get(name))
        {
            let arguments: Value = params.get("arguments").unwrap_or_default();
            headers.extend(mirrors.iter().filter_map(|(header, path)| {
                let value = match path.iter().try_fold(&arguments, |value, key| value.get(key))? {
                    Value::String(text) => text.clone(),
                    value @ (Value::Bool(_) | Value::Number(_)) => value.to_string(),
                    _ => return None,
                };
                Some((format!("mcp-param-{header}"), value))
            }));
        }
        headers.extend(name.map(|name| ("mcp-name".into(), name)));
        headers
    }
}

fn collect(schema: &Value, path: &[String], found: &mut Vec<(String, Vec<String>)>) {
    for (name, property) in
        schema.get("properties").and_then(Value::as_object).into_iter().flatten()
    {
        let path = [path, std::slice::from_ref(name)].concat();
        collect(property, &path, found);
        let header = property.get("x-mcp-header").and_then(Value::as_str);
        found.extend(header.map(|header| (header.to_ascii_lowercase(), path)));
    }
}

/// A value as a header can hold it: in base64 unless it is plain ASCII.
pub fn encode(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && value.trim() == value
        && wrapped(value).is_none();
    if is_plain {
        value.into()
    } else {
        [ENCODED.0, &BASE64_STANDARD.encode(value), ENCODED.1].concat()
    }
}

/// The reverse of [`encode`].
pub fn decode(value: &str) -> Option<String> {
    wrapped(value).map_or(Some(value.into()), |inner| {
        String::from_utf8(BASE64_STANDARD.decode(inner).ok()?).ok()
    })
}

fn wrapped(value: &str) -> Option<&str> {
    value.strip_prefix(ENCODED.0)?.strip_suffix(ENCODED.1)
}
