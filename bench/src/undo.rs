//! What snapshots cost, and undoing.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pinfold_testbed::{Run, TOOLS, World};

use crate::fixtures::{bubblewrap, launch, source_tree};
use crate::measure::{Target, compare, medians, report, time, timed, timing};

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

/// A run that writes, and so needs both of its snapshots.
fn quiet_run(w: &World) -> Duration {
    time(w.command("/mnt/bin/pinfold").args(["run", "-q", "--", "/bin/touch", "."]))
}

/// From the start of `pinfold run` until its command prints.
fn until_it_starts(w: &World) -> Duration {
    let mut command = w.command("/mnt/bin/pinfold");
    command.args(["run", "-q", "--", "/bin/echo"]).env("PATH", "/usr/bin:/bin");
    let start = Instant::now();
    let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
    run.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let took = start.elapsed();
    assert!(run.wait().unwrap().success());
    took
}

fn git_status(w: &World) -> Duration {
    time(w.command("git").args(["status", "--short"]))
}

/// Commits the workspace, packed as a clone is.
fn commit_all(w: &World) {
    w.host("git init -q -b main && git config gc.auto 0 && git config core.compression 1").ok();
    w.git_init();
    w.host("git repack -adq --window=0").ok();
}

/// What a run waits for, at two sizes.
pub fn waits(w: &World) {
    let call = r#"pinfold hook claude <<< '{"hook_event_name":"PreToolUse","tool_name":"Bash","cwd":".","tool_input":{"command":"rm -rf part0"}}'"#;
    let mut steps = Vec::new();
    for (files, name, rounds) in [(20_000, "20,000", 21), (500_000, "500,000", 3)] {
        w.host("rm -rf .git data").ok();
        source_tree(w, files, 100);
        commit_all(w);
        quiet_run(w);
        let [later, status] = medians(rounds, [&mut || until_it_starts(w), &mut || git_status(w)]);
        compare(
            &format!("Until the command starts, {name} files"),
            later,
            "`git status`",
            status,
            0.5,
        );

        let prepare = format!("echo > new; {call}; echo 1 > new");
        let [step] = medians(3, [&mut || timed(w.inside(&[], &timing(&prepare, call)))]);
        steps.push(step);
        let count = "echo > new; echo ready; read -r _";
        let mut run = w
            .contained(&[], count)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        run.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
        let watches = Command::new("sh")
            .args(["-c", &format!("cat /proc/{}/fdinfo/* | grep -c '^inotify wd'", run.id())])
            .run();
        drop(run.stdin.take());
        run.wait().unwrap();
        let watches = watches.stdout.trim().parse().unwrap();
        report(
            &format!("inotify watches, {name} files"),
            watches,
            "",
            Target::AtMost(1000.0),
            "in mid-run",
        );

        w.host("mkdir data; for n in {1..8}; do fallocate -l 256M data/$n; done").ok();
        let mut first = || {
            forget_runs(w);
            until_it_starts(w)
        };
        let [first] = medians(3, [&mut first]);
        compare(
            &format!("The same for a first run, {name} files and 2 GB of data"),
            first,
            "`git status`",
            status,
            2.0,
        );
    }
    compare("A step among 500,000 files", steps[1], "20,000", steps[0], 2.0);
}

/// Everyday work that writes many files, each of whose calls is paused.
pub fn writing_inside(w: &World) {
    source_tree(w, 20_000, 2_000);
    commit_all(w);
    w.host(
        "git checkout -qb other; find part[0-1] -type f | xargs sed -i 1d; git commit -qam other",
    )
    .ok();
    let package = format!("{TOOLS}/lib/node_modules/playwright-core");
    w.host(&format!(
        "mkdir node; cd node; npm init -y; npm pack --silent --ignore-scripts {package} {TOOLS}/lib/node_modules/assemblyscript/node_modules/*
         npm install --offline --ignore-scripts ./*.tgz; cd ..; cargo new -q --vcs none rust; cd rust; cargo build -q"
    ))
    .ok();
    let jobs = [
        (
            "`git checkout` of 2,000 files, and back",
            "touch .",
            "git checkout -q main; git checkout -q other",
        ),
        ("`npm ci`", "cd node; touch .", "npm ci --offline --ignore-scripts --no-audit --no-fund"),
        ("`cargo build`", "cd rust; cargo clean -q", "cargo build -q --offline"),
    ];
    for (what, prepare, job) in jobs {
        let script = timing(prepare, job);
        let [inside, bare] =
            medians(9, [&mut || timed(w.inside(&[], &script)), &mut || timed(w.host(&script))]);
        compare(&format!("{what} inside"), inside, "no sandbox", bare, 1.1);
    }
}

pub fn small_workspace(w: &World) {
    source_tree(w, 20, 2_000);
    w.git_init();
    for (what, flags, at_most) in
        [("with undo", &[][..], 1.3), ("with `--no-undo`", &["--no-undo"], 1.25)]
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
    commit_all(w);

    let mut first = || {
        forget_runs(w);
        quiet_run(w)
    };
    let [first, copied] = medians(3, [&mut first, &mut || copy(w)]);
    compare("First snapshot, 20,000 files and 300 MB", first, "`cp -a`", copied, 1.0);
    w.host("rm -rf ~/copy").ok();

    let [later, status] = medians(31, [&mut || quiet_run(w), &mut || git_status(w)]);
    compare("A later run that writes, in all", later, "`git status`", status, 3.0);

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
        time(w.command("pinfold").args(["undo", "--yes"]).stderr(Stdio::null()))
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
        let [first] = medians(3, [&mut first]);
        let [later] = medians(9, [&mut || quiet_run(w)]);
        forget_runs(w);
        let kilobytes = w
            .command("python3")
            .args(["-c", peak, "pinfold", "run", "-q", "touch", "."])
            .run()
            .ok();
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
