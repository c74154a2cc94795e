//! Seeing what a run changed, and taking it back.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pinfold_testbed::{Run, Tmux, World, wait_until};

use crate::{both_users, world};

const SCRAMBLE: &str = include_str!("../../fixtures/scramble.py");

/// Every name, kind, mode, owner and content, and of a repository its refs and what is staged.
/// It is read as root, whom no mode keeps out.
pub fn tree(w: &World) -> String {
    tree_at(&w.workspace)
}

fn tree_at(top: &Path) -> String {
    Command::new("python3").args(["-c", SCRAMBLE]).current_dir(top).run().ok().stdout
}

/// Shows only the lines that differ.
#[track_caller]
fn assert_same_tree(found: &str, wanted: &str, context: &str) {
    let only = |one: &str, other: &str, mark| {
        let lines = one.lines().filter(|line| !other.lines().any(|it| it == *line));
        lines
            .map(|line| format!("{mark} {}\n", line.replace(&"x".repeat(250), "")))
            .collect::<String>()
    };
    assert!(
        found == wanted,
        "{context}\n{}{}",
        only(wanted, found, "missing"),
        only(found, wanted, "extra")
    );
}

/// Builds one of the fixtures in C.
pub fn compile(source: &str, program: &str) {
    Command::new("cc")
        .args(["-w", "-pthread", "-x", "c", "-", "-o", program])
        .run_with_input(source)
        .ok();
}

/// From here on, no run on this machine can be heard.
pub fn take_the_listener() {
    compile(include_str!("../../fixtures/taken_listener.c"), "/tmp/pinfold");
    Command::new("mount").args(["--bind", "/tmp/pinfold", "/mnt/bin/pinfold"]).run().ok();
}

/// Makes two tests of `fn NAME(w: &World, is_heard: bool)`.
macro_rules! heard_and_not {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn heard() {
                crate::world(|w| super::$name(w, true));
            }

            #[test]
            fn with_no_listener() {
                crate::world(|w| {
                    crate::undo::take_the_listener();
                    super::$name(w, false);
                });
            }
        }
    )*};
}

mod git;
mod sharing;
mod sizes;

pub fn undo(w: &World, flags: &[&str]) -> pinfold_testbed::Output {
    w.pinfold(&[&["undo", "--yes"], flags].concat())
}

/// Starts a run that does `script` and then waits for [`release`].
pub fn paused(w: &World, flags: &[&str], script: &str, then: &str) -> Child {
    let script = format!("{script}\necho ready; read -r _\n{then}");
    let mut run = w.contained(flags, &script);
    let mut run =
        run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut ready = [0; 6];
    let heard = std::io::Read::read_exact(run.stdout.as_mut().unwrap(), &mut ready);
    assert!(heard.is_ok() && ready == *b"ready\n", "{:?}", release(run));
    run
}

pub fn release(mut run: Child) -> pinfold_testbed::Output {
    let _ = std::io::Write::write_all(&mut run.stdin.take().unwrap(), b"\n");
    run.wait_with_output().unwrap().into()
}

pub fn crash(w: &World, mut run: Child) {
    run.kill().unwrap();
    run.wait().unwrap();
    wait_until("the run is gone", || w.processes_with("echo ready") == 0);
}

fn store(w: &World) -> PathBuf {
    let mut workspaces = w.path("~/.local/share/pinfold/workspaces").read_dir().unwrap();
    workspaces.next().unwrap().unwrap().path().join("undo")
}

fn size_on_disk(file: &Path) -> u64 {
    std::os::unix::fs::MetadataExt::blocks(&file.metadata().unwrap()) * 512
}

fn set_limits(w: &World, limits: &str) {
    w.write("~/.config/pinfold/policies/default.yaml", format!("undo: {{ {limits} }}\n"));
}

#[test]
fn random_changes_are_undone_exactly_and_so_is_the_undo() {
    both_users(|w| {
        w.write("tracked", "text");
        w.git_init();
        w.host("git init -q nested && git -C nested commit -q --allow-empty -m start").ok();
        let scramble =
            |seed: u32| ["-c".into(), SCRAMBLE.to_owned(), seed.to_string(), "60".into()];
        for seed in 0..10 {
            let before = tree(w);
            w.command("pinfold").args(["run", "python3"]).args(scramble(seed)).run().ok();
            let after = tree(w);
            assert_ne!(after, before);
            let undone = undo(w, &[]).ok().stderr;
            assert_same_tree(&tree(w), &before, &format!("seed {seed}: {undone:?}"));
            // Every other tree stays, for the next seed to start from.
            if seed % 2 == 1 {
                undo(w, &["--redo"]).ok();
                assert_same_tree(&tree(w), &after, &format!("seed {seed}, redone"));
            }
        }
    });
}

