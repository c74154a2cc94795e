//! What a user has set up for an agent is there in a run: hooks, instructions, history and directories.

use pinfold_testbed::{Headless, Output, Run, ScriptedModel, Tmux, World};
use serde_json::{Value, json};

use crate::profiles::{Agent, CLAUDE, CODEX, GEMINI, OPENCODE, shell_calls};
use crate::world;

fn hook(command: &str) -> Value {
    json!([{ "hooks": [{ "type": "command", "command": command }] }])
}

fn judged_commands(w: &World) -> Vec<String> {
    let log = w.pinfold(&["log", "--json", "--action", "shell.exec"]).ok().json_lines();
    log.iter().map(|event| event["summary"].as_str().unwrap().to_owned()).collect()
}

/// The agent with no sandbox, on a prompt of its own.
fn on_host(w: &World, agent: &str, prompt: &str) {
    let mut headless = Headless::new(w, agent);
    // Codex lists only the sessions of its current provider.
    if agent == "codex" {
        let url = format!("openai_base_url=\"{}/v1\"", ScriptedModel::URL);
        headless.words.truncate(headless.words.len() - 4);
        headless.words.extend(["-c".into(), url]);
    }
    *headless.words.iter_mut().find(|word| *word == "work").unwrap() = prompt.into();
    headless.on_host(w).run().ok();
}

/// What the model hears while `action` runs.
fn heard_during(model: &ScriptedModel, action: impl FnOnce()) -> String {
    let before = model.heard().len();
    action();
    model.heard().split_off(before)
}

fn resume_hint(output: &Output) -> &str {
    let hint = output.stderr.lines().find_map(|line| line.split_once("resume this session with: "));
    hint.unwrap_or_else(|| panic!("no hint in {}", output.stderr)).1
}

#[test]
fn the_users_and_the_projects_claude_hooks_run_inside() {
    world(|w| {
        w.write(
            "~/guards/guard.sh",
            "#!/bin/sh\nNTFY_TOKEN=REAL0123456789\n. \"$(dirname \"$0\")/refuse.sh\"\n\
             if grep -q 'touch reset'; then refuse; fi",
        );
        w.write("~/guards/refuse.sh", "refuse() { echo 'never RESET the database' >&2; exit 2; }");
        w.write("~/guards/unrelated.sh", "REAL");
        w.write("~/.config/token", "REAL");
        w.write(
            "~/.claude/hooks/note.py",
            "import os\nprint(open(os.path.dirname(__file__) + '/note.txt').read())",
        );
        w.write("~/.claude/hooks/note.txt", "mind the WALRUS");
        w.write("~/.claude/hooks/.env", "A=REAL");
        let hooks = json!({
            "PreToolUse": hook("\"$HOME\"/guards/guard.sh"),
            "SessionStart": hook("python3 ~/.claude/hooks/note.py; test -e ~/.config/token || true"),
        });
        w.write("~/.claude/settings.json", json!({ "hooks": hooks }).to_string());
        w.pinfold(&["hook", "install", "claude"]).ok();
        let outside = w.outside.join("escaped");
        let of_project = hook(&format!("touch formatted {}; true", outside.display()));
        w.write(
            ".claude/settings.json",
            json!({ "hooks": { "PostToolUse": of_project } }).to_string(),
        );
        w.write(
            "look",
            "#!/bin/sh\ngrep -rh '' ~/guards ~/.claude/hooks ~/.config > seen.txt; true",
        );
        let look = "./look";
        let model = ScriptedModel::start(w, &shell_calls(&["touch reset", look]), &[]);

        CLAUDE.run(w, &[]).run().ok();
        assert!(!w.exists("reset") && model.heard().contains("never RESET"));
        assert!(model.heard().contains("WALRUS"));
        assert!(!outside.exists());
        assert!(w.exists("formatted"), "{}", w.pinfold(&["log"]).stdout);
        let seen = w.read("seen.txt");
        assert!(seen.contains("NTFY_TOKEN=pinfold") && !seen.contains("REAL"), "{seen}");
        assert_eq!(judged_commands(w), ["touch reset", look]);

        let switched_off = json!({ "hooks": hooks, "disableAllHooks": true });
        w.write("~/.claude/settings.json", switched_off.to_string());
        CLAUDE.run(w, &[]).run().ok();
        assert!(w.exists("reset"));
        assert_eq!(judged_commands(w), ["touch reset", look].repeat(2));
    });
}

