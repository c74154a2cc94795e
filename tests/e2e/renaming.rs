//! A project that is renamed or moved finds its state again, and no other directory does.

use std::process::Stdio;

use pinfold_testbed::{Output, Run, World};

use crate::approvals::at_terminal;
use crate::console::Console;
use crate::undo::{crash, paused, release};
use crate::world;

/// Works where the first workspace no longer exists.
fn in_directory(w: &World, directory: &str, script: &str) -> Output {
    w.command("bash").args(["-ec", script]).current_dir(w.path(directory)).run()
}

#[test]
fn runs_held_files_masks_and_the_home_follow_a_move() {
    world(|w| {
        let secret = format!("ghp_{}", "a1".repeat(18));
        w.write("config/.env", format!("KEY={secret}\n"));
        w.write("file", "before\n");
        // No search looks in there, so only the list of masked files can know of it.
        w.inside(&[], "mkdir node_modules; mv config node_modules; echo login >~/token").ok();
        w.inside(&[], "echo after >file; echo run >.exrc").ok();
        let runs = w.pinfold(&["log", "--kind", "start", "--json"]).ok().json_lines();
        let run = runs.last().unwrap()["run"].as_str().unwrap();

        w.host("mkdir ~/deep; mv ~/project ~/deep/first").ok();
        in_directory(w, "~/deep/first", "pinfold diff").ok().says("is now").prints("+after");
        in_directory(w, "~", "mv deep/first second").ok();
        in_directory(w, "~/second", "pinfold undo --yes; pinfold review --accept .exrc").ok();
        assert_eq!(w.read("~/second/file") + &w.read("~/second/.exrc"), "before\nrun\n");
        let read = in_directory(w, "~/second", "pinfold run cat ~/token node_modules/config/.env");
        read.ok().prints("login").prints("KEY=ghp_pinfold").lacks(&secret).lacks("is now");
        assert!(!w.exists("~/project") && !w.exists("~/deep/first"));

        w.make_directory("~/project");
        Console::start(w).call(&[], &format!("diff?run={run}")).ok().prints("+after");
        assert_eq!(w.pinfold(&["clean", "--json"]).ok().json_lines().len(), 1);
    });
}

#[test]
fn grants_follow_and_leave_the_old_path() {
    world(|w| {
        w.inside(&[], "true").ok();
        for pattern in
            ["net.connect --host ok.test", "fs.write --path notes", "fs.read --path ~/project-2"]
        {
            at_terminal(w, &format!("grants add {pattern}"), "").ok();
        }
        w.host("mv ~/project ~/new").ok();
        let grants = in_directory(
            w,
            "~/new",
            "pinfold run true; pinfold audit verify >&2; pinfold grants --json",
        )
        .ok();
        let grants = grants.prints("/new/notes/**").prints("/project-2/**").json_lines();
        assert_eq!(grants.len(), 3);
        assert!(grants.iter().all(|grant| grant["workspace"] == w.path("~/new").to_str().unwrap()));
    });
}

#[test]
fn a_copy_or_a_new_directory_starts_afresh() {
    world(|w| {
        w.inside(&[], "echo login >~/token").ok();
        let is_fresh = "pinfold run test ! -e ~/token";
        w.host(&format!("cp -a ~/project ~/copy; cd ~/copy; {is_fresh}")).ok();
        w.inside(&[], "test -e ~/token").ok();

        // Whether a file system uses an inode again is up to it, so the record is made to say that it has.
        w.host("rmdir ~/project; mkdir ~/new").ok();
        let reuse = r#"sed -zi "2s/^[0-9]*/$(stat -c %i .)/" ~/.local/share/pinfold/workspaces/project-*/workspace"#;
        in_directory(w, "~/new", &format!("{reuse}; {is_fresh}")).ok().lacks("is now");
    });
}

#[test]
fn a_renamed_project_is_not_freed_as_deleted() {
    world(|w| {
        w.inside(&[], "echo login >~/token").ok();
        w.host("mv ~/project ~/new").ok();
        in_directory(w, "~", "pinfold clean --yes").ok().prints("renamed").says("nothing to free");
        in_directory(w, "~", "mkdir deep; mv new deep; cd deep/new; pinfold clean --yes")
            .ok()
            .prints("exists")
            .says("nothing to free");
        in_directory(w, "~", "mv deep/new .").ok();
        let mut start = w.contained(&[], "cat ~/token");
        start.current_dir(w.path("~/new")).stdout(Stdio::piped()).stderr(Stdio::piped());
        for run in [(); 4].map(|()| start.spawn().unwrap()) {
            Output::from(run.wait_with_output().unwrap()).ok().prints("login");
        }
    });
}

#[test]
fn state_stays_with_a_run_that_is_still_going() {
    world(|w| {
        let run = paused(w, &[], "echo login >~/token", "");
        w.host("mv ~/project ~/new").ok();
        in_directory(w, "~/new", "pinfold run true").fails().says("end that run first");
        release(run);
        in_directory(w, "~/new", "pinfold run cat ~/token").ok().prints("login");
    });
}

#[test]
fn a_run_that_was_cut_off_is_closed_under_the_new_name() {
    world(|w| {
        w.write("file", "before\n");
        w.write(".claude/notes", "before\n");
        crash(w, paused(w, &[], "echo after >file; echo after >.claude/notes", ""));
        w.host("mv ~/project ~/new").ok();
        in_directory(w, "~/new", "pinfold diff").ok().says("was cut off").prints("+after");
        assert_eq!(w.read("~/new/.claude/notes"), "after\n");
        in_directory(w, "~/new", "pinfold undo --yes").ok();
        assert_eq!(w.read("~/new/file"), "before\n");
        assert!(!w.exists("~/project"));
    });
}
