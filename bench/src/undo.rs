//! What snapshots cost, and undoing.

use std::time::Duration;

use pinfold_testbed::{Run, World};

use crate::fixtures::{bubblewrap, launch, source_tree};
use crate::measure::{Target, compare, medians, report, time};

const STATE: &str = "~/.local/share/pinfold/workspaces";

fn forget_runs(w: &World) {
    w.host(&format!("rm -rf {STATE}")).ok();
}

fn stored_bytes(w: &World) -> f64 {
    w.host(&format!("du -cB1 {STATE}/*/undo | tail -1 | cut -f1"))
        .ok()
        .stdout
        .trim()
        .parse()
        .unwrap()
}

fn copy(w: &World) -> Duration {
    w.host("rm -rf ~/copy").ok();
    time(w.command("cp").args(["-a", "."]).arg(w.path("~/copy")))
}

fn quiet_run(w: &World) -> Duration {
    time(&mut launch(w, &["--quiet"]))
}

pub fn small_workspace(w: &World) {
    source_tree(w, 20, 2_000);
    w.git_init();
    for (what, flags, at_most) in
        [("with undo", &[][..], 2.0), ("with `--no-undo`", &["--no-undo"], 1.25)]
    {
        let [ours, theirs] =
            medians(300, [&mut || time(&mut launch(w, flags)), &mut || time(&mut bubblewrap(w))]);
        compare(
            &format!("Start a run in a small repository, {what}"),
            ours,
            "bubblewrap",
            theirs,
            at_most,
        );
    }
}

pub fn large_workspace(w: &World) {
    source_tree(w, 20_000, 15_000);
    w.host("git init -q && git config gc.auto 0 && git config core.compression 1").ok();
    w.git_init();
    // Packed, as a clone is.
    w.host("git repack -adq --window=0").ok();

    let mut first = || {
        forget_runs(w);
        quiet_run(w)
    };
    let [first, copied] = medians(3, [&mut first, &mut || copy(w)]);
    compare("First snapshot, 20,000 files and 300 MB", first, "`cp -a`", copied, 1.0);
    w.host("rm -rf ~/copy").ok();

    let mut status = || time(w.command("git").args(["status", "--short"]));
    let [later, status] = medians(31, [&mut || quiet_run(w), &mut status]);
    compare("A later run that changes nothing, in all", later, "`git status`", status, 3.0);

    let edit = "for n in {0..99}; do echo $RANDOM >> part$((n / 5))/module$((n % 5))/file$((n / 5 * 1000 + n % 5 * 50)).txt; done";
    let before = stored_bytes(w);
    w.inside(&[], edit).ok().says("100 files changed");
    let edited: f64 =
        w.host("git diff --name-only | xargs cat | wc -c").ok().stdout.trim().parse().unwrap();
    let grown = stored_bytes(w) - before;
    let detail = format!("{:.0} kB for {:.0} kB of edited files", grown / 1e3, edited / 1e3);
    report("Growth of the store by 100 edits", grown / edited, "×", Target::AtMost(1.5), &detail);
    let mut undo = || {
        w.inside(&[], edit).ok();
        time(w.command("pinfold").args(["undo", "--yes"]).stderr(std::process::Stdio::null()))
    };
    let [undone] = medians(9, [&mut undo]);
    compare("Undo 100 edits", undone, "`cp -a`", copied, 0.25);
}

pub fn scaling(w: &World) {
    let peak = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); \
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let [small, large] = [20_000, 200_000].map(|files| {
        source_tree(w, files, 400);
        let mut first = || {
            forget_runs(w);
            quiet_run(w)
        };
        let ([first], [later]) = (medians(3, [&mut first]), medians(9, [&mut || quiet_run(w)]));
        forget_runs(w);
        let kilobytes =
            w.command("python3").args(["-c", peak, "pinfold", "run", "-q", "true"]).run().ok();
        [
            first.as_secs_f64() * 1e3,
            later.as_secs_f64() * 1e3,
            kilobytes.stdout.trim().parse::<f64>().unwrap() / 1e3,
        ]
    });
    let rows = [("first snapshot", "ms"), ("later run", "ms"), ("peak memory", "MB")];
    for (((what, unit), small), large) in rows.into_iter().zip(small).zip(large) {
        let detail = format!("{large:.0} {unit} against {small:.0} {unit}");
        report(
            &format!("200,000 files against 20,000: {what}"),
            large / small,
            "×",
            Target::AtMost(10.0),
            &detail,
        );
    }
}
