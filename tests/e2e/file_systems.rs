//! A workspace and a data directory on other file systems than ext4.

use pinfold_testbed::FileSystem::{Btrfs, Plan9, Xfs};
use pinfold_testbed::{FileSystem, Run, World};

use crate::undo::{tree, undo};
use crate::world;

const DATA: &str = "~/.local/share/pinfold";
const WORKSPACE: &str = "~/project";
const LARGE_BYTES: u64 = 16 << 20;

/// One run that edits, moves and deletes, reads a secret and changes held files. Then it is undone, and redone.
fn is_guarded_and_undone(w: &World) {
    w.write("src/edited", "old");
    w.write("src/deleted", "old");
    w.write("docs/moved", "old");
    w.write(".claude/settings.json", "{}");
    w.git_init();
    w.write(".env", "API_KEY=Telltale-1\n");
    w.host("head -c 1M /dev/urandom > large").ok();
    let before = tree(w);

    let script = "set -e; cat .env
        sed -i s/old/new/ src/edited; rm src/deleted; mv docs manual; ln -s src link
        printf new | dd of=large conv=notrunc status=none
        git commit -qam work
        echo kept > ~/note
        echo changed > .claude/settings.json || true
        echo '#!/bin/sh' > .git/hooks/pre-commit || true";
    w.inside(&[], script).ok().prints("API_KEY=").lacks("Telltale");
    assert_eq!(w.read("src/edited"), "new");
    assert_eq!(w.read(".claude/settings.json"), "{}");
    assert!(!w.exists(".git/hooks/pre-commit"));
    let after = tree(w);

    w.pinfold(&["diff"]).ok().prints("src/edited").prints("src/deleted").prints("large");
    undo(w, &[]).ok();
    assert_eq!(tree(w), before);
    undo(w, &["--redo"]).ok();
    assert_eq!(tree(w), after);
    w.inside(&[], "cat ~/note").ok().prints("kept");
    w.pinfold(&["audit", "verify"]).ok();
}

fn with_the_home_on(file_system: FileSystem, w: &World) {
    file_system.mount(w, "~");
    w.make_directory(WORKSPACE);
}

fn used_bytes(w: &World) -> u64 {
    let home = std::fs::File::open(&w.home).unwrap();
    rustix::fs::syncfs(&home).unwrap();
    let space = rustix::fs::fstatvfs(&home).unwrap();
    (space.f_blocks - space.f_bfree) * space.f_frsize
}

fn shares_blocks(file_system: FileSystem, w: &World) {
    with_the_home_on(file_system, w);
    w.host(&format!("head -c {LARGE_BYTES} /dev/urandom > large")).ok();
    let before = tree(w);
    let used = used_bytes(w);
    w.inside(&[], "printf new | dd of=large conv=notrunc status=none").ok();
    let grown = used_bytes(w).saturating_sub(used);
    assert!(grown < LARGE_BYTES / 2, "two versions of the file took {grown} more bytes");
    undo(w, &[]).ok();
    assert_eq!(tree(w), before);
}

#[test]
#[ignore = "needs scripts/guest"]
fn a_home_on_btrfs() {
    world(|w| {
        with_the_home_on(Btrfs, w);
        is_guarded_and_undone(w);
    });
}

#[test]
#[ignore = "needs scripts/guest"]
fn a_home_on_xfs() {
    world(|w| {
        with_the_home_on(Xfs, w);
        is_guarded_and_undone(w);
    });
}

#[test]
#[ignore = "needs scripts/guest"]
fn a_snapshot_shares_blocks_on_btrfs() {
    world(|w| shares_blocks(Btrfs, w));
}

#[test]
#[ignore = "needs scripts/guest"]
fn a_snapshot_shares_blocks_on_xfs() {
    world(|w| shares_blocks(Xfs, w));
}

/// Each subvolume has a device number of its own, and the same inode numbers as the others.
#[test]
#[ignore = "needs scripts/guest"]
fn subvolumes_of_btrfs_as_the_workspace_and_inside_it() {
    world(|w| {
        Btrfs.mount(w, "~");
        for subvolume in ["project", "project/src"] {
            w.command("btrfs")
                .args(["subvolume", "create", subvolume])
                .current_dir(&w.home)
                .run()
                .ok();
        }
        is_guarded_and_undone(w);
    });
}

#[test]
#[ignore = "needs scripts/guest"]
fn a_workspace_on_btrfs_with_its_data_on_xfs() {
    world(|w| {
        Btrfs.mount(w, WORKSPACE);
        Xfs.mount(w, DATA);
        is_guarded_and_undone(w);
    });
}

#[test]
#[ignore = "needs scripts/guest"]
fn a_workspace_on_9p() {
    world(|w| {
        Plan9.mount(w, WORKSPACE);
        is_guarded_and_undone(w);
    });
}

#[test]
#[ignore = "needs scripts/guest"]
fn a_home_on_9p() {
    world(|w| {
        with_the_home_on(Plan9, w);
        is_guarded_and_undone(w);
    });
}

/// No snapshot holds a file over the limit, so undo can only rename it.
#[test]
#[ignore = "needs scripts/guest"]
fn a_large_file_is_moved_back_on_9p() {
    world(|w| {
        Plan9.mount(w, WORKSPACE);
        w.write("~/.config/pinfold/policies/default.yaml", "undo: { max_file_mb: 1 }");
        w.write("large", vec![7; 2 << 20]);
        let before = tree(w);
        w.inside(&[], "mv large moved").ok();
        undo(w, &[]).ok();
        assert_eq!(tree(w), before);
    });
}
