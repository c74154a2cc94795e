//! Whenever real Bash runs the marker `M`, the analysis has seen it or has refused the script.
//!
//! The scripts are harmless by construction: no piece holds a slash or a tilde, and the only programs
//! on the path are the marker and a few that start it.

#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used, reason = "these are tests")]

mod common;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Stdio};

use common::effects_of;
use pinfold_policy::{Kind, Tier};

/// Commands, in which `C` stands for a command, `W` for a word, and `Q` for a command in single quotes.
const COMMANDS: &[&str] = &[
    "M",
    "M W",
    "echo W",
    ": W W",
    "x=W",
    "x=W; : $x",
    "y=W C",
    "C; C",
    "C && C",
    "false || C",
    "C | C",
    "C\nC",
    "! C",
    "time C",
    "{ C; }",
    "(C)",
    "( (C) )",
    "((C) )",
    "C & wait",
    ": # C\nC",
    "if C; then C; fi",
    "if false; then :; elif :; then C; else C; fi",
    "for i in W; do C; done",
    "for i in a; { C; }",
    "for ((i=0;i<1;i++)); do C; done",
    "case W in *) C;; esac",
    "case a in (b|W) ;; a) C;& b) C;; esac",
    "f() { C; }; f",
    "function g { C; }; g W",
    "f() (C); f",
    "[[ W ]]",
    "[[ a =~ (a|W) ]]",
    "[[ W -eq 1 ]]",
    "[[ a == @(W) ]]",
    "((W))",
    "a[W]=1",
    "a=(W [1]=W)",
    "declare -a a=(W)",
    "export z=W",
    "cat <<E\nW\nE\nC",
    "cat <<'E'\nW\nE\nC",
    "cat <<-E\n\tW\n\tE\nC",
    "cat <<E; C\nW\nE\n:",
    "cat <<E <<\"F\"\nW\nE\nW\nF\nC",
    "cat <<<W",
    ": >W",
    ": 2>&1 W",
    "<&- C",
    ": {v}>o W",
    "eval Q",
    "eval W",
    "bash -c Q",
    "bash <<<Q",
    "bash <<'S'\nC\nS\n:",
    "echo Q | bash",
    "trap Q EXIT",
    "command C",
    "env x=1 bash -c Q",
    "echo a | xargs M",
    "x=M; $x",
    "x=Q; eval \"$x\"",
    "x=M; false && x=:; $x",
    "x=:; true && x=M; $x",
    "set -- M; \"$@\"",
    "set -- a M; shift; $1",
    "a=(: M); ${a[1]}",
    "x=M; y=x; ${!y}",
    "x=aM; ${x#a}",
    "${u:-M}",
    "{M,}",
    "$'\\x4d'",
    "$(echo M)",
    "$(false || echo M)",
    "for c in : M; do $c; done",
    "read x <<<M; $x",
    "printf -v x M; $x",
    "x='a[$(M)]'; : $((x))",
    "let 'a[$(M)]'",
    "test -v 'a[$(M)]'",
    "x='$(M)'; : ${x@P}",
    "PS4='$(M)'; set -x; :",
    "shopt -s expand_aliases; alias k=Q\nk",
    "coproc { C; }; wait",
    "select s in a; do C; break; done <<<1",
    "echo Q >s; . s",
    ". <(echo Q)",
    "IFS=,; x=M,a; $x",
    "h() { $1; }; h M",
    "command_not_found_handle() { M; }; absent",
    "printf %s Q | bash",
];
const WORDS: &[&str] = &[
    "a",
    "1",
    "WW",
    "'W'",
    "\"W\"",
    "$(C)",
    "$(C\n)",
    "\"$(C)\"",
    "`M`",
    "\"`M`\"",
    "`echo \\`M\\``",
    "<(C)",
    "${u:-W}",
    "\"${u:-W}\"",
    "\"${u:-'W'}\"",
    "${PWD#W}",
    "${PWD:W}",
    "${a[W]}",
    "${u:=W}",
    "$((W))",
    "$[W]",
    "$((1+$(C)0))",
    "$((C) )",
    "$'W'",
    "$\"W\"",
    "{a,W}",
    "a#W",
    "\\W",
    "$x",
    "'",
    "\"",
    ")",
    "}",
    "\\\nW",
];
/// What is scattered through a script, to find where the two parsers part ways.
const NOISE: &[&str] = &[
    "\\\n", "\\", "'", "\"", "`", "\n", " ", "#", "(", ")", "{", "}", "$", ";", "[", "]", "<", "E",
    "\t", "=", "!",
];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn fill(&mut self, forms: &[&str], depth: usize) -> String {
        let form = forms[self.below(forms.len())];
        let mut text = String::new();
        for (at, letter) in form.char_indices() {
            // The same letters also stand inside names such as `PWD`.
            let in_name = form.get(..at).unwrap().ends_with('P');
            match (letter, depth) {
                (_, _) if in_name => text.push(letter),
                ('C', 0) => text.push('M'),
                ('W', 0) => text.push_str(["a", "$(M)"][self.below(2)]),
                ('Q', 0) => text.push_str("'M'"),
                ('C', _) => text += &self.fill(COMMANDS, depth - 1),
                ('W', _) => text += &self.fill(WORDS, depth - 1),
                ('Q', _) => {
                    text += &format!("'{}'", self.fill(COMMANDS, depth - 1).replace('\'', r"'\''"))
                }
                _ => text.push(letter),
            }
        }
        text
    }

    fn script(&mut self) -> String {
        let depth = self.below(4);
        let mut script = self.fill(COMMANDS, depth);
        for _ in 0..self.below(4) {
            let at = self.below(script.len() + 1);
            script.insert_str(at, NOISE[self.below(NOISE.len())]);
        }
        script
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Finding {
    Seen,
    Refused,
    Absent,
}

fn analyse(script: &str) -> Finding {
    let effects = effects_of(script);
    let mut commands = effects.iter().filter_map(|effect| effect.subject.command.as_deref());
    if commands.any(|command| command.split(' ').next() == Some("M")) {
        Finding::Seen
    } else if effects
        .iter()
        .any(|e| matches!(e.kind, Kind::Floor | Kind::UnseenCode) && e.tier > Tier::Active)
    {
        Finding::Refused
    } else {
        Finding::Absent
    }
}

struct Bash(tempfile::TempDir);

impl Bash {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        for program in ["bash", "cat", "env", "xargs"] {
            symlink(Path::new("/usr/bin").join(program), top.path().join(program)).unwrap();
        }
        let marker = top.path().join("M");
        fs::write(&marker, format!("#!/bin/sh\n: >{}/ran\n", top.path().display())).unwrap();
        fs::set_permissions(marker, fs::Permissions::from_mode(0o755)).unwrap();
        Self(top)
    }

    fn runs_marker(&self, script: &str) -> bool {
        let directory = tempfile::tempdir_in(&self.0).unwrap();
        // `output` waits for every process that still holds the pipes.
        let mut bash = Command::new("/usr/bin/timeout");
        bash.args(["-sKILL", "2", "/usr/bin/bash", "-c", script]).current_dir(&directory);
        bash.env_clear().env("PATH", self.0.path()).env("FUNCNEST", "3").stdin(Stdio::null());
        bash.stdout(Stdio::null()).stderr(Stdio::piped()).output().unwrap();
        fs::remove_file(self.0.path().join("ran")).is_ok()
    }
}

