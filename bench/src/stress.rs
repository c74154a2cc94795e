//! Many connections, and many runs at once and in a row: none may fail, and nothing may pile up.

use std::time::Instant;

use pinfold_testbed::{Crowd, World};

use crate::fixtures::launch;
use crate::measure::{Target, report, time};

pub fn all(w: &World) {
    many_connections(w);
    many_runs(w);
}

fn many_connections(w: &World) {
    let crowd = Crowd::start(w);
    for (protocol, what) in [("raw", "spliced"), ("http", "HTTP")] {
        let held = crowd.hold(protocol, 5000);
        let detail = format!(
            "{} s; the next {} opened, and then the gate refused",
            held["seconds"], held["more"]
        );
        let what = format!("Open {what} connections through one gate, each carrying data");
        report(&what, held["carried"].as_f64().unwrap(), "", Target::AtLeast(5000.0), &detail);
    }
}

fn many_runs(w: &World) {
    w.write("file", "text");
    let together = "touch ready.$PINFOLD_RUN; for _ in {1..300}; do set -- ready.*; (($# == 200)) && exit; sleep 1; done; exit 1";
    let runs: Vec<_> =
        (0..200).map(|_| w.contained(&["--quiet"], together).spawn().unwrap()).collect();
    let failed = runs
        .into_iter()
        .filter_map(|mut run| run.wait().ok())
        .filter(|status| !status.success())
        .count();
    report(
        "Failures among 200 runs at once",
        failed as f64,
        "",
        Target::AtMost(0.0),
        "all alive together, in one workspace",
    );
    w.host("rm ready.*").ok();

    let census = || {
        let counts = "ls -d /proc/[0-9]* | wc -l; wc -l < /proc/mounts; find ~ /tmp /dev/shm -name ledger -prune -o -print | wc -l";
        w.host(counts).stdout.lines().map(|count| count.parse::<f64>().unwrap()).sum::<f64>()
    };
    time(&mut launch(w, &["--quiet"]));
    let before = census();
    let start = Instant::now();
    for _ in 0..10_000 {
        let _ = time(&mut launch(w, &["--quiet"]));
    }
    let detail = format!("{:.1?} a run", start.elapsed() / 10_000);
    report(
        "Processes, mounts and files left by 10,000 runs in a row",
        census() - before,
        "",
        Target::AtMost(0.0),
        &detail,
    );
    w.pinfold(&["audit", "verify"]).ok();
}