#[test]
fn tracked_untracked_and_ignored_files_and_git_itself_come_back() {
    world(|w| {
        w.write("tracked", "1");
        w.write(".gitignore", "ignored");
        w.git_init();
        w.host("echo 2 > untracked; echo 3 > ignored; mkdir empty; git config alias.hi '!echo'")
            .ok();
        w.write(".git/hooks/pre-commit", "#!/bin/sh\n");
        let before = tree(w);
        w.inside(&[], "rm -rf tracked untracked ignored empty .git; true").says("4 files changed");
        w.host("git status").fails();
        w.pinfold(&["undo"]).fails().prints("restore ignored").says("--yes");
        assert!(!w.exists("tracked"));
        undo(w, &[]).ok();
        assert_eq!(tree(w), before);
        undo(w, &[]).ok().says("nothing is left to undo");

        // No run can remove the mount point that .git is, but undo does not depend on that.
        let run = paused(w, &[], "touch new", "");
        w.host("rm -rf .git").ok();
        release(run).ok();
        undo(w, &["--all"]).ok();
        assert_eq!(tree(w), before);
        w.pinfold(&["log"]).ok().prints("files.changed").prints("files.undo");
    });
}

#[test]
fn a_diff_is_a_list_a_patch_or_json_and_its_text_stays_text() {
    world(|w| {
        w.pinfold(&["diff"]).fails().says("no run is on record");
        w.host(r"printf 'one\ntwo\n' > edited; echo x > gone; echo y > mode").ok();
        let script = r"sed -i s/two/three/ edited; rm gone; chmod +x mode; ln -s edited link; mkdir -p d/e
            printf '\0\1' > d/binary; printf '\033]0;title\a\rhidden\n' > $'odd\033[2Jname'";
        w.inside(&[], script).ok().says("7 files changed (pinfold diff, pinfold undo)");
        let listed = w.pinfold(&["diff", "--summary"]).ok().stdout;
        let expected = "A d/binary\nA d/e/\nM edited\nD gone\nA link\nM mode (mode 644 → 755)\nA odd\\u{1b}[2Jname\n";
        assert_eq!(listed, expected);
        let patch = w.pinfold(&["diff"]).ok().lacks("\x1b").lacks("\r");
        patch.prints("@@ -1,2 +1,2 @@\n one\n-two\n+three\n").prints("Binary file");
        let json = w.pinfold(&["diff", "--json", "edited"]).ok().json_lines();
        assert_eq!((json.len(), &json[0]["change"]), (1, &"modified".into()));
        assert!(json[0]["patch"].as_str().unwrap().contains("+three"));
        w.pinfold(&["diff", "--run", "nonesuch"]).fails().says("--list");

        let terminal = Tmux::open(w, "diff");
        terminal.enter("pinfold diff edited");
        terminal.wait_for("+three");
        assert!(terminal.tmux(&["capture-pane", "-p", "-e"]).contains("\x1b[32m+three"));
        terminal.enter("clear; pinfold undo");
        terminal.wait_for("Undo that?");
        terminal.enter("y");
        terminal.wait_for("undone;");
        assert_eq!(w.read("edited"), "one\ntwo\n");
    });
}

#[test]
fn what_the_user_changed_after_the_run_is_kept() {
    world(|w| {
        w.host("echo 0 > a; echo 0 > b").ok();
        w.inside(&[], "echo run | tee a b; mkdir new; touch new/runs").ok();
        w.host("echo mine > b; echo mine > new/mine").ok();
        undo(w, &[]).ok().prints("keep b: changed since the run");
        assert_eq!(w.host("cat a b; ls new").stdout, "0\nmine\nmine\n");
        undo(w, &["--force"]).ok();
        assert_eq!(w.host("cat a b; ls new").stdout, "0\n0\nmine\n");
    });
}

