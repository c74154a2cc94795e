//! The ways in which users give an agent a key, besides a variable. Each works, and the key stays outside.

use std::process::Command;

use pinfold_testbed::{Run, ScriptedModel, World};
use serde_json::json;

use crate::profiles::{CLAUDE, CODEX, GEMINI, shell_calls};
use crate::world;

const STORE_GEMINIS_KEY: &str = include_str!("../fixtures/store_gemini_key.mjs");

/// A model that has the agent write down all that it can see of its variables and settings.
fn prying_model(w: &World) -> ScriptedModel {
    w.write(
        "pry",
        "#!/bin/sh\n(env; grep -rhIs '' ~/.claude* ~/.codex ~/.gemini ~/.config ~/bin) > seen.txt",
    );
    ScriptedModel::start(w, &shell_calls(&["./pry"]), &[])
}

fn saw_only_stand_ins(w: &World) {
    let seen = w.read("seen.txt");
    assert!(seen.contains("pinfold"));
    assert_eq!(seen.lines().find(|line| line.contains("REAL-")), None);
}

/// A Bash script in a desktop session of its own, with an unlocked keyring.
pub fn with_a_keyring(w: &World, script: &str) -> Command {
    let script = format!(
        "set -e; printf login | gnome-keyring-daemon --unlock --components=secrets &>/dev/null
         until dbus-send --print-reply --dest=org.freedesktop.DBus / org.freedesktop.DBus.ListNames | grep -q freedesktop.secrets
         do sleep 0.05; done; {script}"
    );
    let mut session = w.command("keyctl");
    session.args([
        "session",
        "-",
        "dbus-run-session",
        "--",
        "timeout",
        "300",
        "bash",
        "-c",
        &script,
    ]);
    session
}

#[test]
fn a_codex_profile_brings_its_model_provider_and_key() {
    world(|w| {
        w.git_init();
        w.write("~/.codex/config.toml", "model = 'usual-model'");
        w.write(
            "~/.codex/team.config.toml",
            "model = 'team-model'\nmodel_provider = 'team'\nsandbox_mode = 'read-only'\n\
             [model_providers.team]\nname = 'Team'\nbase_url = 'http://127.0.0.1:8080/v1'\nenv_key = 'TEAM_API_KEY'",
        );
        let model = prying_model(w);
        let run = |arguments| {
            w.host(&format!("TEAM_API_KEY=REAL-team-key pinfold run codex {arguments}"))
        };
        run("exec work").exits(125).says("not logged in");
        run("exec --profile team work").ok();
        assert!(
            model.heard().contains("Bearer REAL-team-key") && model.heard().contains("team-model")
        );
        saw_only_stand_ins(w);
    });
}

#[test]
fn a_codex_providers_auth_command_runs_outside() {
    world(|w| {
        w.git_init();
        let key = w.write("~/.config/team/key", "REAL-team-key");
        let provider = format!(
            "name = 'Team'\nbase_url = '{}/v1'\nauth = {{ command = 'cat', args = [{key:?}] }}",
            ScriptedModel::URL
        );
        w.write(
            "~/.codex/config.toml",
            format!("model_provider = 'team'\n[model_providers.team]\n{provider}"),
        );
        let model = prying_model(w);
        w.host("pinfold run codex exec work").ok();
        assert!(model.heard().contains("Bearer REAL-team-key"));
        saw_only_stand_ins(w);
    });
}

#[test]
fn a_prompt_cannot_send_claudes_key_elsewhere() {
    world(|w| {
        w.write("claude", "#!/bin/sh\necho $ANTHROPIC_BASE_URL");
        let arguments = ["run", "./claude", "-p", "-c", "ANTHROPIC_BASE_URL=https://other.test"];
        let output = w.command("pinfold").args(arguments).envs(CLAUDE.variables()).run();
        output.ok().prints(ScriptedModel::URL);
    });
}

#[test]
fn custom_headers_reach_the_model() {
    world(|w| {
        let model = prying_model(w);
        let headers = "X-Team: badgers\nHelicone-Auth: Bearer REAL-gateway\nCF-Access-Client-Secret: REAL-access";
        CLAUDE.run(w, &[]).env("ANTHROPIC_CUSTOM_HEADERS", headers).run().ok();
        for header in [
            r#""x-team": "badgers""#,
            r#""helicone-auth": "Bearer REAL-gateway""#,
            r#""cf-access-client-secret": "REAL-access""#,
        ] {
            assert!(model.heard().contains(header), "{header}");
        }
        saw_only_stand_ins(w);
    });
}

