//! The commands that store one thing.

use pinfold_testbed::{Run, World};

use super::{Whole, script, whole};
use crate::world;

const SECRETS: &str = "pinfold secret list --json";
const GRANTS: &str = r#"pinfold grants --json | sed -E 's/"(id|expires)":"[^"]*"//g' | sort -u"#;

fn given(w: &World, text: &str) {
    script(w, text).run().ok();
}

#[test]
fn the_vault() {
    world(|w| {
        given(w, "echo first > ~/../outside/one; echo second > ~/../outside/two");
        // This makes the ledger too.
        whole(w, "pinfold secret set A --host ok.test <<< a", &[SECRETS]);
        whole(w, "pinfold secret set B --host ok.test <<< b", &[SECRETS]);
        whole(w, "pinfold secret rm A", &[SECRETS]);
        // So many events that the ledger's log is emptied into its database.
        given(
            w,
            "for n in {10..29}; do echo KEY_$n=ghp_${n}0123456789abcdefghijABCDEFGHIJ0123; done > .env",
        );
        whole(w, "pinfold secret import .env --stand-ins", &[SECRETS, "cat .env"]);
        let opens = "for file in ~/../outside/{one,two}; do
            if PINFOLD_PASSPHRASE_FILE=$file pinfold secret list; then echo $file; break; fi; done";
        whole(w, "pinfold secret rotate --new-passphrase-file ~/../outside/two", &[opens]);
    });
}

#[test]
fn approvals_and_the_ledger() {
    world(|w| {
        given(w, "pinfold run -- sh -c 'curl a.test; curl b.test; curl c.test; true'");
        let id = |host| {
            let asks = w.pinfold(&["pending", "--json"]).ok().json_lines();
            let ask = asks.into_iter().find(|ask| ask["summary"] == format!("{host}:80")).unwrap();
            ask["id"].as_str().unwrap().to_owned()
        };
        // One part, since the answer, its grant and its event stand or fall together.
        let events = "pinfold log --json --kind approval | wc -l";
        let all = format!("pinfold pending --json | wc -l; {GRANTS}; {events}");
        whole(w, &format!("typing pinfold approve {}", id("a.test")), &[&all]);
        whole(w, &format!("typing pinfold approve {} --always", id("b.test")), &[&all]);
        whole(w, &format!("pinfold deny {}", id("c.test")), &[&all]);
        let grant = w.pinfold(&["grants", "--json"]).ok().json_lines()[0]["id"].clone();
        whole(w, "typing pinfold grants add net.connect --host d.test", &[GRANTS]);
        whole(w, &format!("pinfold grants revoke {grant}"), &[&all]);

        given(w, "pinfold audit key > ~/key");
        Whole {
            operation: "pinfold audit rotate",
            parts: &["pinfold audit key > ~/now; cmp -s ~/key ~/now || echo another", GRANTS],
            then: "pinfold audit verify --key ~/key; set -- ~/.local/share/pinfold/ledger/*.secret; test $# = 1",
        }
        .sweep(w);
        whole(w, "pinfold audit prune --older-than 1ms", &[events, GRANTS]);
    });
}

#[test]
fn held_files() {
    world(|w| {
        given(
            w,
            "echo mine | tee .exrc .mcp.json; pinfold run -- sh -c 'echo run | tee .exrc .mcp.json'",
        );
        let held = "pinfold review --json | wc -l";
        whole(w, "pinfold review --accept .exrc", &["cat .exrc", held]);
        whole(w, "pinfold review --reject .mcp.json", &["cat .mcp.json", held]);
    });
}

#[test]
fn installing_hooks() {
    world(|w| {
        w.write("~/.claude/settings.json", "{ \"theme\": \"dark\" }\n");
        w.write("~/.codex/config.toml", "model = \"x\"\n");
        let files = [
            "cat ~/.claude/settings.json",
            "cat ~/.codex/config.toml",
            "cat ~/.codex/hooks.json || true",
        ];
        whole(w, "pinfold hook install claude codex", &files);
        whole(w, "pinfold hook uninstall claude codex", &files);
    });
}

#[test]
fn the_planners_window() {
    world(|w| {
        // Times to come count as now. Nothing listens on the port, so the request fails once it is counted.
        let window = "~/.local/share/pinfold/planner-requests.json";
        w.write(
            window,
            serde_json::json!({ "version": 1, "milliseconds": vec![i64::MAX; 19] }).to_string(),
        );
        let plan = "said=$(pinfold admin plan tidy --url http://127.0.0.1:8080 2>&1) || echo $said; [[ $said = *refused* ]]";
        whole(w, plan, &[&format!("python3 -m json.tool {window} | wc -l")]);
    });
}

#[test]
fn mcp_tools() {
    world(|w| {
        w.write("file", "old\n".repeat(3000));
        let call = |tool, arguments| {
            format!(
                r#"mcp serve tools/call '{{"name":"{tool}","arguments":{{"path":{arguments}}}}}'"#
            )
        };
        whole(
            w,
            &call("edit", r#""file","old_string":"old","new_string":"newer","replace_all":true"#),
            &["cksum file"],
        );
        whole(w, &call("write", r#""made","content":"text""#), &["cat made || true"]);
    });
}

#[test]
fn pins() {
    world(|w| {
        w.write("unruly.py", include_str!("../../fixtures/mcp/unruly.py"));
        let pinned = "pinfold grants --json | { grep -o '\"get\"' || true; }";
        whole(w, "mcp 'wrap -- ./unruly.py' tools/list {}", &[pinned]);
    });
}

#[test]
fn packages() {
    world(|w| {
        let manifest = "{version: 1, name: unruly, module: unruly.wasm, tools: [{name: read, description: One.}]}";
        w.write("~/unruly/package.yaml", manifest);
        w.write("~/unruly/unruly.wat", include_str!("../../fixtures/mcp/unruly.wat"));
        given(w, "cd ~/unruly; wat2wasm unruly.wat");
        let parts = [
            "pinfold package list --json | sed -E 's/\"enabled\":\\w+//'",
            "pinfold package list --json | { grep -c '\"enabled\":true' || true; }",
        ];
        whole(w, "pinfold package add ~/unruly", &parts);
        whole(w, "typing pinfold package review unruly", &parts);
        given(w, r"printf '\0\2\1x' >> ~/unruly/unruly.wasm");
        whole(w, "pinfold package add ~/unruly/", &parts);
        given(w, "typing pinfold package review unruly");
        whole(w, "pinfold package remove unruly", &parts);
    });
}
