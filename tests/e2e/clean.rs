//! Showing and freeing what Pinfold keeps for each project.

use std::process::Command;

use pinfold_testbed::{Output, Run, Tmux, World};
use serde_json::Value;

use crate::undo::{crash, paused, release, undo};
use crate::{both_users, world};

/// Puts a megabyte each in the snapshots, the private home and a cache.
const FILL: &str =
    "for file in data ~/notes ~/.cache/pip/wheel; do head -c 1M /dev/urandom >$file; done";

fn fill(w: &World, project: &str) {
    w.host(&format!(
        "mkdir -p ~/.cache/pip {project} && cd {project} && pinfold run -- bash -ec '{FILL}'"
    ))
    .ok();
    // The second run's first snapshot has the first one's file for certain.
    w.host(&format!("cd {project} && pinfold run rm data")).ok();
}

/// From the home directory, which is still there when a project is not.
fn clean(w: &World, flags: &str) -> Output {
    w.command("pinfold").arg("clean").args(flags.split_whitespace()).current_dir(&w.home).run()
}

fn listed(w: &World, name: &str) -> Option<Value> {
    let rows = clean(w, "--json").ok().json_lines();
    rows.into_iter().find(|row| row["project"].as_str().is_some_and(|path| path.ends_with(name)))
}

/// The parts that still have their megabyte.
fn full_parts(w: &World, name: &str) -> Vec<&'static str> {
    let row = listed(w, name).unwrap();
    let is_full = |part: &&str| row["bytes"][part].as_u64().unwrap() >= 1 << 20;
    ["undo", "home", "caches"].into_iter().filter(is_full).collect()
}

#[test]
fn only_deleted_projects_are_freed_and_only_after_a_yes() {
    both_users(|w| {
        clean(w, "").ok().says("nothing to free");
        fill(w, ".");
        fill(w, "~/old");
        let canary = w.write(w.outside.join("canary"), "whole");
        let litter = format!(
            "ln -s {} ~/link; mkdir -p ~/a/b; touch ~/a/b/c; chmod 0 ~/a/b ~/a ~",
            w.outside.display()
        );
        w.host(&format!("cd ~/old && pinfold run -- bash -ec '{litter}' && rm -r ~/old")).ok();
        let state = listed(w, "/old").unwrap()["directory"].as_str().unwrap().to_owned();

        clean(w, "").ok().prints("deleted").prints("exists").says("add --yes");
        let terminal = Tmux::open(w, "clean");
        let answer = |typed, then| {
            terminal.enter("pinfold clean");
            terminal.wait_for("of 1 project?");
            terminal.enter(typed);
            terminal.wait_for(then);
            terminal.enter("clear; echo cleared $?");
            terminal.wait_for("cleared 0");
        };
        answer("n", "nothing was freed");
        assert!(w.exists(&state));
        answer("y", "pinfold: freed");
        assert!(!w.exists(&state));
        assert_eq!(w.read(canary), "whole");
        assert_eq!(full_parts(w, "/project"), ["undo", "home", "caches"]);
        w.pinfold(&["log"]).ok().prints("freed everything of");
        undo(w, &[]).ok();
        assert!(w.exists("data"));
    });
}

#[test]
fn flags_choose_the_projects_and_the_parts() {
    world(|w| {
        w.write(".env", format!("KEY=ghp_{}\n", "a1".repeat(18)));
        fill(w, ".");
        fill(w, "~/other");
        w.inside(&[], "echo run >.exrc").ok();
        w.pinfold(&["clean", "--here", "--caches", "--yes"]).ok();
        assert_eq!(full_parts(w, "/project"), ["undo", "home"]);
        assert_eq!(full_parts(w, "/other"), ["undo", "home", "caches"]);
        clean(w, "--all --home --yes").ok();
        assert_eq!(full_parts(w, "/other"), ["undo", "caches"]);

        clean(w, "--all --force --yes").ok();
        assert_eq!(full_parts(w, "/project"), [""; 0]);
        undo(w, &[]).fails().says("no run");
        w.host("test -s ~/.local/share/pinfold/workspaces/project-*/masked").ok();
        w.pinfold(&["review", "--accept", ".exrc"]).ok();
        w.inside(&[], "test ! -e ~/notes && echo new >file").ok();
        undo(w, &[]).ok();
        assert!(!w.exists("file"));
    });
}

#[test]
fn a_project_with_a_live_run_is_left_alone() {
    world(|w| {
        fill(w, ".");
        for flags in [&[][..], &["--no-undo"]] {
            let run = paused(w, flags, "true", "test -s ~/notes");
            clean(w, "--all --force --yes").ok().says("is in use").says("nothing to free");
            release(run).ok();
        }
        assert_eq!(full_parts(w, "/project"), ["undo", "home", "caches"]);
        w.inside(&[], "pinfold clean").fails().says("outside");
    });
}

#[test]
fn held_files_and_a_cut_off_run_go_only_by_force() {
    world(|w| {
        fill(w, ".");
        w.inside(&[], "echo run >.exrc").ok();
        crash(w, paused(w, &[], "echo 1 >file", ""));
        clean(w, "--all --undo --yes").ok().says("1 cut-off run");
        assert_eq!(full_parts(w, "/project"), ["undo", "home", "caches"]);

        w.host("rm -r ~/project").ok();
        clean(w, "--yes").ok().says("1 held file to review and 1 cut-off run").says("--force");
        assert_eq!(full_parts(w, "/project"), ["undo"]);
        clean(w, "--yes --force").ok().says("that goes too");
        assert_eq!(listed(w, "/project"), None);
    });
}

#[test]
fn a_disk_that_is_not_mounted_is_no_deleted_project() {
    world(|w| {
        let disk = w.path("~/disk");
        w.make_directory(&disk);
        Command::new("mount").args(["-t", "tmpfs", "-o", "mode=777", "disk"]).arg(&disk).run().ok();
        fill(w, "~/disk/away");
        Command::new("umount").arg(&disk).run().ok();
        clean(w, "--yes")
            .ok()
            .prints("unreachable")
            .says("may only be unmounted")
            .says("nothing to free");
        clean(w, "--yes --missing").ok().says("may only be unmounted");
        assert_eq!(listed(w, "/away"), None);
    });
}

#[test]
fn the_state_of_0_1_is_known_by_the_ledger_or_its_snapshots() {
    world(|w| {
        let archive = include_bytes!("../fixtures/stored/0.1.tar.gz");
        w.command("tar").arg("-xzC").arg(&w.home).run_with_input(archive).ok();
        w.make_directory("~/.local/share/pinfold/workspaces/stray-0123");
        for away in ["ledger", "workspaces/project-*/undo"] {
            let without =
                format!("cd ~/.local/share/pinfold; path=$(echo {away}); mv $path ~/away");
            let list = "(cd ~; pinfold clean --json); rm -rf $path; mv ~/away $path";
            w.host(&format!("set -e; {without}; {list}")).ok().prints(r#""status":"exists""#);
        }
        w.host("rm -r ~/project").ok();
        assert_eq!(listed(w, "/project").unwrap()["status"], "deleted");
        clean(w, "--yes").ok().says("nothing on record says which project");
        assert_eq!(
            w.command("ls")
                .arg(w.path("~/.local/share/pinfold/workspaces"))
                .current_dir(&w.home)
                .run()
                .ok()
                .stdout,
            "stray-0123\n"
        );
    });
}
