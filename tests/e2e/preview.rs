//! Running on a copy-on-write view.

use pinfold_testbed::{Tmux, World, wait_until};

use crate::undo::{crash, paused, release, tree, undo};
use crate::{both_users, world};

fn start_preview<'a>(w: &'a World, script: &str) -> Tmux<'a> {
    let terminal = Tmux::open(w, "preview");
    w.write("~/script", script);
    terminal.enter("clear; pinfold run --preview -- bash -ec \"$(cat ~/script)\"; echo status=$?");
    terminal.wait_for("Apply that?");
    terminal
}

#[test]
fn a_preview_changes_nothing_until_it_is_approved_and_can_then_be_undone() {
    both_users(|w| {
        w.host("mkdir -p d/e; echo 0 | tee edited gone d/e/f").ok();
        w.git_init();
        let before = tree(w);
        let script = "echo 1 > edited; rm gone; rm -r d; mkdir d; touch d/new; mkdir -p node_modules/a; \
            touch node_modules/a/b; git commit -qam run; git config user.name Run; echo evil > .exrc";
        w.inside(&["--preview"], script)
            .ok()
            .says("-0\n+1\n")
            .says("D d/e/f")
            .says("nothing was applied");
        assert_eq!(tree(w), before);
        w.pinfold(&["review"]).ok().says("no file is held");

        let terminal = start_preview(w, script);
        assert_eq!(tree(w), before);
        w.write("mine", "made meanwhile");
        terminal.enter("y");
        terminal.wait_for(crate::review::OFFER);
        terminal.enter("n");
        terminal.wait_for("status=0");
        let state = "cat edited; find d node_modules -type f; git log -1 --format=%s; git config user.name; ls -A";
        let expected =
            "1\nd/new\nnode_modules/a/b\nrun\nRun\n.git\nd\nedited\nmine\nnode_modules\n";
        assert_eq!(w.host(state).stdout, expected);
        w.pinfold(&["review"]).ok().prints("+evil");
        undo(w, &[]).ok();
        w.host("rm mine").ok();
        assert_eq!(tree(w), before);
    });
}

#[test]
fn a_preview_is_not_applied_over_a_file_that_changed_meanwhile() {
    world(|w| {
        for (meanwhile, answer, status) in [
            ("true", "n", 0),
            ("echo mine > a", "y", 125),
            ("rm a", "y", 125),
            ("touch d/mine", "y", 125),
        ] {
            w.host("rm -rf d; mkdir d; echo 0 | tee a b d/c").ok();
            let terminal = start_preview(w, "echo 1 | tee a b; rm -r d");
            w.host(meanwhile).ok();
            let before = tree(w);
            terminal.enter(answer);
            assert!(terminal.wait_for(&format!("status={status}")).contains("nothing was applied"));
            assert_eq!(tree(w), before, "{meanwhile}");
        }
    });
}

#[test]
fn a_preview_can_be_approved_from_elsewhere_and_dies_with_its_supervisor() {
    world(|w| {
        crash(w, paused(w, &["--preview"], "touch new", ""));
        w.inside(&[], "true").ok().says("was cut off");
        assert!(!w.exists("new"));

        let run = paused(w, &["--preview", "--ask", "wait"], "touch new", "");
        let run = std::thread::spawn(|| release(run));
        let pending = || w.pinfold(&["pending", "--json"]).json_lines();
        wait_until("the preview asks", || !pending().is_empty());
        let terminal = Tmux::open(w, "approve");
        terminal.enter(&format!("pinfold approve {}", pending()[0]["id"].as_str().unwrap()));
        assert!(terminal.wait_for("Type allow").contains("A new"));
        terminal.enter("fs.write");
        run.join().unwrap().ok();
        assert!(w.exists("new"));
    });
}
