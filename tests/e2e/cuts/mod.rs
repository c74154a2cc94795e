//! `kill -9` and a full disk, at seeded points of every operation that stores something.
//!
//! `tests/fixtures/cut.c` numbers the changes that an operation makes to the disk, and cuts it at one of them. Each test
//! tries a few points. `PINFOLD_CUTS=all` tries every one, and `PINFOLD_CUTS=COUNT:SEED` another sample.

mod commands;
mod hub;
mod runs;

use std::cell::OnceCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::{Command, Stdio};

use pinfold_testbed::{Output, Run, World};

/// Each with the least `enum need` of the changes that it stops.
const WAYS: [(&str, char); 3] = [("kill", '0'), ("frozen", '1'), ("full", '2')];
const LEDGER: &str = "~/.local/share/pinfold/ledger";
const CUTTER: &str = "/tmp/cut";
const CHANGES: &str = "/tmp/changes";

#[derive(Clone, Copy, Debug, Hash)]
pub struct Cut {
    pub how: &'static str,
    /// Counted from 1. At 0 nothing is cut.
    pub at: usize,
}

impl Cut {
    pub const NONE: Self = Self { how: "kill", at: 0 };

    /// The command, as the world's user, to be cut here.
    pub fn of(self, w: &World, command: &Command) -> Command {
        let mut cut = Command::new(CUTTER);
        cut.args([CHANGES, "/mnt", self.how, &self.at.to_string(), &w.id.to_string()]);
        cut.arg(command.get_program()).args(command.get_args());
        cut.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        cut.current_dir(command.get_current_dir().unwrap()).stdin(Stdio::null());
        cut
    }

    /// Runs it. If it fails for a full disk, it has to say so.
    #[track_caller]
    fn run(self, w: &World, command: &Command) -> Output {
        let output = self.of(w, command).run().lacks("panicked");
        let said = format!("{}{}", output.stdout, output.stderr);
        let is_explained = self.how == "kill" || said.contains("space") || said.contains("is full");
        assert!(output.status == 0 || (self.at > 0 && is_explained), "{output:?}");
        output
    }
}

pub fn build_cutter(path: &Path) {
    let mut cc = Command::new("cc");
    cc.args(["-x", "c", "-", "-o"])
        .arg(path)
        .run_with_input(include_str!("../../fixtures/cut.c"))
        .ok();
}

/// Calls `trial` with `usual` points of each kind, from the log of the `changes` that an uncut operation made.
pub fn try_points(name: &str, changes: &str, usual: usize, trial: impl Fn(Cut)) {
    let wanted = std::env::var("PINFOLD_CUTS").unwrap_or(format!("{usual}:1"));
    let (count, seed) = wanted.split_once(':').unwrap_or((&wanted, "1"));
    let count =
        if count == "all" { usize::MAX } else { count.parse().expect("all, or COUNT:SEED") };
    let changes: Vec<_> = changes.lines().collect();
    assert!(!changes.is_empty(), "{name} changed nothing on the disk");

    let mut tried = 0;
    let mut failed = Vec::new();
    for (how, need) in WAYS {
        let stops = |at: &usize| changes[at - 1].starts_with(|first| first >= need);
        let mut cuts: Vec<_> =
            (1..=changes.len()).filter(stops).map(|at| Cut { how, at }).collect();
        cuts.sort_by_cached_key(|cut| {
            let mut dice = DefaultHasher::new();
            (name, seed, cut).hash(&mut dice);
            dice.finish()
        });
        // Kills are the commonest, so they get twice the share.
        for cut in cuts.into_iter().take(count.saturating_mul(if how == "kill" { 2 } else { 1 })) {
            tried += 1;
            if catch_unwind(AssertUnwindSafe(|| trial(cut))).is_err() {
                failed.push(format!("{cut:?}: {}", &changes[cut.at - 1][2..]));
                eprintln!("^^^ {name}: {}\n", failed[failed.len() - 1]);
            }
        }
    }
    println!("{name}: {tried} cuts among {} changes", changes.len());
    assert!(failed.is_empty(), "{name} does not survive:\n{}", failed.join("\n"));
}

