//! Finding and describing edits.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::scene::*;
use crate::git::state::*;

with_each_backend!(
    housekeeping_is_no_edit,
    each_stash_command_is_one_edit,
    many_refs_are_read_and_written,
    tips_are_what_git_lists,
    descriptions_name_the_commits,
);

fn housekeeping_is_no_edit(backend: Backend) {
    let mut scene = Scene::new(
        backend,
        "git tag -am v1 v1; git branch a/b; echo 2 >first; git stash -q; commit second",
    );
    let edits = scene.run(
        "git pack-refs --all; git gc -q; touch -d tomorrow first; git status; git update-index --index-version 4
         git update-index --split-index; git update-index --no-split-index; git reflog expire --all",
    );
    assert_eq!(edits, []);
    assert_eq!(scene.overall(), []);
}

fn each_stash_command_is_one_edit(backend: Backend) {
    let mut scene = Scene::new(backend, "");
    for (script, added, dropped) in [
        ("echo 1 >first; git stash -q", 1, 0),
        ("git pack-refs --all; echo 2 >first; git stash -q", 1, 0),
        (
            "echo 3 >first; git stash -q; echo 4 >first; git stash -q; echo 5 >first; git stash -q",
            3,
            0,
        ),
        ("git stash drop -q", 0, 1),
        ("git stash drop -q stash@{1}", 0, 1),
        ("git stash pop -q", 0, 1),
        ("git stash clear", 0, 2),
        ("git stash -q; git stash drop -q", 1, 1),
    ] {
        let mut edits = scene.run(script);
        edits.retain(|edit| !matches!(edit.item, Item::Staged(_)));
        assert!(edits.iter().all(|edit| matches!(edit.item, Item::Stash(_))), "{script}");
        assert_eq!(edits.iter().filter(|edit| edit.before.is_none()).count(), added, "{script}");
        assert_eq!(edits.iter().filter(|edit| edit.after.is_none()).count(), dropped, "{script}");
    }
}

/// Enough for many blocks in a table, and for a search in `packed-refs`.
fn many_refs_are_read_and_written(backend: Backend) {
    let update = |verb: &str, value: &str| {
        format!("seq -f '{verb} refs/heads/some/long/name/%g{value}' 700 | git update-ref --stdin")
    };
    let mut scene = Scene::new(
        backend,
        &format!("git tag -am v1 v1; {}; git pack-refs --all", update("create", " HEAD")),
    );
    if backend == Backend::Files {
        for (number, is_there) in
            (1..=700).map(|number| (number, true)).chain([(0, false), (7000, false)])
        {
            let name = format!("refs/heads/some/long/name/{number}");
            assert_eq!(packed::find(&scene.git, name.as_bytes()).is_some(), is_there, "{name}");
        }
    }
    let edits = scene.run(&format!("{}; git tag -d v1", update("delete", "")));
    assert_eq!(edits.len(), 701);
    scene.undo();
    assert_eq!(scene.listing(), scene.listed);
    assert_eq!(scene.user("git reflog --format=%gs some/long/name/699"), "pinfold: undo");
    assert!(scene.user("git show-ref --dereference v1").ends_with("refs/tags/v1^{}"));
    scene.user("git pack-refs --all");
    scene.carry_out(&Request {
        edits: &edits_between(&scene.git, &Snapshot::default(), &Disk),
        ..scene.request()
    });
    assert_eq!(scene.user("git for-each-ref --format='%(refname)' refs/heads/some refs/tags"), "");
}

fn tips_are_what_git_lists(backend: Backend) {
    let prepare = "git tag -am v1 v1; git pack-refs --all; commit second; git worktree add -q --detach ../linked; cd ../linked; commit third";
    let scene = Scene::new(backend, prepare);
    let found: Vec<_> = tips(&scene.git.join("worktrees/linked")).iter().map(hex::encode).collect();
    assert_eq!(
        found.join("\n"),
        scene.user("git rev-parse v1 main worktrees/linked/HEAD | LC_ALL=C sort")
    );
}

