//! MCP's lines and frames. What is passed on reads as what was judged.

#[allow(dead_code)]
#[path = "../../../crates/mcp/src/frame.rs"]
mod frame;
#[allow(dead_code)]
#[path = "../../../crates/mcp/src/headers.rs"]
mod headers;
#[allow(dead_code)]
#[path = "../../../crates/mcp/src/json.rs"]
mod json;
#[allow(dead_code)]
#[path = "../../../crates/mcp/src/lines.rs"]
mod lines;

use frame::{Frame, trailing_id};
use json::{Raw, Unambiguous, change_strings};
use lines::{Line, Lines};
use pinfold_fuzz::{Trickle, block_on};
use serde_json::Value;

pub fn lines(bytes: &[u8], piece: usize) {
    let [whole, pieces] = [usize::MAX, piece].map(|piece| {
        let mut lines = Lines::new(Trickle::new(bytes, piece));
        let mut all = Vec::new();
        while let Some(Line::Whole(line)) = block_on(lines.next()) {
            all.push(line.to_vec());
        }
        all
    });
    assert_eq!(whole, pieces);
    let mut mirrors = headers::Mirrors::default();
    for line in whole {
        trailing_id(&line);
        let frame = Frame::parse(&line).inspect(|frame| agrees(&line, frame));
        let frame = frame.unwrap_or_else(|malformed| malformed.answer());
        let written = frame.line();
        assert_eq!(memchr::memchr2(b'\n', b'\r', &written), Some(written.len() - 1));
        assert_eq!(Frame::parse(&written).unwrap().line(), written);
        match frame {
            Frame::Response { outcome: Ok(result), .. } => {
                mirrors.learn(&result);
                every_string_changes(result);
            }
            Frame::Request(request) => {
                for (_, value) in mirrors.expected(&request) {
                    let encoded = headers::encode(&value);
                    assert!(!encoded.contains(char::is_control));
                    assert_eq!(headers::decode(&encoded), Some(value));
                }
            }
            other => drop(other.cancels()),
        }
    }
}

fn agrees(line: &[u8], frame: &Frame) {
    let Ok(Unambiguous(sent)) = serde_json::from_slice(line) else { return };
    let passed: Value = serde_json::from_slice(&frame.line()).unwrap();
    if !matches!(frame, Frame::Response { .. }) {
        assert!(["id", "method", "params"].iter().all(|key| sent[key] == passed[key]));
    }
}

/// Secrets are taken out of results this way, so no string may be missed.
fn every_string_changes(mut json: Raw) {
    fn changed(value: Value) -> Value {
        match value {
            Value::String(text) => (text + "!").into(),
            Value::Array(items) => items.into_iter().map(changed).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, it)| (key + "!", changed(it))).collect()
            }
            other => other,
        }
    }
    let before = serde_json::from_str(json.get()).map(changed);
    change_strings(&mut json, |_, text| Some(format!("{text}!")));
    if let Ok(expected) = before {
        assert_eq!(serde_json::from_str::<Value>(json.get()).unwrap(), expected);
    }
}
