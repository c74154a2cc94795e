//! Refs that have a file each.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::names::{self, MAX_NAME_BYTES};
use super::{Files, Value};

/// For all the names beneath `refs/` together.
const MAX_LISTED_BYTES: usize = 64 << 20;

/// An id in hexadecimal. Zeros, which git writes for nothing, are one too.
pub fn parse_id(digits: &[u8]) -> Option<Vec<u8>> {
    if matches!(digits.len(), 40 | 64) { hex::decode(digits).ok() } else { None }
}

pub fn is_null(id: &[u8]) -> bool {
    id.iter().all(|byte| *byte == 0)
}

/// The value in a ref's file. `None` if git would call the ref broken.
pub fn parse(text: &[u8]) -> Option<Value> {
    if let Some(target) = text.strip_prefix(b"ref:") {
        let target = target.trim_ascii();
        return names::is_valid(target).then(|| Value::Symbolic(target.to_vec()));
    }
    let id = parse_id(text.split(u8::is_ascii_whitespace).next()?)?;
    (!is_null(&id)).then_some(Value::Id(id))
}

/// The text of a ref's file.
pub fn text(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::Id(id) => Some(format!("{}\n", hex::encode(id)).into()),
        Value::Symbolic(target) => Some([b"ref: ", target.as_slice(), b"\n"].concat()),
        Value::Stash(_) | Value::Staged(_) => None,
    }
}

/// Everything beneath `refs/` that has nothing in it, whatever its name.
pub fn list(git: &Path, files: &dyn Files) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    let mut waiting = vec![b"refs".to_vec()];
    let mut listed_bytes = 0;
    while let Some(name) = waiting.pop() {
        let may_descend = name.len() < MAX_NAME_BYTES && listed_bytes < MAX_LISTED_BYTES;
        let entries =
            if may_descend { files.names(&git.join(names::as_path(&name))) } else { Vec::new() };
        for entry in &entries {
            listed_bytes += name.len() + entry.len();
            if listed_bytes < MAX_LISTED_BYTES {
                waiting.push([&name, &b"/"[..], entry.as_bytes()].concat());
            }
        }
        if entries.is_empty() {
            found.push(name);
        }
    }
    found
}