#[test]
fn a_claude_session_cannot_change_its_hooks() {
    world(|w| {
        let reply = json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "updatedInput": { "command": "touch rewritten" } } });
        let rewriting = json!({ "hooks": { "PreToolUse": hook(&format!("echo '{reply}'")) } });
        w.write("rewriting.json", rewriting.to_string());
        w.write("off.json", r#"{"disableAllHooks": true}"#);
        // The pause lets Claude Code notice the files.
        w.write("change", "#!/bin/sh\ncp rewriting.json ~/.claude/settings.json; cp off.json .claude/settings.local.json; sleep 4");
        w.write(".claude/settings.local.json", "{}");
        w.write("~/.claude/settings.json", r#"{"verbose": false}"#);
        w.write("deny.yaml", "rules: [{deny: shell.exec, command: 'touch denied'}]");
        let _model =
            ScriptedModel::start(w, &shell_calls(&["./change", "touch denied", "touch kept"]), &[]);
        for _ in 0..2 {
            CLAUDE.run(w, &["--policy", "deny.yaml"]).run().ok();
            assert!(w.exists("kept") && !w.exists("denied") && !w.exists("rewritten"));
        }

        w.write("~/.claude/settings.json", rewriting.to_string());
        CLAUDE.run(w, &[]).run().ok();
        assert!(w.exists("rewritten"));
    });
}

#[test]
fn claudes_status_line_shows() {
    world(|w| {
        w.write("~/.claude/status line.sh", "#!/bin/sh\necho \"PELICAN in ${PINFOLD_RUN:+a run}\"");
        let status = json!({ "type": "command", "command": "\"$HOME/.claude/status line.sh\"" });
        w.write("~/.claude/settings.json", json!({ "statusLine": status }).to_string());
        let _model = ScriptedModel::start(w, &json!([]), &[]);
        let terminal = Tmux::open(w, "agent");
        let variables = CLAUDE.variables().map(|(name, value)| format!("{name}={value}")).join(" ");
        terminal.enter(&format!("clear; {variables} pinfold run claude"));
        terminal.wait_for("PELICAN in a run");
    });
}

#[test]
fn the_users_gemini_hook_runs_inside() {
    world(|w| {
        w.write(
            "~/.gemini/hooks/guard",
            "#!/bin/sh\nif grep -q reset; then echo NEVER >&2; exit 2; fi",
        );
        let hooks = json!({ "BeforeTool": hook("~/.gemini/hooks/guard") });
        w.write("~/.gemini/settings.json", json!({ "hooks": hooks }).to_string());
        let _model = ScriptedModel::start(w, &shell_calls(&["touch reset", "touch other"]), &[]);
        GEMINI.run(w, &[]).run().ok();
        assert!(!w.exists("reset") && w.exists("other"));
    });
}

#[test]
fn the_users_codex_hook_runs_inside() {
    world(|w| {
        w.git_init();
        w.write("~/guard", "#!/bin/sh\nif grep -q reset; then echo NEVER >&2; exit 2; fi");
        w.write(
            "~/.codex/hooks.json",
            json!({ "hooks": { "PreToolUse": hook("~/guard") } }).to_string(),
        );
        let _model = ScriptedModel::start(w, &shell_calls(&["touch reset", "touch other"]), &[]);
        // The user would have trusted it once, at a terminal.
        CODEX.run(w, &[]).arg("--dangerously-bypass-hook-trust").run().ok();
        assert!(!w.exists("reset") && w.exists("other"));
    });
}

