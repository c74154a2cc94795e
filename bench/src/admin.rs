//! What the admin daemon adds to an action, and what it holds while idle.

use std::path::Path;

use pinfold_testbed::{Root, World};

use crate::measure::{Target, medians, report, timed, timing};

pub fn daemon(_: &World) {
    let root = Root::boot(Path::new(&std::env::args().nth(1).unwrap()));
    root.sh("systemctl start demo").ok();
    let time = |prepare: &str, command: &str| timed(root.sh(&timing(prepare, command)));
    let approved = |action: &str| {
        format!(
            "pinfold admin approve --yes $(pinfold admin preview {action} 2>&1 >/dev/null | cut -d' ' -f2)"
        )
    };
    // The client's own start is in each figure.
    for (what, prepare, action, bare) in [
        ("Admin daemon: added to a read", String::new(), "system.uptime", "uptime"),
        (
            "Admin daemon: added to an approved change",
            approved("dns.flush"),
            "dns.flush",
            "resolvectl flush-caches",
        ),
        (
            "Admin daemon: added to a change, beyond the look that checks its state",
            // Moving a process to a unit's cgroup waits 5 to 12 ms for the kernel, unless one has just been moved.
            approved("service.reload demo") + "; systemctl reload demo",
            "service.reload demo",
            "systemctl show demo --property=Id >/dev/null; systemctl reload demo",
        ),
    ] {
        let through = format!("pinfold admin run {action}");
        // Both sides are prepared alike, so that they find the machine in the same state.
        let spent = format!("{prepare}\n{through} >/dev/null");
        let [ours, theirs] =
            medians(100, [&mut || time(&prepare, &through), &mut || time(&spent, bare)]);
        let detail = format!("{ours:.2?} for `{through}` against {theirs:.2?} for `{bare}`");
        report(
            what,
            ours.saturating_sub(theirs).as_secs_f64() * 1e3,
            " ms",
            Target::AtMost(5.0),
            &detail,
        );
    }
    let resident = root.sh("ps -o rss= $(systemctl show pinfold-admind -P MainPID)").ok().stdout;
    let megabytes = resident.trim().parse::<f64>().unwrap() / 1024.0;
    report(
        "Admin daemon: memory when idle",
        megabytes,
        " MB",
        Target::AtMost(10.0),
        "resident, after those calls",
    );
}