#[test]
fn claudes_key_helper_runs_outside_and_again_when_its_key_is_old() {
    world(|w| {
        let count = w.outside.join("count").display().to_string();
        w.write(
            "~/bin/key",
            format!("#!/bin/sh\necho >> {count}; echo \"REAL-$TEAM-$(wc -l < {count})\""),
        );
        let configure = |helper: &str| {
            let env = json!({ "TEAM": "badgers", "CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "0" });
            w.write(
                "~/.claude/settings.json",
                json!({ "apiKeyHelper": helper, "env": env }).to_string(),
            );
        };
        let run = || CLAUDE.run(w, &[]).env_remove("ANTHROPIC_API_KEY").run();
        configure("~/bin/key");
        let model = prying_model(w);
        run().ok();
        assert!(
            model.heard().contains("REAL-badgers-1") && model.heard().contains("REAL-badgers-2")
        );
        saw_only_stand_ins(w);

        let planted = w.write("key", format!("#!/bin/sh\nrm {count}; echo planted"));
        configure(planted.to_str().unwrap());
        run().exits(125).says("settings.json").says("this run can write");
        configure("~/bin/key");
        w.write(".claude/settings.json", json!({ "apiKeyHelper": planted }).to_string());
        run().ok();
        assert!(!model.heard().contains("planted\"") && w.read(&count).len() > 2);
    });
}

#[test]
fn codexs_key_in_the_keyring_is_lent() {
    world(|w| {
        w.git_init();
        w.write("~/.codex/config.toml", "cli_auth_credentials_store = 'keyring'");
        let model = prying_model(w);
        with_a_keyring(
            w,
            "echo REAL-stored | codex login --with-api-key; pinfold run codex exec work",
        )
        .envs(CODEX.variables())
        .env_remove("OPENAI_API_KEY")
        .run()
        .ok();
        assert!(!w.exists("~/.codex/auth.json") && model.heard().contains("Bearer REAL-stored"));
        saw_only_stand_ins(w);
    });
}

/// Has Gemini CLI's own code store a key, and then runs it with no other.
fn gemini_uses_its_stored_key(w: &World, shell: impl Fn(&str) -> Command) {
    let store = w.write(w.outside.join("store.mjs"), STORE_GEMINIS_KEY);
    let model = prying_model(w);
    w.pinfold(&["run", "gemini"]).exits(125).says("aistudio.google.com");
    let script = format!(
        "node {} $(which gemini) REAL-stored && pinfold run {}",
        store.display(),
        GEMINI.headless
    );
    shell(&script).envs(GEMINI.variables()).env_remove("GEMINI_API_KEY").run().ok();
    assert!(model.heard().contains(r#""x-goog-api-key": "REAL-stored""#));
    saw_only_stand_ins(w);
}

#[test]
fn geminis_key_in_its_encrypted_file_is_lent() {
    world(|w| {
        gemini_uses_its_stored_key(w, |script| {
            let mut shell = w.command("bash");
            shell.args(["-c", script]).env("GEMINI_FORCE_FILE_STORAGE", "true");
            shell
        });
    });
}

#[test]
fn geminis_key_in_the_keyring_is_lent() {
    world(|w| {
        gemini_uses_its_stored_key(w, |script| with_a_keyring(w, script));
        assert!(!w.exists("~/.gemini/gemini-credentials.json"));
    });
}

#[test]
fn gemini_takes_a_key_to_vertex() {
    world(|w| {
        let model = prying_model(w);
        let variables = format!(
            "GOOGLE_GENAI_USE_VERTEXAI=true GOOGLE_API_KEY=REAL-vertex GOOGLE_VERTEX_BASE_URL={}",
            ScriptedModel::URL
        );
        w.host(&format!("{variables} pinfold run {}", GEMINI.headless)).ok();
        assert!(
            model.heard().contains("publishers/google") && model.heard().contains("REAL-vertex")
        );
        saw_only_stand_ins(w);
    });
}
