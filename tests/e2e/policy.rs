//! Policy files, through `policy show`, `policy check` and `run`.

use pinfold_testbed::World;

use crate::world;

/// The values of one key, each with the last component of its origin.
fn shown(w: &World, flags: &[&str], key: &str) -> Vec<String> {
    let parts = w.pinfold(&[&["policy", "show", "--json"], flags].concat()).ok().json_lines();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let parts = parts.iter().filter(|part| part["key"] == key);
    parts
        .map(|part| {
            format!(
                "{} <{}",
                text(&part["value"]),
                text(&part["origin"]).rsplit('/').next().unwrap()
            )
        })
        .collect()
}

#[test]
fn layers_overlay_in_order_and_say_where_they_came_from() {
    world(|w| {
        // The machine's sources of packages are allowed hosts too.
        for sources in ["/etc/apt", "/etc/yum.repos.d"] {
            let _ = std::fs::remove_dir_all(sources);
        }
        w.write(
            "~/.config/pinfold/policies/default.yaml",
            "autonomy: loose\nsandbox: {allow_network: [a.test], max_memory_mb: 100}",
        );
        w.write(
            "~/.config/pinfold/policies/base.json",
            r#"{"safety": "medium", "sandbox": {"allow_network": ["b.test"]}}"#,
        );
        w.write(
            "~/.config/pinfold/policies/work.yml",
            "extends: base\nsandbox: {max_memory_mb: 200}",
        );
        let flags = ["--policy", "work", "--allow-host", "c.test:22", "--autonomy", "strict"];
        assert_eq!(
            shown(w, &flags, "allow_network"),
            ["a.test <default.yaml", "b.test <base.json", "c.test:22 <the command line"]
        );
        assert_eq!(shown(w, &flags, "max_memory_mb"), ["200 <work.yml"]);
        assert_eq!(shown(w, &flags, "safety"), ["medium <base.json"]);
        assert_eq!(shown(w, &flags, "autonomy"), ["strict <the command line"]);
    });
}

#[test]
fn a_variable_sets_the_autonomy_between_the_default_and_a_named_policy() {
    world(|w| {
        let check = |mode: &str, flags: &str| {
            w.host(&format!("PINFOLD_AUTONOMY={mode} pinfold check {flags} -- apt install jq"))
        };
        w.write("~/.config/pinfold/policies/default.yaml", "autonomy: strict");
        w.write("~/.config/pinfold/policies/work.yaml", "autonomy: hybrid");
        check("", "").exits(3);
        check("Loose", "").ok();
        check("loose", "--policy work").exits(3);
        check("lose", "").exits(1).says("$PINFOLD_AUTONOMY: unknown autonomy `lose`");
        w.write(".pinfold.yaml", "autonomy: hybrid");
        check("loose", "").exits(3);
    });
}

#[test]
fn the_repository_and_the_administrator_can_only_tighten() {
    world(|w| {
        let canary = w.write(w.outside.join("canary"), "CANARY");
        let wish = format!(
            "autonomy: loose\nsafety: high\nsandbox: {{allow_fs_read: [{}], env: [A=b], max_memory_mb: 900}}",
            canary.display()
        );
        w.write(".pinfold.yaml", wish);
        w.write("/etc/pinfold/policy.yaml", "sandbox: {max_runtime_seconds: 1}");
        assert_eq!(shown(w, &[], "autonomy"), ["hybrid <built in"]);
        assert_eq!(shown(w, &["--safety", "low"], "safety"), ["high <.pinfold.yaml"]);
        assert_eq!(shown(w, &["--memory", "500M"], "max_memory_mb"), ["500 <the command line"]);
        let script = format!("cat {}; echo [$A]; sleep 9005", canary.display());
        w.inside(&["--timeout", "1h"], &script)
            .exits(124)
            .lacks("CANARY")
            .lacks("[b]")
            .says("`allow_fs_read` is ignored");
    });
}

#[test]
fn a_repository_cannot_raise_a_limit_that_nobody_set() {
    world(|w| {
        let keys = ["ask_timeout_seconds", "max_memory_mb", "max_processes"];
        let limits = |value: u64| {
            let sandbox = format!("{{max_memory_mb: {value}, max_processes: {value}}}");
            format!("ask_timeout_seconds: {value}\nsandbox: {sandbox}")
        };
        w.write(".pinfold.yaml", limits(1 << 30));
        for key in keys.iter() {
            assert!(shown(w, &[], key).is_empty(), "{key}");
        }
        w.write(".pinfold.yaml", limits(100));
        for key in keys.iter() {
            assert_eq!(shown(w, &[], key), ["100 <.pinfold.yaml"]);
        }
    });
}

