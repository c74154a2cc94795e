//! Files of any size come back, and the store takes no more room than that needs.

use std::process::Command;

use pinfold_testbed::{Run, World};

use super::{as_tool_call, paused, release, set_limits, store, tree, undo};
use crate::world;

heard_and_not!(
    a_large_file_that_is_deleted_or_overwritten_comes_back,
    a_repository_with_a_large_pack_comes_back,
    tracked_work_in_a_rebuildable_tree_comes_back,
    a_growing_log_costs_its_growth,
    holes_and_hard_links_stay_what_they_are,
    the_store_keeps_its_budget_in_mid_run_and_says_what_it_drops,
);

/// `big FILE` makes one of 300 MB, which is quick since only its start is ever written.
const BIG: &str = "big() { fallocate -l 300M $1; head -c 1M /dev/urandom 1<> $1; }
    sums() { for f; do stat -c '%n %s %a' $f; head -c 2M $f | cksum; done; }; set -e\n";

fn megabytes(w: &World, path: &str) -> u32 {
    w.host(&format!("du -sm {path} | cut -f1")).ok().stdout.trim().parse().unwrap()
}

fn stored_megabytes(w: &World) -> u32 {
    megabytes(w, store(w).to_str().unwrap())
}

fn a_large_file_that_is_deleted_or_overwritten_comes_back(w: &World, is_heard: bool) {
    let files = "output/deleted copied-over renamed-over edited moved locked";
    w.host(&format!("{BIG}mkdir output; echo small > small; for f in {files}; do big $f; done"))
        .ok();
    let sums = |files: &str| w.host(&format!("{BIG}sums {files}")).ok().stdout;
    let before = sums(files);
    if is_heard {
        w.inside(&[], "touch new; test -w edited && cmp edited edited").ok();
        assert_eq!(stored_megabytes(w), 1, "a large file that no run touches is not copied");
    }
    let script = format!(
        "{BIG}{}; cp small copied-over; mv small renamed-over; echo edit 1<> edited
         mv moved elsewhere; chmod 400 locked; big made",
        as_tool_call(w, "rm -rf output")
    );
    w.inside(&[], &script).ok();
    assert!(!w.exists("output"));
    let left = "copied-over renamed-over edited elsewhere locked made";
    let after = sums(left);
    undo(w, &[]).ok().lacks("keep").lacks("cannot");
    assert_eq!(sums(files), before);
    assert!(!w.exists("made") && !w.exists("elsewhere"));
    undo(w, &["--redo"]).ok();
    assert_eq!(sums(left), after);
}

fn a_repository_with_a_large_pack_comes_back(w: &World, _: bool) {
    w.host("head -c 20M /dev/urandom > data; git init -q; git config core.compression 0").ok();
    w.git_init();
    w.host(&format!("{BIG}git repack -adq; big .git/objects/pack/other.keep")).ok();
    let state =
        "git fsck && git log --format=%s && git status -s && ls -l .git/objects/pack | cut -c20-38";
    let before = w.host(state).ok().stdout;
    w.inside(&[], "git add data; rm -rf .git data; true").ok();
    w.host("git log").fails();
    undo(w, &[]).ok();
    assert_eq!(w.host(state).ok().stdout, before);
}

fn tracked_work_in_a_rebuildable_tree_comes_back(w: &World, _: bool) {
    let files = ["packages/node_modules/own/index.js", ".cache/notes"];
    for file in files.iter() {
        drop(w.write(file, "committed\n"));
    }
    w.git_init();
    for file in files.iter() {
        drop(w.write(file, "uncommitted\n"));
    }
    w.write("packages/node_modules/own/new.js", "untracked\n");
    let before = tree(w);
    w.inside(&[], "rm -r packages; echo run > .cache/notes").ok();
    w.pinfold(&["diff"])
        .ok()
        .prints("D packages/node_modules/own/index.js")
        .prints("-uncommitted\n+run");
    undo(w, &[]).ok();
    assert_eq!(tree(w), before);
}

