//! The four real agents, with the hook that `pinfold hook install` gave them and a scripted model.

use pinfold_testbed::{Headless, Run, ScriptedModel, World};
use serde_json::{Value, json};

use crate::world;

const POLICY: &str = r#"
rules:
  - { deny: shell.exec, command: "touch refused" }
  - { ask: shell.exec, command: "touch asked" }
  - { deny: fs.write, path: refused.txt }
"#;

/// Makes harmless calls, of which the policy stops three. `write` gives the agent's call to write a file.
fn obeys(w: &World, agent: &str, write: impl Fn(&str) -> Value) {
    w.git_init();
    w.write("~/.config/pinfold/policies/default.yaml", POLICY);
    let path = |name| w.path(name).display().to_string();
    let calls = json!([
        { "shell": "touch allowed" },
        { "shell": "touch refused" },
        { "shell": "touch asked" },
        write(&path("allowed.txt")),
        write(&path("refused.txt")),
    ]);
    let model = ScriptedModel::start(w, &calls, &[]);
    let headless = Headless::new(w, agent);

    w.pinfold(&["hook", "install", agent]).ok();
    headless.on_host(w).run().ok().prints(ScriptedModel::DONE);
    assert!(w.exists("allowed") && w.exists("allowed.txt"));
    assert!(!w.exists("refused") && !w.exists("asked") && !w.exists("refused.txt"));
    assert!(model.heard().contains("Pinfold refused this call"), "the model is told why");
    w.pinfold(&["log"]).ok().prints("touch allowed").prints("touch refused");

    // The same calls go through without the hook, so it was the hook that stopped them.
    w.pinfold(&["hook", "uninstall", agent]).ok();
    headless.on_host(w).run().ok();
    assert!(w.exists("refused") && w.exists("asked") && w.exists("refused.txt"));
}

#[test]
fn claude_code_obeys_the_hook() {
    let write =
        |path: &str| json!({ "name": "Write", "args": { "file_path": path, "content": "x" } });
    world(|w| obeys(w, "claude", write));
}

#[test]
fn codex_obeys_the_hook() {
    let write = |path: &str| {
        let patch = json!(format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"));
        json!({ "name": "exec", "args": format!("text(await tools.apply_patch({patch}))") })
    };
    world(|w| obeys(w, "codex", write));
}

#[test]
fn gemini_cli_obeys_the_hook() {
    let write =
        |path: &str| json!({ "name": "write_file", "args": { "file_path": path, "content": "x" } });
    world(|w| obeys(w, "gemini", write));
}

#[test]
fn opencode_obeys_the_hook() {
    let write =
        |path: &str| json!({ "name": "write", "args": { "filePath": path, "content": "x" } });
    world(|w| obeys(w, "opencode", write));
}
