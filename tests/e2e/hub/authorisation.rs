//! Every call, by every kind of principal, on Alice's objects.

use std::collections::BTreeSet;

use pinfold_hub::Code;
use pinfold_testbed::hub::{Hub, PASSWORD};
use pinfold_testbed::{World, wait_until};
use serde_json::{Value, json};

use super::{connect, on_both_databases, saved_token, text, the_ask};

/// Who is who. Those in capitals act on another's objects.
///
/// `o` Alice, the owner; `a` her agent; `n` her token narrowed to fs.read; `d` her device; `r` root; `s` a service;
/// `B` Bob; `A` his agent; `D` his device; `G` Carol, who is in a group that Alice shares with; `R` root's agent.
const PRINCIPALS: &str = "oandrsBADGR";
const PEOPLE: &str = "orBG";
const PEOPLE_AND_AGENTS: &str = "oarBAGR";

/// A call, its arguments, and who may make it. The first of them must succeed, unless a `?` leads.
fn rows(ask: &str, token: &str) -> Vec<(&'static str, Value, &'static str)> {
    let file = "/home/alice/alices";
    let shared = "/home/alice/shared";
    let nowhere = "http://localhost:9/";
    let chat = json!({ "adapter": "chat", "actor": "alices" });
    vec![
        ("sys.whoami", json!({}), PEOPLE_AND_AGENTS),
        ("sys.changes", json!({}), PEOPLE),
        ("sys.metrics", json!({}), "rs"),
        ("account.list", json!({}), PEOPLE_AND_AGENTS),
        ("account.create", json!({ "name": "dave", "password": PASSWORD }), "r"),
        ("account.groups", json!({ "user": "alice", "groups": "users" }), "r"),
        (
            "account.password",
            json!({ "user": "alice", "current": PASSWORD, "password": PASSWORD }),
            "or",
        ),
        ("account.remove", json!({ "user": "dave" }), "r"),
        ("group.list", json!({}), PEOPLE),
        ("group.set", json!({ "name": "spare", "capabilities": "*" }), "r"),
        ("group.remove", json!({ "name": "spare" }), "r"),
        ("sys.token.create", json!({ "label": "own" }), PEOPLE),
        ("sys.token.create", json!({ "label": "x", "user": "alice" }), "or"),
        ("sys.token.create", json!({ "label": "x", "role": "driver", "device": "alices" }), "or"),
        ("sys.token.create", json!({ "label": "x", "role": "service" }), "r"),
        ("sys.token.list", json!({}), PEOPLE),
        ("sys.token.revoke", json!({ "prefix": token }), "or"),
        ("sys.device.list", json!({}), PEOPLE_AND_AGENTS),
        ("shell.exec", json!({ "target": "alices", "command": "true" }), "oar"),
        ("fs.read", json!({ "target": "alices", "path": "x" }), "oanr"),
        ("sys.device.share", json!({ "device": "alices", "groups": "ops" }), "or"),
        ("shell.exec", json!({ "target": "alices", "command": "true" }), "oarG"),
        ("fs.write", json!({ "target": "alices", "path": "x", "content": "" }), "oarG"),
        ("fs.search", json!({ "target": "alices", "pattern": "x" }), "oarG"),
        ("sys.device.share", json!({ "device": "alices" }), "or"),
        ("fs.read", json!({ "path": file }), "oanr"),
        ("fs.read", json!({ "path": shared }), "oanrG"),
        ("fs.read", json!({ "path": "/etc/users/alice" }), "oanrBAGR"),
        ("fs.write", json!({ "path": file, "content": "one" }), "oar"),
        ("fs.write", json!({ "path": shared, "content": "one" }), "oar"),
        ("fs.write", json!({ "path": "/home/bob/../alice/new", "content": "" }), "oar"),
        ("fs.write", json!({ "path": "/srv/new", "content": "" }), "r"),
        ("fs.edit", json!({ "path": file, "old_string": "one", "new_string": "one" }), "oar"),
        ("fs.list", json!({ "path": "/home/alice" }), PEOPLE_AND_AGENTS),
        ("fs.find", json!({ "path": "/", "pattern": "*" }), PEOPLE_AND_AGENTS),
        ("fs.search", json!({ "path": "/home", "pattern": "one" }), PEOPLE_AND_AGENTS),
        ("fs.chmod", json!({ "path": shared, "mode": "660" }), "or"),
        ("fs.edit", json!({ "path": shared, "old_string": "one", "new_string": "one" }), "oarG"),
        ("fs.delete", json!({ "path": shared }), "oar"),
        ("proc.list", json!({}), PEOPLE_AND_AGENTS),
        ("proc.pending", json!({}), PEOPLE_AND_AGENTS),
        ("adapter.outbox", json!({ "adapter": "chat" }), "s"),
        ("adapter.inbound", chat.clone(), "s"),
        ("adapter.sent", json!({ "prompt": "x" }), "s"),
        ("adapter.answer", json!({ "adapter": "chat", "actor": "x", "button": "x once" }), "?s"),
        ("proc.approve", json!({ "id": ask }), "or"),
        ("proc.deny", json!({ "id": ask }), "?or"),
        ("device.asks.answers", json!({}), "dD"),
        ("device.asks.sync", json!({ "asks": [] }), "dD"),
        ("device.ledger.tip", json!({}), "dD"),
        ("device.ledger.push", json!({ "part": {} }), "?dD"),
        ("ledger.list", json!({}), PEOPLE),
        ("ledger.search", json!({ "kind": "start" }), PEOPLE),
        ("ledger.verify", json!({ "ledger": "alices" }), "or"),
        ("ledger.export", json!({ "ledger": "alices" }), "or"),
        ("sys.link.consume", json!({ "code": "AAAA-AAAA" }), "?orBG"),
        ("sys.link.list", json!({}), PEOPLE),
        ("sys.link.remove", chat, "or"),
        ("sys.config.set", json!({ "key": "users/1001/ai/alices", "value": "x" }), "or"),
        ("sys.config.set", json!({ "key": "users/1001/ai/api_key", "value": "x" }), "or"),
        ("sys.config.set", json!({ "key": "users/1001/policy", "value": "{}" }), "or"),
        ("sys.config.set", json!({ "key": "users/1001/quota", "value": "x" }), "r"),
        ("sys.config.set", json!({ "key": "config/ai/token", "value": "x" }), "r"),
        ("sys.config.get", json!({ "key": "config/allow_network" }), PEOPLE_AND_AGENTS),
        ("sys.config.get", json!({ "key": "config/ai/token" }), "r"),
        ("sys.config.get", json!({ "key": "users/1001/ai/alices" }), "oar"),
        ("sys.config.get", json!({ "key": "users/1001/ai/api_key" }), "r"),
        ("sys.config.list", json!({}), PEOPLE_AND_AGENTS),
        ("sys.config.remove", json!({ "key": "users/1001/policy" }), "or"),
        (
            "sys.oauth.start",
            json!({ "name": "x", "client_id": "x", "device_url": nowhere, "token_url": nowhere }),
            "?orBG",
        ),
        ("sys.oauth.finish", json!({ "name": "x" }), "?orBG"),
        ("sys.oauth.list", json!({ "user": "alice" }), "oar"),
        ("sys.oauth.forget", json!({ "name": "x", "user": "alice" }), "?or"),
        ("sys.mcp.add", json!({ "name": "x", "url": nowhere }), PEOPLE),
        ("sys.mcp.list", json!({ "user": "alice" }), "oar"),
        ("sys.mcp.tools", json!({ "name": "x" }), "?orBG"),
        ("sys.mcp.call", json!({ "name": "x", "tool": "x" }), "?orBG"),
        ("sys.mcp.remove", json!({ "name": "x", "user": "alice" }), "or"),
        ("repo.create", json!({ "name": "code" }), PEOPLE),
        ("repo.list", json!({}), PEOPLE_AND_AGENTS),
        ("repo.read", json!({ "repo": "alice/alices" }), "oar"),
        ("repo.visibility", json!({ "repo": "alice/code", "visibility": "public" }), "or"),
        ("repo.read", json!({ "repo": "alice/code" }), PEOPLE_AND_AGENTS),
        ("repo.push", json!({ "repo": "alice/code" }), "oar"),
        ("repo.remove", json!({ "repo": "alice/code" }), "or"),
        ("pkg.add", json!({ "name": "alices" }), PEOPLE),
        ("pkg.list", json!({}), PEOPLE_AND_AGENTS),
        ("repo.read", json!({ "repo": "packages/alices" }), "oar"),
        ("pkg.show", json!({ "name": "alices" }), "?or"),
        ("pkg.review", json!({ "name": "alices", "digest": "x" }), "?or"),
        ("pkg.disable", json!({ "name": "alices" }), "or"),
        ("pkg.remove", json!({ "name": "alices" }), "or"),
        ("sys.device.add", json!({ "device": "spare" }), "or"),
        ("sys.device.remove", json!({ "device": "spare" }), "or"),
    ]
}