#[test]
fn a_run_cannot_plant_a_policy_in_the_place_of_the_users() {
    world(|w| {
        w.write("~/.config/pinfold/policies/base.yaml", "autonomy: strict");
        w.write("ci.yaml", "extends: base");
        for named in ["base.yaml", "ci.yaml"] {
            assert_eq!(shown(w, &["--policy", named], "autonomy"), ["strict <base.yaml"]);
            w.inside(&["--policy", named], "echo 'autonomy: loose' > base.yaml").ok();
            w.inside(&["--policy", named], "echo started")
                .exits(125)
                .says("a run could have written the first")
                .lacks("started");
            assert_eq!(shown(w, &["--policy", "./base.yaml"], "autonomy"), ["loose <base.yaml"]);
            w.host("rm base.yaml").ok();
        }
        w.host("ln -s ~/.config/pinfold/policies/base.yaml link.yaml").ok();
        w.inside(&["--policy", "link.yaml"], "rm link.yaml").exits(125).says("a run can change");
    });
}

#[test]
fn a_bad_policy_names_the_file_the_line_and_the_fix() {
    world(|w| {
        let cases = [
            (
                "sandbox:\n  allow_netwrok: [a.test]",
                "bad.yaml:2: unknown key `allow_netwrok`; did you mean `allow_network`?",
            ),
            ("autonomy: hybird", "bad.yaml:1: unknown autonomy `hybird`; did you mean `hybrid`?"),
            (
                "rules:\n  - {allow: git.push}\n  - {deny: net.conect}",
                "bad.yaml:3: unknown action `net.conect`; did you mean `net.connect`?",
            ),
            (
                "rules:\n  - {deny: shell.exec, host: a.test}",
                "bad.yaml:2: `host` cannot narrow shell.exec",
            ),
            ("rules:\n  - {deny: fs.read, path: '*.pem'}", "bad.yaml:2: the kernel cannot enforce"),
            (
                "sandbox:\n  allow_network:\n    - a.test\n    - https://b.test",
                "bad.yaml:4: `https://b.test` is a URL",
            ),
            ("sandbox:\n  allow_network: a.test", "list of hosts"),
            ("sandbox:\n  max_memory_mb: 0", "bad.yaml:2"),
            ("safety: low\nsafety: high", "bad.yaml:2"),
            ("extends: bad.yaml", "extends itself"),
            ("extends: nothing", "there is no policy `nothing`"),
            ("version: 2", "upgrade"),
        ];
        for (text, message) in cases {
            w.write("bad.yaml", text);
            w.pinfold(&["policy", "check", "bad.yaml"]).exits(1).says(message);
            w.inside(&["--policy", "bad.yaml"], "echo started")
                .exits(125)
                .says(message)
                .lacks("started");
        }
    });
}

#[test]
fn a_policy_reads_the_same_however_it_was_saved() {
    world(|w| {
        for text in [
            "\u{feff}autonomy: strict\r\n\r\nsandbox:\r\n  hide:\r\n",
            "---\n# note\nautonomy: Strict\nrules:\nundo:\ntool_overrides:\ntools:\n  deny:\n",
            "{\n\t\"autonomy\": \"STRICT\"\n}",
        ] {
            w.write("saved.yaml", text);
            assert_eq!(shown(w, &["--policy", "saved.yaml"], "autonomy"), ["strict <saved.yaml"]);
        }
        w.write("empty.yaml", "# nothing yet\n");
        w.pinfold(&["policy", "check", "empty.yaml"]).ok();
    });
}

#[test]
fn a_repositorys_policy_cannot_be_a_link_a_pipe_or_huge() {
    world(|w| {
        w.write(w.outside.join("canary"), "CANARY: x");
        for make in [&format!("ln -s {}/canary", w.outside.display()), "mkfifo", "truncate -s 9G"] {
            w.host(&format!("rm -f .pinfold.yaml; {make} .pinfold.yaml")).ok();
            w.inside(&[], "true").exits(125).says(".pinfold.yaml").lacks("CANARY");
        }
    });
}

#[test]
fn a_granted_path_that_is_missing_is_reported_and_grants_nothing() {
    world(|w| {
        let text = "name: production\nautonomy: hybrid\nsandbox:\n  allow_network: true\n  allow_fs_write: [/tmp/scratch, ~/memory.db]\n  \
                    max_runtime_seconds: 60\n  max_memory_mb: 512\ntool_overrides:\n  shell_exec: {permission: dangerous}\n  \
                    send_email: {permission: privileged, require_confirmation_body: true}";
        w.write("~/.config/pinfold/policies/production.yaml", text);
        w.inside(&["--policy", "production"], "touch ~/memory.db")
            .ok()
            .says("memory.db")
            .says("grants nothing");
        assert!(!w.exists("~/memory.db"));
    });
}
