//! Learning what went wrong: the debug log, the reason for init's death, and `doctor --report`.

use std::process::{Child, Command, Stdio};

use pinfold_testbed::{Output, Run, World, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::vault::keep;
use crate::{both_users, world};

/// A run in the background whose command has started.
struct Started {
    run: Child,
    init: Pid,
}

impl Started {
    fn new(w: &World, flags: &[&str], script: &str) -> Self {
        let flags = [flags, &["--timeout", "30s"]].concat();
        let mut run = w.contained(&flags, &format!("touch started; {script}"));
        let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the command runs", || w.exists("started"));
        std::fs::remove_file(w.path("started")).unwrap();
        let children = Command::new("pgrep").args(["-P", &run.id().to_string()]).run().ok().stdout;
        Self { run, init: Pid::from_raw(children.trim().parse().unwrap()).unwrap() }
    }

    /// Makes one system call of init's fail from now on, does something, and waits for the run's end.
    fn with_failing(self, call: &str, error: &str, meanwhile: impl FnOnce()) -> Output {
        let init = self.init.as_raw_pid().to_string();
        let inject = format!("inject={call}:error={error}");
        let mut strace = Command::new("strace")
            .args(["-qo", "/dev/null", "-e", call, "-e", &inject, "-p", &init])
            .spawn()
            .unwrap();
        wait_until("init is traced", || {
            let status = std::fs::read_to_string(format!("/proc/{init}/status"));
            !status.is_ok_and(|status| status.contains("TracerPid:\t0\n"))
        });
        meanwhile();
        let output = self.end();
        strace.wait().unwrap();
        output
    }

    fn end(self) -> Output {
        self.run.wait_with_output().unwrap().into()
    }
}

#[test]
fn the_log_says_what_was_mounted_skipped_and_decided_and_holds_no_secret() {
    both_users(|w| {
        w.write(".env", "API_KEY=Telltale-1\n");
        w.write("~/.npmrc", "//registry.example.com/:_authToken=Telltale-2\n");
        w.write("~/odd\x1b[2J\nname/file", "");
        w.write("~/hiding.yaml", "sandbox: {hide: [absent]}");
        keep(w, "TOKEN", "Telltale-3");
        let call = r#"{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"mysql -pTelltale-4"}}"#;
        let script = format!(
            "curl -s http://no.test/Telltale-5; echo '{call}' | pinfold hook claude >/dev/null"
        );
        let flags = "--quiet --secret TOKEN --env A=Telltale-6 --policy ../hiding.yaml --read";
        let flags = Vec::from_iter(flags.split(' ').chain(["../odd\x1b[2J\nname"]));
        assert_eq!(w.inside(&flags, &script).stderr, "");
        let logged = w.contained(&flags, &script).env("PINFOLD_LOG", "debug").run();
        assert!(
            logged.stderr.lines().all(|line| line.starts_with("pinfold: debug: ")),
            "{logged:?}"
        );
        logged
            .says(&format!("mounted {} (the host's, writable)", w.workspace.display()))
            .says("/absent (hidden): No such file")
            .says("net.connect no.test:80: deny, by rule")
            .says("shell.exec")
            .says(r"odd\u{1b}[2J\nname")
            .lacks("Telltale");
        w.contained(&[], "true").env("PINFOLD_LOG", "loud").run().ok().says("`debug`");
    });
}

#[test]
fn init_leaves_its_reason_however_it_dies() {
    world(|w| {
        let killed = Started::new(w, &[], "sleep 30");
        kill_process(killed.init, Signal::KILL).unwrap();
        killed.end().exits(125).says("init was killed by signal 9");

        let failed = Started::new(w, &[], "sleep 30").with_failing("openat", "EMFILE", || ());
        failed.exits(125).says("measure the run's memory: Too many open files");

        // With debug assertions, rustix panics when a call fails that cannot.
        let panicked = Started::new(w, &[], "sleep 30").with_failing("sysinfo", "EFAULT", || ());
        panicked.exits(125).says("init panicked at").says("doctor --report");
    });
}

#[test]
fn a_cover_that_cannot_be_put_back_stops_the_run() {
    world(|w| {
        w.write("~/hiding.yaml", "sandbox: {hide: [private]}");
        for (saved, reason) in [
            (".env", ".env was saved from outside"),
            (".env.swp", ".env.swp was saved from outside"),
            ("private", "a guarded path was replaced"),
        ] {
            w.write(".env", "API_KEY=Telltale-1\n");
            w.write("private", "Telltale-2");
            let script = format!("sleep 5; cat {saved}");
            let run = Started::new(w, &["--policy", "../hiding.yaml"], &script);
            let output = run.with_failing("move_mount", "ENOSPC", || {
                let draft = w.write(w.outside.join("draft"), "API_KEY=Telltale-3\n");
                std::fs::rename(draft, w.path(saved)).unwrap();
            });
            output.lacks("Telltale").exits(125).says(reason).says("No space left");
        }
    });
}

#[test]
fn a_run_does_not_start_without_the_program_that_answers_its_hooks() {
    world(|w| {
        let from_a_removed_copy =
            "cp /mnt/bin/pinfold ../copy; exec 3< ../copy; rm ../copy; /dev/fd/3";
        w.host(&format!("{from_a_removed_copy} run echo started"))
            .exits(125)
            .says("own program was replaced")
            .lacks("started\n");
    });
}

#[test]
fn the_report_describes_the_machine_and_holds_nothing_of_the_users() {
    world(|w| {
        let token = concat!("ghp_", "Telltale0123456789abcdefghijklmnopqr");
        w.write("~/.config/pinfold/policies/default.yaml", format!("safety: {token}"));
        w.pinfold(&["doctor"]).prints("Telltale").prints(w.home.to_str().unwrap());
        let release = w.host("uname -r").stdout;
        w.pinfold(&["doctor", "--report"])
            .exits(1)
            .prints(&format!("kernel: {}", release.trim()))
            .prints("landlock: version")
            .prints("file system of /etc: overlay")
            .prints("FAILED   your policy")
            .prints("mounted /usr")
            .lacks("Telltale")
            .lacks(w.home.to_str().unwrap());
    });
}
