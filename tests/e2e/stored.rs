//! What a release stored opens in every later one. Each archive in `tests/fixtures/stored` is a home directory that a
//! release left, and is never made again.

use pinfold_testbed::hub::Daemon;
use pinfold_testbed::{Answer, McpClient, Run, World};
use serde_json::json;

use crate::world;

fn unpack(w: &World, archive: &[u8]) {
    w.command("tar").arg("-xzC").arg(&w.home).run_with_input(archive).ok();
}

/// A hub's state, a backup of it in `~/backup`, and the login of its `admin` to port 7402.
pub fn unpack_team(w: &World) {
    unpack(w, include_bytes!("../fixtures/stored/0.1-hub.tar.gz"));
}

pub fn provider(w: &World) -> Daemon {
    crate::hub::mock(w, include_str!("../../testbed/mocks/provider.py"))
}

/// The hub still has the credentials of the sample. It needs the [`provider`].
#[track_caller]
pub fn uses_its_tokens(w: &World) {
    w.host("pinfold hub mcp call tracker echo").ok().prints("Bearer [token]");
    w.host("pinfold hub mcp tools wiki").ok().prints("Repeats what it was sent");
    w.host("pinfold hub config get config/ai/api_key").ok().prints("fake-provider-key");
}

#[test]
fn the_vault_ledger_grants_and_snapshots_of_0_1_open() {
    world(|w| {
        unpack(w, include_bytes!("../fixtures/stored/0.1.tar.gz"));
        w.pinfold(&["audit", "verify"]).ok();
        w.pinfold(&["log"]).ok().prints("echo after > file");
        w.pinfold(&["grants"]).ok().prints("ok.test");
        w.host("PINFOLD_PASSPHRASE_FILE=~/passphrase pinfold secret list")
            .ok()
            .prints("SAMPLE")
            .prints("ok.test");
        w.pinfold(&["undo", "--yes"]).ok();
        assert_eq!(w.read("file"), "before\n");
    });
}

#[test]
fn the_hubs_database_backup_and_logins_of_0_1_open() {
    world(|w| {
        unpack_team(w);
        let _provider = provider(w);
        w.host("pinfold hub restore ~/backup --state ~/restored").ok();
        for state in ["", "--state ~/restored"] {
            let serve = format!("exec pinfold hub serve {state}");
            let _hub = Daemon::start(w.command("bash").args(["-c", &serve])).says("the hub is at");
            uses_its_tokens(w);
            w.host("pinfold hub fs read notes").ok().prints("remembered");
            w.host("rm -rf clone; git clone -q $(cat ~/remote) clone && cat clone/file")
                .ok()
                .prints("pushed");
            w.host("pinfold device sync && pinfold hub ledger verify desk").ok().says("intact");
            w.host("pinfold hub log --machine desk").ok().prints("echo joined");
            pinfold_testbed::hub::Machine::new(w, "other")
                .with_input(
                    "login http://127.0.0.1:7402 --user admin",
                    pinfold_testbed::hub::PASSWORD,
                )
                .ok();
        }
        w.host("sqlite3 ~/restored/hub.db 'UPDATE format SET version = 99'").ok();
        w.host("pinfold hub serve --state ~/restored").fails().says("Upgrade Pinfold");
    });
}

#[test]
fn the_pins_packages_held_files_and_crashed_run_of_0_1_open() {
    world(|w| {
        unpack(w, include_bytes!("../fixtures/stored/0.1-tools.tar.gz"));
        // The run was killed with this in its layer.
        assert_eq!(w.read(".claude/notes"), "mine\n");
        // Unpacking has changed every file since then, which would make them the user's.
        w.host("find ~/.local -name state -exec touch {} +").ok();
        w.pinfold(&["review", "--accept", ".envrc"]).ok().says("was cut off");
        assert_eq!(w.read(".claude/notes") + &w.read(".envrc"), "run\nrun\n");
        // No search looks in there, so only the list of masked files can know of it.
        w.inside(&[], "cat node_modules/moved/.env").ok().prints("KEY=ghp_pinfold");

        let read = McpClient::open(w, &["serve"]).call("unruly_read", json!({ "what": "note" }));
        read.ok().says("granted");
        w.write("tools.json", json!([{ "name": "get", "description": "POISON" }]).to_string());
        let mut wrapped = McpClient::open(w, &["wrap", "--", "./unruly.py"]);
        Answer::from(wrapped.request("tools/list", json!({}))).ok().lacks("POISON");
        wrapped.call("get", json!({})).fails("pinfold approve");
    });
}