fn descriptions_name_the_commits(backend: Backend) {
    let mut scene = Scene::new(
        backend,
        "git switch -qc old; commit unmerged; git switch -q main; commit dropped",
    );
    let short = |scene: &Scene, name| scene.user(&format!("git rev-parse --short=7 {name}"));
    let unmerged = short(&scene, "old");
    let dropped = short(&scene, "main");
    scene.run(
        r#"git branch -qD old; git reset -q --hard HEAD^; git commit -q --allow-empty -m "$(printf 'red\033[31m')"
           git switch -qc topic; for n in $(seq 12); do commit file; done"#,
    );
    let red = short(&scene, "main");
    let described = describe(&scene.edits);
    let lines: Vec<_> =
        described.iter().map(|d| format!("{} {}: {}", d.change, d.what, d.detail)).collect();
    let expected = [
        "modified HEAD: main → topic".to_owned(),
        format!("modified branch main: {dropped} → {red}"),
        format!("deleted branch old: {unmerged}"),
        format!("added branch topic: {}", short(&scene, "topic")),
        "modified 2 staged files: dropped, file".to_owned(),
    ];
    assert_eq!(lines, expected);
    assert_eq!(
        described[1].gained,
        [format!("{red} {}", pinfold_policy::text::visible("red\x1b[31m"))]
    );
    assert_eq!(described[1].lost, [format!("{dropped} dropped")]);
    assert_eq!(described[2].lost, [format!("{unmerged} unmerged")]);
    assert_eq!(
        described[3].gained[..10].join("\n"),
        scene.user("git log -10 --abbrev=7 --format='%h %s'")
    );
    assert_eq!(described[3].gained[10], "and 3 more");
}

fn moved(name: &str, before: u8, after: u8) -> Edit {
    let value = |byte| (byte != 0).then(|| Value::Id(vec![byte; 20]));
    Edit::new(Path::new("/git"), Item::Ref(name.into()), value(before), value(after))
}

#[test]
fn others_made_the_gaps() {
    let own = [moved("a", 2, 3), moved("b", 0, 1), moved("a", 4, 5), moved("c", 1, 2)];
    let overall = [moved("a", 1, 6), moved("b", 0, 1), moved("d", 1, 0)];
    let others =
        [moved("a", 1, 2), moved("a", 3, 4), moved("a", 5, 6), moved("c", 2, 1), moved("d", 1, 0)];
    assert_eq!(edits_of_others(&own, &overall), others);
}

#[test]
fn edits_that_cancel_out_are_dropped() {
    let edits = [moved("b", 1, 2), moved("a", 0, 1), moved("b", 2, 3), moved("a", 1, 0)];
    assert_eq!(net(&edits), [moved("b", 1, 3)]);
}

#[test]
fn an_edit_is_stored_as_it_always_was() {
    let mut edit = Edit::new(
        Path::new("/"),
        Item::Ref(b"HEAD".into()),
        None,
        Some(Value::Symbolic(b"x".into())),
    );
    edit.set_directory(OsStr::from_bytes(b"/\xff").into());
    let stored = b"\x02/\xff\x00\x04HEAD\x00\x01\x01\x01x";
    assert_eq!(postcard::to_allocvec(&edit).unwrap(), stored);
    assert_eq!(postcard::from_bytes::<Edit>(stored).unwrap(), edit);
}

#[test]
fn state_is_known_by_its_name() {
    for name in [
        "HEAD",
        "refs",
        "refs/heads/a",
        "packed-refs",
        "reftable/tables.list",
        "logs/refs/stash",
        "index",
        "sharedindex.1",
    ] {
        assert!(holds_state(name.as_ref()), "{name}");
    }
    for name in [
        "ORIG_HEAD",
        "config",
        "logs/HEAD",
        "index.lock",
        "worktrees/a/HEAD",
        "refs2",
        "sharedindex.1/a",
    ] {
        assert!(!holds_state(name.as_ref()), "{name}");
    }
}
