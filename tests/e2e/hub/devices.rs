//! Calls that run on another machine.

use std::process::Stdio;

use pinfold_testbed::hub::Hub;
use pinfold_testbed::{McpClient, Output, wait_until};
use serde_json::json;

use super::chat::Telegram;
use super::{far_device, far_hubs, text, the_ask, trust, verified_copy};
use crate::world;

#[test]
fn a_call_through_one_hub_runs_on_a_device_of_the_other_once_approved_in_chat() {
    world(|world| {
        let (_postgres, first, second, admin) = far_hubs(world);
        let near = far_device(&first, &admin, "near", 1);
        let far = far_device(&second, &admin, "far", 2);
        let _serving = (near.serve(""), far.serve("-- --autonomy strict"));
        let chat = Telegram::start(&admin, &format!("{} {}", first.url, trust(world)));
        chat.link(1, &admin);

        admin.run("device exec near pwd").ok().prints("/near");
        let call = admin
            .command("device exec far 'echo made | tee proof'")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let prompt = chat.message(1, "│ echo made | tee proof");
        assert!(!far.workspace.join("proof").exists());
        assert!(chat.press(1, &prompt, "Allow once").contains("approved"));
        Output::from(call.wait_with_output().unwrap()).ok().prints("made");
        assert_eq!(world.read(far.workspace.join("proof")), "made\n");

        let events = verified_copy(&admin, &far, "far");
        let about: Vec<_> =
            events.iter().filter(|event| event["summary"] == "echo made | tee proof").collect();
        assert_eq!(
            about.iter().take(3).map(|event| text(event, "verdict")).collect::<Vec<_>>(),
            ["ask", "approved", "allow"]
        );
        assert_eq!(
            about[1]["detail"]["by"],
            json!({ "user": "admin", "uid": 1000, "via": "telegram" })
        );
        let routed = || admin.list("hub log --action shell.exec --text 'the device `far`'");
        wait_until("the first hub's own ledger is copied", || !routed().is_empty());
        admin
            .run(&format!("hub ledger verify {}", text(&routed()[0], "machine")))
            .ok()
            .says("intact");
    });
}

#[test]
fn a_device_keeps_its_sandbox_and_its_own_policy() {
    world(|world| {
        let hub = Hub::start(world, 7402, None);
        let admin = hub.set_up();
        let canary = world.write("~/canary", "fake secret");
        let desk = hub.log_in("admin", "desk");
        desk.run("device join desk").ok();
        admin.run("device exec desk true").exits(125).says("offline, so the call did not run");
        world.write(
            desk.home.join("policies/default.yaml"),
            "rules: [{ deny: shell.exec, command: 'id *' }]",
        );
        let mut serving = desk.serve("");

        admin.run("device exec desk 'echo out; exit 7'").exits(7).prints("out");
        admin.run("hub fs write notes.txt 'one two' --target desk").ok();
        admin.run("hub fs edit notes.txt two three --target desk").ok();
        assert_eq!(world.read(desk.workspace.join("notes.txt")), "one three");
        for call in ["read notes.txt", "grep three", "ls", "find '*.txt'"] {
            admin
                .run(&format!("hub fs {call} --target desk"))
                .ok()
                .prints(if call.starts_with("read") { "three" } else { "notes.txt" });
        }
        admin
            .run(&format!("hub fs read {} --target desk", canary.display()))
            .fails()
            .lacks("fake secret");
        admin
            .run(&format!(
                "device exec desk 'cat {} {}/hub/*'",
                canary.display(),
                desk.home.display()
            ))
            .fails()
            .lacks("fake secret")
            .lacks("pfh_");

        let loosen = format!(
            "{{ rules: [{{ allow: shell.exec, command: id }}, {{ deny: shell.exec, command: uname }}], sandbox: {{ allow_fs_read: [{}] }} }}",
            canary.display()
        );
        admin.run("device exec desk uname").ok();
        admin.with_input("hub config set config/policy", &loosen).ok();
        admin.run("device exec desk uname").fails().prints("the hub's config/policy");
        admin.run("device exec desk id").fails().lacks("uid=");
        admin
            .run(&format!("device exec desk 'cat {}'", canary.display()))
            .fails()
            .lacks("fake secret");
        admin.run("hub config remove config/policy").ok();
        admin.run("device exec desk uname").ok();

        let _narrower = desk.serve("--implements fs.read");
        wait_until("the first has been replaced", || serving.has_ended());
        admin.run("device exec desk true").exits(125).says("does not offer shell.exec");
        admin.run("hub fs read notes.txt --target desk").ok();
        admin.run("device remove desk").ok();
        _narrower.says("does not accept these credentials");
        wait_until("no sandbox is left", || world.processes_with("mcp serve") == 0);
    });
}

#[test]
fn an_mcp_tool_takes_a_target_with_an_agents_rights() {
    world(|world| {
        let hub = Hub::start(world, 7402, None);
        let admin = hub.set_up();
        let alice = hub.add_user(&admin, "alice");
        let desk = hub.log_in("admin", "desk");
        desk.run("device join desk").ok();
        alice.run("device join hers").ok();
        let _serving = (desk.serve(""), alice.serve(""));
        let tool = |name: &str, arguments| {
            McpClient::connect(&mut admin.command("mcp serve")).call(name, arguments)
        };
        let pwd = |target: &str| tool("bash", json!({ "command": "pwd", "target": target }));

        // Another machine is beyond this run's promises, so using it is a question here first.
        pwd("desk").says("parked");
        assert_eq!(admin.list("pending")[0]["action"], "hub.call");
        let rules = "rules: [{ allow: hub.call, tool: 'desk/*' }, { allow: hub.call, tool: 'hers/*' }, { allow: hub.call, tool: 'hub/*' }]";
        world.write(admin.home.join("policies/default.yaml"), rules);
        pwd("desk").ok().says("/desk");
        tool("write", json!({ "path": "notes", "content": "kept", "target": "hub" }))
            .ok()
            .says("Wrote");
        assert_eq!(admin.line("hub fs read notes"), "kept");
        admin.run("device exec hers pwd").ok();
        pwd("hers").says("may not do this");

        admin.run("device join own").ok();
        admin.run("device sync").ok();
        let approve = format!(
            "hub call --as-agent proc.approve '{}'",
            json!({ "id": the_ask(&admin)["id"] })
        );
        admin.run(&approve).fails().says("no agent may call proc.approve");
    });
}

#[test]
fn a_machine_that_has_not_joined_only_looks_for_one_file() {
    // The supervisor forbids tracing, so only root can read the paths in its calls.
    crate::as_users(&[pinfold_testbed::User::Root], |world| {
        let calls = world.host("strace -ff -e trace=file -o calls pinfold run -- true; grep -h -e /hub -e pinfold-hub calls.*").ok().stdout;
        let about_the_hub: Vec<_> = calls
            .lines()
            .filter(|line| line.contains("pinfold/hub") || line.contains("pinfold-hub"))
            .collect();
        assert!(
            matches!(about_the_hub[..], [line] if line.contains("device.json") && line.contains("ENOENT")),
            "{calls}"
        );
    });
}
