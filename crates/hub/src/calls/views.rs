//! `/etc`, `/proc` and `/sys`: the hub's state as read-only files.
//!
//! Each is made from the answer to another call by the same caller, so a view shows nothing that a call would not.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::{Args, Call, accounts, config, devices, events, repos, table};
use crate::{Code, Result};

/// A directory, the call that lists it, the field that names each file, and the field that is its text, if not all are.
const VIEWS: [(&str, &str, &str, Option<&str>); 6] = [
    ("/etc/users", "account.list", "name", None),
    ("/etc/groups", "group.list", "name", None),
    ("/proc", "proc.list", "run", None),
    ("/sys", "sys.config.list", "key", Some("value")),
    ("/sys/devices", "sys.device.list", "name", None),
    ("/sys/packages", "pkg.list", "name", None),
];

async fn list(name: &str, call: Call) -> Result<Value> {
    match name {
        "account.list" => accounts::list(call).await,
        "group.list" => accounts::list_groups(call).await,
        "proc.list" => events::runs(call).await,
        "sys.config.list" => config::list(call).await,
        "sys.device.list" => devices::list(call).await,
        "pkg.list" => repos::list_packages(call).await,
        _ => Err(Code::Invalid.because(format!("{name} lists no view"))),
    }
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
        let handler = async |call| list(lister, call).await;
        let listed = match call.caller().perform(table::find(lister)?, args, handler).await {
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