#[test]
fn chosen_paths_and_earlier_runs_can_be_undone() {
    world(|w| {
        w.host("mkdir -p d/e; echo 0 | tee d/e/f d/g other").ok();
        let before = tree(w);
        w.inside(&[], "rm -r d; echo 1 > other").ok();
        undo(w, &["untouched"]).fails().says("not among the run's changes");
        w.command("pinfold").args(["undo", "-y", "d/e/f"]).run().ok();
        assert_eq!(w.host("find d -type f; cat other").stdout, "d/e/f\n1\n");
        w.inside(&[], "true").ok();
        undo(w, &[]).ok().says("nothing is left to undo");
        let runs = w.pinfold(&["diff", "--list", "--json"]).ok().json_lines();
        undo(w, &["--run", runs.last().unwrap()["id"].as_str().unwrap()]).ok();
        assert_eq!(tree(w), before);
    });
}

/// A script that runs a command as an agent would, if its hook allows that.
fn as_tool_call(w: &World, command: &str) -> String {
    let input = serde_json::json!({ "hook_event_name": "PreToolUse", "tool_name": "Bash",
        "cwd": w.workspace, "tool_input": { "command": command } });
    format!(
        "if said=$(pinfold hook claude <<< '{input}') && [[ $said != *deny* ]]; then {command}; fi"
    )
}

heard_and_not!(a_covered_deletion_needs_no_question_and_leaves_a_step_to_go_back_to);

fn a_covered_deletion_needs_no_question_and_leaves_a_step_to_go_back_to(w: &World, is_heard: bool) {
    set_limits(w, "max_file_mb: 1");
    w.host("mkdir src data; echo 0 > src/a; head -c 2M /dev/urandom > data/big").ok();
    let before = tree(w);
    w.inside(&["--no-undo"], &as_tool_call(w, "rm -rf src")).ok();
    assert!(w.exists("src"));
    let [sources, data] = ["rm -rf src", "rm -rf data"].map(|command| as_tool_call(w, command));
    w.inside(&[], &format!("echo 1 > src/a; echo 1 > src/b; {sources}; {data}")).ok();
    assert!(!w.exists("src"));
    assert_eq!(w.exists("data/big"), !is_heard, "what cannot be kept is asked about");

    w.pinfold(&["diff", "--list"]).ok().prints("step 1, before: rm -rf src");
    w.pinfold(&["diff", "--step", "1", "--summary"]).ok().prints("D src/b");
    undo(w, &["--step", "9"]).fails().says("no step 9");
    undo(w, &["--step", "1"]).ok();
    assert_eq!(w.host("cat src/a src/b").stdout, "1\n1\n");
    undo(w, &[]).ok();
    assert_eq!(tree(w), before);
}

#[test]
fn rebuildable_trees_are_left_out_listed_and_removed_only_on_request() {
    world(|w| {
        w.write("node_modules/a/index.js", "0");
        w.write("~/.cache/tool/entry", "0");
        let cache = w.path("~/.cache/tool");
        w.inside(&["--write", cache.to_str().unwrap()], "true").ok().lacks("changed");
        let listed = w.pinfold(&["diff", "--left-out"]).ok();
        listed.prints("node_modules (rebuildable)").prints(".cache/tool (rebuildable)");

        w.inside(&[], "echo 1 > node_modules/a/index.js").ok().says("1 file changed");
        undo(w, &[]).ok().says("node_modules; add --clean");
        assert!(w.exists("node_modules"));
        undo(w, &["--clean"]).ok();
        assert!(!w.exists("node_modules"));

        // A tree that the run made goes with the rest, and a disguise takes nothing out of the snapshot.
        w.write("build/script", "0");
        let before = tree(w);
        w.inside(&[], "mkdir -p pkg/__pycache__; touch pkg/__pycache__/a build/CMakeCache.txt; echo 1 > build/script").ok();
        undo(w, &[]).ok();
        assert_eq!(tree(w), before);
    });
}

#[test]
fn a_rebuildable_tree_goes_back_with_its_renamed_directory() {
    world(|w| {
        for path in ["app/main.js", "app/node_modules/a/index.js", "app/ui/node_modules/b/index.js"]
        {
            w.write(path, path);
        }
        let before = tree(w);
        w.inside(&[], "sleep 0.02; mv app web").ok();
        let after = tree(w);
        undo(w, &[]).ok().lacks("cannot restore");
        assert_same_tree(&tree(w), &before, "");
        undo(w, &["--redo"]).ok();
        assert_same_tree(&tree(w), &after, "");
    });
}

