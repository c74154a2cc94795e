//! Everyday tasks, each done bare and under `pinfold run` with no flags, from the same home. The results must agree.
//!
//! The tasks are in `tests/parity`, and docs/toolchains.md describes them.

use std::fs;

use pinfold_testbed::{Output, Run, World};
use serde::Deserialize;

use crate::toolchains::serve_packages;
use crate::world;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parity");
const GROUPS: [&str; 11] =
    ["node", "python", "rust", "go", "java", "dotnet", "ruby", "php", "c", "vcs", "versions"];
/// Every file of the home directory but the project's and Pinfold's own.
const LIST_HOME: &str = r"find ~ \( -path ~/project -o -name pinfold \) -prune -o ! -type d -printf '%p %s %T@\n' | sort";

#[derive(Deserialize)]
struct Group {
    /// Shell functions that each task's `before` can call.
    #[serde(default)]
    functions: String,
    #[serde(rename = "task")]
    tasks: Vec<Task>,
}

/// Each script runs in the project, with the variables of the user's `~/.profile`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    name: String,
    /// Whether it is among those that every test run includes.
    #[serde(default)]
    quick: bool,
    /// What the user did on the host beforehand.
    #[serde(default)]
    before: String,
    /// Each of these is a run of its own.
    runs: Vec<String>,
    /// How the host goes on.
    #[serde(default)]
    after: String,
    /// All that the runs and the host's last script print.
    prints: String,
}

fn read(name: &str) -> String {
    fs::read_to_string(format!("{DIRECTORY}/{name}")).unwrap()
}

fn tasks(group: &str) -> Vec<Task> {
    let mut group: Group = toml::from_str(&read(&format!("{group}.toml"))).unwrap();
    for task in &mut group.tasks {
        task.before.insert_str(0, &group.functions);
    }
    group.tasks
}

/// Returns what the task printed, and the names that it left in the project.
fn attempt(w: &World, task: &Task, launcher: &str) -> Result<(String, String), String> {
    let step = |launcher: &str, script: &str| {
        let line = format!(". ~/.profile; exec {launcher} bash -e -o pipefail -c \"$1\"");
        let Output { status, stdout, stderr } =
            w.command("bash").args(["-c", &line, "bash", script]).run();
        if status == 0 { Ok(stdout) } else { Err(format!("`{script}` failed:\n{stdout}{stderr}")) }
    };
    fs::remove_dir_all(&w.home).unwrap();
    w.make_directory(&w.workspace);
    w.host(&read("home.sh")).ok();
    step("", &task.before)?;
    let home = w.host(LIST_HOME).stdout;
    let mut printed = String::new();
    for script in &task.runs {
        printed += &step(launcher, script)?;
    }
    if !launcher.is_empty() && w.host(LIST_HOME).stdout != home {
        return Err("the host's home was changed".into());
    }
    printed += &step("", &task.after)?;
    Ok((printed, w.host("ls -A").ok().stdout))
}

fn compare(w: &World, task: &Task) -> Result<(), String> {
    let bare = attempt(w, task, "").map_err(|why| format!("bare, {why}"))?;
    if bare.0.trim() != task.prints.trim() {
        return Err(format!("bare, it printed:\n{}", bare.0));
    }
    let contained = attempt(w, task, "pinfold run")?;
    if contained == bare { Ok(()) } else { Err(format!("it gave {contained:?}, not {bare:?}")) }
}

fn check(w: &World, tasks: impl IntoIterator<Item = Task>) {
    w.host(&read("publish.sh")).ok();
    serve_packages(w, &w.outside.join("registry").to_string_lossy());
    let mut failures = String::new();
    let mut tried = 0;
    for task in tasks {
        tried += 1;
        match compare(w, &task) {
            Ok(()) => println!("the same: {}", task.name),
            Err(why) => failures += &format!("\n=== {}: {why}\n", task.name),
        }
    }
    assert!(tried > 0 && failures.is_empty(), "{failures}");
}

#[test]
fn the_quick_tasks_give_the_same_results_inside() {
    world(|w| check(w, GROUPS.into_iter().flat_map(tasks).filter(|task| task.quick)));
}

#[test]
fn the_manual_lists_every_task() {
    let manual = read("../../docs/toolchains.md");
    for task in GROUPS.into_iter().flat_map(tasks) {
        assert!(manual.contains(&task.name), "docs/toolchains.md lacks: {}", task.name);
    }
}

mod all {
    macro_rules! groups {
        ($($group:ident)*) => {$(
            #[test]
            #[ignore = "needs scripts/parity"]
            fn $group() {
                crate::world(|w| super::check(w, super::tasks(stringify!($group))));
            }
        )*};
    }
    groups!(node python rust go java dotnet ruby php c vcs versions);
}
