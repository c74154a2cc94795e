//! Working beside git, and as another user.

use super::scene::*;
use crate::git::state::*;

with_each_backend!(
    a_lock_of_gits_is_reported_and_left,
    a_lock_of_a_killed_undo_is_cleared,
    what_changed_after_the_plan_is_left,
    files_keep_their_owner_and_mode,
);

fn locks(backend: Backend) -> &'static str {
    match backend {
        Backend::Files => ".git/refs/heads/main.lock .git/index.lock",
        Backend::Reftable => ".git/reftable/tables.list.lock .git/index.lock",
    }
}

fn a_lock_of_gits_is_reported_and_left(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("commit second");
    let listed = scene.listing();
    scene.user(&format!("touch {}", locks(backend)));
    let failures = apply(&plan(&scene.request()).edits);
    let names: Vec<_> = failures.iter().map(|(_, what, _)| what).collect();
    assert_eq!(names, ["branch main", "staged file second"]);
    assert!(failures.iter().all(|(_, _, error)| error.to_string().contains(".lock exists")));
    assert_eq!(scene.listing(), listed);
    scene.user(&format!("rm {}", locks(backend)));
    scene.assert_undone_and_redone();
}

fn a_lock_of_a_killed_undo_is_cleared(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("commit second");
    let leave = format!(
        "n=0; for lock in {}; do n=$((n+1)); touch $lock; ln $lock .git/.pinfold-lock-$n; done",
        locks(backend)
    );
    scene.user(&format!("{leave}; touch .git/HEAD.lock"));
    clear_locks(&scene.git).unwrap();
    assert_eq!(scene.user("find .git -name '*.lock' -print -delete"), ".git/HEAD.lock");
    scene.user(&leave);
    scene.assert_undone_and_redone();
}

fn what_changed_after_the_plan_is_left(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    scene.run("commit second");
    let reversal = plan(&scene.request());
    scene.user("commit second");
    let listed = scene.listing();
    assert_eq!(apply(&reversal.edits).len(), 2);
    assert_eq!(scene.listing(), listed);
    scene.check();
}

/// Only root can work in somebody else's repository. For any other user this checks the modes.
fn files_keep_their_owner_and_mode(backend: Backend) {
    let mut scene = Scene::new(backend, "git branch deep/down; echo 2 >first; git stash -q");
    scene.run("git branch -qD deep/down; git stash clear; git switch -qc topic; commit second; git pack-refs --all");
    let reversal = plan(&scene.request());
    scene.user("chmod -R g+w,o-rwx .git; chmod 640 .git/index; [ $(id -u) != 0 ] || chown -R 4321:4321 .git");
    assert!(apply(&reversal.edits).is_empty());
    assert_eq!(scene.user("find .git -printf '%U:%G\\n' | sort -u").lines().count(), 1);
    assert_eq!(
        scene.user("find .git ! -perm -g+w -printf '%p %m\\n' -o -perm /o+rwx -print"),
        ".git/index 640"
    );
}