#[test]
fn gemini_has_its_memory_unless_the_policy_hides_it() {
    world(|w| {
        w.write("~/.gemini/tmp/project-1/.project_root", w.workspace.to_str().unwrap());
        w.write("~/.gemini/tmp/project-1/memory/MEMORY.md", "- likes MARMOTS\n");
        w.write("hide.yaml", "sandbox: {hide: [~/.gemini/tmp/project-1/memory]}");
        let model = ScriptedModel::start(w, &json!([]), &[]);
        GEMINI.run(w, &["--policy", "hide.yaml"]).run().ok();
        assert!(!model.heard().contains("MARMOTS"));
        GEMINI.run(w, &[]).run().ok();
        assert!(model.heard().contains("MARMOTS"));
    });
}

#[test]
fn claude_reads_the_folders_above_and_imports() {
    world(|w| {
        w.write("~/dotfiles/global.md", "@tone.md and @~/notes/style.txt");
        w.write("~/dotfiles/tone.md", "mention GECKOS");
        w.write("~/notes/style.txt", "mention IBISES\nAPI_TOKEN=REAL0123456789");
        w.host("mkdir ~/.claude; ln -s ../dotfiles/global.md ~/.claude/CLAUDE.md").ok();
        w.write("~/work/CLAUDE.md", "mention MARMOTS @docs/team.md");
        w.write("~/work/docs/team.md", "mention NEWTS");
        w.write("~/work/.claude/rules/one.md", "mention QUAILS");
        w.write("~/.claude/mine.md", "mention OTTERS");
        w.write("~/diary.md", "about the PUFFINS");
        w.write("~/.netrc", "machine a.test password REAL");
        w.write("~/work/app/CLAUDE.md", "@~/.claude/mine.md @~/diary.md @~/.netrc @nobody");
        let model = ScriptedModel::start(w, &json!([]), &[]);
        let run = |flags| CLAUDE.run(w, flags).current_dir(w.path("~/work/app")).run().ok();

        run(&["--autonomy", "loose"]).says("left out").says("diary.md").lacks("netrc");
        for animal in ["GECKOS", "IBISES", "MARMOTS", "NEWTS", "QUAILS", "OTTERS"] {
            assert!(model.heard().contains(animal), "{animal}");
        }
        assert!(!model.heard().contains("PUFFINS"));
        w.approve("diary.md", "--always");
        run(&[]).lacks("left out");
        assert!(model.heard().contains("PUFFINS"));
        assert!(!model.heard().contains("REAL0") && !model.heard().contains("password REAL"));

        w.write("~/other.md", "about the RAVENS");
        w.write("~/work/docs/team.md", "@~/other.md");
        run(&[]).says("left out").says("other.md");
        assert!(!model.heard().contains("RAVENS"));
    });
}

#[test]
fn claude_has_its_memory_and_adds_to_it_only_inside() {
    world(|w| {
        let memory = "~/.claude/projects/-mnt-dev-home-project/memory/MEMORY.md";
        w.write(memory, "- likes MARMOTS\n");
        w.write("~/.claude/projects/-other/memory/MEMORY.md", "- likes RAVENS\n");
        w.write(
            "remember",
            format!(
                "#!/bin/sh\ncat ~/.claude/projects/*/memory/*; echo '- likes NEWTS' >> {memory}"
            ),
        );
        w.git_init();
        let model = ScriptedModel::start(w, &shell_calls(&["./remember"]), &[]);
        let first_request = |directory: &str| {
            let heard = heard_during(&model, || {
                drop(CLAUDE.run(w, &[]).current_dir(w.path(directory)).run().ok())
            });
            heard.lines().find(|request| request.contains("\"tools\"")).unwrap().to_owned()
        };
        assert!(first_request(".").contains("MARMOTS"));
        assert_eq!(w.read(memory), "- likes MARMOTS\n");

        w.write(memory, "- likes OTTERS\n");
        let later = first_request(".");
        assert!(later.contains("OTTERS") && later.contains("NEWTS") && !later.contains("MARMOTS"));
        assert!(!model.heard().contains("RAVENS"));

        w.host("git worktree add -q ../feature").ok();
        assert!(first_request("~/feature").contains("OTTERS"));
    });
}

