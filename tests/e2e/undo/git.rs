//! Git is taken back by ref, index entry and config key.

use pinfold_testbed::{TOOLS, World};

use super::{paused, release, tree, undo};
use crate::world;

/// A script for a git that has reftable.
fn with_recent_git(script: &str) -> String {
    format!("set -e; PATH={TOOLS}/git/bin:$PATH; {script}")
}

heard_and_not!(undo_in_one_worktree_spares_the_commits_made_in_another);

fn undo_in_one_worktree_spares_the_commits_made_in_another(w: &World, is_heard: bool) {
    w.git_init();
    let git = |script: &str| w.host(&with_recent_git(script)).ok().stdout;
    let state = "git fsck --no-dangling; git log --format=%s; git status -s";
    for format in ["files", "reftable"] {
        git(&format!(
            "rm -rf ~/main .git *; git init -q --ref-format={format} ~/main; cd ~/main
             git commit -q --allow-empty -m start; git worktree add -q ~/project"
        ));
        let ours = with_recent_git("touch ours; git add ours; git commit -qm ours");
        let run = paused(w, &["--read", &format!("{TOOLS}/git")], &ours, "");
        git("cd ~/main; touch theirs; git add theirs; git commit -qm theirs");
        release(run).ok();
        undo(w, &[]).ok().prints("revert branch project").prints(" ours\n");
        assert_eq!(git(state), "start\n", "{format}");
        assert_eq!(git(&format!("cd ~/main; {state}")), "theirs\nstart\n", "{format}, {is_heard}");
    }
}

#[test]
fn everyday_git_commands_are_undone_and_redone_in_both_formats() {
    world(|w| {
        w.git_init();
        let scripts = [
            "echo 1 > a; git commit -qam one; git tag v1; git branch -D topic",
            "git checkout -q topic; git rebase -q main; git gc -q",
            "git stash drop -q; echo 1 > b; git stash -q; echo 2 > b; git add b",
            "git reset -q --hard HEAD~; git checkout -q --detach; git pack-refs --all",
            "echo 2 > a; git commit -qam two; git checkout -q topic; echo 3 > a; git commit -qam three; git merge main || true",
            "git worktree add -q linked; git -C linked commit -q --allow-empty -m linked",
            "git clone -q . clone; git -C clone commit -q --allow-empty -m clone; git config user.name Run",
        ];
        let state = || {
            let listing = "git fsck --no-dangling; git for-each-ref; git stash list; git ls-files -s; git status -sb
                git config --local -l; git worktree list; ls -A";
            w.host(&with_recent_git(listing)).ok().stdout
        };
        for format in ["files", "reftable"] {
            let start = format!(
                "rm -rf .git *; git init -q --ref-format={format}; echo 0 | tee a b; git add .; git commit -qm start
                 git checkout -qb topic; git commit -q --allow-empty -m topic; git checkout -q main
                 git commit -q --allow-empty -m more; echo 9 > a; git stash -q"
            );
            for script in scripts {
                w.host(&with_recent_git(&start)).ok();
                let before = state();
                w.inside(&["--read", &format!("{TOOLS}/git")], &with_recent_git(script)).ok();
                let after = state();
                undo(w, &[]).ok().lacks("keep").lacks("others changed").lacks("not known");
                assert_eq!(state(), before, "{format}: {script}");
                undo(w, &["--redo"]).ok();
                assert_eq!(state(), after, "{format}, redone: {script}");
            }
        }
    });
}

#[test]
fn config_goes_back_by_key() {
    world(|w| {
        w.git_init();
        let run = paused(w, &[], "git config user.name Run", "");
        w.host("git config pull.ff only").ok();
        release(run).ok();
        w.host("git config push.default current").ok();
        undo(w, &[]).ok();
        w.host("git config --local -l").prints("pull.ff").prints("push.default").lacks("Run");
    });
}

#[test]
fn a_repository_that_the_run_made_stays_once_somebody_else_has_committed_in_it() {
    world(|w| {
        w.git_init();
        let before = tree(w);
        w.inside(&[], "git init -q made; git -C made commit -q --allow-empty -m run").ok();
        w.host("git -C made commit -q --allow-empty -m mine").ok();
        undo(w, &[]).ok().prints("keep made/.git: this repository stays whole");
        assert_eq!(
            w.host("git -C made fsck; git -C made log --format=%s").ok().stdout,
            "mine\nrun\n"
        );
        undo(w, &["--force"]).ok();
        assert_ne!(tree(w), before, "their commit's objects stay even so");
    });
}

#[test]
fn undo_leaves_git_whole_whatever_the_user_did_since() {
    world(|w| {
        w.write("file", "0\n");
        w.git_init();
        let commit = "git checkout -qb work; echo 1 > file; git commit -qam run";
        w.inside(&[], commit).ok();
        w.host("touch file; git status").ok();
        undo(w, &[]).ok().lacks("keep");
        assert_eq!(w.host("git status -s; git branch; git fsck").ok().stdout, "* main\n");

        w.inside(&[], commit).ok();
        w.host("echo mine > mine; git add mine; git commit -qm mine").ok();
        undo(w, &[]).ok().prints("keep branch work: somebody else has changed it since");
        assert_eq!(
            w.host("git fsck; git log --format=%s; cat file").ok().stdout,
            "mine\nrun\nstart\n0\n"
        );

        w.inside(&[], "git commit -qam second").ok();
        w.host("git tag keep").ok();
        undo(w, &[]).ok();
        assert_eq!(
            w.host("git fsck; git log -1 --format=%s; git log -1 --format=%s keep").ok().stdout,
            "mine\nsecond\n"
        );
    });
}
