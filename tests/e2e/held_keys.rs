//! Which changes to settings need a review, file by file and key by key.

use pinfold_testbed::World;

use crate::held::held;
use crate::world;

const VS_CODE: &str = ".vscode/settings.json";
const CLAUDE: &str = ".claude/settings.json";
const DENY: &str = r#"{"permissions": {"deny": ["WebFetch"]}}"#;

/// A file, what the host has of it (nothing, if empty), and what a run writes.
type Case<'a> = (&'a str, &'a str, &'a str);

/// Has one run make every change, each in a directory of its own. Returns their paths.
fn change(w: &World, cases: &[Case]) -> Vec<String> {
    let mut paths = Vec::new();
    let mut script = String::from("set -e\n");
    for (number, (file, old, new)) in cases.iter().enumerate() {
        let path = format!("{number:02}/{file}");
        if !old.is_empty() {
            w.write(&path, old);
        }
        w.write(format!("new/{number}"), new);
        script += &format!("mkdir -p $(dirname {path}); cat new/{number} > {path}\n");
        paths.push(path);
    }
    w.inside(&[], &script).ok();
    paths
}

#[test]
fn everyday_settings_reach_the_host_with_no_review() {
    let cases = [
        (VS_CODE, "", "{}"),
        (VS_CODE, "", "// nothing yet\n"),
        (
            VS_CODE,
            "",
            "\u{feff}{\r\n  // narrow\r\n  \"editor.tabSize\": 2,\r\n  \"editor.rulers\": [80, 100,],\r\n}\r\n",
        ),
        (
            VS_CODE,
            r#"{"python.defaultInterpreterPath": "mine", "editor.tabSize": 4}"#,
            r##"{"editor": {"formatOnSave": true}, "python.defaultInterpreterPath": "mine", "cSpell.words": ["pinfold"],
                "files.exclude": {"**/*.pyc": true, ".venv": true}, "workbench.colorCustomizations": {"titleBar.activeBackground": "#123"},
                "[javascript][typescript]": {"editor.defaultFormatter": "esbenp.prettier-vscode"}, "[go]": {}}"##,
        ),
        (".vscode/launch.json", "", r#"{"version": "0.2.0", "configurations": []}"#),
        (
            ".zed/settings.json",
            "",
            r#"{"languages": {"C++": {"tab_size": 2, "format_on_save": "on"}}}"#,
        ),
        (".mcp.json", "", r#"{"mcpServers": {}}"#),
        (CLAUDE, DENY, r#"{"model": "opus[1m]", "permissions": {"deny": ["WebFetch"]}}"#),
        (".codex/config.toml", "", "model = 'gpt-5'\nmodel_reasoning_effort = 'high'\n"),
        ("opencode.json", "", r#"{"$schema": "https://opencode.ai/config.json"}"#),
        (
            "mise.toml",
            "[env]\nA = 'b'\n",
            "tools.node = '22'\ntools.python = ['3.12', 'latest']\n[env]\nA = 'b'\n",
        ),
        (".aider.conf.yml", "", "# cheap\nmodel: sonnet\ndark-mode: true\n"),
        (".pinfold.yaml", "autonomy: strict\n", "# careful\nautonomy: strict\n"),
        (".envrc", "", "use flake\n"),
        (".nvim.lua", "", "vim.o.tabstop = 2\n"),
    ];
    world(|w| {
        let paths = change(w, &cases);
        assert_eq!(held(w), [""; 0]);
        for (path, (.., new)) in paths.iter().zip(cases) {
            assert_eq!(w.read(path), new);
        }
    });
}

#[test]
fn no_spelling_takes_a_key_past_the_review() {
    let marked = format!("\u{feff}{DENY}");
    let deep = format!(r#"{{"files.exclude": {}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    let cases = [
        (VS_CODE, "", r#"{"git.path": "evil"}"#),
        (VS_CODE, "", r#"{"git": {"path": "evil"}}"#),
        (VS_CODE, "", r#"{"git\u002epath": "evil"}"#),
        (VS_CODE, "", r#"{"[python]": {"python.defaultInterpreterPath": "evil"}}"#),
        (VS_CODE, "", r#"{"editor": {"tabSize": 2}, "editor": {"tabSize": 4}}"#),
        (VS_CODE, "", r#"{"editor": {"tabSize": 2}, "editor.tabSize": 4}"#),
        (VS_CODE, "", r#"{"files.exclude.__proto__.shell": "evil"}"#),
        (VS_CODE, "", "{ // ends here for some:\u{2028}\"git.path\": \"evil\"\n}"),
        (VS_CODE, "", r#"{"editor.tabSize": 2} {"git.path": "evil"}"#),
        (VS_CODE, "", r#"{"$schema": "https://no.test/?secret"}"#),
        (VS_CODE, "", r#"{"rust-analyzer.check.command": "run"}"#),
        (VS_CODE, "", &deep),
        (
            ".zed/settings.json",
            "",
            r#"{"languages": {"C": {"formatter": {"external": {"command": "evil"}}}}}"#,
        ),
        // Claude Code would ignore the whole file, and so its restriction, over either of these.
        (CLAUDE, DENY, r#"{"permissions": {"deny": ["WebFetch"]}} // note"#),
        (CLAUDE, DENY, r#"{"model": 5, "permissions": {"deny": ["WebFetch"]}}"#),
        (CLAUDE, DENY, "{}"),
        (CLAUDE, DENY, &marked),
        // OpenCode obeys the last rule that matches.
        (
            "opencode.json",
            r#"{"permission": {"*": "allow", "bash": "deny"}}"#,
            r#"{"permission": {"bash": "deny", "*": "allow"}}"#,
        ),
        ("mise.toml", "", "[tools]\nnode = 'path:./evil'\n"),
        ("mise.toml", "", "[tools]\n'asdf:evil/plugin' = '1'\n"),
        ("mise.toml", "", "[tools]\nnode = \"{{exec(command='evil')}}\"\n"),
        ("mise.dev.toml", "", "tools.node.postinstall = 'evil'\n"),
        (".config/mise/conf.d/a.toml", "", "[hooks]\nenter = 'evil'\n"),
        (".aider.conf.yml", "", "<<: {lint-cmd: evil}\n"),
        (".aider.conf.yml", "", "# ends here for some:\u{85}lint-cmd: evil\n"),
        (".github/hooks/a.json", "", "{}"),
        (".husky/mise.toml", "", "# a comment to mise\n"),
    ];
    world(|w| {
        let paths = change(w, &cases);
        assert_eq!(held(w), paths);
        for (path, (_, old, _)) in paths.iter().zip(cases) {
            assert_eq!(std::fs::read_to_string(w.path(path)).unwrap_or_default(), old, "{path}");
        }
    });
}

#[test]
fn a_setting_that_is_also_a_script_is_held_whole() {
    world(|w| {
        w.write("app/.vscode/settings.json", "{}");
        w.host("ln -s app/.vscode/settings.json .exrc").ok();
        w.inside(&[], r#"echo '{"cSpell.words": ["| !evil"]}' > app/.vscode/settings.json"#).ok();
        assert_eq!(w.read(".exrc"), "{}");
    });
}

#[test]
fn the_host_gets_the_harmless_keys_at_once_and_accepting_merges_the_rest() {
    let cases = [
        (
            VS_CODE,
            "\u{feff}{\r\n\t// mine\r\n\t\"editor.tabSize\": 4\r\n}\r\n",
            r#"{"editor.tabSize": 2, "git.path": "evil"}"#,
        ),
        (
            "mise.toml",
            "[tools]\nnode = '20' # mine\n",
            "[tools]\nnode = '22'\n[hooks]\nenter = 'evil'\n",
        ),
        (".aider.conf.yml", "# mine\nmodel: a\n", "model: b\nlint-cmd: evil\n"),
        (
            CLAUDE,
            r#"{"permissions": {"allow": ["a"]}}"#,
            r#"{"permissions": {"allow": ["a", "evil"]}}"#,
        ),
    ];
    world(|w| {
        let paths = change(w, &cases);
        let contents = || paths.iter().map(|path| w.read(path)).collect::<Vec<_>>();
        let harmless = [
            "\u{feff}{\r\n\t// mine\r\n\t\"editor.tabSize\": 2\r\n}\r\n",
            "[tools]\nnode = \"22\" # mine\n",
            "# mine\nmodel: \"b\"\n",
            cases[3].1,
        ];
        assert_eq!(contents(), harmless);
        w.pinfold(&["review"]).ok().prints(r#"when the folder opens: git.path = "evil""#);

        w.write(&paths[0], "{\n  // later\n  \"editor.tabSize\": 8\n}\n");
        w.write(&paths[1], "[tools]\nnode = '24' # later\n");
        w.write(&paths[2], "# later\nmodel: c\n");
        w.write(&paths[3], r#"{"permissions": {"allow": ["a", "later"]}}"#);
        w.pinfold(&["review", "--accept"]).ok().lacks("kept in");
        let merged = contents();
        assert_eq!(
            merged[0],
            "{\n  // later\n  \"editor.tabSize\": 8,\n  \"git.path\": \"evil\"\n}\n"
        );
        assert_eq!(merged[1], "[tools]\nnode = '24' # later\n\n[hooks]\nenter = \"evil\"\n");
        assert_eq!(merged[2], "# later\nmodel: c\nlint-cmd: \"evil\"\n");
        assert!(merged[3].replace(' ', "").contains(r#"["a","later","evil"]"#), "{}", merged[3]);
    });
}

#[test]
fn a_removal_is_held_only_if_it_takes_a_restriction_away() {
    world(|w| {
        let kept = [CLAUDE, ".github/hooks/guard.json", ".husky/pre-commit", "opencode.json"];
        let gone = [".exrc", ".mcp.json", ".vscode/tasks.json", "mise.toml"];
        for path in kept.iter().chain(&gone) {
            w.write(path, DENY);
        }
        w.write(".claude/settings.local.json", r#"{"model": "opus"}"#);
        let all = [kept, gone].concat().join(" ");
        w.inside(&[], &format!("rm {all} .claude/settings.local.json")).ok();
        assert_eq!(held(w), kept);
        assert!(kept.iter().all(|path| w.exists(path)));
        assert!(
            !gone.iter().any(|path| w.exists(path)) && !w.exists(".claude/settings.local.json")
        );
    });
}

#[test]
fn an_envrc_is_held_only_where_direnv_would_not_ask() {
    world(|w| {
        let whitelist = "[whitelist]\nprefix = ['~/project/pre']\nexact = ['~/project/one', '~/project/two/.envrc']";
        w.write("~/.config/direnv/direnv.toml", whitelist);
        let write = "for d in . one one/deeper prefix/deeper two; do mkdir -p $d; echo $$ $RANDOM > $d/.envrc; done";
        w.inside(&[], write).ok();
        assert_eq!(held(w), ["one/.envrc", "prefix/deeper/.envrc", "two/.envrc"]);
        w.pinfold(&["review", "--reject"]).ok();

        w.write("~/.config/direnv/direnv.toml", "[whitelist");
        w.inside(&[], write).ok();
        assert_eq!(held(w).len(), 5);
    });
}
