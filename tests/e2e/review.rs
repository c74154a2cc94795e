//! Deciding about held changes, with nobody's version lost.

use pinfold_testbed::Tmux;

use crate::held::held;
use crate::world;

pub const OFFER: &str = "review what is held now?";

#[test]
fn the_changes_of_two_runs_and_the_user_to_one_file_all_last() {
    world(|w| {
        w.write(".exrc", "top\n\n\nend\n");
        for line in ["one", "two", "two"] {
            w.inside(&[], &format!("echo {line} >> .exrc")).ok();
        }
        assert_eq!(held(w), [".exrc", ".exrc"]);
        w.write(".exrc", "top\n\n\nend\nmine\n");
        w.pinfold(&["review", "--accept"]).ok().lacks("kept in");
        assert_eq!(w.read(".exrc"), "top\n\n\nend\nmine\none\ntwo\n");

        w.inside(&[], "sed -i s/two/three/ .exrc").ok();
        w.host("sed -i s/top/first/ .exrc").ok();
        w.pinfold(&["review", "--accept"]).ok().lacks("kept in");
        assert_eq!(w.read(".exrc"), "first\n\n\nend\nmine\none\nthree\n");
        assert_eq!(held(w), [""; 0]);
    });
}

#[test]
fn a_later_change_that_cannot_be_merged_is_kept_in_a_named_place() {
    world(|w| {
        w.git_init();
        let change = |word: &str| {
            format!(
                r#"echo {word} > .exrc; echo '{{"hooks": "{word}"}}' > opencode.json; git config core.pager {word}"#
            )
        };
        w.inside(&[], &change("run")).ok();
        w.host(&change("mine")).ok();
        let listed = w.pinfold(&["review", "--json"]).ok().json_lines();
        assert!(listed.iter().all(|line| line["overwrites_later_change"] == true));

        let said = w.pinfold(&["review", "--accept"]).ok().prints("keeps a copy").stderr;
        let kept: Vec<_> = said.lines().filter_map(|line| line.split_once("kept in ")).collect();
        assert_eq!(kept.len(), 3, "{said}");
        assert!(kept.iter().all(|(_, place)| w.read(place).contains("mine")));
        w.host("cat .exrc opencode.json; git config core.pager").prints("run").lacks("mine");

        w.inside(&[], "echo again > .exrc").ok();
        w.host("head -c 5M /dev/zero > .exrc").ok();
        w.pinfold(&["review", "--accept"]).fails().says("move it away");
        assert_eq!(w.read(".exrc").len(), 5 << 20);
    });
}

#[test]
fn a_terminal_run_offers_a_review_of_its_own_changes_and_one_word_accepts_all() {
    world(|w| {
        w.inside(&[], "echo earlier > .vimrc").ok();
        let terminal = Tmux::open(w, "offer");
        let write = "mkdir -p .claude/hooks; echo x | tee .exrc .claude/hooks/a .claude/settings.json >/dev/null";
        let typed_ahead = "touch ready; until [ -e go ]; do sleep 0.01; done";
        terminal.enter(&format!(
            "clear; pinfold run sh -c '{write}; {typed_ahead}; exit 7'; echo status=$?"
        ));
        pinfold_testbed::wait_until("it runs", || w.exists("ready"));
        terminal.enter("y");
        terminal.enter("all");
        w.write("go", "");
        terminal.wait_for(OFFER);
        assert!(!w.exists(".exrc"));

        terminal.enter("y");
        terminal
            .wait_for(".claude/hooks/a, .claude/settings.json: [a]ccept, [r]eject, accept [all] 2");
        terminal.enter("all");
        terminal.wait_for("status=7");
        assert_eq!(held(w), [".vimrc"]);
        assert!(w.exists(".exrc") && w.exists(".claude/hooks/a"));

        // With no run to take them, the keys are still waiting when the question is put.
        terminal.enter(
            "clear; rm go; until [ -e go ]; do sleep 0.01; done; pinfold review; echo left=$?",
        );
        pinfold_testbed::wait_until("it waits", || !w.exists("go"));
        terminal.enter("accept");
        terminal.wait_for("accept\n");
        w.write("go", "");
        terminal.wait_for(".vimrc: [a]ccept");
        terminal.enter("");
        terminal.wait_for("left=0");
        assert_eq!(held(w), [".vimrc"]);
    });
}

#[test]
fn no_review_is_offered_to_a_run_that_is_quiet_unattended_or_in_the_background() {
    world(|w| {
        let terminal = Tmux::open(w, "no-offer");
        let ways = [("--quiet", ""), ("--ask never", ""), ("", "</dev/null"), ("", "& wait $!")];
        for (number, (flags, end)) in ways.iter().enumerate() {
            let run = format!("pinfold run {flags} sh -c 'echo {number} > .exrc' {end}");
            terminal.enter(&format!("clear; {run}; echo status{number}=$?"));
            assert!(!terminal.wait_for(&format!("status{number}=0")).contains(OFFER));
        }
        assert_eq!(held(w).len(), ways.len());
    });
}

#[test]
fn the_line_on_what_would_run_is_only_text() {
    world(|w| {
        w.write("new", r#"{"mcpServers": {"\u001b[2J": {"command": "a\u202eb\u009b"}}}"#);
        w.inside(&[], "cp new .mcp.json").ok();
        let shown = w.pinfold(&["review"]).ok().prints("an agent starts its servers");
        shown.prints(".command = ").lacks("\u{1b}").lacks("\u{202e}").lacks("\u{9b}");
    });
}
