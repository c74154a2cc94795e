//! What a question says, and how far its answer reaches.

use pinfold_testbed::{Internet, Run, Tmux, wait_until};

use crate::approvals::{FETCH, QUESTION, at_terminal, finish, held, pending, the_ask};
use crate::ledger::log;
use crate::world;

#[test]
fn worktrees_share_an_answer_and_other_projects_only_one_for_everywhere() {
    world(|w| {
        let _internet = Internet::start(w);
        w.git_init();
        w.host("git worktree add -q ../one; git worktree add -q ../two; mkdir ../copy; cp ../two/.git ../copy").ok();
        let fetch_in = |place: &str| w.contained(&[], FETCH).current_dir(w.path(place)).run();
        fetch_in("~/one").fails();
        w.approve("no.test", "--always");
        w.host("git worktree remove ../one").ok();
        fetch_in("~/two").ok();
        fetch_in("~/project").ok();
        // The repository does not know this one.
        fetch_in("~/copy").fails();

        w.make_directory("~/first");
        w.make_directory("~/second");
        fetch_in("~/first").fails();
        w.approve("/first", "--everywhere");
        fetch_in("~/second").ok();
        w.pinfold(&["grants"]).ok().prints("in all projects");
        let grant = w.pinfold(&["grants", "--json"]).ok().json_lines().pop().unwrap();
        w.pinfold(&["grants", "revoke", grant["id"].as_str().unwrap()]).ok();
        fetch_in("~/second").fails();
    });
}

#[test]
fn reading_any_site_passes_no_body_or_credential_and_ends_with_the_run() {
    world(|w| {
        let internet = Internet::start(w);
        let script = "set -e; curl -fsS https://no.test/a; curl -fsSI https://other.test/b; curl -fsS http://ok.test/c
            try() { curl -s -m 1 \"$@\" || true; }
            try -d body https://no.test/x & try -X GET -d body https://other.test/x & try -X DELETE https://ok.test/x &
            try -u me:pw https://a.ok.test/x & try -b session=1 https://b.ok.test/x & try https://ok.test:8443/x &
            try https://inner.ok.test/x & wait";
        let run = held(w, script);
        at_terminal(w, &format!("approve {} --reading", the_ask(w)), "y")
            .ok()
            .prints("a URL can carry your code out");
        finish(run).ok();
        assert_eq!(internet.requests(), ["GET no.test/a", "HEAD other.test/b", "GET ok.test/c"]);
        w.inside(&[], "curl -fsS https://no.test/a").fails();
    });
}

#[test]
fn questions_name_the_program_share_a_screen_and_ring_the_bell() {
    world(|w| {
        let internet = Internet::start(w);
        let terminal = Tmux::open(w, "run");
        let seen = w.outside.join("seen");
        terminal.tmux(&["pipe-pane", &format!("cat > {}", seen.display())]);
        let ask = |round: u8| {
            terminal.enter(&format!(
                "clear; pinfold run -- sh -c 'curl -s http://no.test/ & curl -s http://other.test/; wait'; echo ended {round} $?"
            ));
            terminal.wait_for("one at a time")
        };
        let screen = ask(1);
        for words in
            ["The program `curl` wants", "no.test:80", "other.test:80", "anything that it can read"]
        {
            assert!(screen.contains(words), "{screen}");
        }
        assert!(!screen.contains("tier") && !screen.contains("net.connect"), "{screen}");
        wait_until("the bell has rung", || w.read(&seen).contains('\x07'));
        terminal.enter("y");
        terminal.wait_for("ended 1 0");
        assert_eq!((internet.requests().len(), log(w, &["--verdict", "approved"]).len()), (2, 2));

        ask(2);
        terminal.enter("s");
        for (answer, open) in [("n", 2), ("y", 1)] {
            wait_until("one question is on the screen", || {
                let screen = terminal.screen();
                let asks = pending(w);
                let is_shown =
                    |ask: &serde_json::Value| screen.contains(ask["id"].as_str().unwrap());
                asks.len() == open && screen.contains(QUESTION) && asks.iter().any(is_shown)
            });
            terminal.enter(answer);
        }
        terminal.wait_for("ended 2 0");
        assert_eq!(internet.requests().len(), 3);
    });
}
