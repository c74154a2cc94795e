//! Judging commands: a whole hook process, and many commands in one.

use std::fs::File;
use std::process::Command;

use pinfold_testbed::World;

use crate::measure::{Target, compare, medians, report, time};

const SAMPLES: &str = include_str!("../../tests/fixtures/commands/samples.jsonl");
const COPIES: usize = 100;

pub fn hooks_and_batches(w: &World) {
    w.write("src/main.rs", "");
    w.git_init();
    let fed =
        |mut command: Command, input: &str| time(command.stdin(File::open(w.path(input)).unwrap()));
    // Changing user would add a fork to both sides, and so flatter the ratio.
    let spawned = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&w.workspace).env_clear().env("HOME", &w.home);
        command
    };
    let pinfold = |arguments: [&str; 2]| spawned("/mnt/bin/pinfold", &arguments);

    let command = "git status --short && cargo test --workspace 2>&1 | tail -20";
    let cwd = w.workspace.display();
    w.write(
        "~/call",
        format!(r#"{{"cwd":"{cwd}","tool_name":"Bash","tool_input":{{"command":"{command}"}}}}"#),
    );
    let [hook, nothing] = medians(
        500,
        [&mut || fed(pinfold(["hook", "claude"]), "~/call"), &mut || {
            fed(spawned("/bin/true", &[]), "~/call")
        }],
    );
    compare("One `pinfold hook` process, with its ledger write", hook, "`/bin/true`", nothing, 4.0);

    w.write("~/commands", SAMPLES.repeat(COPIES));
    let count = SAMPLES.lines().count() * COPIES;
    let [took] = medians(5, [&mut || fed(pinfold(["check", "--batch"]), "~/commands")]);
    let rate = count as f64 / took.as_secs_f64();
    let detail = format!("{count} labelled commands in {took:.2?}");
    report("`check --batch`", rate, " a second", Target::AtLeast(20_000.0), &detail);
}
