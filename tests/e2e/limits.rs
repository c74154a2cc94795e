//! Limits on time, memory and processes, and that nothing outlives a run.

use pinfold_testbed::{User, kernel_version, wait_until};

use crate::{both_users, world};

const DAEMON: &str =
    "(setsid nohup sleep 9002 >/dev/null 2>&1 &); until pgrep -x sleep >/dev/null; do :; done";

#[test]
fn a_daemon_ends_with_the_run() {
    both_users(|w| {
        w.inside(&[], DAEMON).ok();
        assert_eq!(w.processes_with("sleep 9002"), 0);
        w.host(DAEMON).ok();
        assert_eq!(w.processes_with("sleep 9002"), 1);
    });
}

#[test]
fn everything_ends_when_the_supervisor_is_killed() {
    both_users(|w| {
        let mut run =
            w.contained(&[], &format!("{DAEMON}; touch ready; sleep 9002")).spawn().unwrap();
        wait_until("the daemon runs", || w.exists("ready"));
        run.kill().unwrap();
        run.wait().unwrap();
        wait_until("all is gone", || w.processes_with("sleep 9002") == 0);
        w.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn the_time_limit_holds_against_a_command_that_ignores_it() {
    both_users(|w| {
        w.inside(&["--timeout", "300ms"], "trap '' TERM; sleep 9003")
            .exits(124)
            .says("timed out")
            .says("--timeout");
        assert_eq!(w.processes_with("sleep 9003"), 0);
    });
}

#[test]
fn only_the_process_that_takes_too_much_memory_is_killed() {
    both_users(|w| {
        let hog = "python3 -c 'import time; x = b\"x\" * (400 << 20); time.sleep(3); print(\"SURVIVED\")'; echo status $?";
        let output = w.inside(&["--memory", "128M"], hog).ok().prints("status 137");
        assert!(!output.says("killed `python3`").says("--memory").stdout.contains("SURVIVED"));
        w.inside(&[], &hog.replace("sleep(3)", "sleep(0)")).ok().prints("SURVIVED");
    });
}

#[test]
fn memory_counts_wherever_it_is_kept() {
    world(|w| {
        let hogs = [
            "for _ in range(3): os.fork()\nx = b'x' * (40 << 20)",
            "x = mmap.mmap(-1, 300 << 20)\nfor _ in range(300): x.write(b'x' * (1 << 20))",
            "x = os.memfd_create('x')\nfor _ in range(300): os.write(x, b'x' * (1 << 20))",
        ];
        for hog in hogs {
            let script = format!("import mmap, os, time\n{hog}\ntime.sleep(3)");
            w.pinfold(&["run", "--memory", "128M", "python3", "-c", &script])
                .says("memory limit of 128 MB");
        }
        w.inside(&["--memory", "128M"], "head -c 300M /dev/zero > /tmp/file")
            .fails()
            .says("No space left");
        // Pages that forks share count once.
        let shared =
            "import os, time\nx = b'x' * (60 << 20)\nfor _ in range(3): os.fork()\ntime.sleep(0.5)";
        w.pinfold(&["run", "--memory", "128M", "python3", "-c", shared]).ok().lacks("memory limit");
    });
}

#[test]
fn runtimes_that_reserve_much_and_use_little_fit_a_small_limit() {
    world(|w| {
        w.write("main.go", "package main\nfunc main() { println(\"go ran\") }\n");
        w.write("Main.java", "class Main { public static void main(String[] a) { System.out.println(\"java ran\"); } }");
        let script = "node -e 'console.log(\"node ran\")' && java Main.java && go run main.go 2>&1";
        w.inside(&["--memory", "256M", "--pids", "128"], script)
            .ok()
            .prints("node ran\njava ran\ngo ran");
    });
}

#[test]
fn the_process_limit_makes_forks_fail() {
    both_users(|w| {
        let script = "import os, time\nmade = 0\ntry:\n  while made < 200:\n    if os.fork() == 0: time.sleep(60); os._exit(0)\n    \
                      made += 1\nexcept OSError: time.sleep(1.5)\nprint('made', made)";
        let limited = w.pinfold(&["run", "--pids", "20", "python3", "-c", script]).says("--pids");
        if w.user == User::Root && kernel_version() < (6, 14) {
            limited.exits(137).lacks("made");
        } else {
            limited.ok().prints("made 19\n");
        }
        w.pinfold(&["run", "python3", "-c", script]).ok().prints("made 200\n");
        // Processes that come and go use up nothing.
        w.inside(&["--pids", "20"], "for i in {1..400}; do /bin/true || exit; done").ok();
    });
}

#[test]
fn a_run_has_the_processors_that_its_user_has() {
    world(|w| {
        let allowed = "grep Cpus_allowed_list /proc/self/status";
        for prefix in ["", "taskset -c 0"] {
            let bare = w.host(&format!("{prefix} {allowed}")).ok().stdout;
            assert_eq!(w.host(&format!("{prefix} pinfold run {allowed}")).ok().stdout, bare);
        }
    });
}
