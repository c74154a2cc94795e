//! What happens when a change fails, hangs or is not confirmed, and when the daemon dies.

use std::process::Stdio;

use pinfold_testbed::{Output, Run, wait_until};

use super::actions::NEIGHBOUR;
use super::{Server, assert_same};

const KILL: &str = "kill -9 $(systemctl show pinfold-admind -P MainPID)";

fn in_the_background(server: &Server, id: &str) -> std::process::Child {
    let mut command = server.command("ada", &format!("pinfold admin run {id}"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn ended(child: std::process::Child) -> Output {
    child.wait_with_output().unwrap().into()
}

#[test]
fn failures_hangs_crashes_and_lock_outs() {
    let server = Server::boot();
    a_failure_is_rolled_back(&server);
    an_undo_loses_no_later_work(&server);
    conflicting_changes_queue_and_a_stuck_one_is_ended(&server);
    a_killed_daemon_says_so_and_runs_nothing_twice(&server);
    an_unconfirmed_change_reverts(&server);
    a_job_of_0_1_can_be_undone(&server);
}

fn a_job_of_0_1_can_be_undone(server: &Server) {
    let unpack = "tar -xzC / --no-overwrite-dir; systemctl restart pinfold-admind; grep dave /etc/sudoers.d/*sample";
    server
        .command("root", unpack)
        .run_with_input(include_bytes!("../../fixtures/stored/0.1-admin.tar.gz"))
        .ok();
    let jobs = server.admin("olga", "history --json --limit 1000").ok().json_lines();
    let job = jobs.iter().find(|job| job["action"] == "sudo.grant").unwrap();
    assert_eq!(server.change(&format!("undo {}", job["id"]))["status"], "succeeded");
    server.sh("! ls /etc/sudoers.d/*sample").ok();
}

fn a_failure_is_rolled_back(server: &Server) {
    server.sh("apt-get update; touch /var/log/syslog").ok();
    let state = || {
        server.settings() + &server.sh("dpkg --list; ls /mnt; systemctl is-active ssh").ok().stdout
    };
    let before = state();
    for (action, cause) in [
        ("package.install rotten", "post-installation script"),
        ("mount.add /mnt/disk /dev/absent ext4", "mount"),
        ("logrotate.set twice /var/log/syslog", "duplicate log entry"),
    ] {
        server
            .admin("ada", &format!("run {}", server.approved(action)))
            .exits(1)
            .says("was rolled back")
            .prints(cause);
        assert_same(&before, &state(), action);
    }
    server
        .admin("olga", "history --status rolled-back --action mount")
        .ok()
        .prints("mount.add")
        .lacks("rotten");
    server.admin("ada", "preview package.purge fail2ban").ok().prints("This cannot be undone");
    server
        .admin("ada", "preview package.remove fail2ban")
        .ok()
        .prints("No source offers fail2ban")
        .prints("cannot be undone");
}

fn an_undo_loses_no_later_work(server: &Server) {
    let id = |action| server.change(action)["id"].as_str().unwrap().to_owned();
    let first = id("service.limits.set demo tasks=5");
    let second = id("service.limits.set demo memory_mb=64");
    server.admin("ada", &format!("undo {first}")).exits(1).says("has changed since");
    server.admin("ada", &format!("undo {second}")).exits(3).prints("-MemoryMax=64M");
    for job in [&second, &first] {
        assert_eq!(server.change(&format!("undo {job}"))["status"], "succeeded");
        assert_eq!(server.status(job), "undone");
    }
    server.admin("ada", &format!("undo {first}")).exits(1).says("nothing to undo");

    let created = id("user.create pat");
    server.admin("dave", &format!("undo {created}")).exits(1).says("needs the role admin");
    server.by("pat", "echo mine >notes; echo more >>.bashrc").ok();
    server.change(&format!("undo {created}"));
    server
        .sh("! id pat && cd /home/pat && ls -A && stat -c %U:%a .")
        .ok()
        .prints(".bashrc\nnotes\nroot:700");

    let installed = id("package.install wool");
    id("package.install flock");
    server.admin("ada", &format!("undo {installed}")).exits(3).prints("remove  flock");
}

fn conflicting_changes_queue_and_a_stuck_one_is_ended(server: &Server) {
    let [slow, behind, beside] = ["service.start slow", "service.start demo", "group.create herd"]
        .map(|it| server.approved(it));
    let first = in_the_background(server, &slow);
    wait_until("the first runs", || server.holds("test -e /run/slow-starts"));
    let mut second = in_the_background(server, &behind);
    server.admin("ada", &format!("run {beside}")).ok();
    server.admin("olga", "run service.status demo").ok().prints("ActiveState=inactive");
    assert!(second.try_wait().unwrap().is_none());
    assert_eq!((server.status(&slow), server.status(&behind)), ("running".into(), String::new()));
    server.sh("touch /run/release").ok();
    for child in [first, second] {
        drop(ended(child).ok());
    }

    // Stopping the daemon waits for what it is doing.
    server.sh("systemctl stop slow; rm /run/release /run/slow-starts").ok();
    let slow = server.approved("service.start slow");
    let running = in_the_background(server, &slow);
    wait_until("it runs", || server.holds("test -e /run/slow-starts"));
    server.sh("systemctl restart --no-block pinfold-admind; until systemctl is-active pinfold-admind | grep deactivating; do sleep 0.02; done; touch /run/release").ok();
    ended(running);
    wait_until("the daemon is back", || server.holds("systemctl is-active pinfold-admind"));
    assert_eq!(server.status(&slow), "succeeded");

    server.set("admin.yaml", "action_seconds: 4");
    let stuck = server.approved("package.install stuck");
    server
        .admin("ada", &format!("run {stuck}"))
        .exits(1)
        .prints("took too long")
        .says("was rolled back");
    assert!(!server.holds("pgrep -f '^sleep 1000' || test -e /usr/share/stuck"));
    server.set("admin.yaml", "");
    assert_eq!(server.change("package.install shears")["status"], "succeeded");
}

fn a_killed_daemon_says_so_and_runs_nothing_twice(server: &Server) {
    server.sh("systemctl stop slow; rm /run/release /run/slow-starts").ok();
    let id = server.approved("service.start slow");
    server.sh("cp -a /var/lib/pinfold-admin/ledger /run/ledger-backup").ok();
    let running = in_the_background(server, &id);
    wait_until("it runs", || server.holds("test -e /run/slow-starts"));
    server.sh(KILL).ok();
    ended(running).exits(1).says("lost the admin daemon");
    wait_until("the record says so", || server.status(&id) == "interrupted");
    assert!(
        server
            .events("outcome")
            .contains(&"admin.service.start interrupted service.start unit=slow.service".into())
    );

    assert_eq!(server.change(&format!("undo {id}"))["status"], "succeeded");
    server.sh("touch /run/release; ! systemctl is-active slow && systemctl reset-failed").ok();
    let replay = format!("run service.start slow --id {id}");
    server.admin("ada", &replay).exits(1).says("has been used");
    // Not even if the ledger goes back to when the receipt was unspent.
    server.sh("systemctl stop pinfold-admind; cd /var/lib/pinfold-admin; rm -r ledger; mv /run/ledger-backup ledger; systemctl start pinfold-admind").ok();
    server.admin("ada", &replay).exits(1).says("has been used");
    assert_eq!(server.sh("cat /run/slow-starts").stdout, "started\n");
}

fn an_unconfirmed_change_reverts(server: &Server) {
    server.sh(NEIGHBOUR).ok();
    server.set("admin.yaml", "confirm_seconds: 1");
    let report = server.change("firewall.enable");
    assert_eq!(report["status"], "unconfirmed");
    let id = report["id"].as_str().unwrap();
    wait_until("it reverts", || server.status(id) == "reverted");
    server.sh("reach 22; ufw status").ok().prints("inactive");
    server.admin("ada", &format!("confirm {id}")).exits(1).says("is reverted");

    // With time to spare, nothing reverts: not on a restart either. Meanwhile no change may cross it.
    server.set("admin.yaml", "confirm_seconds: 3600");
    let id = server.change("firewall.enable")["id"].as_str().unwrap().to_owned();
    server.sh("systemctl restart pinfold-admind; ! reach 22").ok();
    server.admin("ada", "run firewall.allow 22").exits(1).says("is not confirmed yet");
    server.admin("dave", &format!("confirm {id}")).exits(1).says("needs the role admin");
    // A confirmation that cannot be stored is refused, or the next start would take the change back.
    let job = format!("/var/lib/pinfold-admin/jobs/{id}");
    server.sh(&format!("mount --bind -o ro {job} {job}")).ok();
    server.admin("sue", &format!("confirm {id}")).exits(1).says("Read-only");
    server.sh(&format!("umount {job}")).ok();
    server.admin("sue", &format!("confirm {id}")).ok().says("succeeded");

    // The daemon is dead when the time runs out, and someone has edited the file meanwhile.
    server.sh("ufw allow 22/tcp; reach 22").ok();
    server.set("admin.yaml", "confirm_seconds: 5");
    let id = server.approved("firewall.deny 22");
    let script = format!(
        "su ada -c 'pinfold admin run {id}'; {KILL}; systemctl stop pinfold-admind; ! reach 22"
    );
    server.sh(&script).ok();
    server.sh("echo '# by hand' >>/etc/ufw/user.rules; systemctl start pinfold-admind").ok();
    wait_until("it reverts", || server.status(&id) == "reverted");
    server
        .sh(&format!("reach 22; grep 'by hand' /var/lib/pinfold-admin/overwritten/{id}/user.rules"))
        .ok();
    assert!(
        server
            .events("outcome")
            .iter()
            .any(|event| event.starts_with("admin.firewall.deny reverted"))
    );
}
