//! A hub's database, its backups, and a saved login. They start from what release 0.1 stored.

use pinfold_testbed::hub::{Daemon, Hub};
use pinfold_testbed::{Run, World, wait_until};

use super::{script, sweep, whole};
use crate::stored::unpack_team;
use crate::world;

const SERVE: &str = "exec pinfold hub serve --sealing-key ~/../outside/key";
/// Each with what shows that it is stored.
const CALLS: [(&str, &str); 4] = [
    ("pinfold hub config set config/new_key kept", "pinfold hub config get config/new_key"),
    ("seq -f kept%g 3000 | pinfold hub fs write large", "pinfold hub fs read large --offset 3000"),
    ("pinfold token create kept", "pinfold token list"),
    (
        "git push -q $(cat ~/remote) HEAD:kept",
        "git clone -qb kept $(cat ~/remote) ~/clone && git -C ~/clone branch",
    ),
];

fn stop(mut cut: Daemon, w: &World) {
    if !cut.has_ended() {
        let _ = std::process::Command::new("kill").arg(cut.process.id().to_string()).status();
    }
    wait_until("the hub is gone", || cut.has_ended());
    assert!(!cut.log().contains("panicked"), "{}", cut.log());
    assert_eq!(w.processes_with("hub serve"), 0);
}

#[test]
fn a_hub_that_migrates_seals_and_takes_calls() {
    world(|w| {
        unpack_team(w);
        w.host("umask 077; openssl rand -hex 32 > ~/../outside/key").ok();
        w.git_init();
        sweep(w, "hub serve", 2, |cut| {
            let mut hub = Daemon::start(&mut cut.of(w, &script(w, SERVE)));
            wait_until("the hub serves or ends", || hub.has_ended() || hub.log().contains("is at"));
            let done = CALLS.map(|(call, _)| script(w, call).run().status == 0);
            assert!(cut.at > 0 || done == [true; 4], "{done:?}");
            stop(hub, w);

            let _hub = Daemon::start(&mut script(w, SERVE)).says("the hub is at");
            w.host("pinfold hub config get config/ai/api_key").ok().prints("fake-provider-key");
            for ((call, proof), is_done) in CALLS.into_iter().zip(done) {
                if !is_done {
                    script(w, call).run().ok();
                }
                w.host(proof).ok().prints("kept");
            }
            w.host("PINFOLD_HOME=~/.local/share/pinfold/hub/server pinfold audit verify").ok();
        });
    });
}

#[test]
fn a_backup_a_restore_and_a_login() {
    world(|w| {
        unpack_team(w);
        whole(w, "pinfold hub backup ~/backup", &["cksum ~/backup"]);
        let rows = "pinfold hub backup ~/copy --state ~/new 2>~/said && cksum ~/copy || grep -o 'is empty' ~/said";
        whole(w, "pinfold hub restore ~/backup --state ~/new", &[rows]);

        let hub = Hub::start(w, 7403, None);
        w.write("~/token", hub.set_up().line("token create laptop"));
        let saved = "cat ~/.local/share/pinfold/hub/login.json";
        whole(w, &format!("pinfold login {} --token < ~/token", hub.url), &[saved]);
    });
}