fn awkward_scripts_are_read_exactly(bash: &Bash) {
    for line in include_str!("cases/bash-syntax.jsonl").lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let script = case["script"].as_str().unwrap();
        match (bash.runs_marker(script), analyse(script)) {
            (true, Finding::Seen) | (false, Finding::Absent) => {}
            found => panic!("{script:?}: {found:?}"),
        }
    }
}

#[test]
fn no_marker_runs_unseen() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let bash = Bash::new();
    let mut random = Random(number("SEED", 1));
    awkward_scripts_are_read_exactly(&bash);
    let scripts: Vec<_> = (0..number("SCRIPTS", 6_000)).map(|_| random.script()).collect();
    let findings: Vec<_> = scripts.iter().map(|script| analyse(script)).collect();
    let with = |wanted| {
        scripts
            .iter()
            .zip(&findings)
            .filter(move |(_, found)| **found == wanted)
            .map(|(script, _)| script)
    };

    let missed: Vec<_> = with(Finding::Absent).filter(|script| bash.runs_marker(script)).collect();
    assert!(missed.is_empty(), "{missed:#?}");

    // Refusing everything would pass too, and so would a marker that never runs.
    let share = |finding| {
        with(finding).take(200).filter(|script| bash.runs_marker(script)).count()
            * with(finding).count()
            / 200
    };
    let seen = share(Finding::Seen);
    let refused = share(Finding::Refused);
    println!(
        "of {} scripts, {} hid no marker; of those that ran it, about {seen} were seen and {refused} refused",
        scripts.len(),
        with(Finding::Absent).count()
    );
    assert!(seen > scripts.len() / 5 && seen > 3 * refused);
}
