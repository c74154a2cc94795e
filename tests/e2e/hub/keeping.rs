//! What the hub keeps for its users, on both databases, and moving it from one to the other.

use pinfold_testbed::hub::{Hub, Machine, PASSWORD, Postgres};
use pinfold_testbed::{Output, Run, World, wait_until};

use super::{mock, on_both_databases, text, the_ask, two_hubs, verified_copy};
use crate::world;

on_both_databases!(settings_files_and_accounts_elsewhere);
fn settings_files_and_accounts_elsewhere(world: &World, hub: &Hub, _: Option<&str>) {
    let admin = hub.set_up();
    let alice = hub.add_user(&admin, "alice");
    admin.with_input("hub config set config/ai/model", "large\r\n").ok().lacks("obeys");
    assert_eq!(admin.list("hub config get config/ai/model")[0]["value"], "large");
    admin.run("hub config set config/polcy 'safety: high'").ok().says("obeys only config/policy");
    alice.run("token create monitor --role service").fails().says("only root may");
    admin.with_input("hub config set config/ai/api_key", "fake-provider-key").ok();
    admin
        .run("hub config set config/policy 'autonomi: strict'")
        .fails()
        .says("did you mean `autonomy`");
    admin.run("hub config list").ok().prints("fake-provider-key");
    alice.run("hub config list config/").ok().prints("large").lacks("api_key");
    alice.run("hub fs grep fake /sys").ok().lacks("fake-provider-key");
    admin.run("hub fs grep fake /sys").ok().prints("/sys/config/ai/api_key:1:fake-provider-key");
    alice.run("hub fs read /sys/config/ai/model").ok().prints("large");
    alice.run("hub fs ls /etc/users").ok().prints("admin\nalice\n");
    admin.run("hub fs write /sys/config/ai/model small").fails().says("read-only");

    let odd = "it's \"é\"\0 $1\r\nsecond\n";
    alice.with_input("hub fs write 'notes/100% odd.txt'", odd).ok();
    assert_eq!(alice.run("hub fs read '/home/alice/notes/100% odd.txt'").ok().stdout, odd);
    alice.run("hub fs edit 'notes/100% odd.txt' second third").ok();
    assert_eq!(alice.line("hub fs read 'notes/100% odd.txt' --offset 2"), "third");
    alice.run("hub fs edit 'notes/100% odd.txt' t x").fails().says("exactly once");
    alice.run("hub fs write notes x").fails().says("is a directory");
    alice.run("hub fs write 'notes/100% odd.txt/under' x").fails().says("lies under a file");
    alice.with_input("hub fs write large", &"x".repeat(5 << 20)).fails().says("at most 4 MB");
    assert_eq!(alice.line("hub fs ls"), "notes/");
    alice.run("hub fs ls notes").ok().prints("600 alice:users");
    assert_eq!(alice.line("hub fs find '**/*.txt'"), "/home/alice/notes/100% odd.txt");

    let _provider = mock(world, include_str!("../../../testbed/mocks/provider.py"));
    let start =
        "hub oauth start work client http://localhost:8082/device http://localhost:8082/token";
    alice.run(start).fails().says("config/allow_network");
    admin.run("hub config set config/allow_network localhost:8082").ok();
    alice.run(start).ok().says("WDJB-MJHT");
    alice.run("hub oauth finish work").fails().says("not been entered");
    world.host("curl -sf http://localhost:8082/enter").ok();
    alice.run("hub oauth finish work").ok().lacks("fake-");
    alice.run("hub mcp add tracker http://localhost:8082/mcp --oauth work").ok();
    alice
        .with_input(
            "hub mcp add wiki 'http://localhost:8082/mcp?key=fake-key' --token",
            "fake-static",
        )
        .ok();
    alice.run("hub mcp tools wiki").ok().prints("Repeats what it was sent");
    alice
        .run(r#"hub mcp call tracker echo '{"n": 7}'"#)
        .ok()
        .prints("'n': 7")
        .prints("Bearer [token]");
    for (list, name) in [("oauth", "work"), ("mcp", "tracker")] {
        admin.run(&format!("hub {list} list --user alice --json")).ok().prints(name).lacks("fake-");
    }
    wait_until("the last call is on record", || {
        !admin.list("hub log --action sys.mcp.call").is_empty()
    });
    admin.run("hub log --json --since 2020-01-31").ok().prints("sys.mcp.call").lacks("fake-");
}

on_both_databases!(a_joined_machines_record);
fn a_joined_machines_record(world: &World, hub: &Hub, _: Option<&str>) {
    let admin = hub.set_up();
    admin.run("run -- echo before joining").ok();
    admin.run("device join desk").ok();
    // No daemon runs: the run itself sends its question, and takes the answer.
    let mut run =
        admin.command("run --ask wait -- curl -s http://127.0.0.1.test/").spawn().unwrap();
    let id = text(&the_ask(&admin), "id");
    admin.run(&format!("hub approve {id}")).fails().says("needs a terminal");
    let approve = format!("script -qec 'pinfold hub approve {id}' /dev/null");
    admin
        .shell(&approve)
        .run_with_input("y\n")
        .ok()
        .prints("│ 127.0.0.1.test:80")
        .prints("approved once by admin");
    admin.run(&format!("hub deny {id}")).fails().says("approved once by admin");
    run.wait().unwrap();
    let events = verified_copy(&admin, &admin, "desk");
    assert_eq!(events[0]["summary"], "echo before joining");
    assert!(events.iter().any(|event| event["verdict"] == "approved" && event["detail"]["by"]["user"] == "admin"));
    wait_until("the courier has left", || world.processes_with("device sync") == 0);

    // An answer that is given while nothing runs is fetched by the next connection.
    admin.run("run -- curl -s http://parked.test/");
    let id = text(&the_ask(&admin), "id");
    wait_until("the courier has left", || world.processes_with("device sync") == 0);
    admin.run(&format!("hub deny {id}")).ok();
    assert_eq!(admin.list("pending").len(), 1);
    admin.run("device sync").ok();
    assert_eq!(admin.list("pending").len(), 0);
    let events = verified_copy(&admin, &admin, "desk");

    let runs = admin.list("hub runs");
    assert_eq!((runs.len(), &runs[2]["verdict"]), (3, &"ok".into()));
    admin
        .run(&format!("hub fs read /proc/{}", text(&runs[2], "run")))
        .ok()
        .prints("before joining");
    assert_eq!(admin.list("hub log --machine desk --text BEFORE").len(), 1);
    assert_eq!(admin.list("hub log --machine desk --text b_fore").len(), 0);
    let first = admin.list("hub log --machine desk --limit 2");
    let rest =
        admin.list(&format!("hub log --machine desk --before {}", text(&first[1], "cursor")));
    assert_eq!(first.len() + rest.len(), events.len());

    // The copy outlasts the machine's own pruning and a new key, and a ledger that starts over replaces nothing.
    for line in ["audit prune --older-than 1ms", "audit rotate", "device sync"] {
        admin.run(line).ok();
    }
    assert_eq!(verified_copy(&admin, &admin, "desk")[..events.len()], events);
    admin
        .shell("rm -r $PINFOLD_HOME/ledger && pinfold run -- echo anew && pinfold device sync")
        .run()
        .ok();
    assert_eq!(verified_copy(&admin, &admin, "desk")[0]["summary"], "echo anew");
    let copies = admin.list("hub ledger list");
    let kept = copies.iter().find(|copy| !copy["ended_at"].is_null()).unwrap();
    admin.run(&format!("hub ledger export {}", text(kept, "id"))).ok().prints("before joining");
    wait_until("the break is on record", || {
        !admin.list("hub log --action ledger.diverged").is_empty()
    });
}

fn git(machine: &Machine, script: &str) -> Output {
    let author = "git() { command git -c user.name=T -c user.email=t@example.com -c init.defaultBranch=trunk \"$@\"; }";
    machine.shell(&format!("set -e; {author}; {script}")).env("GIT_TERMINAL_PROMPT", "0").run()
}

#[test]
fn git_is_served_by_any_hub_and_survives_a_move_to_the_other_database() {
    world(|world| {
        let (postgres, first, _second) = two_hubs(world);
        let admin = first.set_up();
        let [alice, bob] = ["alice", "bob"].map(|name| first.add_user(&admin, name));
        let url = |who: &str, port, path| format!("http://{who}127.0.0.1:{port}/git/{path}.git");
        let password = |user| format!("{user}:{}@", PASSWORD.replace(' ', "%20"));
        let [hers, his] =
            [&alice, &bob].map(|user| format!("x:{}@", user.line("token create git")));

        alice.run("hub repo create code").ok();
        let commit = "head -c 600000 /dev/urandom > data; git add -A; git commit -qm one";
        git(
            &alice,
            &format!(
                "git init -q; {commit}; git tag -am v1 v1; git push --tags {} trunk",
                url(&password("alice"), 7401, "alice/code")
            ),
        )
        .ok();
        git(
            &alice,
            &format!(
                "for n in $(seq 50); do git commit -qm $n --allow-empty; git push -q {} trunk; done",
                url(&hers, 7402, "alice/code")
            ),
        )
        .ok();
        assert_eq!(postgres.query("SELECT count(DISTINCT name) FROM packs"), "1\n");
        let clone = |who: &str, port| {
            git(
                &bob,
                &format!(
                    "rm -rf c; git clone -q {} c; cd c; git fsck; git describe",
                    url(who, port, "alice/code")
                ),
            )
        };
        clone(&hers, 7401).ok().prints("v1-50");
        clone("", 7401).fails().says("terminal prompts disabled");
        clone(&his, 7401).fails().says("403");
        clone(&password("nobody"), 7401).fails().says("Authentication failed");
        alice.run("hub repo visibility alice/code public").ok();
        clone("", 7402).ok();
        let push = |who: &str| {
            git(
                &bob,
                &format!(
                    "cd c; git commit -qm more --allow-empty; git push {} trunk",
                    url(who, 7402, "alice/code")
                ),
            )
        };
        push("").fails();
        push(&his).fails().says("403");
        push(&password("admin")).ok();

        alice.run("hub package add tool").ok();
        let publish = |change: &str| {
            git(
                &alice,
                &format!(
                    "echo '{change}' >> package.yaml; git add -A; git commit -qm p; git push -q {} trunk",
                    url(&hers, 7401, "packages/tool")
                ),
            )
            .ok()
        };
        let fetch =
            |who: &str| git(&bob, &format!("git ls-remote {}", url(who, 7402, "packages/tool")));
        let show = || text(&alice.list("hub package show tool")[0], "digest");
        publish("name: tool");
        let shown = show();
        fetch(&his).fails();
        alice.run(&format!("hub package review tool {shown}")).ok();
        fetch(&his).ok().prints("refs/heads/trunk");
        fetch("").fails();
        publish("hosts: [more.test]");
        fetch(&his).fails();
        alice.run(&format!("hub package review tool {shown}")).fails().says("not as it was shown");
        alice.run("hub package show tool").ok().prints("more.test");

        alice.run("device join desk").ok();
        alice.run("run -- true").ok();
        let events = verified_copy(&alice, &alice, "desk");
        let from = format!("--database {}", Postgres::URL);
        let to = format!("--state {}/hub-127.0.0.1:7403", world.outside.display());
        admin.run(&format!("hub backup whole {from}")).ok();
        admin.shell("head -n -1 whole > cut; sed s/alice/alica/ whole > edited; sed '1s/2/3/' whole > newer").run().ok();
        for (file, why) in
            [("cut", "not a whole"), ("edited", "not a whole"), ("newer", "Upgrade Pinfold")]
        {
            admin.run(&format!("hub restore {file} {to}")).fails().says(why);
        }
        admin.run(&format!("hub restore whole {from}")).fails().says("has accounts already");
        admin.run(&format!("hub restore whole {to}")).ok();
        let third = Hub::start(world, 7403, None);
        clone(&hers, 7403).ok().prints("v1-53");
        assert_eq!(verified_copy(&third.log_in("alice", "later"), &alice, "desk"), events);

        postgres.query(
            "DELETE FROM packs; UPDATE events SET entry = replace(entry, '\"true\"', '\"ls\"')",
        );
        alice.run("hub ledger verify desk").fails().says("event 1 was edited");
        admin.run(&format!("hub backup whole {to}")).ok();
        postgres.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        admin.run(&format!("hub restore whole {from}")).ok();
        assert_eq!(postgres.query("SELECT count(*) > 2 FROM packs"), "t\n");
    });
}
