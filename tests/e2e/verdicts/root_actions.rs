//! The rows for root actions, which need the admin daemon and so a disposable root.

use std::path::Path;

use pinfold_policy::Verdict::{self, Allow, Ask, Deny};
use pinfold_testbed::{McpClient, Root};
use serde_json::json;

use super::surfaces::{Answer, verdict_in};

const TABLE: [(&str, Option<&str>, Verdict); 4] = [
    ("disk.usage", None, Allow),
    ("user.list", None, Deny),
    ("group.create", Some("asked"), Ask),
    ("group.delete", Some("denied"), Deny),
];

#[test]
fn every_surface_gives_the_same_verdict() {
    let root = Root::boot(Path::new(env!("CARGO_BIN_EXE_pinfold")));
    let policy = "rules: [{ deny: admin.user.list }, { deny: admin.group.delete }]";
    root.sh(&format!("echo '{policy}' >/etc/pinfold/policy.yaml")).ok();
    root.sh("groupadd denied").ok();
    root.by("ada", "mkdir -p project").ok();
    let mut serve =
        McpClient::connect(&mut root.command("ada", "cd project; exec pinfold mcp serve"));
    for (action, group, wanted) in TABLE {
        let line = format!("pinfold admin run {action} {}", group.unwrap_or_default());
        let parameters = group.map_or(json!({}), |group| json!({ "group": group }));
        let answers: [Answer; 3] = [
            root.by("ada", &line).into(),
            root.by("ada", &format!("cd project; pinfold run --quiet -- {line}")).into(),
            serve.call("admin_run", json!({ "action": action, "parameters": parameters })).into(),
        ];
        for answer in answers {
            assert_eq!(verdict_in(&answer), Some(wanted), "{action}: {answer:?}");
        }
    }
}
