//! The index in each of its forms.

use super::scene::*;
use crate::git::state::*;

const FILES: &str = "mkdir d e; for n in $(seq 70); do echo $n >d/file-$n; done; echo 1 >e/a; echo 1 >e/b; git add .; git commit -qm files";

#[test]
fn every_form_goes_back() {
    let split = "git config core.splitIndex true; git config splitIndex.maxPercentChange 100; git update-index --split-index";
    let caches = "git config index.threads 2; git update-index --untracked-cache --force-write-index; git status";
    for (hash, form) in [
        ("sha1", "git update-index --index-version 2"),
        ("sha1", "git update-index --index-version 4"),
        ("sha256", "git update-index --index-version 4"),
        ("sha1", split),
        ("sha256", split),
        ("sha1", caches),
    ] {
        let mut scene = Scene::empty(Backend::Files, hash, &format!("{FILES}; {form}"));
        scene.run(
            "echo 2 >d/file-7; echo 2 >new; chmod +x e/a; ln -s a e/link; git add .; git rm -q d/file-69
             echo 3 >later; git add -N later; git update-index --skip-worktree d/file-1
             git update-index --add --cacheinfo 100644,$(git rev-parse :e/b),$(printf 'long/%.0s' $(seq 900))a",
        );
        assert_eq!(scene.edits.len(), 8, "{form}");
        scene.assert_undone_and_redone();
        assert_eq!(scene.user("git write-tree"), scene.id("HEAD^{tree}"), "{form}");
    }
}

#[test]
fn a_conflict_comes_and_goes() {
    let prepare = "git switch -qc other; echo a >first; git commit -qam a; git switch -q main; echo b >first; git commit -qam b";
    let mut scene = Scene::new(Backend::Files, prepare);
    scene.run("git merge -q other || true");
    scene.assert_undone_and_redone();

    scene.user("git reset -q --hard; git merge -q other || true");
    scene.begin();
    assert_eq!(scene.user("git ls-files --unmerged").lines().count(), 3);
    scene.run("git add first");
    scene.assert_undone_and_redone();
}

#[test]
fn a_sparse_index_folds_again() {
    let prepare = format!("{FILES}; git sparse-checkout set --cone --sparse-index d");
    let mut scene = Scene::new(Backend::Files, &prepare);
    assert!(scene.listed.contains("\te/\n"));
    scene.run("commit d/file-1");
    scene.assert_undone_and_redone();

    scene.user("git reset -q --hard");
    scene.begin();
    scene.run("git sparse-checkout add e");
    scene.user("echo 2 >e/a; git add e/a");
    // Git's own `fsck` fails on a sparse index with anything staged, so that is not asked.
    let reversal = plan(&scene.request());
    assert!(apply(&reversal.edits).is_empty());
    assert_eq!(kept(&reversal), ["2 staged files", "staged file e/a"]);
    assert_eq!(scene.user("git diff --cached --name-status"), "M\te/a");
}

#[test]
fn only_changed_entries_lose_their_stat_data() {
    let mut scene =
        Scene::new(Backend::Files, "echo 1 >still; touch -d yesterday still; git add still");
    let still = scene.user("git ls-files --debug still");
    scene.run("echo 2 >first; git add first");
    let written = scene.user("stat -c %y .git/index");
    scene.undo();
    assert_eq!(scene.user("git ls-files --debug still"), still);
    assert!(scene.user("git ls-files --debug first").contains("mtime: 0:0"));
    assert_eq!(scene.user("stat -c %y .git/index"), written);
    assert_eq!(scene.user("git status -s"), " M first\nA  still");
}
