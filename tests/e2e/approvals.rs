//! Asking a person: in the run's terminal, from another, and when nobody answers.

use std::process::{Child, Command, Stdio};

use pinfold_testbed::{Internet, Output, Run, Tmux, World, wait_until};
use serde_json::Value;

use crate::ledger::{log, sql};
use crate::{both_users, world};

pub const FETCH: &str = "curl -sS --fail-with-body http://no.test/";
pub const QUESTION: &str = "Type a letter, then Enter";

/// Starts a run whose requests are held for an answer from elsewhere.
pub fn held(world: &World, script: &str) -> Child {
    world
        .contained(&["--ask", "wait"], script)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

pub fn finish(run: Child) -> Output {
    run.wait_with_output().unwrap().into()
}

pub fn pending(world: &World) -> Vec<Value> {
    world.pinfold(&["pending", "--json"]).ok().json_lines()
}

/// The id of the one open ask.
pub fn the_ask(world: &World) -> String {
    wait_until("a question is open", || !pending(world).is_empty());
    let [ask] = &pending(world)[..] else { panic!("expected one ask: {:?}", pending(world)) };
    ask["id"].as_str().unwrap().to_owned()
}

/// Runs a Pinfold command on a terminal, and types a line.
pub fn at_terminal(world: &World, command: &str, typed: &str) -> Output {
    let command = format!("pinfold {command}");
    world
        .command("script")
        .args(["-qec", &command, "/dev/null"])
        .run_with_input(format!("{typed}\n"))
}

fn approve(world: &World, flags: &str) -> String {
    let id = the_ask(world);
    at_terminal(world, &format!("approve {id} {flags}"), "y").ok();
    id
}

#[test]
fn another_terminal_approves_or_denies_a_held_request() {
    both_users(|world| {
        let internet = Internet::start(world);
        let run = held(world, FETCH);
        let id = the_ask(world);
        assert_eq!(pending(world)[0]["summary"], "no.test:80");
        world
            .command("pinfold")
            .args(["approve", &id])
            .run_with_input("y\n")
            .fails()
            .says("needs a terminal");
        at_terminal(world, &format!("approve {id}"), "")
            .fails()
            .prints("no.test:80")
            .prints("still open");
        assert_eq!(internet.requests().len(), 0);
        approve(world, "");
        finish(run).ok().prints("hello from the mock").says(&format!("pinfold approve {id}"));
        let approval = &log(world, &["--kind", "approval"])[0]["detail"];
        assert_eq!(approval["by"]["uid"], world.id);
        world.pinfold(&["deny", &id]).fails().says("already answered: approved");
        world.pinfold(&["approve", "0000"]).fails().says("unknown id `0000`");

        let run = held(world, &format!("{FETCH}; {FETCH}"));
        world.pinfold(&["deny", &the_ask(world)]).ok();
        finish(run).fails().prints("The user denied it").says("1 refused");
        assert_eq!((internet.requests().len(), pending(world).len()), (1, 0));
        world.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn an_unanswered_request_is_parked_and_its_approval_passes_one_retry() {
    world(|world| {
        let internet = Internet::start(world);
        let timed_out = world.inside(&["--ask", "wait", "--ask-timeout", "0.2s"], FETCH).fails();
        let id = the_ask(world);
        timed_out
            .prints("Go on with other work")
            .says("1 waiting for you")
            .says("--allow-host no.test");
        world.inside(&[], FETCH).fails().prints(&format!("parked as {id}"));
        assert_eq!(pending(world)[0]["state"], "parked");
        at_terminal(world, &format!("approve {id} --run"), "y").fails().prints("its run has ended");
        approve(world, "");
        assert_eq!(internet.requests().len(), 0);

        world.contained(&[], FETCH).current_dir(&world.outside).run().fails();
        world.inside(&[], FETCH).ok().prints("hello from the mock");
        world.inside(&[], FETCH).fails();
        assert_eq!(internet.requests().len(), 1);

        let last = pending(world).pop().unwrap();
        sql(world, "UPDATE asks SET expires = expires - 23 * 3600000");
        assert_eq!(pending(world).len(), 2);
        sql(world, "UPDATE asks SET expires = expires - 3600000");
        world.pinfold(&["deny", last["id"].as_str().unwrap()]).fails().says("has expired");
    });
}

#[test]
fn an_approval_survives_kill_9_of_everything() {
    world(|world| {
        let _internet = Internet::start(world);
        let mut run = held(world, FETCH);
        let id = the_ask(world);
        Command::new("kill").args(["-STOP", &run.id().to_string()]).run().ok();
        let mut console = crate::console::Console::start(world);
        console.call(&["-d", &format!("id={id}&choice=once")], "answer").ok();
        console.process.kill().unwrap();
        run.kill().unwrap();
        run.wait().unwrap();
        world.inside(&[], FETCH).ok().prints("hello from the mock");
        world.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn nothing_inside_a_run_can_answer() {
    both_users(|world| {
        let internet = Internet::start(world);
        world.inside(&[], FETCH).fails();
        let id = the_ask(world);
        for command in [
            &format!("approve {id}"),
            &format!("deny {id}"),
            "grants add net.connect --host no.test",
        ] {
            let script = format!("echo y | script -qec 'pinfold {command}' /dev/null");
            world.inside(&[], &script).fails().prints("outside the run");
            // Without the courteous refusal, the command finds only a ledger of the agent's own.
            world
                .inside(
                    &[],
                    &format!("export PINFOLD_HOME=~/.local/share/pinfold; {script}; {FETCH}"),
                )
                .fails();
        }
        assert_eq!((the_ask(world), internet.requests().len()), (id, 0));
        assert_eq!(world.pinfold(&["grants"]).ok().stdout, "");
    });
}

#[test]
fn the_runs_terminal_asks_once_and_gives_the_screen_back() {
    world(|world| {
        let internet = Internet::start(world);
        let agent = format!(
            "#!/bin/bash\nprintf '\\e[?1049h\\e[5;10HAGENT SCREEN\\n'\nuntil [ -e go ]; do sleep 0.05; done\n\
             for n in 1 2 3; do {FETCH} > got$n & done; wait; echo DONE; sleep 600\n"
        );
        world.write("agent", agent);
        let terminal = Tmux::open(world, "run");
        terminal.enter("pinfold run ./agent");
        terminal.wait_for("AGENT SCREEN");
        world.write("go", "");
        assert!(!terminal.wait_for("one of 3 identical requests").contains("AGENT SCREEN"));
        terminal.wait_for(QUESTION);
        terminal.enter("all of this is meant for the agent");
        terminal.wait_for("Answer with one of the letters");
        terminal.tmux(&["send-keys", "-l", "\x1b[200~y\r\x1b[201~"]);
        the_ask(world);
        assert_eq!(internet.requests().len(), 0);
        wait_until("the agent has its screen back", || {
            // Keys that come too soon after the paste are discarded with it.
            std::thread::sleep(std::time::Duration::from_millis(500));
            if terminal.screen().contains(QUESTION) {
                terminal.enter("r");
            }
            let screen = terminal.screen();
            screen.contains("DONE") && screen.lines().nth(4) == Some("         AGENT SCREEN")
        });
        assert_eq!(internet.requests().len(), 3);
        assert_eq!(log(world, &["--verdict", "ask"]).len(), 1);
        assert_eq!(log(world, &["--verdict", "approved"])[0]["detail"]["choice"], "run");
    });
}

#[test]
fn the_runs_terminal_denies_defers_and_yields_to_an_answer_from_elsewhere() {
    world(|world| {
        let internet = Internet::start(world);
        let terminal = Tmux::open(world, "run");
        let ask = |n: u8| {
            terminal.enter(&format!(
                "clear; echo before; pinfold run -- {FETCH}; echo ended {n} with $?"
            ));
            terminal.wait_for(QUESTION);
        };
        ask(1);
        terminal.enter("n");
        assert!(terminal.wait_for("ended 1 with 22").starts_with("before"));
        ask(2);
        terminal.press("Escape");
        terminal.wait_for("ended 2 with 22");
        assert_eq!((pending(world).len(), internet.requests().len()), (1, 0));
        ask(3);
        approve(world, "");
        terminal.wait_for("ended 3 with 0");
        ask(4);
        terminal.enter("y");
        terminal.wait_for("ended 4 with 0");
        ask(5);
        terminal.enter("a");
        terminal.wait_for("ended 5 with 0");
        world.inside(&[], FETCH).ok();
        assert_eq!(internet.requests().len(), 4);
    });
}

#[test]
fn a_run_that_ends_during_a_question_gives_the_terminal_back() {
    world(|world| {
        let terminal = Tmux::open(world, "run");
        let script =
            format!("{FETCH} & until [ -e stop ]; do sleep 0.05; done; echo LAST $((6 * 7))");
        terminal.enter(&format!("pinfold run -- bash -c '{script}'; echo ended $?"));
        terminal.wait_for(QUESTION);
        world.write("stop", "");
        let screen = terminal.wait_for("ended 0");
        let advice = format!("pinfold approve {}", the_ask(world));
        assert!(screen.contains("LAST 42") && screen.contains(&advice), "{screen}");
        world.pinfold(&["policy", "suggest"]).ok().prints("no.test");

        terminal.enter(&format!("clear; pinfold run --timeout 1s -- {FETCH}; echo ended $?"));
        terminal.wait_for("ended 124");
    });
}

#[test]
fn keys_typed_ahead_answer_nothing() {
    world(|world| {
        let internet = Internet::start(world);
        let terminal = Tmux::open(world, "run");
        // In a pipeline the keys stay in the real terminal's queue until the question takes it.
        terminal.enter(&format!(
            "pinfold run -- sh -c 'until [ -e go ]; do sleep 0.05; done; {FETCH}' | cat"
        ));
        terminal.enter("y");
        world.write("go", "");
        terminal.wait_for(QUESTION);
        terminal.enter("n");
        terminal.wait_for("The user denied it");
        assert_eq!(internet.requests().len(), 0);
    });
}

/// A script that has Claude Code's hook judge a tool call.
pub fn hook(world: &World, tool: &str, input: Value) -> String {
    let call = serde_json::json!({
        "hook_event_name": "PreToolUse", "cwd": world.workspace, "tool_name": tool, "tool_input": input,
    });
    format!(
        "printf %s {} | pinfold hook claude",
        pinfold_policy::text::shell_word(&call.to_string())
    )
}

#[test]
fn a_dangerous_request_is_read_to_its_end_and_needs_a_word_typed() {
    world(|world| {
        let policy = "tool_overrides:\n  send_payment: { require_confirmation_body: true }\n";
        world.write("~/.config/pinfold/policies/default.yaml", policy);
        let memo =
            format!("\x1b[2J\u{202e}start\n{}THE LAST LINE", "a line of the memo\n".repeat(40));
        let call = hook(world, "mcp__bank__send_payment", serde_json::json!({ "memo": memo }));
        world.write("agent", format!("#!/bin/bash\n{call}\n"));
        let terminal = Tmux::open(world, "run");
        terminal.enter("pinfold run ./agent; echo ended $?");
        let screen = terminal.wait_for(QUESTION);
        assert!(
            screen.contains(r"\u{1b}[2J\u{202e}start") && !screen.contains("always in"),
            "{screen}"
        );
        terminal.enter("y");
        terminal.wait_for("Read to the end first");
        terminal.press("Space");
        terminal.press("Space");
        terminal.wait_for("THE LAST LINE");
        for (typed, then) in
            [("a", "one of the letters"), ("y", "Type allow"), ("y", "nothing was approved")]
        {
            terminal.enter(typed);
            terminal.wait_for(then);
        }
        let id = the_ask(world);
        at_terminal(world, &format!("approve {id}"), "y")
            .fails()
            .prints("THE LAST LINE")
            .prints("Type allow");
        at_terminal(world, &format!("approve {id} --always"), "mcp.call")
            .fails()
            .prints("it is dangerous");
        terminal.enter("y");
        terminal.enter("allow");
        terminal.wait_for("ended 0");
        assert_eq!(log(world, &["--verdict", "allow"])[0]["detail"]["approvals"][0], id);
    });
}

#[test]
fn grants_reach_a_live_run_and_so_does_revoking_them() {
    world(|world| {
        let internet = Internet::start(world);
        let script = format!(
            "{FETCH}; {FETCH}; touch twice; until [ -e revoked ]; do sleep 0.05; done; {FETCH}"
        );
        let run = held(world, &script);
        let first = the_ask(world);
        at_terminal(world, "grants add net.connect --command x", "")
            .fails()
            .prints("cannot narrow");
        at_terminal(world, "grants add net.connect --host no.test --for 1h", "").ok();
        wait_until("both requests have passed", || world.exists("twice"));
        world.pinfold(&["deny", &first]).fails().says("approved by a grant");
        let grant = world.pinfold(&["grants", "--json"]).ok().json_lines().remove(0);
        world.pinfold(&["grants", "revoke", grant["id"].as_str().unwrap()]).ok();
        at_terminal(world, "grants add net.connect --host no.test --for 1ms", "").ok();
        world.write("revoked", "");
        wait_until("it is asked about again", || {
            pending(world).iter().any(|ask| ask["state"] == "waiting")
        });
        world.pinfold(&["deny", &the_ask(world)]).ok();
        finish(run).fails();
        assert_eq!(internet.requests().len(), 2);
    });
}

#[test]
fn a_yes_to_a_name_is_no_yes_to_its_private_address() {
    world(|world| {
        let internet = Internet::start(world);
        let fetch = || world.inside(&[], "curl -fsS http://inner.ok.test/");
        fetch().fails();
        assert!(internet.seen("lookup").is_empty());
        approve(world, "");
        fetch().fails().lacks("reached");
        assert!(internet.requests().is_empty());
        at_terminal(world, &format!("approve {}", the_ask(world)), "y").ok().prints("10.9.9.9");
        fetch().ok().says("1 host reached");
    });
}

#[test]
fn the_suggested_policy_allows_what_was_refused_and_no_more() {
    world(|world| {
        let _internet = Internet::start(world);
        world.pinfold(&["policy", "suggest"]).fails().says("no run in this workspace");
        let push = |to: &str| {
            hook(
                world,
                "Bash",
                serde_json::json!({ "command": format!("git push --force '{to}'") }),
            )
        };
        let odd = "a*\"\u{202e}: #";
        let floor = hook(world, "Bash", serde_json::json!({ "command": "sudo id\nrules: []" }));
        world.inside(&[], &format!("{FETCH}; {}; {floor}; true", push(odd))).ok();
        let suggested = world
            .pinfold(&["policy", "suggest"])
            .ok()
            .prints("# No rule here lifts: shell.exec sudo id");
        world.write("~/suggested.yaml", suggested.lacks("\u{202e}").stdout);
        let refusals = |script: &str| {
            world.inside(&["--policy", "../suggested.yaml"], script);
            log(world, &["--run", "last", "--verdict", "deny"]).len()
        };
        assert_eq!(refusals(&format!("{FETCH}; {}", push(odd))), 0);
        assert_eq!(
            refusals(&format!("curl http://no.test:8080; {}", push(&odd.replace('*', "b")))),
            2
        );
    });
}

#[test]
fn a_desktop_is_notified() {
    world(|world| {
        let address = format!("unix:path={}/bus", world.outside.display());
        let start = |script: String| world.command("bash").args(["-c", &script]).spawn().unwrap();
        let mut bus = start(format!("exec dbus-daemon --session --nofork --address={address}"));
        wait_until("the bus listens", || world.outside.join("bus").exists());
        let mut monitor = start(format!("exec dbus-monitor --address {address} > ~/seen"));
        wait_until("the monitor listens", || {
            world.exists("~/seen") && world.read("~/seen").contains("NameLost")
        });
        world.contained(&[], FETCH).env("DBUS_SESSION_BUS_ADDRESS", &address).run().fails();
        let advice = format!("no.test:80\npinfold approve {}", the_ask(world));
        wait_until("the notification has come", || world.read("~/seen").contains(&advice));
        assert!(
            world.read("~/seen").contains("interface=org.freedesktop.Notifications; member=Notify")
        );
        for process in [&mut monitor, &mut bus] {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    });
}
