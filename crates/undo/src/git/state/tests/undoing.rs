//! Taking back a run that had the repository to itself.

use super::scene::*;
use crate::git::state::*;

with_each_backend!(
    commits_branches_and_tags_go_back,
    a_first_commit_goes_back,
    a_name_changes_between_file_and_directory,
    stashes_return_to_their_places,
    a_linked_worktree_goes_back_alone,
    undone_commits_stay_in_the_log,
    any_part_of_an_undo_can_be_finished,
    a_pruned_commit_is_not_pointed_at,
);

fn commits_branches_and_tags_go_back(backend: Backend) {
    for hash in ["sha1", "sha256"] {
        let prepare = "commit first; git tag -am old old; git branch gone; git pack-refs --all; commit second";
        let mut scene = Scene::empty(backend, hash, prepare);
        scene.run(
            "commit third; git tag -d old; git branch -qD gone; git switch -qc deep/topic; commit fourth; git tag new
             git symbolic-ref refs/remotes/origin/HEAD refs/heads/main; git gc -q; git rebase -q --onto main^ main
             git merge -q --no-edit main; git switch -q --detach; commit fifth; echo 1 >staged; git add staged",
        );
        assert_eq!(sorted(net(&scene.edits)), sorted(scene.overall()));
        scene.assert_undone_and_redone();
    }
}

fn a_first_commit_goes_back(backend: Backend) {
    for script in ["commit first", "git switch -qc other; commit first"] {
        let mut scene = Scene::empty(backend, "sha1", "");
        scene.run(script);
        scene.assert_undone_and_redone();
    }
}

fn a_name_changes_between_file_and_directory(backend: Backend) {
    let mut scene = Scene::new(backend, "git branch a/b/c; git pack-refs --all");
    scene.run("git branch -m main/inner; git branch -m a/b/c a; git mv first f; mkdir first; git mv f first");
    scene.assert_undone_and_redone();
}

fn stashes_return_to_their_places(backend: Backend) {
    let prepare = "export GIT_COMMITTER_DATE='1700000000 -0230'; for n in 1 2 3 4; do echo $n >first; git stash push -qm $n; done";
    for script in [
        "git stash clear",
        "git stash drop -q stash@{2}; git stash drop -q stash@{1}; echo 5 >first; git stash -q",
        "for n in 3 2 1; do git stash drop -q stash@{$n}; done",
        "git pack-refs --all; git stash pop -q; git add first",
    ] {
        let mut scene = Scene::new(backend, prepare);
        scene.run(script);
        scene.assert_undone_and_redone();
        scene.user("git checkout -q .; git stash drop -q; git stash pop -q");
        assert_eq!(scene.user("cat first"), "3");
    }
}

fn a_linked_worktree_goes_back_alone(backend: Backend) {
    let mut scene = Scene::new(backend, "git worktree add -q ../linked");
    scene.run("cd ../linked; commit theirs; git switch -qc topic; commit more; git update-ref refs/bisect/bad HEAD");
    scene.assert_undone_and_redone();

    scene.user("git -C ../linked reset -q --hard");
    scene.begin();
    scene.run("cd ../linked; commit theirs");
    scene.user("commit mine");
    let mine = scene.id("main");
    assert_eq!(scene.undo().kept, []);
    assert_eq!(scene.id("main"), mine);
    assert_eq!(scene.id("linked"), scene.id("main^"));
    assert_eq!(
        scene.user("git -C ../linked diff --cached --name-only; git diff --cached --name-only"),
        ""
    );
}

fn undone_commits_stay_in_the_log(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("commit second; git branch topic");
    let undone = scene.id("main");
    scene.undo();
    for name in ["main", "HEAD"] {
        assert_eq!(scene.user(&format!("git reflog -1 --format=%gs {name}")), "pinfold: undo");
        assert_eq!(scene.id(&format!("{name}@{{1}}")), undone);
    }
    assert_eq!(scene.user("git reflog exists refs/heads/topic || echo gone"), "gone");
}

fn any_part_of_an_undo_can_be_finished(backend: Backend) {
    let script = "commit second; git switch -qc topic; commit third; git branch -m main renamed";
    // A branch that comes back, HEAD, two branches that go, and the index.
    for done in 1..5 {
        let mut scene = Scene::new(backend, "");
        scene.run(script);
        let mut edits = plan(&scene.request()).edits;
        edits.sort_by_key(|edit| (edit.after.is_none(), edit.item == Item::Ref(b"HEAD".into())));
        assert!(apply(&edits[..done]).is_empty());
        scene.check();
        assert_eq!(scene.undo().kept, []);
        assert_eq!(scene.listing(), scene.listed);
    }
}

fn a_pruned_commit_is_not_pointed_at(backend: Backend) {
    let mut scene = Scene::new(backend, "git switch -qc topic; commit second; git switch -q main");
    scene.run("git branch -qD topic");
    scene.user("git reflog expire --expire=now --all; git gc -q --prune=now");
    let failures = apply(&plan(&scene.request()).edits);
    let [(_, what, error)] = &failures[..] else { panic!("{failures:?}") };
    assert_eq!(what, "branch topic");
    assert!(error.to_string().contains("no longer has the object"));
    scene.check();
}
