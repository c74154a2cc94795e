//! Pipes, signals and exit statuses pass through a run unchanged.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use pinfold_testbed::{Run, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::{both_users, world};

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
