//! Other machines, imitated by their files, their mounts or their kernels' answers.

use std::process::Command;

use pinfold_testbed::{Output, Run, World};

use crate::world;

#[track_caller]
fn as_root(script: &str) {
    Command::new("bash").args(["-ec", script]).run().ok();
}

/// `pinfold run`, on a kernel that answers Landlock's first call in this way. A process's first asks for the version.
fn with_landlock(w: &World, answer: &str, command: &str) -> Output {
    let call = "landlock_create_ruleset";
    w.host(&format!(
        "strace -fo /dev/null -e {call} -e inject={call}:{answer} pinfold run {command}"
    ))
}

#[test]
fn a_landlock_that_rejects_the_signal_scope_still_confines() {
    world(|w| {
        // A kernel before version 6 is not asked for the scope, and its answer stands.
        let output = with_landlock(w, "error=EINVAL:when=2", "bash -c 'echo ran; touch /new'");
        if pinfold_sandbox::landlock_version().unwrap() >= 6 {
            output.exits(1).prints("ran").says("Permission denied");
        } else {
            output.exits(125).lacks("5.19");
        }
    });
}

#[test]
fn without_the_signal_scope_a_run_cannot_disturb_its_init() {
    world(|w| {
        // The kernel lets a traced init be stopped, so SIGSTOP is sent only where nothing need be imitated.
        let is_old = pinfold_sandbox::landlock_version().unwrap() < 6;
        let signals = if is_old { "{1..64}" } else { "{1..18} {20..64}" };
        let script = format!("for n in {signals}; do kill -$n 1; done; echo sent; sleep 30");
        let output = if is_old {
            w.inside(&["--timeout", "5s"], &script)
        } else {
            with_landlock(w, "retval=2:when=1", &format!("--timeout 5s bash -c '{script}'"))
        };
        output.prints("sent").lacks("not permitted").exits(124);
    });
}

#[test]
fn a_missing_landlock_is_named_with_its_own_fix() {
    world(|w| {
        with_landlock(w, "retval=1:when=1", "true").exits(125).says("Linux 5.19");
        for (error, fix) in [
            ("EOPNOTSUPP", "lsm=landlock"),
            ("ENOSYS", "built without"),
            ("EPERM", "system call filter"),
            ("ENOMEM:when=2", "doctor --report"),
        ] {
            with_landlock(w, &format!("error={error}"), "true").exits(125).says(fix).lacks("5.19");
        }
    });
}

#[test]
fn proc_may_keep_access_times_in_any_way() {
    world(|w| {
        for options in ["noatime", "strictatime,nodiratime"] {
            as_root(&format!("mount -o remount,bind,atime,{options} /proc"));
            w.inside(&[], "cat /proc/self/comm").ok().prints("cat");
        }
    });
}
