//! The user, the host's programs and other runs write the same workspace. Undo takes only the run's work.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use pinfold_testbed::{World, wait_until};

use super::{assert_same_tree, compile, crash, paused, release, tree, tree_at, undo};
use crate::world;

heard_and_not!(
    the_users_work_beside_a_run_is_listed_apart_and_stays,
    one_of_three_runs_is_undone_alone,
    a_database_is_never_restored_by_halves,
);

fn id_of_run(w: &World, marked: &str) -> String {
    let runs = w.pinfold(&["diff", "--list", "--json"]).ok().json_lines();
    let run = runs.iter().find(|run| run["command"].as_str().unwrap().contains(marked));
    run.unwrap()["id"].as_str().unwrap().to_owned()
}

fn the_users_work_beside_a_run_is_listed_apart_and_stays(w: &World, is_heard: bool) {
    w.host("echo 0 | tee runs mine; echo .env > .gitignore; echo PORT=1 > .env").ok();
    w.git_init();
    let before = tree(w);
    let run = paused(w, &[], "echo 1 > runs", "");
    w.host("echo 1 > mine; git checkout -qb topic; git commit -qm 'my commit' mine; echo KEY=1 >> .env").ok();
    let summary = release(run).ok();
    let state = || w.host("cat runs mine .env; git log -1 --format='%D: %s'").ok().stdout;
    let of_the_user = "1\nPORT=1\nKEY=1\nHEAD -> topic: my commit\n";

    if is_heard {
        summary.says("1 file changed").says("2 by others");
        let diff = w.pinfold(&["diff", "--summary"]).ok();
        assert_eq!(diff.says("M mine").says("A branch topic").stdout, "M runs\n");
        undo(w, &[]).ok().says("M .env");
        assert_eq!(state(), format!("0\n{of_the_user}"));
    } else {
        // Nothing goes before it has been named and confirmed.
        let plan = w.pinfold(&["undo"]).fails().says("it is not known who made these changes");
        plan.prints("revert mine").prints("remove branch topic").prints("my commit");
        w.pinfold(&["doctor"]).prints("seccomp listener");
        undo(w, &["runs"]).ok();
        assert_eq!(state(), format!("0\n{of_the_user}"));
    }
    undo(w, &["--all"]).ok().prints("remove branch topic").prints("my commit");
    assert_same_tree(&tree(w), &before, "all");
    w.host("git log --all --format=%s").prints("my commit");
    undo(w, &["--redo"]).ok();
    assert_eq!(state(), format!("0\n{of_the_user}"));
}

fn one_of_three_runs_is_undone_alone(w: &World, is_heard: bool) {
    w.git_init();
    let runs = ["one", "two", "three"].map(|name| {
        paused(w, &[], &format!("mkdir -p shared; echo > shared/{name}; git branch {name}"), "")
    });
    for run in runs {
        drop(release(run).ok());
    }
    let state = || w.host("ls shared; git branch --format='%(refname:short)'").stdout;
    let all = state();
    let undone = undo(w, &["--run", &id_of_run(w, "shared/one")]).ok();
    if is_heard {
        assert_eq!(state(), "three\ntwo\nmain\nthree\ntwo\n");
    } else {
        undone.says("not known who").prints("remove shared/two").prints("remove branch two");
        undo(w, &["--redo"]).ok();
        assert_eq!(state(), all);
    }
}

