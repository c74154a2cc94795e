//! A run's snapshots and held files, a preview, pruning, and an undo.

use pinfold_testbed::{Output, Run, World};

use super::{CHANGES, Cut, script, sweep};
use crate::undo::{crash, paused, tree, undo};
use crate::world;

const TOKEN: &str = "ghp_Real0123456789abcdefghijABCDEFGHIJ01";
const EDITS: &str = "echo run > edited; mv large moved; rm gone; mkdir gone; rm -r tree; seq 3000 > tree; ln -s edited link";

fn furnish(w: &World) {
    let files = "mkdir -p tree/deep .claude sub; echo mine | tee edited gone spared tree/deep/file .claude/notes ~/notes
        seq 60000 > large";
    w.host(files).ok();
    w.git_init();
}

/// The next command, which closes whatever was cut off.
fn next_command(w: &World) -> Output {
    let listed = w.pinfold(&["diff", "--list"]);
    if listed.stderr.contains("no run is on record") { listed } else { listed.ok() }
}

/// With `--force`, since on a busy machine a run's last writes can come long after its last sign of life.
fn undo_if_on_record(w: &World) {
    if !next_command(w).stdout.is_empty() {
        undo(w, &["--force"]).ok();
    }
}

#[test]
fn a_run_with_held_masked_and_granted_files() {
    world(|w| {
        furnish(w);
        w.host("echo mine | tee .exrc sub/.mcp.json; git init -q --template= sub").ok();
        w.write(".env", format!("KEY={TOKEN}\n"));
        let before = tree(w);
        let config = w.read("sub/.git/config");
        let work = format!(
            "{EDITS}; git commit -qam run; git config user.name Run; seq 3000 > .claude/notes; echo PORT=1 >> .env
             seq 3000 > ~/new; mv ~/new ~/notes; git -C sub config core.pager run
             echo run | tee .exrc sub/.mcp.json .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; echo finished"
        );
        let notes = w.path("~/notes");
        let grant = ["--write", notes.to_str().unwrap()];
        let run = w.contained(&grant, &work);
        sweep(w, "run", 4, |cut| {
            let output = cut.run(w, &run);
            next_command(w);
            assert_eq!(w.read(".exrc") + &w.read("sub/.mcp.json"), "mine\nmine\n");
            assert_eq!(w.read("sub/.git/config"), config);
            assert!(!w.exists(".git/hooks/pre-commit"));
            let carried = [
                (".env", format!("KEY={TOKEN}\n"), "PORT=1\n"),
                ("~/notes", "mine\n".into(), "\n3000\n"),
            ];
            for (file, old, end) in carried {
                assert!(
                    w.read(file).ends_with(end) || (output.status != 0 && w.read(file) == old),
                    "{file}"
                );
            }
            if output.stdout.contains("finished") {
                assert!(w.read(".claude/notes").ends_with("\n3000\n"));
                w.host("git config user.name").prints("Run");
                w.pinfold(&["review"]).ok().prints("pre-commit");
            }
            if output.status == 0 {
                w.pinfold(&["log"]).ok().prints("ended with status 0");
            }
            undo_if_on_record(w);
            assert_eq!((tree(w), w.read("~/notes")), (before.clone(), "mine\n".into()));
            w.inside(&grant, "true").ok();
        });
    });
}

#[test]
fn a_run_that_prunes_the_store() {
    world(|w| {
        w.write("~/.config/pinfold/policies/default.yaml", "undo: { max_store_mb: 1 }\n");
        let run = || w.contained(&[], "head -c 200k /dev/urandom > data");
        w.write("spared", "mine");
        for _ in 0..5 {
            drop(run().run().ok());
        }
        let before = tree(w);
        let earlier = next_command(w).stdout;
        sweep(w, "prune", 2, |cut| {
            cut.run(w, &run());
            let runs = next_command(w).stdout;
            assert!(cut.at > 0 || runs.lines().count() < 5, "nothing was pruned");
            for line in runs.lines() {
                w.pinfold(&["diff", "--run", line.split(' ').next().unwrap()]).ok();
            }
            if runs != earlier {
                undo(w, &["--force"]).ok();
            }
            assert_eq!(tree(w), before);
            run().run().ok();
        });
    });
}

