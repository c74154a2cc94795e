//! Taking back a run beside which somebody else used git.

use super::scene::*;
use crate::git::state::*;

with_each_backend!(
    a_commit_on_top_keeps_the_branch_head_and_index,
    only_what_came_after_a_commit_in_between_goes,
    head_stays_on_a_branch_that_others_moved,
    a_branch_that_is_checked_out_stays,
    head_does_not_go_to_a_deleted_branch,
    a_name_that_others_took_is_not_fought_over,
    what_others_staged_or_stashed_stays,
    force_keeps_a_ref_to_what_it_drops,
    the_edits_of_others_lose_no_commit,
    a_merged_branch_that_was_deleted_is_kept,
);

const KEPT: &str =
    "git for-each-ref --format='%(refname:lstrip=3) %(objectname)' refs/pinfold/kept";

fn a_commit_on_top_keeps_the_branch_head_and_index(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("git switch -qc topic; commit theirs; git tag v1");
    scene.user("commit mine");
    let reversal = scene.undo();
    assert_eq!(kept(&reversal), ["HEAD", "branch topic", "staged file theirs"]);
    assert_eq!(
        scene.user("git status -sb; git tag; git log --format=%s"),
        "## topic\nmine\ntheirs\nfirst"
    );
}

fn only_what_came_after_a_commit_in_between_goes(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("commit early; echo staged >both; git add both");
    scene.user("commit mine");
    scene.run("commit late; commit both");
    assert_eq!(kept(&scene.undo()), ["branch main", "2 staged files"]);
    assert_eq!(
        scene.user("git diff --cached --name-only; git log --format=%s"),
        "mine\nearly\nfirst"
    );
}

fn head_stays_on_a_branch_that_others_moved(backend: Backend) {
    let mut scene = Scene::new(backend, "git branch other");
    scene.run("git switch -q other");
    scene.user("commit mine");
    assert_eq!(kept(&scene.undo()), ["HEAD"]);
    assert_eq!(scene.user("git status -sb"), "## other");
}

fn a_branch_that_is_checked_out_stays(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("git branch here; git branch there; git branch nowhere");
    scene.user("git switch -q here; git worktree add -q ../linked there");
    assert_eq!(kept(&scene.undo()), ["branch here", "branch there"]);
    assert_eq!(scene.user("git branch --format='%(refname:short)'"), "here\nmain\nthere");
}

fn head_does_not_go_to_a_deleted_branch(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("git switch -qc topic");
    scene.user("git branch -qD main");
    assert_eq!(kept(&scene.undo()), ["HEAD", "branch topic"]);
    assert_eq!(scene.user("git status -sb"), "## topic");
}

fn a_name_that_others_took_is_not_fought_over(backend: Backend) {
    let mut scene = Scene::new(backend, "git branch a; echo 1 >f; git add f");
    scene.run("git branch -qD a; git rm -qf f");
    scene.user("git branch a/b; mkdir f; echo 1 >f/g; git add f");
    let listed = scene.listing();
    assert_eq!(kept(&scene.undo()), ["branch a", "staged file f"]);
    assert_eq!(scene.listing(), listed);
}

fn what_others_staged_or_stashed_stays(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("echo 1 >first; git stash push -qm theirs");
    scene.user("echo 2 >first; git stash push -qm mine");
    scene.run("echo 1 >theirs; echo 1 >both; git add theirs both");
    scene.user("echo 2 >mine; echo 2 >both; git add mine both");
    assert_eq!(kept(&scene.undo()), ["staged file both"]);
    assert_eq!(
        scene.user("git stash list --format=%gs; git diff --cached --name-only"),
        "On main: mine\nboth\nmine"
    );
}

fn force_keeps_a_ref_to_what_it_drops(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("commit theirs");
    scene.user("commit overwritten");
    let overwritten = scene.id("main");
    scene.run("git reset -q --hard HEAD^; commit more");
    scene.user("commit mine");
    let mine = scene.id("main");
    let reversal = scene.carry_out(&Request { force: true, ..scene.request() });
    assert_eq!(reversal.kept, []);
    assert_eq!(scene.user("git log --format=%s"), "first");
    assert_eq!(scene.user(KEPT), format!("u1/{overwritten} {overwritten}\nu1/heads/main {mine}"));
}

fn the_edits_of_others_lose_no_commit(backend: Backend) {
    let scene = Scene::new(backend, "");
    scene.user("git branch reached; git tag -am v1 v1; commit mine; echo 2 >first; git stash -q; git switch -q --detach; commit loose");
    let [head, main, stash, tag] = ["HEAD", "main", "stash", "v1"].map(|name| scene.id(name));
    scene.carry_out(&Request { edits: &scene.overall(), are_the_runs: false, ..scene.request() });
    let expected = format!(
        "u1/HEAD {head}\nu1/heads/main {main}\nu1/stash-{stash:.7} {stash}\nu1/tags/v1 {tag}"
    );
    assert_eq!(scene.user(KEPT), expected);
    assert_eq!(
        scene.user("git status -sb -uno; git stash list; git log --format=%s"),
        "## main\nfirst"
    );
}

fn a_merged_branch_that_was_deleted_is_kept(backend: Backend) {
    let make = "git switch -qc mine; commit mine; git switch -q main";
    for (before, meanwhile, how) in [(make, "", "--ff-only"), ("", make, "--no-ff")] {
        let mut scene = Scene::new(backend, before);
        scene.user(meanwhile);
        scene.run(&format!("git merge -q --no-edit {how} mine"));
        scene.user("git branch -qd mine");
        let merged = scene.id("main");
        scene.undo();
        assert_eq!(scene.user("git log --format=%s"), "first");
        assert_eq!(scene.user(KEPT), format!("u1/heads/main {merged}"));
    }
}