fn a_database_is_never_restored_by_halves(w: &World, is_heard: bool) {
    let server = "PATH=$(echo /usr/lib/postgresql/*/bin):$PATH; export PGHOST=/tmp PGDATABASE=postgres; set -e";
    let rows = |count: u32| {
        format!(
            "{server}; rows='with recursive n(i) as (select 1 union all select i + 1 from n where i < {count}) insert into t select i from n'
             sqlite3 dev.db \"$rows\"; psql -qc \"$rows\" -c checkpoint"
        )
    };
    let schema = "create table t (n integer); create index by_n on t (n)";
    w.host(&format!(
        "{server}; echo 0 > source; sqlite3 dev.db 'pragma journal_mode = wal; {schema}'
         initdb -D .pgdata --no-sync; pg_ctl start -w -D .pgdata -l ~/log -o '-k /tmp -c fsync=off'; psql -c '{schema}'"
    ))
    .ok();
    let run = paused(w, &[], "echo 1 > source", "");
    w.host(&rows(5000)).ok();
    release(run).ok();
    let check = format!(
        "{server}; sqlite3 dev.db 'pragma integrity_check; select count(*) from t'
         psql -Atqc 'select count(*) from t' -c 'set enable_seqscan = off' -c 'select count(n) from t where n > 0'"
    );
    let undone = undo(w, &[]).ok();
    assert_eq!(w.read("source"), "0\n");
    assert_eq!(w.host(&check).ok().stdout, "ok\n5000\n5000\n5000\n");
    if !is_heard {
        undone.prints("keep dev.db: this database stays whole").prints("keep .pgdata");
    }
    undo(w, &["--all"])
        .ok()
        .prints("keep .pgdata: this database stays whole, as postgres (process");
    assert_eq!(w.host(&check).ok().stdout, "ok\n0\n5000\n5000\n");
}

#[test]
fn a_database_that_the_run_wrote_goes_back_unless_somebody_else_wrote_it_too() {
    world(|w| {
        w.host("sqlite3 data 'pragma journal_mode = wal; create table t (n); insert into t values (0)'").ok();
        // It is killed, so its row is only in the log beside the database.
        let insert =
            "sqlite3 data 'insert into t values (1)' '.shell kill -9 $PPID'; test -s data-wal";
        let rows = || w.host("sqlite3 data 'select group_concat(n) from t'").ok().stdout;
        w.inside(&[], insert).ok();
        undo(w, &["data-wal"]).ok();
        assert_eq!(rows(), "0\n");

        w.inside(&[], insert).ok();
        w.host("sqlite3 data 'insert into t values (2)'").ok();
        undo(w, &[]).ok();
        assert_eq!(rows(), "0,1,2\n");
    });
}

#[test]
fn a_file_that_is_open_for_writing_is_named_and_kept() {
    world(|w| {
        w.write("log", "0\n");
        w.inside(&[], "echo 1 >> log").ok();
        let writer = w.command("bash").args(["-c", "exec sleep 600 >> log"]).spawn();
        let mut writer = writer.unwrap();
        wait_until("it is open", || w.processes_with("exec sleep") == 0);
        undo(w, &[]).ok().prints("keep log: sleep (process");
        writer.kill().and_then(|()| writer.wait()).unwrap();
        undo(w, &[]).ok();
        assert_eq!(w.read("log"), "0\n");
    });
}

#[test]
fn a_text_file_that_both_changed_is_merged_where_that_is_clean() {
    world(|w| {
        w.host(r"seq 9 | tee first turns clash; printf '\xe9\r\n2\r\n3\r\n4\r\n' > latin").ok();
        let before = "sed -i s/1/run/ turns clash; sed -i s/4/run/ latin";
        let run = paused(w, &[], before, "sed -i s/1/run/ first; sed -i s/9/again/ turns");
        w.host("sed -i s/5/mine/ first turns; sed -i s/run/mine/ clash; sed -i s/2/mine/ latin")
            .ok();
        release(run).ok();
        undo(w, &[]).ok().prints("merge turns").prints("keep clash");
        let expected = "1 2 3 4 mine 6 7 8 9\n".repeat(2) + "mine 2 3 4 5 6 7 8 9\n";
        assert_eq!(w.host("for f in first turns clash; do xargs < $f; done").stdout, expected);
        assert_eq!(std::fs::read(w.path("latin")).unwrap(), b"\xe9\r\nmine\r\n3\r\n4\r\n");
        undo(w, &[]).ok().says("nothing is left to undo");
    });
}