#[test]
fn no_link_leads_a_snapshot_a_diff_or_an_undo_outside() {
    both_users(|w| {
        let canary = w.write(w.outside.join("dir/file"), "CANARY");
        w.host("mkdir dir; echo 0 | tee dir/file plain; chmod 700 dir").ok();
        let before = tree(w);
        let outside = || w.host(&format!("ls -lR --full-time {}", w.outside.display())).stdout;
        let untouched = outside();
        let script = format!(
            "rm -r dir plain; ln -s {0}/dir dir; ln -s {0}/dir/file plain; ln -s {0} new",
            w.outside.display()
        );
        w.inside(&[], &script).ok();
        assert_eq!(w.read("dir/file"), "CANARY");
        w.pinfold(&["diff"]).ok().lacks("CANARY");
        undo(w, &["dir/file"]).ok();
        undo(w, &[]).ok();
        assert_eq!(tree(w), before);

        // A later run puts links where the first one's files are to go back.
        w.inside(&[], "echo 1 | tee dir/file plain").ok();
        let first = w.pinfold(&["diff", "--list", "--json"]).json_lines().remove(0);
        w.inside(&[], &script).ok();
        undo(w, &["--force", "--run", first["id"].as_str().unwrap()]).ok().prints("keep dir/file");
        assert_eq!((w.read(&canary), outside()), ("CANARY".into(), untouched));
        assert!(
            !std::fs::read(store(w).join("objects"))
                .unwrap()
                .windows(6)
                .any(|bytes| bytes == b"CANARY")
        );
    });
}

#[test]
fn a_tree_that_is_walked_on_two_threads_is_restored_exactly() {
    world(|w| {
        w.host("mkdir -p flat deep/{1..30}/{a,b}; touch flat/{1..600} deep/{1..30}/{a,b}/{1..9}")
            .ok();
        let before = tree(w);
        w.inside(&[], "for f in flat/*0 deep/*/b/5; do echo x > $f; done; rm -r deep/17")
            .ok()
            .says("107 files changed");
        undo(w, &[]).ok();
        assert_eq!(tree(w), before);
    });
}

#[test]
fn a_tree_of_any_depth_is_survived_and_removed() {
    world(|w| {
        let dig = "import os\nfor _ in range(3000): os.mkdir('d' * 30); os.chdir('d' * 30)";
        w.pinfold(&["run", "python3", "-c", dig]).ok().says("nested too deep");
        w.pinfold(&["diff", "--summary"]).ok().prints("(nested too deep)");
        undo(w, &[]).ok();
        assert_eq!(w.host("ls -A").stdout, "");
    });
}

#[test]
fn a_write_through_a_mapping_on_tmpfs_is_seen() {
    world(|w| {
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", "mode=777", "none"])
            .arg(&w.workspace)
            .run()
            .ok();
        w.host("echo old > file; sleep 0.05").ok();
        let write = "import mmap; f = open('file', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]; m[:3] = b'new'";
        w.pinfold(&["run", "python3", "-c", write]).ok().says("1 file changed");
        undo(w, &[]).ok();
        assert_eq!(w.read("file"), "old\n");
    });
}

#[test]
fn undo_works_after_the_supervisor_is_killed() {
    world(|w| {
        w.host("echo 0 | tee a b").ok();
        let run = paused(w, &[], "echo 1 | tee a b > new", "");
        undo(w, &[]).fails().says("still going");
        w.pinfold(&["diff"]).ok().prints("A new");
        crash(w, run);
        // What changes well after the run's last sign of life is the user's.
        w.host("sleep 1.2; echo mine > b").ok();
        undo(w, &[]).ok().says("was cut off").prints("keep b");
        assert_eq!(w.host("ls; cat a b").stdout, "a\nb\n0\nmine\n");
    });
}

/// Kills a command once `is_under_way`. Returns whether it was still running.
fn kill_when(command: &mut Command, mut is_under_way: impl FnMut() -> bool) -> bool {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !is_under_way() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
    let _ = child.kill();
    !child.wait().unwrap().success()
}

