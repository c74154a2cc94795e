//! Timing things side by side, and printing a figure beside its target.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use pinfold_testbed::Output;

/// The median time of each job. They take turns, so that a drifting machine slows them alike.
pub fn medians<const N: usize>(
    rounds: usize,
    mut jobs: [&mut dyn FnMut() -> Duration; N],
) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    let warm_up = rounds.div_ceil(10);
    for _ in 0..warm_up + rounds {
        for (job, times) in jobs.iter_mut().zip(&mut samples) {
            times.push(job());
        }
    }
    samples.map(|mut times| {
        let times = &mut times[warm_up..];
        times.sort();
        times[rounds / 2]
    })
}

/// How long a command takes, from its start until it has been waited for. It must succeed.
pub fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).status().unwrap();
    let took = start.elapsed();
    assert!(status.success(), "{command:?} ended with {status}");
    took
}

pub fn time_of<T>(job: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _kept_until_the_end = job();
    start.elapsed()
}

/// A Bash script that runs `prepare`, and prints how many microseconds `command` then takes.
pub fn timing(prepare: &str, command: &str) -> String {
    format!(
        "set -e\n{{ :\n{prepare}\n}} >/dev/null\nstart=${{EPOCHREALTIME/.}}\n{{ {command}\n}} >/dev/null\n\
         echo $((${{EPOCHREALTIME/.}} - start))"
    )
}

/// What a script from [`timing`] found.
pub fn timed(output: Output) -> Duration {
    Duration::from_micros(output.ok().stdout.trim().parse().unwrap())
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// Prints a row of the table in docs/performance.md. `unit` follows both the figure and its target.
pub fn report(what: &str, figure: f64, unit: &str, target: Target, detail: &str) {
    let (sign, bound, met) = match target {
        Target::AtMost(bound) => ("≤", bound, figure <= bound),
        Target::AtLeast(bound) => ("≥", bound, figure >= bound),
    };
    let digits = if figure < 100.0 { 2 } else { 0 };
    let verdict = if met { "met" } else { "**missed**" };
    println!("| {what} | {figure:.digits$}{unit} | {sign} {bound}{unit} | {verdict} | {detail} |");
}

/// Reports Pinfold's time as a multiple of another's.
pub fn compare(what: &str, ours: Duration, other: &str, theirs: Duration, at_most: f64) {
    let detail = format!("{ours:.2?} against {theirs:.2?} for {other}");
    report(what, ours.div_duration_f64(theirs), "×", Target::AtMost(at_most), &detail);
}
