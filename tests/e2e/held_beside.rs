//! Held files that the user changes beside a run, and a run that would pass for the user.

use pinfold_testbed::{World, wait_until};

use crate::held::held;
use crate::undo::{compile, paused, release, take_the_listener};
use crate::world;

const EDITS: &str = "set -e; mkdir -p .vscode deep/er; echo '{\"go.alternateTools\":{\"go\":\"./x\"}}' > .vscode/settings.json
    git config core.editor vim; git config core.pager less; sed -i s/old/new/ .exrc; echo mine > deep/er/.exrc
    printf '#!/bin/sh\\n' > .git/hooks/pre-push; chmod +x .git/hooks/pre-push; rm -f .pinfold.yaml";

fn assert_edits_stay(w: &World) {
    let found = w.host("cat .exrc deep/er/.exrc; git config core.editor; git config core.pager; ls .git/hooks/pre-push").ok();
    assert_eq!(found.stdout, "new\nmine\nvim\nless\n.git/hooks/pre-push\n");
    assert!(
        w.read(".vscode/settings.json").contains("alternateTools") && !w.exists(".pinfold.yaml")
    );
}

#[test]
fn the_users_own_changes_are_never_held() {
    world(|w| {
        for (flags, first) in
            [(&[][..], "true"), (&[], "echo > made"), (&["--no-undo"], "echo > made")]
        {
            w.host("find . -mindepth 1 -delete").ok();
            w.write(".exrc", "old\n");
            w.write(".pinfold.yaml", "autonomy: strict");
            w.git_init();
            let run = paused(w, flags, first, "echo > later; cat .exrc; git config core.editor");
            w.host(&format!("sleep 0.1; {EDITS}; sleep 0.7")).ok();
            assert_edits_stay(w);
            release(run).ok().prints("new\nvim\n").lacks("held").lacks("holding");
            assert_edits_stay(w);
        }
    });
}

#[test]
fn what_the_user_writes_in_place_stays_however_busy_the_run_is() {
    world(|w| {
        w.write(".exrc", "old\n");
        let run = paused(
            w,
            &[],
            "while :; do echo > busy; done & until [ -e busy ]; do :; done",
            "kill $!",
        );
        w.host("echo one >> .exrc; sleep 0.5; echo two >> .exrc; sleep 0.2").ok();
        release(run).ok().lacks("held");
        assert_eq!(w.read(".exrc"), "old\none\ntwo\n");
    });
}

#[test]
fn the_user_and_the_run_can_both_change_one_file() {
    world(|w| {
        w.write(".exrc", "1\n2\n3\n4\n5\n");
        let run = paused(w, &[], "echo run >> .exrc", "cat .exrc");
        wait_until("it is held", || held(w) == [".exrc"]);
        w.host("sed -i s/1/mine/ .exrc; sleep 0.2").ok();
        release(run).ok().prints("5\nrun\n");
        assert_eq!(w.read(".exrc"), "mine\n2\n3\n4\n5\n");
        w.pinfold(&["review", "--accept"]).ok();
        assert_eq!(w.read(".exrc"), "mine\n2\n3\n4\n5\nrun\n");
    });
}

#[test]
fn in_doubt_every_version_is_kept_and_that_is_said_at_once() {
    world(|w| {
        take_the_listener();
        w.write(".exrc", "old\n");
        let run = paused(w, &[], "", "");
        for line in ["one", "two"] {
            w.host(&format!("echo {line} >> .exrc")).ok();
            wait_until("it is held", || w.read(".exrc") == "old\n");
        }
        release(run).ok().says("holding the change to .exrc");
        w.pinfold(&["review", "--accept"]).ok();
        assert_eq!(w.read(".exrc"), "old\none\ntwo\n");
    });
}

#[test]
fn the_host_never_has_what_the_run_writes_even_for_a_moment() {
    world(|w| {
        w.write(".exrc", "old\n");
        w.git_init();
        let script = "for n in {1..15}; do
            mkdir -p a$n/b; echo evil$n > a$n/b/tasks.json; mv a$n/b a$n/.vscode; echo evil$n >> .exrc
            echo evil$n > new; mv new a$n/.exrc; echo evil$n > new; ln new a$n/.vimrc; rm new
            cat a$n/{.vscode/tasks.json,.exrc,.vimrc} | uniq -c; done; touch done";
        let run = paused(w, &[], "", script);
        let look =
            "until [ -e done ]; do grep -s evil .exrc a*/{.vscode/tasks.json,.exrc,.vimrc}; done";
        let (seen, output) = std::thread::scope(|scope| {
            let seen = scope.spawn(|| w.host(look).stdout);
            let output = release(run);
            (seen.join().unwrap(), output)
        });
        output.ok().prints("3 evil1\n").prints("3 evil15\n").lacks("holding");
        assert_eq!((seen.as_str(), held(w).len()), ("", 46));
    });
}

#[test]
fn a_run_that_races_its_calls_does_not_pass_for_the_user() {
    world(|w| {
        compile(include_str!("../fixtures/racer.c"), w.path("racer").to_str().unwrap());
        w.host("ln -s . ttmp; for n in {1..20}; do mkdir d$n; done; echo old | tee .exrc d1/.exrc")
            .ok();
        // Each is then opened in the usual way, which puts a guard over whatever is there.
        let script =
            "for n in {1..20}; do mkdir /tmp/d$n; ./racer evil d$n/.exrc; : >> d$n/.exrc; done
            until [ -e done ]; do ./racer evil .exrc; done";
        let run = paused(w, &[], &format!("({script}) &"), "wait");
        w.host(
            "for n in {1..40}; do echo mine$n > new; mv new .exrc; sleep 0.05; done; touch done",
        )
        .ok();
        release(run).ok().says("held");
        assert_eq!(w.host("grep -s evil .exrc d*/.exrc").stdout, "");
    });
}

#[test]
fn what_pinfold_writes_for_a_run_does_not_pass_for_the_users() {
    world(|w| {
        let script = "mkdir -p sub/objects sub/refs; printf '[core]\\nfsmonitor = evil\\n' > .exrc; sleep 0.3
            mv .exrc sub/config; sleep 0.3; echo ref: refs/heads/main > sub/HEAD";
        w.inside(&[], script).ok().says("sub/config held");
        assert!(!w.exists("sub/config"));
    });
}

#[test]
fn a_masked_file_that_becomes_a_held_one_stays_masked() {
    world(|w| {
        w.write("app/.env", "API_KEY=sk-CANARY-0123456789abcdefghij\n");
        w.inside(&[], "mv app .gemini; cat .gemini/.env /run/pinfold/held/*; true")
            .ok()
            .lacks("CANARY");
    });
}