#[test]
fn a_kill_during_a_snapshot_or_an_undo_loses_nothing() {
    world(|w| {
        w.inside(&[], "true").ok();
        for number in 0..1500 {
            w.write(format!("d{}/f{number}", number / 100), format!("{number:4000}"));
        }
        w.host("chmod 555 d3 d7").ok();
        let before = tree(w);
        let objects = store(w).join("objects");
        let is_writing = || objects.metadata().unwrap().len() > 500_000;
        assert!(kill_when(&mut w.contained(&[], "sleep 60"), is_writing));
        assert_eq!(tree(w), before);

        w.inside(&[], "chmod -R u+w .; rm -r d[0-6]; touch d1; for f in d7/*; do echo x > $f; done; chmod 555 d7").ok();
        let after = tree(w);
        let mut killed = 0;
        for restored in ["d0/f5", "d2/f250", "d3/f350", "d6/f699"] {
            killed += u32::from(kill_when(w.command("pinfold").args(["undo", "--yes"]), || {
                w.exists(restored)
            }));
        }
        assert!(killed > 0);
        undo(w, &[]).ok();
        assert_eq!(tree(w), before);
        undo(w, &["--redo"]).ok();
        assert_eq!(tree(w), after);
    });
}

#[test]
fn a_damaged_store_stops_a_run_and_restores_only_what_is_intact() {
    world(|w| {
        w.host("echo precious-content > a; echo intact > b").ok();
        w.inside(&[], "echo 1 | tee a b").ok();
        let objects = store(w).join("objects");
        w.host(&format!("sed -i s/precious-content/damaged!-content/ {}", objects.display())).ok();
        w.inside(&[], "touch started").exits(125).says("damaged").says("--no-undo");
        assert!(!w.exists("started"));
        undo(w, &[]).fails().says("could not restore a");
        assert_eq!(w.host("ls -A; cat a b").stdout, "a\nb\n1\nintact\n");
        w.inside(&[], "true").exits(125);
        w.inside(&["--no-undo"], "true").ok();

        w.host(&format!("printf 'pinfold\\77' 1<> {}/head", store(w).display())).ok();
        w.inside(&[], "true").exits(125).says("newer Pinfold");
        std::fs::remove_dir_all(store(w)).unwrap();
        w.inside(&[], "true").ok();
    });
}

#[test]
fn a_full_disk_stops_a_run_and_does_not_stop_an_undo() {
    world(|w| {
        w.make_directory("~/.local/share/pinfold");
        let mut mount = Command::new("mount");
        mount
            .args(["-t", "tmpfs", "-o", "size=3m,mode=777", "none"])
            .arg(w.path("~/.local/share/pinfold"))
            .run()
            .ok();
        w.host("echo 0 > a; head -c 4M /dev/urandom > big").ok();
        w.inside(&[], "touch started").exits(125).says("is full").says("--no-undo");
        assert!(!w.exists("started"));
        w.inside(&["--no-undo"], "rm big").ok();

        w.inside(&[], "rm a; head -c 4M /dev/urandom > big").ok();
        undo(w, &["--clean"]).ok();
        assert_eq!(w.host("ls; cat a").stdout, "a\n0\n");
    });
}

#[test]
fn the_store_grows_by_what_changed_and_prunes_itself() {
    world(|w| {
        set_limits(w, "max_store_mb: 8");
        w.host("head -c 1M /dev/urandom > big; cp big copy; echo 0 > small").ok();
        w.inside(&[], "true").ok();
        let size = || size_on_disk(&store(w).join("objects"));
        assert!((1 << 20..1_200_000).contains(&size()), "{}", size());
        let first = size();
        w.inside(&[], "echo 1 > small; mv copy moved; touch big").ok();
        assert!(size() - first < 20_000);

        let mut last = String::new();
        for _ in 0..14 {
            last = tree(w);
            w.inside(&[], "head -c 1M /dev/urandom > big").ok();
            assert!(size() <= 8 << 20, "{}", size());
        }
        assert!((3..10).contains(&w.pinfold(&["diff", "--list"]).ok().stdout.lines().count()));
        undo(w, &[]).ok();
        assert_eq!(tree(w), last);
    });
}

#[test]
fn granted_paths_are_covered_and_pinfolds_own_are_not() {
    world(|w| {
        let file = w.write("~/notes", "0");
        let inner = w.write(w.outside.join("dir/file"), "0");
        let flags = ["--write", file.to_str().unwrap(), "--write", w.outside.to_str().unwrap()];
        let own = w.path("state");
        let script = format!("echo 1 | tee ~/notes {}", inner.display());
        w.contained(&flags, &script).env("PINFOLD_HOME", &own).run().ok().says("2 files changed");
        w.command("pinfold").args(["undo", "--yes"]).env("PINFOLD_HOME", &own).run().ok();
        assert_eq!(w.read(file) + &w.read(inner), "00");
    });
}
