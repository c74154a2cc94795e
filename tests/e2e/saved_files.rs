//! Settings as people name and save them.

use crate::world;

#[test]
fn a_projects_policy_counts_under_each_of_its_names() {
    world(|w| {
        w.write("secret.txt", "CANARY");
        w.inside(&[], "cat secret.txt").ok().prints("CANARY");
        for name in [".pinfold.yml", ".pinfold.json", ".pinfold.YAML"] {
            let file = w.write(name, "\u{feff}{\"sandbox\": {\"hide\": [\"secret.txt\"]}}\r\n");
            w.inside(&[], &format!("rm {name}")).says("review");
            w.inside(&[], "cat secret.txt").fails().lacks("CANARY");
            std::fs::remove_file(file).unwrap();
        }
    });
}

#[test]
fn a_profile_may_end_in_yml() {
    world(|w| {
        w.write("~/.config/pinfold/agents/echo.yml", "arguments: [{add: [added]}]");
        w.pinfold(&["run", "echo", "given"]).ok().prints("added given");
    });
}

#[test]
fn a_value_that_needs_quotes_is_named_with_its_fix() {
    world(|w| {
        for (hosts, value) in [
            ("\n    - *.example.org", "*.example.org"),
            (" [a.test, *.example.org]", "*.example.org"),
            ("\r\n    - * # all", "*"),
            ("\n    - @team", "@team"),
        ] {
            w.write(
                "~/.config/pinfold/policies/default.yml",
                format!("sandbox:\n  allow_network:{hosts}\n"),
            );
            w.inside(&[], "true")
                .exits(125)
                .says("default.yml:")
                .says(&format!("write \"{value}\""));
        }
        w.write("~/.config/pinfold/policies/default.yml", "```yaml\nsafety: high\n```\n");
        w.inside(&[], "true").exits(125).says("Markdown");
    });
}

#[test]
fn settings_keep_their_encoding() {
    world(|w| {
        w.write("~/.gitconfig", b"[user]\r\nname = Jos\xe9\r\n[include]\r\npath = more");
        w.write("~/more", "\u{feff}[user]\nemail = zo\u{eb}@example.com");
        w.write("~/.hgrc", b"[ui]\r\nusername = Jos\xe9\r\n");
        let script = "(git config user.name; git config user.email; grep -a user ~/.hgrc | tr -d '\\r') | od -c";
        assert_eq!(w.inside(&[], script).ok().stdout, w.host(script).ok().stdout);
    });
}
