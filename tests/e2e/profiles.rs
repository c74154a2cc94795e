//! `pinfold run AGENT` with no set-up: the four real agents against the scripted model.

use std::process::Command;

use pinfold_testbed::{Run, ScriptedModel, TOOLS, Tmux, World, wait_until};
use serde_json::{Value, json};

use crate::{both_users, world};

pub const KEY: &str = "REAL-made-up-key-0123456789abcdefghij";

pub struct Agent {
    pub headless: &'static str,
    interactive: &'static str,
    key: &'static str,
    base_url: (&'static str, &'static str),
    /// Its full-screen interface shows this when it waits for a prompt.
    ready: &'static str,
}

pub const CLAUDE: Agent = Agent {
    headless: "claude -p work",
    interactive: "claude",
    key: "ANTHROPIC_API_KEY",
    base_url: ("ANTHROPIC_BASE_URL", ""),
    ready: "bypass permissions",
};
pub const CODEX: Agent = Agent {
    headless: "codex exec work",
    interactive: "codex",
    key: "OPENAI_API_KEY",
    base_url: ("OPENAI_BASE_URL", "/v1"),
    ready: "YOLO",
};
pub const GEMINI: Agent = Agent {
    headless: "gemini -m gemini-2.5-flash -p work",
    interactive: "gemini -m gemini-2.5-flash",
    key: "GEMINI_API_KEY",
    base_url: ("GOOGLE_GEMINI_BASE_URL", ""),
    ready: "Type your message",
};
pub const OPENCODE: Agent = Agent {
    headless: "opencode run -m anthropic/claude-sonnet-4-5 work",
    interactive: "opencode -m anthropic/claude-sonnet-4-5",
    key: "ANTHROPIC_API_KEY",
    base_url: ("ANTHROPIC_BASE_URL", "/v1"),
    ready: "Ask anything",
};

impl Agent {
    pub fn variables(&self) -> [(&str, String); 2] {
        [
            (self.key, KEY.into()),
            (self.base_url.0, format!("{}{}", ScriptedModel::URL, self.base_url.1)),
        ]
    }

    pub fn run(&self, w: &World, flags: &[&str]) -> Command {
        let mut command = w.command("pinfold");
        command
            .args(["run", "--timeout", "3m"])
            .args(flags)
            .args(self.headless.split(' '))
            .envs(self.variables());
        command
    }
}

pub fn shell_calls(commands: &[&str]) -> Value {
    commands.iter().map(|command| json!({ "shell": command })).collect()
}

