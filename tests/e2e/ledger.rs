//! The record: `log`, `audit`, damage, a full disk, and the copies for journald and syslog.

use std::fs;
use std::process::Command;

use pinfold_testbed::{Internet, Run, World, wait_until};
use serde_json::Value;

use crate::approvals::{FETCH, at_terminal, hook, the_ask};
use crate::{both_users, world};

const LEDGER: &str = "~/.local/share/pinfold/ledger";
const SETTINGS: &str = "~/.config/pinfold/ledger.yaml";

fn runs(world: &World, count: usize) {
    world.host(&format!("for n in $(seq {count}); do pinfold run -- true $n || exit; done")).ok();
}

pub fn sql(world: &World, sql: &str) {
    world.command("sqlite3").arg(world.path(LEDGER).join("ledger.db")).arg(sql).run().ok();
}

pub fn log(world: &World, filters: &[&str]) -> Vec<Value> {
    world.pinfold(&[&["log", "--json"], filters].concat()).ok().json_lines()
}

#[test]
fn many_runs_write_one_chain_from_its_first_creation() {
    both_users(|world| {
        world.pinfold(&["audit", "verify"]).exits(2).says("there is no ledger");
        world.host("seq 12 | xargs -P 12 -n 1 pinfold run -- true").ok();
        world.pinfold(&["audit", "verify"]).ok().prints("intact");
        assert_eq!(log(world, &["--kind", "start"]).len(), 12);
        assert_eq!(log(world, &["--kind", "end", "--verdict", "ok"]).len(), 12);
        world.inside(&[], &format!("ls {LEDGER}")).fails();
    });
}

#[test]
fn an_export_verifies_with_the_public_key_alone_and_tampering_is_located() {
    world(|world| {
        runs(world, 3);
        world.host("pinfold audit export > all.jsonl && pinfold audit key > key").ok();
        let elsewhere = |change: &str| {
            world.host(&format!(
                "sed '{change}' all.jsonl | PINFOLD_HOME=none pinfold audit verify - --key key"
            ))
        };
        elsewhere("").ok().prints("intact: 6 events");
        elsewhere("s/$/\\r/").ok();
        elsewhere("s/true 2/true 9/").exits(1).prints("event 3 was edited");
        elsewhere("3d").exits(1).prints("event 2 was removed");
        elsewhere("3{h;d};4G").exits(1).prints("event 2 is out of order");
        elsewhere("6,$d").exits(1).prints("the tail was cut: events 5 to 6");
        elsewhere("d").exits(2).says("not an export");
        assert!(!world.exists("none"));
        world
            .pinfold(&["audit", "verify", "all.jsonl", "--key", "all.jsonl"])
            .exits(2)
            .says("not a public key");
        world.host("PINFOLD_HOME=other pinfold audit key > key").ok();
        elsewhere("").exits(1).prints("not signed by the key");

        sql(world, "UPDATE events SET summary = 'ls' WHERE seq = 5");
        let report = world.pinfold(&["audit", "verify", "--json"]).exits(1).json_lines();
        assert_eq!(report[0]["break"], serde_json::json!({ "fault": "edited", "seq": 5 }));
    });
}

#[test]
fn the_documented_format_is_enough_to_verify_an_export() {
    world(|world| {
        world.inside(&[], "true 'é\"'").ok();
        world.write("verify.mjs", include_str!("../fixtures/verify-export.mjs"));
        world
            .host("pinfold audit export | node verify.mjs $(pinfold audit key)")
            .ok()
            .prints("2 events");
        world
            .host("pinfold audit export | sed s/true/fals/ | node verify.mjs $(pinfold audit key)")
            .fails();
    });
}

#[test]
fn rotation_and_pruning_keep_the_chain_whole_and_a_checkpoint_exposes_a_rollback() {
    world(|world| {
        runs(world, 2);
        world.host(&format!("pinfold audit key > old.key && cp -a {LEDGER} ../backup")).ok();
        world.host("pinfold audit rotate > new.key && ! cmp -s old.key new.key").ok();
        world.pinfold(&["audit", "prune", "--older-than", "90"]).exits(2).says("90d");
        world.pinfold(&["audit", "prune", "--older-than", "1d"]).ok().prints("pruned 0 events");
        world.pinfold(&["audit", "prune", "--older-than", "1ms"]).ok().prints("pruned 5 events");
        runs(world, 1);
        world.host("pinfold audit checkpoint >> seen").ok();
        let verify =
            |key| world.pinfold(&["audit", "verify", "--key", key, "--checkpoint", "seen"]);
        verify("old.key").ok().prints("3 events after 5 pruned");
        verify("new.key").ok();

        world
            .host(&format!("rm -r {LEDGER} && mv ../backup {LEDGER} && pinfold audit verify"))
            .ok();
        verify("old.key").exits(1).prints("rolled back");
        runs(world, 3);
        verify("old.key").exits(1).prints("rewritten");
    });
}