fn a_growing_log_costs_its_growth(w: &World, _: bool) {
    w.host("head -c 20M /dev/urandom > log; mkdir part{1..6}; touch part{1..6}/file").ok();
    let before = tree(w);
    let steps = (1..=6).map(|step| {
        format!(
            "head -c 100k /dev/urandom >> log; {}\n",
            as_tool_call(w, &format!("rm -rf part{step}"))
        )
    });
    w.inside(&[], &steps.collect::<String>()).ok();
    assert!(stored_megabytes(w) <= 23, "{}", stored_megabytes(w));
    undo(w, &["--step", "3"]).ok();
    assert_eq!(w.path("log").metadata().unwrap().len(), (20 << 20) + (300 << 10));
    undo(w, &[]).ok();
    assert_eq!(tree(w), before);
}

fn holes_and_hard_links_stay_what_they_are(w: &World, _: bool) {
    w.host(
        "truncate -s 1G sparse; echo end >> sparse; mkdir links; head -c 5M /dev/urandom > original
         for n in {1..40}; do ln original links/$n; done",
    )
    .ok();
    w.inside(&[], "rm -r sparse links").ok();
    assert!(stored_megabytes(w) <= 6, "{}", stored_megabytes(w));
    undo(w, &[]).ok();
    assert!(megabytes(w, ".") <= 6, "{}", megabytes(w, "."));
    assert_eq!(
        w.host("stat -c %h original; stat -c %s sparse; tail -c 4 sparse").stdout,
        "41\n1073741828\nend\n"
    );
}

fn the_store_keeps_its_budget_in_mid_run_and_says_what_it_drops(w: &World, _: bool) {
    set_limits(w, "max_store_mb: 8");
    w.host("mkdir part{1..12}; touch part{1..12}/file").ok();
    w.inside(&[], "head -c 2M /dev/urandom > data").ok();
    let earlier = w.pinfold(&["diff", "--list", "--json"]).json_lines().remove(0);
    let before = tree(w);
    let steps = (1..=12).map(|step| {
        format!(
            "head -c 1M /dev/urandom > data; {}\n",
            as_tool_call(w, &format!("rm -rf part{step}"))
        )
    });
    let run = paused(w, &[], &steps.collect::<String>(), "");
    assert!(stored_megabytes(w) <= 10, "{}", stored_megabytes(w));
    let dropped = format!("dropped run {}", earlier["id"].as_str().unwrap());
    release(run).ok().says(&dropped).says("dropped this run's first");
    undo(w, &["--step", "1"]).fails().says("was dropped");
    undo(w, &["--step", "12"]).ok();
    undo(w, &[]).ok();
    assert_eq!(tree(w), before);
}

#[test]
fn what_cannot_be_kept_is_asked_about_before_it_is_lost() {
    world(|w| {
        w.make_directory("~/.local/share/pinfold");
        let small_disk = ["-t", "tmpfs", "-o", "size=4m,mode=777", "none"];
        Command::new("mount").args(small_disk).arg(w.path("~/.local/share/pinfold")).run().ok();
        w.host("head -c 17M /dev/urandom > big; cp big moved").ok();
        let before = tree(w);
        let refused = w.inside(&[], "rm big; echo > big; mv moved elsewhere").ok();
        refused.says("No space left").says("did not let the run change big");
        undo(w, &[]).ok();
        assert_eq!(tree(w), before, "a move needs no room");

        let run = paused(w, &["--ask", "wait"], "", "rm big");
        let run = std::thread::spawn(|| release(run));
        w.approve("cannot keep it", "");
        run.join().unwrap().ok();
        assert!(!w.exists("big"));
        undo(w, &[]).exits(1).prints("cannot restore big: too large");
    });
}

#[test]
fn a_large_tree_takes_few_watches() {
    world(|w| {
        w.host("mkdir -p {1..40}/{1..40}").ok();
        let watches = || {
            Command::new("sh")
                .args(["-c", "cat /proc/[0-9]*/fdinfo/* 2>/dev/null | grep -c '^inotify wd'"])
                .run()
                .stdout
        };
        for is_heard in [true, false] {
            if !is_heard {
                super::take_the_listener();
            }
            let run = paused(
                w,
                &[],
                "for d in */*; do echo > $d/file; done; echo evil > 40/40/.pinfold.yaml",
                "",
            );
            assert!((1..1000).contains(&watches().trim().parse::<u32>().unwrap()), "{}", watches());
            pinfold_testbed::wait_until("it is held", || {
                w.host("grep evil 40/40/.pinfold.yaml").status != 0
            });
            release(run).ok();
        }
    });
}