fn preview(w: &World) -> std::process::Command {
    w.write("~/work", format!("{EDITS}; git config user.name Run"));
    script(w, r#"typing pinfold run --preview -- bash -ec "$(cat ~/work)""#)
}

#[test]
fn a_preview_is_applied_whole_or_not_at_all() {
    world(|w| {
        furnish(w);
        let preview = preview(w);
        let before = tree(w);
        let after = std::cell::OnceCell::new();
        sweep(w, "preview", 3, |cut| {
            let output = cut.run(w, &preview);
            next_command(w);
            let now = tree(w);
            let is_applied = now == *after.get_or_init(|| now.clone());
            assert!(
                if now == before { output.status != 0 } else { is_applied },
                "{output:?}\n{now}"
            );
            undo_if_on_record(w);
            assert_eq!(tree(w), before);
        });
    });
}

/// The first of an uncut command's changes that holds this text. It leaves the home directory as it was.
fn point_of(w: &World, command: &std::process::Command, text: &str) -> usize {
    super::with_home_saved(w, |_| drop(Cut::NONE.run(w, command)));
    1 + w.read(CHANGES).lines().position(|change| change.contains(text)).unwrap()
}

#[test]
fn what_is_brought_in_long_after_a_cut_is_still_the_runs() {
    world(|w| {
        furnish(w);
        let preview = preview(w);
        let before = tree(w);
        let at = point_of(w, &preview, "mkdirat gone");
        for how in ["kill", "full"] {
            super::with_home_saved(w, |_| {
                Cut { how, at }.run(w, &preview).fails();
                if how == "full" {
                    Cut { how, at: 1 }
                        .run(w, &w.contained(&[], "true"))
                        .exits(125)
                        .says("is not closed");
                }
                w.host("sleep 1.2; echo later > spared").ok();
                undo(w, &[]).ok().says("was cut off").says("M spared");
                w.host("grep later spared && echo mine > spared").ok();
                assert_eq!(tree(w), before);
            });
        }
    });
}

#[test]
fn a_layer_that_is_lost_after_a_crash_removes_nothing() {
    world(|w| {
        furnish(w);
        let before = tree(w);
        crash(w, paused(w, &[], "echo run > .git/hooks/notes", ""));
        w.host("rm -r ~/.local/share/pinfold/workspaces/*/runs/0/upper*").ok();
        next_command(w).says("was cut off");
        assert_eq!(tree(w), before);
    });
}

#[test]
fn an_undo_and_its_redo_are_finished_by_running_them_again() {
    world(|w| {
        furnish(w);
        w.host("mkdir shut; echo mine > shut/file; chmod 555 shut").ok();
        let before = tree(w);
        let work = format!(
            "{EDITS}; echo run > shut/file; git checkout -qb side; git add -A; git commit -qm run"
        );
        w.inside(&[], &work).ok();
        let after = tree(w);
        let forth: &[&str] = &[];
        let back: &[&str] = &["--redo"];
        for (flags, other, from, to) in
            [(forth, back, &after, &before), (back, forth, &before, &after)]
        {
            let mut command = w.command("pinfold");
            command.args(["undo", "--yes"]).args(flags);
            sweep(w, &format!("undo {flags:?}"), 2, |cut| {
                let output = cut.run(w, &command);
                assert!(output.status != 0 || tree(w) == *to);
                // The user carries on, and neither command may take that for its own.
                w.host(
                    "echo later | tee spared made; test ! -e .git/refs/heads/side || git log side",
                )
                .ok();
                let is_as = |wanted: &String| {
                    w.host("grep later spared && grep later made").ok();
                    let others = |tree: &str| {
                        let is_later =
                            |line: &&str| line.contains("./spared") || line.contains("./made");
                        tree.lines().filter(|line| !is_later(line)).collect::<Vec<_>>().join("\n")
                    };
                    assert_eq!(others(&tree(w)), others(wanted));
                };
                undo(w, flags).ok();
                is_as(to);
                undo(w, other).ok();
                is_as(from);
            });
            undo(w, flags).ok();
        }
    });
}