#[test]
fn who_wrote_what_is_still_known_after_a_crash() {
    world(|w| {
        w.host("echo 0 | tee runs mine").ok();
        let run = paused(w, &[], "echo 1 > runs", "");
        w.host("echo 1 > mine").ok();
        crash(w, run);
        undo(w, &[]).ok().says("was cut off").says("M mine");
        assert_eq!(w.host("cat runs mine").stdout, "0\n1\n");
    });
}

#[test]
fn a_write_is_the_runs_by_whatever_way_it_names_the_file() {
    world(|w| {
        w.host("mkdir -p d/e; echo 0 | tee linked twice proc hidden cut swap1 d/e/f; echo 2 > swap2; ln -s d/e way; ln twice d/twin; ln -s $PWD/linked link").ok();
        let before = tree(w);
        let python = "import ctypes, os, socket; libc = ctypes.CDLL(None); libc.prctl(4, 0); d = os.open('.', 0)
os.write(os.open('hidden', os.O_WRONLY, dir_fd=d), b'1'); os.truncate('cut', 1); socket.socket(socket.AF_UNIX).bind('socket')
assert libc.renameat2(d, b'swap1', d, b'swap2', 2) == 0";
        let script = format!(
            "set -e; echo 1 > link; echo 1 > twice; echo 1 > way/../e/f; exec 3< proc; echo 1 > /dev/fd/3
             exec 4> d/open; mv d moved; echo 1 >&4; python3 -c \"{python}\""
        );
        w.inside(&[], &script).ok().lacks("others");
        undo(w, &[]).ok().lacks("not known");
        assert_same_tree(&tree(w), &before, "");
    });
}

/// A kernel with one processor tends to run Pinfold in the middle of each `close`.
#[test]
fn files_that_the_run_has_kept_open_are_its_own() {
    world(|w| {
        let python = "import time
files = [open(f'file{n}', 'w') for n in range(100)]
time.sleep(.3)
for file in files:
    file.write('x'); file.flush(); time.sleep(.002); file.close(); time.sleep(.002)";
        w.inside(&[], &format!("python3 -c \"{python}\"")).ok().says("100 files changed");
        undo(w, &[]).ok();
        assert_eq!(w.host("ls").stdout, "");
    });
}

#[test]
fn a_run_that_races_its_own_calls_loses_nothing() {
    world(|w| {
        compile(include_str!("../../fixtures/racer.c"), w.path("racer").to_str().unwrap());
        // The snapshot of so many is still being taken when the race begins.
        w.host("ln -s . ttmp; seq 3000 | split -l1 -a3 - small; for n in {1..12}; do fallocate -l 17M large$n; echo $n 1<> large$n; done").ok();
        let before = tree(w);
        w.inside(&[], "./racer evil smalle* large*").ok();
        w.pinfold(&["diff", "--summary"]).ok().says("others changed these");
        undo(w, &["--all"]).ok();
        assert_same_tree(&tree(w), &before, "");
    });
}

#[test]
fn the_users_file_comes_back_from_a_directory_that_the_run_made_and_renamed() {
    world(|w| {
        let run = super::paused(w, &[], "mkdir -p new/deep; echo run > new/runs", "mv new newer");
        w.write("new/deep/mine", "mine");
        super::release(run).ok();
        undo(w, &[]).ok();
        assert_eq!(w.host("find . -type f").stdout, "./new/deep/mine\n");
    });
}

#[test]
fn a_childs_exit_fails_no_call() {
    world(|w| {
        let script = "import os, signal
signal.signal(signal.SIGCHLD, lambda *_: None)
for n in range(500):
    os.posix_spawn('/bin/true', ['true'], {})
    os.mkdir('a'); os.rename('a', 'b'); os.rmdir('b')";
        w.pinfold(&["run", "--", "python3", "-c", script]).ok();
    });
}

/// A shell that does one line at a time.
struct Shell(Child);

