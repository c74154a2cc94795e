//! Git directories in which a run has put what git never would.

use super::scene::*;
use crate::git::state::*;

with_each_backend!(
    a_ruined_directory_is_repaired,
    a_name_cannot_lead_outside,
    damage_to_any_byte_is_survived
);

#[test]
fn names_are_judged_as_git_judges_them() {
    let scene = Scene::new(Backend::Files, "");
    for name in [
        "a", "a/b", "ä", "a.b", "@", "a@b", "..", "a/../b", ".a", "a.", "a./b", "a.lock",
        "a.lock/b", "a//b", "a/", "a b", "a\tb", "a~", "a^", "a:", "a?", "a*", "a[", "a\\b",
        "a@{b", "\x7f",
    ] {
        let verdict =
            scene.user(&format!("git check-ref-format 'refs/{name}' && echo yes || true"));
        assert_eq!(names::is_valid(format!("refs/{name}").as_bytes()), verdict == "yes", "{name}");
    }
}

fn a_name_cannot_lead_outside(backend: Backend) {
    let scene = Scene::new(backend, "");
    let id = Some(Value::Id(hex::decode(scene.id("main")).unwrap()));
    let names = ["refs/../../made", "config", "../made"];
    let mut edits =
        names.map(|name| Edit::new(&scene.git, Item::Ref(name.into()), None, id.clone())).to_vec();
    let outside = Some(Value::Symbolic(b"refs/../../made".into()));
    edits.push(Edit::new(&scene.git, Item::Ref(b"refs/heads/a".into()), None, outside));
    assert_eq!(apply(&edits).len(), 4);
    assert_eq!(scene.user("git status -s"), "");
    assert_eq!(scene.listing(), scene.listed);
}

fn a_ruined_directory_is_repaired(backend: Backend) {
    let ruin_refs = match backend {
        Backend::Files => {
            "echo junk >.git/HEAD; rm -r .git/refs/heads; ln -s ../../../outside .git/refs/heads; rm .git/logs/HEAD; ln ../outside/canary .git/logs/HEAD"
        }
        Backend::Reftable => {
            "for table in .git/reftable/*.ref; do echo junk >$table; done; echo ../../../outside/canary >>.git/reftable/tables.list"
        }
    };
    let mut scene =
        Scene::new(backend, "mkdir ../outside; touch ../outside/canary; git branch deep/down");
    scene.user(&format!("{ruin_refs}; rm .git/index; mkfifo .git/index"));
    scene.edits = scene.overall();
    scene.undo();
    assert_eq!(scene.listing(), scene.listed);
    assert_eq!(scene.user("find ../outside -mindepth 1 -printf '%P %s'"), "canary 0");
}

fn damage_to_any_byte_is_survived(backend: Backend) {
    let prepare = "git tag -am v1 v1; echo 2 >first; git stash -q; git pack-refs --all
                   git update-index --index-version 4 --split-index; commit second";
    let scene = Scene::new(backend, prepare);
    let mut noticed = 0;
    for path in
        scene.start.0.keys().filter(|path| holds_state(path.strip_prefix(&scene.git).unwrap()))
    {
        let mut damaged = Snapshot(scene.start.0.clone());
        for at in 0..scene.start.0[path].len() {
            let mut bytes = scene.start.0[path].clone();
            bytes[at] ^= [0xff, 0x80, 0x01][at % 3];
            damaged.0.insert(path.clone(), bytes);
            let edits = edits_between(&scene.git, &scene.start, &damaged);
            assert_eq!(net(&edits), edits);
            noticed += usize::from(!edits.is_empty());
        }
    }
    assert!(noticed > 100);
}

#[test]
fn a_planted_table_hides_no_ref() {
    let mut scene = Scene::new(Backend::Files, "");
    scene.run("mkdir .git/reftable; touch .git/reftable/tables.list; commit second");
    assert_eq!(scene.edits.len(), 2);
    scene.assert_undone_and_redone();
}

#[test]
fn an_index_of_a_later_git_is_not_replaced() {
    let mut scene = Scene::new(Backend::Files, "");
    scene.run("git rm -q first");
    let later = b"DIRC\0\0\0\x05 and so on";
    std::fs::write(scene.git.join("index"), later).unwrap();
    assert_eq!(apply(&plan(&scene.request()).edits).len(), 1);
    assert_eq!(std::fs::read(scene.git.join("index")).unwrap(), later);
}