#[test]
fn a_misspelt_setting_stops_the_run_and_retention_keeps_what_is_recent() {
    world(|world| {
        world.pinfold(&["audit", "prune"]).fails().says("--older-than");
        world.write(SETTINGS, "retention_day: 5\n");
        world.inside(&[], "touch started").exits(125).says("retention_days");
        assert!(!world.exists("started"));
        world.write(SETTINGS, "\u{feff}retention_days: 5\r\n");
        runs(world, 1);
        world.pinfold(&["audit", "prune"]).ok().prints("pruned 0 events");
    });
}

#[test]
fn a_damaged_ledger_stops_the_run_and_its_fix_works() {
    world(|world| {
        runs(world, 1);
        sql(world, "PRAGMA wal_checkpoint(TRUNCATE)");
        let database = world.write(format!("{LEDGER}/ledger.db"), [b'x'; 8192]);
        let refusal = world.inside(&[], "touch started").exits(125).says("is damaged");
        assert!(!world.exists("started"));
        assert_eq!(refusal.stderr.lines().count(), 1);
        assert_eq!(fs::read(database).unwrap(), [b'x'; 8192]);
        world.pinfold(&["audit", "verify"]).exits(1);
        world.host(refusal.stderr.split("with: ").last().unwrap()).ok();
        world.inside(&[], "touch started").ok();
    });
}