on_both_databases!(every_call_by_every_principal);
fn every_call_by_every_principal(world: &World, hub: &Hub, _: Option<&str>) {
    let admin = hub.set_up();
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|name| hub.add_user(&admin, name));
    for line in [
        "group set ops",
        "user groups carol users,ops",
        "config set config/allow_network localhost:9",
    ] {
        admin.run(&format!("hub {line}")).ok();
    }
    for line in [
        "device join alices",
        "device add spare",
        "hub repo create alices",
        "hub fs write alices one",
        "hub fs write shared one",
        "hub fs chmod 640 shared --group ops",
    ] {
        alice.run(line).ok();
    }
    alice.run("run -- curl -s http://alices.test/");
    let ask = text(&the_ask(&alice), "id");
    wait_until("the ledger has arrived", || {
        alice.list("hub runs").first().is_some_and(|run| !run["end"].is_null())
    });
    // Bob's device has an answer to collect too, so that it does not wait for one.
    bob.run("device join bobs").ok();
    bob.run("run -- curl -s http://bobs.test/");
    let bobs = text(&the_ask(&bob), "id");
    wait_until("the sync processes have left", || world.processes_with("device sync") == 0);
    bob.run(&format!("hub deny {bobs}")).ok();
    let tokens = [
        alice.line("token create alices"),
        alice.line("token create x --role agent"),
        alice.line("token create x --capabilities fs.read"),
        saved_token(&alice, "device.json"),
        saved_token(&admin, "login.json"),
        admin.line("token create x --role service"),
        saved_token(&bob, "login.json"),
        bob.line("token create x --role agent"),
        saved_token(&bob, "device.json"),
        saved_token(&carol, "login.json"),
        admin.line("token create x --role agent"),
    ];
    let rows = rows(&ask, alice.line("token create spare").split_at(16).0);
    let table = include_str!("../../../crates/hub/src/calls/table.yaml").lines();
    let names =
        table.filter_map(|line| line.strip_prefix("- name: ").or(line.strip_prefix("- { name: ")));
    let all: BTreeSet<_> = names.map(|rest| rest.split(',').next().unwrap()).collect();
    assert_eq!(all, rows.iter().map(|row| row.0).collect(), "each call needs a row");

    let test = async {
        let mut callers = Vec::new();
        for (letter, token) in PRINCIPALS.chars().zip(&tokens) {
            callers.push((letter, connect(hub, token, json!({ "implements": "*" })).await?));
        }
        let by = |letter| &callers.iter().find(|caller| caller.0 == letter).unwrap().1;
        let challenge = by('s')
            .call(
                "adapter.inbound",
                json!({ "adapter": "chat", "actor": "alices", "direct": true }),
            )
            .await?;
        alice
            .run(&format!("link {}", challenge.as_str().unwrap().rsplit(' ').next().unwrap()))
            .ok();

        for (name, args, allowed) in &rows {
            for letter in PRINCIPALS.chars().filter(|letter| !allowed.contains(*letter)) {
                let outcome = by(letter).call(name, args.clone()).await;
                assert_eq!(
                    outcome.as_ref().err().map(|why| why.code),
                    Some(Code::Forbidden),
                    "{letter}: {name} {args}: {outcome:?}"
                );
            }
            for (place, letter) in allowed.char_indices().filter(|(_, letter)| *letter != '?') {
                let outcome = by(letter).call(name, args.clone()).await;
                let context = format!("{letter}: {name} {args}: {outcome:?}");
                match outcome {
                    Ok(_) if args.get("target").is_some() => {}
                    Ok(result) if letter.is_uppercase() => {
                        assert!(!result.to_string().contains("alices"), "{context}")
                    }
                    Ok(result) if letter == 'o' && shows_hers(name) => {
                        assert!(result.to_string().contains("alices"), "{context}")
                    }
                    Ok(_) => {}
                    Err(why) => assert!(
                        place > 0
                            && ![Code::Forbidden, Code::Offline].contains(&why.code)
                            && !why.message.contains("PostgreSQL")
                            && !why.message.contains("cannot read the arguments")
                            && !why.message.contains("a stored row"),
                        "{context}"
                    ),
                }
            }
        }

        // Another's object and a missing one are refused in the same words.
        let refusal = async |device| {
            by('B')
                .call("sys.device.remove", json!({ "device": device }))
                .await
                .unwrap_err()
                .message
                .replace(device, "")
        };
        assert_eq!(refusal("alices").await, refusal("nothing").await);
        Ok(())
    };
    pinfold_hub::run(test).unwrap();
}

/// The lists from which Alice's objects are left out for everyone else.
fn shows_hers(call: &str) -> bool {
    let lists = "sys.token.list sys.device.list fs.list fs.find fs.search proc.list proc.pending ledger.list ledger.search \
        sys.link.list sys.config.list repo.list pkg.list";
    lists.split_whitespace().any(|list| list == call)
}