/// Puts the home directory back as it is now: afterwards, and whenever `work` calls what it is given.
fn with_home_saved(w: &World, work: impl FnOnce(&dyn Fn())) {
    if !Path::new(CUTTER).exists() {
        build_cutter(CUTTER.as_ref());
    }
    let copy = |from: &Path, to: &Path| {
        let _ = std::fs::remove_dir_all(to);
        Command::new("cp").arg("-a").args([from, to]).run().ok();
    };
    let saved = w.home.with_file_name("saved");
    copy(&w.home, &saved);
    work(&|| copy(&saved, &w.home));
    copy(&saved, &w.home);
}

/// Calls `trial` uncut and then with each point, every time from the home directory as it is now. Afterwards the ledger
/// must verify, and no draft may be left.
fn sweep(w: &World, name: &str, usual: usize, trial: impl Fn(Cut)) {
    let drafts = "-name '.pinfold-*' -o -name '*.pinfold~' -o -name '.tmp*'";
    let check = format!(
        "{{ ! test -e {LEDGER} || pinfold audit verify >&2; }} && find ~ -name workspaces -prune -o \\( {drafts} \\) -print"
    );
    with_home_saved(w, |put_back| {
        let checked = |cut| {
            put_back();
            trial(cut);
            assert_eq!(w.host(&check).ok().stdout, "");
        };
        checked(Cut::NONE);
        try_points(name, &w.read(CHANGES), usual, checked);
    });
}

/// Functions for the scripts of these tests.
const PRELUDE: &str = r#"
set -e -o pipefail
export PINFOLD_PASSPHRASE_FILE=~/../outside/one
# Runs a command at a terminal, and says yes when it asks.
typing() {
  python3 -Sc 'import os, pty, sys
pid, terminal = pty.fork()
pid or os.execvp(sys.argv[1], sys.argv[1:])
shown = b""
try:
    while more := os.read(terminal, 65536):
        shown += more
        shown.endswith(b"[y/N] ") and os.write(terminal, b"y\n")
except OSError:
    pass
os.write(1, shown[-2000:])
sys.exit(os.waitpid(pid, 0)[1] != 0)' "$@"
}
# mcp COMMAND METHOD PARAMS
mcp() {
  coproc pinfold mcp $1
  local server=$COPROC_PID to=${COPROC[1]} answer from; exec {from}<&${COPROC[0]}
  ask() { echo "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"$1\",\"params\":$2}" >&$to; read -r answer <&$from; echo "$answer"; }
  ask initialize '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}'
  [[ $answer = *'"result"'* ]]
  echo '{"jsonrpc":"2.0","method":"notifications/initialized"}' >&$to
  ask "$2" "$3"
  exec {to}>&-
  wait $server
  [[ $answer = *'"result"'* && $answer != *'"isError":true'* ]]
}
"#;

fn script(w: &World, text: &str) -> Command {
    let mut command = w.command("bash");
    command.args(["-c", &format!("{PRELUDE}{text}")]);
    command
}

/// An operation that leaves each part of its state as it was or as it is to be, and can be run again.
struct Whole<'a> {
    operation: &'a str,
    /// Scripts that must succeed, and print the parts.
    parts: &'a [&'a str],
    /// A script that must succeed in the end.
    then: &'a str,
}

impl Whole<'_> {
    /// Leaves the operation done.
    fn sweep(&self, w: &World) {
        let state = || Vec::from_iter(self.parts.iter().map(|it| script(w, it).run().ok().stdout));
        let operation = script(w, self.operation);
        let mut old = Vec::new();
        let new = OnceCell::new();
        with_home_saved(w, |_| old = state());
        sweep(w, self.operation, 1, |cut| {
            let output = cut.run(w, &operation);
            let now = state();
            let new = new.get_or_init(|| now.clone());
            assert_ne!(old, *new, "it changes nothing");
            for (number, part) in now.iter().enumerate() {
                assert!(
                    [&old[number], &new[number]].contains(&part),
                    "neither old nor new: {part}"
                );
            }
            if output.status == 0 {
                assert_eq!(now, *new, "it said that it had succeeded: {output:?}");
            } else {
                let again = script(w, self.operation).run();
                assert!(again.status == 0 || now == *new, "it fails the next time: {again:?}");
                assert_eq!(state(), *new);
            }
            script(w, self.then).run().ok();
        });
        script(w, self.operation).run().ok();
    }
}

fn whole(w: &World, operation: &str, parts: &[&str]) {
    Whole { operation, parts, then: "" }.sweep(w);
}
