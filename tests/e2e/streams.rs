//! Pipes, signals and exit statuses pass through a run unchanged.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pinfold_testbed::{Run, User, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::{as_users, both_users, world};

#[test]
fn exit_statuses_are_a_shells() {
    both_users(|w| {
        w.write("data", "");
        w.inside(&[], "exit 7").exits(7);
        w.inside(&[], "kill -SEGV $$").exits(139);
        w.pinfold(&["run", "no-such-program"]).exits(127).says("no-such-program");
        w.pinfold(&["run", "./data"]).exits(126).says("Permission denied");
        w.pinfold(&["run"]).exits(2);
        w.pinfold(&["run", "--timeout", "soon", "true"]).exits(2).says("30s");
        w.pinfold(&["run", "--allow-host", "https://ok.test/x", "true"]).exits(2).says("is a URL");
    });
}

#[test]
fn binary_data_and_odd_arguments_pass_unchanged() {
    world(|w| {
        w.host("head -c 8M /dev/urandom > ../in; cat ../in | pinfold run -q cat | cmp - ../in")
            .ok();
        let output = w.inside(&[], "echo out; echo err >&2").ok();
        assert_eq!((output.stdout.as_str(), output.stderr.as_str()), ("out\n", "err\n"));
        let mut run = w.command("pinfold");
        let output = run
            .args(["run", "printf", "%s|%s", "--quiet"])
            .arg(OsStr::from_bytes(b"\xff\n"))
            .output()
            .unwrap();
        assert_eq!(output.stdout, b"--quiet|\xff\n");
    });
}

#[test]
fn a_closed_pipe_ends_the_writer() {
    world(|w| {
        drop(w.host("pinfold run yes | head -1; echo ${PIPESTATUS[0]}").ok().prints("y\n141\n"))
    });
}

#[test]
fn signals_reach_the_command() {
    world(|w| {
        for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
            let mut run = w
                .contained(
                    &[],
                    "trap 'exit 42' TERM INT HUP; touch ready; while :; do sleep 1; done",
                )
                .spawn()
                .unwrap();
            wait_until("the trap is set", || w.exists("ready"));
            kill_process(Pid::from_child(&run), signal).unwrap();
            assert_eq!(run.wait().unwrap().code(), Some(42));
            w.command("rm").arg("ready").run().ok();
        }
    });
}

const CHANGES: &str = r#"
import os, sys
attempts = {
    "truncate": lambda: os.truncate("/dev/stdin", 0),
    "open": lambda: os.open("/proc/self/fd/0", os.O_RDONLY | os.O_TRUNC),
    "xattr": lambda: os.setxattr(0, "user.mark", b"x"),
    "utime": lambda: os.utime(0, (1, 1)),
    "chmod": lambda: os.fchmod(0, 0o777),
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(name, end=" ")
    except OSError:
        pass
"#;

#[test]
fn a_file_on_stdin_cannot_be_changed() {
    both_users(|w| {
        w.write("changes.py", CHANGES);
        let input = w.write(w.outside.join("input"), "CANARY");
        let attempt = |run| w.host(&format!("{run} python3 changes.py < {}", input.display()));
        assert_eq!(attempt("pinfold run").ok().stdout, "");
        assert_eq!(w.read(&input), "CANARY");
        assert_eq!(attempt("").ok().stdout, "truncate open xattr utime chmod ");

        // Under its first name it is gone, so it cannot be opened again.
        let renamed = "ln input other; exec < input; rm input; cd ~/project; pinfold run true";
        w.host(&format!("cd {}; {renamed}", w.outside.display())).exits(125).says("Pipe it in");
    });
}

#[test]
fn root_cannot_change_the_device_on_a_stream() {
    as_users(&[User::Root], |w| {
        // It writes back what is there already.
        let change = "chmod --reference=/dev/null";
        w.host(&format!("pinfold run {change} /dev/stdin < /dev/null")).says("Read-only");
        w.host(&format!("pinfold run {change} /dev/stdout > /dev/null")).says("Read-only");
        w.host("pinfold run echo > /dev/null").ok();
    });
}

#[test]
fn a_file_on_stdin_is_seekable_and_shares_its_offset() {
    both_users(|w| {
        w.write("../input", "1\n2\n3\n4\n");
        let turns = "read a; pinfold run bash -c 'read b; echo inside $b'; read c; echo $a $c";
        assert_eq!(w.host(&format!("({turns}) < ../input")).ok().stdout, "inside 2\n1 3\n");
        let again = "tail -c 2; cat $(realpath /dev/stdin)";
        let output = w.host(&format!("pinfold run bash -c '{again}' < ../input")).ok();
        assert_eq!(output.stdout, "4\n1\n2\n3\n4\n");
        w.host("cp ../input gone; exec < gone; rm gone; pinfold run cat").ok().prints("4\n");
        w.host("pinfold run cat < /etc/passwd").ok().prints("root:");
    });
}
