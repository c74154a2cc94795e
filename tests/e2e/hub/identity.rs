//! Set-up, passwords, tokens and the saved login.

use std::os::unix::fs::PermissionsExt;

use pinfold_hub::Code;
use pinfold_testbed::hub::{Hub, Machine, PASSWORD};
use pinfold_testbed::{Run, Tmux, World, wait_until};
use serde_json::json;

use super::{connect, on_both_databases, saved_token, text, two_hubs};
use crate::world;

const REFUSAL: &str = "pinfold: the hub does not accept these credentials\n";

on_both_databases!(accounts_and_tokens);
fn accounts_and_tokens(world: &World, hub: &Hub, database: Option<&str>) {
    let url = &hub.url;
    let stranger = Machine::new(world, "stranger");
    let log_in =
        |flags: &str, secret: &str| stranger.with_input(&format!("login {url} {flags}"), secret);
    log_in("--user admin", PASSWORD).fails().says("no account yet");
    log_in("--user admin --setup AAAA-AAAA-AAAA-AAAA", PASSWORD).fails().says(REFUSAL);
    log_in(&format!("--user admin --setup {}", hub.code()), "short").fails().says("10 characters");
    let admin = hub.set_up();
    log_in(&format!("--user mallory --setup {}", hub.code()), PASSWORD).fails().says(REFUSAL);
    let alice = hub.add_user(&admin, "alice");
    alice.run("hub whoami").ok().prints("groups: users");

    alice.run("token create month --expires 30").fails().says("with its unit");
    let expired = alice.line("token create brief --expires 1ms");
    let revoked = alice.line("token create gone");
    log_in("--token", &format!("{revoked}\r\n")).ok();
    alice.run(&format!("token revoke {}", revoked.split_at(16).0)).ok();
    let unknown = format!("{}0", saved_token(&alice, "login.json"));
    for (flags, secret) in [
        ("--user alice", "not the password"),
        ("--user nobody", PASSWORD),
        ("--token", &expired),
        ("--token", &revoked),
        ("--token", &unknown),
    ] {
        assert_eq!(log_in(flags, secret).fails().stderr, REFUSAL, "{flags}");
    }

    // A narrowed token cannot widen itself.
    let narrow = alice.line("token create narrow --capabilities sys.token.*,fs.read");
    log_in("--token", &narrow).ok();
    stranger.run("hub fs write notes text").fails().says("lacks the capability fs.write");
    stranger.run("token create wide --capabilities fs.*").fails().says("lacks fs.*");
    log_in("--token", &stranger.line("token create child")).ok();
    stranger.run("hub fs write notes text").fails().says("lacks the capability fs.write");
    alice.run("token create slip --capabilities fs.raed").fails().says("did you mean `fs.read`");

    let backup = world.outside.join("backup");
    let database = database.map(|url| format!("--database {url}")).unwrap_or_default();
    admin
        .run(&format!("hub backup {} --state {} {database}", backup.display(), hub.state.display()))
        .ok();
    let stored = world.read(&backup) + &alice.run("token list").ok().stdout;
    assert!(stored.contains(narrow.split_at(16).0) && stored.contains("argon2id"));
    assert!(!stored.contains(narrow.split_at(16).1) && !stored.contains(PASSWORD));

    let elsewhere = hub.log_in("alice", "elsewhere");
    alice
        .with_input("hub user password", "not the password\nanother password\n")
        .fails()
        .says(REFUSAL);
    alice.with_input("hub user password", &format!("{PASSWORD}\nanother password\n")).ok();
    elsewhere.run("hub whoami").fails().says(REFUSAL);
    log_in("--user Alice", "another password").ok();

    admin.run("hub user groups admin users").fails().says("nobody in the group root");
    admin.run("hub user remove alice").ok();
    alice.run("hub whoami").fails().says(REFUSAL);
    admin.with_input("hub user add alice", PASSWORD).fails().says("taken");
}

#[test]
fn throttling_and_revoking_reach_every_hub() {
    world(|world| {
        let (_postgres, first, second) = two_hubs(world);
        let admin = second.set_up();
        let alice = first.add_user(&admin, "alice");
        let token = alice.line("token create live");
        let brief = alice.line("token create brief --expires 4s");
        pinfold_hub::run(async {
            let expiring = connect(&second, &brief, json!({})).await?;
            let live = [
                connect(&first, &token, json!({})).await?,
                connect(&second, &token, json!({})).await?,
            ];
            assert_eq!(
                connect(&first, &token, json!({ "role": "driver" })).await.err().unwrap().code,
                Code::BadCredentials
            );

            admin.run("hub group set users --capabilities sys.token.*").ok();
            while live[0].call("sys.whoami", json!({})).await.is_ok() {}
            live[0].call("sys.token.list", json!({})).await?;
            alice.run(&format!("token revoke {}", token.split_at(16).0)).ok();
            for connection in live.iter().chain([&expiring]) {
                assert_eq!(connection.ended().await.code, Code::BadCredentials);
            }
            Ok(())
        })
        .unwrap();

        let guess = |hub: &Hub, user, password| {
            alice.with_input(&format!("login {} --user {user}", hub.url), password)
        };
        for user in ["alice", "nobody"] {
            for hub in [&first, &second, &first, &second, &first] {
                guess(hub, user, "not the password").fails().says(REFUSAL);
            }
            guess(&second, user, PASSWORD).fails().says("too many attempts");
        }
        guess(&first, "admin", PASSWORD).ok();
        wait_until("the guesses are on record", || {
            admin.list("hub log --action sys.connect --verdict deny").len() == 10
        });
    });
}

#[test]
fn the_login_is_typed_unseen_and_kept_private() {
    world(|world| {
        let hub = Hub::start(world, 7402, None);
        let terminal = Tmux::open(world, "person");
        terminal
            .enter(&format!("pinfold login 127.0.0.1:7402 --setup {}", hub.code().to_lowercase()));
        for prompt in ["New password for dev:", "Again:"] {
            terminal.wait_for(prompt);
            terminal.enter(PASSWORD);
        }
        assert!(!terminal.wait_for("logged in to http://127.0.0.1:7402 as dev").contains(PASSWORD));

        let file = world.path("~/.local/share/pinfold/hub/login.json");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        world.inside(&[], &format!("cat {}", file.display())).fails().lacks("pfh_");
        world
            .host(&format!("chmod 640 {0}; pinfold hub whoami", file.display()))
            .fails()
            .says("chmod 600");
        world
            .host(&format!("chmod 600 {0}; pinfold hub whoami", file.display()))
            .ok()
            .prints("user: dev");

        let token = text(&serde_json::from_str(&world.read(&file)).unwrap(), "token");
        world.pinfold(&["logout"]).ok().says("logged out\n");
        world.pinfold(&["hub", "whoami"]).fails().says("pinfold login");
        world
            .command("pinfold")
            .args(["login", &hub.url, "--token"])
            .run_with_input(token)
            .fails()
            .says(REFUSAL);
    });
}