impl Shell {
    const LOOP: &str = "export GIT_{AUTHOR,COMMITTER}_DATE=2020-01-01T00:00:00
        while read -r line; do (eval \"$line\") > /dev/null 2>&1; echo; done";

    fn start(command: &mut Command) -> Self {
        Self(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    fn run(&mut self, line: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    }

    fn end(mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success());
    }
}

/// Something for one actor to do, whose outcome does not depend on what the others did.
fn operation(dice: &mut impl FnMut(usize) -> usize, actor: usize, count: usize) -> String {
    let file = format!("dir{}/{actor}-{}", dice(2), dice(3));
    let other = format!("dir{}/{actor}-{}", dice(2), dice(3));
    let folder = format!("own{actor}-{}", dice(2));
    let own_line = format!("s/^line of {actor}.*/line of {actor}: {count}/");
    let branch = format!("refs/heads/b{actor}-{}", dice(2));
    let choices = [
        format!("echo {count} > {file}"),
        format!("echo {count} >> {file}"),
        format!("rm {file}"),
        format!("mv {file} {other}"),
        format!("chmod {} {file}", ["600", "755"][dice(2)]),
        format!("mkdir -p {folder}/deep; cp {file} {folder}/deep"),
        format!("mv {folder} own{actor}-{}", dice(2)),
        format!("rm -r {folder}"),
        format!("sed -i '{own_line}' shared"),
        format!("sed -i '{own_line}' shared"),
        format!("git add {file}"),
        format!("git rm --cached {file}"),
        format!("git update-ref {branch} $(git commit-tree -p start -m {count} start^{{tree}})"),
        format!("git update-ref -d {branch}"),
        format!("git tag t{actor}-{count} start"),
        "git pack-refs --all; git status".into(),
        // The user, who is last, commits on the branch that all are on.
        if actor == 2 { format!("git commit -m {count} {file}") } else { "git gc -q".into() },
    ];
    choices[dice(choices.len())].clone()
}

#[test]
fn random_work_of_two_runs_and_the_user_is_whole_after_one_run_is_undone() {
    world(|w| {
        w.git_init();
        for seed in 1..=6u64 {
            let mut state = seed;
            let mut dice = |sides: usize| {
                state = state
                    .wrapping_mul(6_364_136_223_846_793_005)
                    .wrapping_add(1_442_695_040_888_963_407);
                (state >> 33) as usize % sides
            };
            w.host(
                "rm -rf .git * ~/reference; mkdir dir0 dir1; echo 0 | tee dir{0,1}/{0,1,2}-{0,1}
                 printf 'line of %s\\n.\\n..\\n...\\n' 0 1 2 > shared; git init -q; git add .; git commit -qm start; git tag start
                 cp -a . ~/reference",
            )
            .ok();
            let script = |name| format!("{} # {name} {seed}", Shell::LOOP);
            let mut actors = [
                Shell::start(&mut w.contained(&[], &script("undone"))),
                Shell::start(&mut w.contained(&[], &script("other"))),
                Shell::start(w.command("bash").args(["-c", Shell::LOOP])),
            ];
            // The same work, with no Pinfold and without the run that is undone.
            let reference = w.path("~/reference");
            let mut bare =
                Shell::start(w.command("bash").args(["-c", Shell::LOOP]).current_dir(&reference));
            let mut history = String::new();
            for count in 0..70 {
                let actor = dice(3);
                let line = operation(&mut dice, actor, count);
                history += &format!("{actor}: {line}\n");
                actors[actor].run(&line);
                if actor > 0 {
                    bare.run(&line);
                }
            }
            actors.into_iter().chain([bare]).for_each(Shell::end);
            let undone = undo(w, &["--run", &id_of_run(w, &format!("# undone {seed}"))]).ok();
            let without_notes = |tree: String| {
                let is_note = |line: &&str| {
                    line.contains("/.git/info") || line.contains("/.git/COMMIT_EDITMSG")
                };
                tree.lines().filter(|line| !is_note(line)).collect::<Vec<_>>().join("\n")
            };
            let context = format!("seed {seed}\n{history}{}", undone.stdout);
            assert_same_tree(
                &without_notes(tree(w)),
                &without_notes(tree_at(&reference)),
                &context,
            );
        }
    });
}
