//! `/etc`, `/proc` and `/sys`: the hub's state as read-only files.
//!
//! Each is made from the answer to another call by the same caller, so a view shows nothing that a call would not.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{Args, Call};
use crate::{Code, Result};

pub const TOPS: [&str; 3] = ["etc", "proc", "sys"];

/// A directory, the call that lists it, the field that names each file, and the field that is its text, if not all are.
const VIEWS: [(&str, &str, &str, Option<&str>); 6] = [
    ("/etc/users", "account.list", "name", None),
    ("/etc/groups", "group.list", "name", None),
    ("/proc", "proc.list", "run", None),
    ("/sys", "sys.config.list", "key", Some("value")),
    ("/sys/devices", "sys.device.list", "name", None),
    ("/sys/packages", "pkg.list", "name", None),
];

pub fn holds(path: &str) -> bool {
    path.split('/').nth(1).is_some_and(|top| TOPS.contains(&top))
}

/// The viewed files at or under a path, with their texts.
pub async fn under(call: &Call, path: &str) -> Result<BTreeMap<String, String>> {
    let path = Path::new(path);
    let mut files = BTreeMap::new();
    for (directory, lister, name, text) in VIEWS {
        let overlaps = path.starts_with(directory) || Path::new(directory).starts_with(path);
        if !overlaps || path.parent().is_none() {
            continue;
        }
        let mut args = Args::default();
        // A run can be read though it is too old to be listed.
        if let Some(run) = path
            .strip_prefix("/proc")
            .ok()
            .and_then(|run| run.to_str())
            .filter(|run| !run.is_empty())
        {
            args.0.insert("run".into(), run.into());
        }
        let listed = match call.caller().call(lister, args).await {
            Err(failure) if failure.code == Code::Forbidden => continue,
            listed => listed?,
        };
        for item in listed.get("list").unwrap_or(&listed).as_array().into_iter().flatten() {
            let field = |name| item.get(name).and_then(Value::as_str).unwrap_or_default();
            let text = text.map_or_else(|| format!("{item:#}\n"), |text| field(text).to_owned());
            files.insert(format!("{directory}/{}", field(name)), text);
        }
    }
    files.retain(|file, _| Path::new(file).starts_with(path));
    Ok(files)
}
