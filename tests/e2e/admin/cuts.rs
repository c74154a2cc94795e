//! `kill -9` and a full disk at seeded points of the daemon's work. `crate::cuts` says how they are chosen.

use pinfold_testbed::hub::Daemon;
use pinfold_testbed::{Run, wait_until};

use super::{Server, assert_same};
use crate::cuts::{Cut, build_cutter, try_points};

const DAEMON: &str = "/usr/local/sbin/pinfold-admind serve";
const SOCKET: &str = "/run/pinfold-admin/socket";

#[test]
fn a_change_that_is_cut_off_is_on_record_and_can_be_undone() {
    let server = Server::boot();
    let cutter = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("cut");
    build_cutter(&cutter);
    let install = "cd /usr/local/bin; cat >cut-at; chmod +x cut-at";
    server.command("root", install).run_with_input(std::fs::read(cutter).unwrap()).ok();
    let before = server.settings();

    let trial = |Cut { how, at }| {
        // From a short log, so that the points stay where they were counted.
        let ledger = "/var/lib/pinfold-admin/ledger";
        server.sh(&format!("systemctl stop pinfold-admind; rm -rf {SOCKET} {ledger}; cp -a /root/ledger {ledger}")).ok();
        let start =
            format!("echo $$ >/run/cut; exec cut-at /run/changes /etc {how} {at} 0 {DAEMON}");
        let mut daemon = Daemon::start(&mut server.command("root", &start));
        wait_until("it serves or ends", || {
            daemon.has_ended() || server.holds(&format!("test -S {SOCKET}"))
        });
        let name = format!("{how}{at}");
        let previewed =
            server.admin("ada", &format!("preview --json sudo.grant {name} dave /usr/bin/id"));
        let id = previewed.json_lines().pop().and_then(|it| it["id"].as_str().map(String::from));
        let ran = id.as_ref().is_some_and(|id| {
            server.admin("root", &format!("approve --yes {id}"));
            server.admin("ada", &format!("run {id}")).status == 0
        });
        if !daemon.has_ended() {
            server.sh("kill $(cat /run/cut)");
        }
        wait_until("the daemon is gone", || daemon.has_ended());
        assert!(ran || at > 0, "{}", daemon.log());

        server.sh("systemctl reset-failed; systemctl start pinfold-admind").ok();
        let jobs = server.admin("olga", "history --json").ok().json_lines();
        let job = jobs.iter().find(|job| job["id"].as_str() == id.as_deref());
        let is_granted =
            server.holds(&format!("grep -q '^dave .*/usr/bin/id \"\"$' /etc/sudoers.d/*{name}"));
        assert!(is_granted || !ran, "an acknowledged change is lost");
        server.sh("visudo --check").ok();
        if let Some((job, id)) = job.zip(id) {
            assert_ne!(job["status"], "running");
            assert!(server.events("outcome").iter().any(|event| event.contains(&name)));
            server.admin("ada", &format!("run {id}")).fails();
            if is_granted {
                assert_eq!(server.change(&format!("undo {id}"))["status"], "succeeded");
            }
        }
        server.events("outcome");
        assert_same(&before, &server.settings(), "undoing what was on record left something");
    };
    server.sh("systemctl stop pinfold-admind; cp -a /var/lib/pinfold-admin/ledger /root").ok();
    trial(Cut::NONE);
    let changes = server.sh("cat /run/changes").ok().stdout;
    assert!(changes.contains("/jobs/") && changes.contains(".pinfold~"), "{changes}");
    try_points("admin", &changes, 2, trial);
}
