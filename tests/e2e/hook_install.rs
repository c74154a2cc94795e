//! `pinfold hook install` and `uninstall` leave the rest of an agent's settings as it was.

use std::os::unix::fs::PermissionsExt;

use pinfold_testbed::Run;
use serde_json::Value;

use crate::world;

const WITH_OTHER_HOOKS: &str = r#"{
    "zebra": 1.50,
    "hooks": {
        "PreToolUse": [
            { "matcher": "Bash", "hooks": [{ "type": "command", "command": "their-hook" }] }
        ],
        "Stop": []
    },
    "alpha": "é"
}
"#;

#[test]
fn settings_come_back_byte_for_byte() {
    world(|w| {
        let commented = "{\n  // mine\n  \"theme\": \"dark\"\n}\n";
        let from_windows = format!("\u{feff}{}", WITH_OTHER_HOOKS.replace('\n', "\r\n"));
        for (agent, file, text) in [
            ("claude", "~/.claude/settings.json", WITH_OTHER_HOOKS),
            ("claude", "~/.claude/settings.json", &from_windows),
            ("gemini", "~/.gemini/settings.json", commented),
            ("codex", "~/.codex/hooks.json", WITH_OTHER_HOOKS),
            ("codex", "~/.codex/config.toml", "# mine\r\nmodel = \"x\"\r\n"),
        ] {
            w.write(file, text);
            w.pinfold(&["hook", "install", agent]).ok().says("added the hook");
            let installed = w.read(file);
            assert_ne!(installed, text);
            w.pinfold(&["hook", "install", agent]).ok().says("there already");
            assert_eq!(w.read(file), installed);
            w.pinfold(&["hook", "uninstall", agent]).ok().says("removed the hook");
            assert_eq!(w.read(file), text);
        }
    });
}

#[test]
fn files_that_only_held_the_hook_are_removed() {
    world(|w| {
        let agents = ["claude", "codex", "gemini", "opencode"];
        w.command("pinfold").args(["hook", "install"]).args(agents).run().ok();
        let settings: Value = serde_json::from_str(&w.read("~/.claude/settings.json")).unwrap();
        assert_eq!(settings["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"], "block");
        w.pinfold(&["hook", "uninstall"]).ok();
        assert_eq!(w.host("find ~ -type f").ok().stdout, "");
    });
}

#[test]
fn broken_settings_are_left_alone() {
    world(|w| {
        for text in ["{ \"a\": ", "[]", "{ \"hooks\": 3 }"] {
            w.write("~/.claude/settings.json", text);
            w.pinfold(&["hook", "install", "claude"])
                .exits(1)
                .says("settings.json was left as it is");
            assert_eq!(w.read("~/.claude/settings.json"), text);
        }
        w.write("~/.codex/config.toml", "model = ");
        w.pinfold(&["hook", "install", "codex"]).exits(1).says("not valid TOML");
        assert!(!w.exists("~/.codex/hooks.json"));
        w.pinfold(&["hook", "install", "cluade"]).exits(2).says("did you mean `claude`");
    });
}

#[test]
fn a_linked_file_stays_linked_and_keeps_its_mode() {
    world(|w| {
        let real = w.write("~/dotfiles/claude.json", "{}\n");
        w.host("chmod 640 ~/dotfiles/claude.json; mkdir ~/.claude; ln -s ~/dotfiles/claude.json ~/.claude/settings.json").ok();
        w.pinfold(&["hook", "install", "claude"]).ok();
        assert!(w.path("~/.claude/settings.json").is_symlink());
        assert!(w.read(&real).contains("hook claude"));
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    });
}

#[test]
fn codex_keeps_trusting_a_hook_that_moves_up() {
    world(|w| {
        w.pinfold(&["hook", "install", "codex"]).ok();
        let mut hooks: Value = serde_json::from_str(&w.read("~/.codex/hooks.json")).unwrap();
        let theirs =
            serde_json::json!({ "hooks": [{ "type": "command", "command": "their-hook" }] });
        hooks["hooks"]["PreToolUse"].as_array_mut().unwrap().push(theirs);
        let key = |place| {
            format!(
                "{}:pre_tool_use:{place}:0",
                w.write("~/.codex/hooks.json", hooks.to_string()).display()
            )
        };
        let trust = format!("[hooks.state.\"{}\"]\ntrusted_hash = \"theirs\"\n", key(1));
        w.write("~/.codex/config.toml", w.read("~/.codex/config.toml") + &trust);
        let moved = trust.replace(&key(1), &key(0));
        w.pinfold(&["hook", "uninstall", "codex"]).ok();
        assert_eq!(w.read("~/.codex/config.toml").trim(), moved.trim());
    });
}

#[test]
fn geminis_hook_blocks_when_pinfold_is_gone() {
    world(|w| {
        w.host("cp /mnt/bin/pinfold ~/pinfold && ~/pinfold hook install gemini && mv ~/pinfold ~/moved").ok();
        let settings: Value = serde_json::from_str(&w.read("~/.gemini/settings.json")).unwrap();
        let command = settings["hooks"]["BeforeTool"][0]["hooks"][0]["command"].as_str().unwrap();
        w.host(command).exits(2).says("Pinfold did not allow");
    });
}