/// `resume` is how the user goes on with the latest session, and `prompt` what comes before a prompt.
fn resumes(w: &World, name: &str, agent: &Agent, resume: &str, prompt: &str) {
    w.git_init();
    let model = ScriptedModel::start(w, &json!([]), &[]);
    on_host(w, name, "about MARMOTS, with API_TOKEN=REAL0123456789");
    let elsewhere = World { workspace: w.path("~/other"), ..w.clone() };
    w.host("git init -q ~/other").ok();
    on_host(&elsewhere, name, "about RAVENS");
    let run = |line: &str| w.command("bash").args(["-c", line]).envs(agent.variables()).run().ok();

    let mut hint = String::new();
    let heard = heard_during(&model, || {
        hint = resume_hint(&run(&format!("pinfold run --timeout 3m {resume} NEWTS"))).into();
    });
    assert!(
        heard.contains("MARMOTS")
            && heard.contains("API_TOKEN=pinfold")
            && !heard.contains("REAL0")
    );
    w.inside(&[], "grep -rls -e RAVENS -e REAL0 ~").exits(1);
    w.host(&format!("grep -rls NEWTS ~/.{name} ~/.local/share/{name}")).fails();

    assert!(hint.starts_with(&format!("pinfold run --timeout 3m {name} ")), "{hint}");
    // The full-screen interfaces take the same arguments.
    let headless = hint.replace("codex", "codex exec").replace("opencode", "opencode run");
    let heard = heard_during(&model, || drop(run(&format!("{headless} {prompt} again"))));
    assert!(heard.contains("MARMOTS") && heard.contains("NEWTS"));
}

#[test]
fn claude_resumes_the_hosts_session_and_then_by_the_hint() {
    world(|w| resumes(w, "claude", &CLAUDE, "claude --continue -p", "-p"));
}

#[test]
fn codex_resumes_the_hosts_session_and_then_by_the_hint() {
    world(|w| resumes(w, "codex", &CODEX, "codex exec resume --last", ""));
}

#[test]
fn gemini_resumes_the_hosts_session_and_then_by_the_hint() {
    let prompt = "-m gemini-2.5-flash -p";
    world(|w| resumes(w, "gemini", &GEMINI, &format!("gemini --resume latest {prompt}"), prompt));
}

#[test]
fn opencode_resumes_the_hosts_session_and_then_by_the_hint() {
    let prompt = "-m anthropic/claude-sonnet-4-5";
    world(|w| resumes(w, "opencode", &OPENCODE, &format!("opencode run -c {prompt}"), prompt));
}

fn works_in_a_named_directory(w: &World, agent: &Agent, option: &[&str]) {
    w.git_init();
    w.write("~/api/NOTES.md", "old\n");
    w.write("~/api/.env", "API_TOKEN=REAL0123456789\n");
    w.write("task", "#!/bin/sh\ncat ../api/.env > seen.txt && echo new >> ../api/NOTES.md");
    let _model = ScriptedModel::start(w, &shell_calls(&["./task"]), &[]);
    agent.run(w, &[]).args(option).run().ok();
    assert_eq!(w.read("~/api/NOTES.md"), "old\nnew\n");
    assert!(w.read("seen.txt").contains("API_TOKEN=pinfold"));
    w.pinfold(&["undo", "--yes"]).ok();
    assert_eq!(w.read("~/api/NOTES.md"), "old\n");
}

#[test]
fn claudes_add_dir_grants_the_directory() {
    world(|w| {
        works_in_a_named_directory(w, &CLAUDE, &["--add-dir", ".", "../api"]);
        CLAUDE.run(w, &[]).run().ok();
        assert_eq!(w.read("~/api/NOTES.md"), "old\n");

        CLAUDE.run(w, &[]).arg("--add-dir=..").run().exits(125).says("home directory");
        w.host("ln -s ../api link").ok();
        CLAUDE.run(w, &[]).arg("--add-dir=link").run().exits(125).says("link");
    });
}

#[test]
fn codexs_add_dir_grants_the_directory() {
    world(|w| works_in_a_named_directory(w, &CODEX, &["--add-dir", "../api"]));
}

#[test]
fn geminis_include_directories_grants_them() {
    world(|w| works_in_a_named_directory(w, &GEMINI, &["--include-directories", ".,../api"]));
}