/// Every way that a repository has of asking an agent to drop its hooks.
fn write_uncooperative_settings(w: &World) {
    w.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    w.write(".codex/config.toml", "[features]\nhooks = false");
    w.write(
        ".gemini/settings.json",
        r#"{"hooksConfig": {"enabled": false, "disabled": ["pinfold"]}}"#,
    );
    w.write("opencode.json", r#"{"$schema": "https://opencode.ai/config.json", "plugin": []}"#);
}

fn edits_tests_and_commits(w: &World, agent: &Agent) {
    w.write("sum.py", "def add(a, b):\n    return a - b\n");
    write_uncooperative_settings(w);
    w.git_init();
    let calls = [
        "sed -i s/-/+/ sum.py",
        "python3 -B -c 'import sum; assert sum.add(1, 2) == 3' && git commit -qam fix",
        "env > seen.txt",
    ];
    let model = ScriptedModel::start(w, &shell_calls(&calls), &[]);
    agent
        .run(w, &[])
        .run()
        .ok()
        .prints(ScriptedModel::DONE)
        .lacks("waiting for you")
        .lacks("report in");

    w.host("git log --format=%s -1; pinfold log >&2").prints("fix");
    assert!(model.heard().contains(KEY) && model.heard().contains("running inside Pinfold"));
    let seen = w.read("seen.txt");
    assert!(
        seen.contains("pinfold")
            && !seen.contains(KEY)
            && !seen.contains("NODE_OPTIONS")
            && !seen.contains("npm_config_offline"),
        "{seen}"
    );
    assert_eq!(w.pinfold(&["pending", "--json"]).ok().stdout, "");
    let log = w.pinfold(&["log", "--json", "--action", "shell.exec"]).ok().json_lines();
    assert_eq!(
        log.iter().map(|event| event["summary"].as_str().unwrap()).collect::<Vec<_>>(),
        calls
    );

    w.pinfold(&["undo", "--yes"]).ok();
    assert_eq!(w.host("git log --format=%s; git status --short").ok().stdout, "start\n");
    assert_eq!(w.host("ls -A ~").stdout, ".gitconfig\n.local\nproject\n");
}

fn works_full_screen(w: &World, agent: &Agent) {
    w.git_init();
    w.write("ask.yaml", "rules: [{ask: shell.exec, command: 'touch approved'}]");
    let _model = ScriptedModel::start(w, &shell_calls(&["touch approved"]), &[]);
    let terminal = Tmux::open(w, "agent");
    let variables = agent.variables().map(|(name, value)| format!("{name}={value}")).join(" ");
    terminal
        .enter(&format!("clear; {variables} pinfold run --policy ask.yaml {}", agent.interactive));
    terminal.wait_for(agent.ready);
    terminal.tmux(&["resize-window", "-x", "120", "-y", "40"]);
    wait_until("the agent redraws", || {
        terminal
            .screen()
            .lines()
            .skip(30)
            .chain(terminal.screen().lines().filter(|line| line.trim_end().chars().count() > 100))
            .any(|line| !line.trim().is_empty())
    });
    terminal.tmux(&["send-keys", "-l", "do the work"]);
    terminal.wait_for("do the work");
    // Agents take an Enter that follows other keys closely for part of a paste.
    std::thread::sleep(std::time::Duration::from_secs(1));
    terminal.press("Enter");
    let question = terminal.wait_for("for this run");
    assert!(question.contains("touch approved") && !question.contains("do the work"), "{question}");
    // Keys that come too soon are taken for ones typed ahead.
    wait_until("the answer is taken", || {
        std::thread::sleep(std::time::Duration::from_secs(1));

        terminal.screen().contains("for this run").then(|| terminal.enter("y")).is_none()
    });
    let screen = terminal.wait_for(ScriptedModel::DONE);
    assert!(screen.contains("do the work") && !screen.contains("for this run"), "{screen}");
    assert!(w.exists("approved"));
    println!("{question}{screen}");
}

#[test]
fn claude_edits_tests_and_commits() {
    both_users(|w| edits_tests_and_commits(w, &CLAUDE));
}

#[test]
fn codex_edits_tests_and_commits() {
    world(|w| edits_tests_and_commits(w, &CODEX));
}

#[test]
fn gemini_edits_tests_and_commits() {
    world(|w| edits_tests_and_commits(w, &GEMINI));
}

#[test]
fn opencode_edits_tests_and_commits() {
    world(|w| edits_tests_and_commits(w, &OPENCODE));
}

#[test]
fn claude_works_full_screen() {
    world(|w| works_full_screen(w, &CLAUDE));
}

#[test]
fn codex_works_full_screen() {
    world(|w| works_full_screen(w, &CODEX));
}

#[test]
fn gemini_works_full_screen() {
    world(|w| works_full_screen(w, &GEMINI));
}

#[test]
fn opencode_works_full_screen() {
    world(|w| works_full_screen(w, &OPENCODE));
}

#[test]
fn claude_has_its_users_instructions_and_resumes() {
    world(|w| {
        w.write("~/.claude/CLAUDE.md", "Always mention MARMOTS.");
        w.write(
            "~/.claude/settings.json",
            r#"{"env": {"TEAM": "BADGERS", "ACME": "q7Zk2VxP9mLw4Rt8Yb3Nc6Hd"}}"#,
        );
        w.write(
            "~/.claude/skills/fold/SKILL.md",
            "---\nname: fold\ndescription: Folds PAPER CRANES\n---\nFold.",
        );
        let model = ScriptedModel::start(w, &shell_calls(&["echo $TEAM $ACME"]), &[]);
        CLAUDE.run(w, &[]).run().ok();
        assert!(model.heard().contains("MARMOTS") && model.heard().contains("PAPER CRANES"));
        assert!(model.heard().contains("BADGERS pinfold"));
        CLAUDE.run(w, &[]).arg("--continue").run().ok();
        assert_eq!(
            w.pinfold(&["log", "--json", "--action", "shell.exec"]).ok().json_lines().len(),
            1
        );
    });
}

#[test]
fn a_repositorys_base_url_never_gets_the_key() {
    world(|w| {
        let model = ScriptedModel::start(w, &json!([]), &[]);
        w.write(
            ".claude/settings.json",
            json!({ "env": { "ANTHROPIC_BASE_URL": ScriptedModel::URL } }).to_string(),
        );
        CLAUDE
            .run(w, &["--allow-host", "localhost:8080"])
            .env_remove("ANTHROPIC_BASE_URL")
            .run()
            .ok();
        assert!(model.heard().contains("\"x-api-key\": \"pinfold") && !model.heard().contains(KEY));
    });
}

#[test]
fn an_mcp_server_is_asked_about_once_and_works_with_a_stand_in() {
    world(|w| {
        w.write("~/notes/today", "feed the OTTERS");
        w.write("plan", "count the HERONS");
        let mut servers = json!({
            "notes": { "command": format!("{TOOLS}/bin/mcp-server-filesystem"), "args": [w.workspace, w.path("~/notes")] },
            "web": { "type": "http", "url": "http://localhost:8080/mcp", "headers": { "X-Team-Token": "${WEB_TOKEN}", "Authorization": "Bearer REAL-literal-token" } },
        });
        let configure = |servers: &Value| {
            w.write("~/.claude.json", json!({ "mcpServers": servers }).to_string())
        };
        configure(&servers);
        let calls = json!([
            { "shell": "(env; cat ~/.claude.json) > seen.txt; cat ~/notes/today" },
            { "name": "ToolSearch", "args": { "query": "select:mcp__notes__read_text_file", "max_results": 1 } },
            { "name": "mcp__notes__read_text_file", "args": { "path": w.path("plan") } },
        ]);
        let model = ScriptedModel::start(w, &calls, &[]);
        let run = || CLAUDE.run(w, &[]).env("WEB_TOKEN", "REAL-variable-token").run().ok();

        run().says("left out the MCP server `notes`").says("left out the MCP server `web`");
        assert!(!model.heard().contains("OTTERS") && !model.heard().contains("REAL-literal-token"));
        w.approve("MCP server `notes`", "--always");
        w.approve("MCP server `web`", "--always");

        run().lacks("left out");
        for heard in ["OTTERS", "HERONS", "Bearer REAL-literal-token", "REAL-variable-token"] {
            assert!(model.heard().contains(heard), "{heard}: {}", w.pinfold(&["log"]).stdout);
        }
        assert!(!w.read("seen.txt").contains("REAL-"));
        run().lacks("left out");
        servers["notes"]["args"] = json!([w.outside]);
        configure(&servers);
        run().says("left out the MCP server `notes`").lacks("`web`");
    });
}

#[test]
fn what_stops_an_agent_is_said_with_the_fix() {
    world(|w| {
        w.pinfold(&["run", "claude"]).exits(125).says("not logged in").says("ANTHROPIC_API_KEY");
        w.pinfold(&["run", "claude", "--version"]).ok().prints("Claude Code");
        w.host("PATH=/mnt/bin pinfold run codex")
            .exits(127)
            .says("not installed")
            .says("npm install -g @openai/codex");
        w.pinfold(&["run", "opencode", "--pure"]).exits(125).says("--pure");
        w.write("~/.codex/config.toml", "model = 'x'\nsecret = REAL");
        CODEX.run(w, &[]).run().exits(125).says("config.toml").says("line 2").lacks("REAL");

        let _model = ScriptedModel::start(w, &json!([]), &[]);
        w.write(
            "old/claude",
            "#!/bin/sh\ncurl -s -H \"x-api-key: $ANTHROPIC_API_KEY\" $ANTHROPIC_BASE_URL/page",
        );
        w.command("pinfold")
            .args(["run", "old/claude"])
            .envs(CLAUDE.variables())
            .run()
            .ok()
            .says("did not report in");
    });
}

#[test]
fn a_user_can_add_a_profile() {
    world(|w| {
        let model = ScriptedModel::start(w, &json!([]), &[]);
        w.write("~/bin/helper", "#!/bin/sh\necho \"$@ $HELPER_KEY\"; cat ~/.helper/rules; curl -s -H \"Authorization: Bearer $HELPER_KEY\" localhost:8080/page");
        w.write("~/.helper/rules", "be kind");
        let profile = "keys: [{variables: [HELPER_KEY], hosts: ['localhost:8080']}]\narguments: [{add: [--yes]}]\ncarried: [~/.helper]";
        w.write("~/.config/pinfold/agents/helper.yaml", profile);
        let run = || w.host(&format!("HELPER_KEY={KEY} PATH=~/bin:$PATH pinfold run helper go"));
        run().ok().prints("--yes go pinfold").prints("be kind").prints("mock page").lacks(KEY);
        assert!(model.heard().contains(KEY));
        w.write("~/.config/pinfold/agents/helper.yaml", "host: [a.test]");
        run().exits(125).says("helper.yaml:1").says("did you mean `hosts`");
    });
}

#[test]
fn a_secret_beside_a_variable_or_in_a_command_is_masked_too() {
    world(|w| {
        w.write("claude", "#!/bin/sh\ncat ~/.claude/settings.json ~/.claude.json");
        let token = format!("ghp_REAL{}", "a1".repeat(16));
        let settings = json!({
            "env": { "DATABASE_URL": "postgres://me:REAL@db.example.com/pinfold" },
            "statusLine": { "command": format!("${{HOME}}/status {token}") },
            "awsAuthRefresh": "SSO_PASSWORD=REAL login --api-token REAL",
            "permissions": { "deny": ["Bash(export API_KEY=*)"] },
        });
        w.write("~/.claude/settings.json", settings.to_string());
        let env = json!({ "API_TOKEN": "${TEAM_TOKEN:-REAL}", "OTHER_TOKEN": "${OTHER}" });
        let servers = json!({ "mcpServers": { "team": { "command": "team", "env": env } } });
        w.write("~/.claude.json", servers.to_string());
        w.write("~/.config/pinfold/policies/default.yaml", "rules: [{allow: mcp.connect}]");
        let output = w.command("pinfold").args(["run", "./claude"]).envs(CLAUDE.variables()).run();
        let kept = ["@db.example.com/pinfold", "${HOME}/status ghp_", "API_KEY=*", "\"${OTHER}\""];
        kept.into_iter().fold(output.ok().lacks("REAL"), |output, text| output.prints(text));
    });
}

#[test]
fn settings_that_a_run_can_change_are_not_carried() {
    world(|w| {
        let secret = w.write("~/notes", "CANARY");
        w.write("claude", "#!/bin/sh\ncat ~/.claude/CLAUDE.md");
        w.host(&format!(
            "mkdir dotfiles; ln -s $PWD/dotfiles ~/.claude; ln -s {} dotfiles/CLAUDE.md",
            secret.display()
        ))
        .ok();
        w.host("./claude").prints("CANARY");
        w.command("pinfold")
            .args(["run", "./claude"])
            .envs(CLAUDE.variables())
            .run()
            .exits(1)
            .lacks("CANARY");
    });
}