#[test]
fn a_full_disk_refuses_what_it_cannot_record_and_loses_nothing() {
    world(|world| {
        let internet = Internet::start(world);
        world.make_directory(LEDGER);
        let data = world.path(LEDGER).with_file_name("");
        let options = format!("size=2m,uid={}", world.id);
        Command::new("mount").args(["-t", "tmpfs", "-o", &options, "none"]).arg(&data).run().ok();
        runs(world, 2);
        let filler = data.join("filler");
        let fill = || fs::write(&filler, vec![0; 2 << 20]).unwrap_err();

        let script = format!("touch ready; until [ -e go ]; do sleep 0.05; done; {FETCH}");
        let output = std::thread::scope(|scope| {
            let run = scope.spawn(|| world.inside(&["--allow-host", "no.test"], &script));
            wait_until("the run has started", || world.exists("ready"));
            fill();
            world.write("go", "");
            run.join().unwrap()
        });
        output.fails().says("is full");
        assert_eq!(internet.requests().len(), 0);
        // The end of that run gave some room back.
        fill();
        world.inside(&[], "touch started").exits(125).says("space");
        assert!(!world.exists("started"));

        fs::remove_file(&filler).unwrap();
        assert_eq!(log(world, &["--kind", "start"]).len(), 3);
        world.inside(&["--allow-host", "no.test"], FETCH).ok();
        world.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn log_filters_follows_and_keeps_an_agents_text_inert() {
    world(|world| {
        let _internet = Internet::start(world);
        world.inside(&["--allow-host", "no.test"], FETCH).ok();
        let mut follower = world
            .command("bash")
            .args(["-c", "exec pinfold log -f -n 1 > ../followed"])
            .spawn()
            .unwrap();
        wait_until("the follower has started", || {
            world.exists("~/followed") && !world.read("~/followed").is_empty()
        });
        world.inside(&[], &format!("{FETCH} # \x1b[2J\u{202e}")).fails();
        wait_until("the follower has seen the refusal", || {
            world.read("~/followed").contains("approval.parked")
        });
        follower.kill().unwrap();
        follower.wait().unwrap();
        assert_eq!(world.read("~/followed").matches(" start ").count(), 1);

        world.pinfold(&["log"]).ok().prints(r"\u{1b}[2J\u{202e}").lacks("\x1b");
        let verdicts = |filters: &[&str]| {
            let events = log(world, &[&["--action", "net"], filters].concat());
            events
                .iter()
                .map(|event| event["verdict"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(verdicts(&["--since", "1h", "--workspace", "."]), "allow ask deny");
        assert_eq!(verdicts(&["--run", "last"]), "ask deny");
        assert_eq!(verdicts(&["--verdict", "DENY"]), "deny");
        assert_eq!(verdicts(&["-n", "1"]), "deny");
        assert_eq!(verdicts(&["--until", "2020-01-01"]), "");
        assert_eq!(verdicts(&["--workspace", "/usr"]), "");
        world.pinfold(&["log", "--since", "soon"]).exits(2).says("such as");
        world.pinfold(&["log", "--run", "nope"]).fails().says("no run `nope`");
        world.pinfold(&["log", "--action", "net.conect"]).says("did you mean `net.connect`");
    });
}

#[test]
fn rsyslog_parses_every_event() {
    world(|world| {
        let received = world.outside.join("received");
        let settings = format!(
            "module(load=\"imudp\")\nmodule(load=\"mmpstrucdata\")\n\
             input(type=\"imudp\" address=\"127.0.0.1\" port=\"5514\")\n\
             template(name=\"t\" type=\"string\" string=\"%protocol-version% %pri-text% %app-name% %msgid% \
             %$!rfc5424-sd!pinfold@32473!workspace% %msg%\\n\")\n\
             action(type=\"mmpstrucdata\")\naction(type=\"omfile\" file={received:?} template=\"t\")\n"
        );
        let settings = world.write("~/rsyslog.conf", settings);
        let mut server =
            world.command("rsyslogd").args(["-n", "-iNONE", "-f"]).arg(settings).spawn().unwrap();
        wait_until("rsyslog listens", || {
            fs::read_to_string("/proc/net/udp").unwrap().contains(":158A ")
        });
        world.write(SETTINGS, "syslog: udp://127.0.0.1:5514\n");
        world.make_directory("odd\"] name");
        world
            .contained(&[], &format!("{FETCH}\n# second line"))
            .current_dir(world.path("odd\"] name"))
            .run()
            .fails();
        wait_until("the last event has come", || {
            fs::read_to_string(&received).is_ok_and(|text| text.contains("pinfold end"))
        });
        server.kill().unwrap();
        server.wait().unwrap();

        let received = world.read(received);
        let workspace = world.path("odd\"] name");
        assert_eq!(received.lines().count(), log(world, &[]).len(), "{received}");
        let refusal =
            format!("1 authpriv.warning pinfold decision {} no.test:80\n", workspace.display());
        assert!(received.contains(&refusal), "{received}");
    });
}

#[test]
fn journald_gets_refusals_and_watermarks_as_fields() {
    world(|world| {
        // The machine's /run is its own, and with this so is the journal's storage.
        Command::new("mount").args(["-t", "tmpfs", "none", "/var/log"]).run().ok();
        fs::write("/etc/machine-id", format!("{}\n", "1".repeat(32))).unwrap();
        fs::write(
            "/etc/systemd/journald.conf",
            "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n",
        )
        .unwrap();
        let mut journald = Command::new("/lib/systemd/systemd-journald").spawn().unwrap();
        wait_until("journald listens", || fs::exists("/run/systemd/journal/socket").unwrap());
        let journal = |field: &str| {
            Command::new("journalctl").args(["-q", "-o", "json", field]).run().json_lines()
        };

        world.write(SETTINGS, "journald: false\n");
        world.inside(&[], FETCH).fails();
        fs::remove_file(world.path(SETTINGS)).unwrap();
        world.inside(&[], FETCH).fails();
        let last = log(world, &[]).pop().unwrap();
        wait_until("the last watermark has come", || {
            journal("PINFOLD_EVENT=watermark")
                .iter()
                .any(|mark| mark["PINFOLD_HASH"] == last["hash"])
        });
        let [refusal] = &journal("PINFOLD_EVENT=refusal")[..] else {
            panic!("expected one refusal")
        };
        assert_eq!(refusal["PINFOLD_TARGET"], "no.test:80");
        assert_eq!(refusal["PINFOLD_RULE"], "approval.parked");
        assert_eq!(refusal["PINFOLD_RUN"], last["run"]);
        journald.kill().unwrap();
        journald.wait().unwrap();
    });
}

#[test]
fn a_token_in_a_command_is_not_kept() {
    world(|world| {
        let token = format!("ghp_{}", "a1B2c3".repeat(6));
        let command = format!("git push --force https://ann:{token}@git.test/repo");
        world.inside(&[], &hook(world, "Bash", serde_json::json!({ "command": command })));
        let approve = format!("approve {}", the_ask(world));
        at_terminal(world, &approve, "shell.exec").ok().prints(&token);
        world
            .pinfold(&["audit", "export"])
            .ok()
            .prints("git.test/repo")
            .prints("approved")
            .lacks(&token);
    });
}
