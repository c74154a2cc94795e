//! A decision and a command, through the Python package.

use std::time::Duration;

use pinfold_testbed::{Run, World};

use crate::fixtures::bubblewrap;
use crate::measure::{Target, compare, medians, report, time};

const SCRIPT: &str = "
import statistics, timeit, pinfold
median = lambda job, times: statistics.median(timeit.repeat(job, number=1, repeat=times))
session, call = pinfold.Session(), ('shell_exec', {'command': 'git diff --stat | grep -c src > /tmp/count'})
with pinfold.ExecutionSandbox().live() as live:
    print(median(lambda: session.check(*call), 5000), median(lambda: session.enforce(*call), 2000))
    print(median(lambda: live.call_sync('bash', command='true'), 300))
";

pub fn calls(w: &World) {
    w.git_init();
    let printed = w.command(w.install_wheel()).args(["-c", SCRIPT]).run().ok().stdout;
    let times: Vec<_> = printed
        .split_whitespace()
        .map(|seconds| Duration::from_secs_f64(seconds.parse().unwrap()))
        .collect();
    let detail = format!("{:.0?} when it is recorded too", times[1]);
    report(
        "Python: a decision",
        times[0].as_secs_f64() * 1e6,
        " µs",
        Target::AtMost(50.0),
        &detail,
    );
    let [launch] = medians(300, [&mut || time(&mut bubblewrap(w))]);
    compare("Python: a command in a live sandbox", times[2], "a bubblewrap launch", launch, 0.5);
}
