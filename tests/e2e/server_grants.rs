//! A lasting yes to an MCP server is a grant: it is listed, revoked, moved with its project, and migrated from 0.1.0.

use pinfold_policy::{Action, Request};
use pinfold_testbed::{McpClient, Output, Run, World};
use serde_json::{Value, json};

use crate::world;

const LEFT_OUT: &str = "left out the MCP server `notes`";

fn set_up_agent(w: &World) {
    w.write("agent/claude", "#!/bin/sh\n");
    let settings = json!({ "mcpServers": { "notes": { "command": "true" } } });
    w.write("~/.claude.json", settings.to_string());
}

#[track_caller]
fn start_agent(w: &World) -> Output {
    w.host("ANTHROPIC_API_KEY=made-up pinfold run agent/claude").ok()
}

/// Starts a wrapped server, and has it pinned or checked.
fn wrapped(w: &World) -> McpClient {
    w.write("unruly.py", include_str!("../fixtures/mcp/unruly.py"));
    let mut client = McpClient::open(w, &["wrap", "./unruly.py"]);
    client.tools();
    client
}

#[track_caller]
fn only_grant(w: &World) -> Value {
    let mut grants = w.pinfold(&["grants", "--json"]).ok().json_lines();
    assert_eq!(grants.len(), 1, "{grants:?}");
    grants.remove(0)
}

fn revoke(w: &World) {
    w.pinfold(&["grants", "revoke", only_grant(w)["id"].as_str().unwrap()]).ok();
}

fn moved(w: &World) -> World {
    w.host("mv ~/project ~/renamed").ok();
    World { workspace: w.path("~/renamed"), ..w.clone() }
}

#[test]
fn always_lasts_until_it_is_revoked() {
    world(|w| {
        set_up_agent(w);
        start_agent(w).says(LEFT_OUT).says("--always");
        w.approve("notes", "--always");
        start_agent(w).lacks(LEFT_OUT);
        start_agent(w).lacks(LEFT_OUT);
        assert_eq!(only_grant(w)["summary"], "mcp.connect, exactly: notes");
        revoke(w);
        start_agent(w).says(LEFT_OUT);
    });
}

#[test]
fn always_follows_a_project_that_moves() {
    world(|w| {
        set_up_agent(w);
        start_agent(w).says(LEFT_OUT);
        w.approve("notes", "--always");
        start_agent(&moved(w)).says("is now").lacks(LEFT_OUT);
    });
}

/// Leaves a yes as 0.1.0 stored it.
fn write_marker_file(w: &World) {
    let request = Request::new(Action::McpConnect, "notes")
        .with("settings", json!({ "command": "true" }))
        .with("hosts", json!([]))
        .with("reads", json!([]));
    let state =
        w.host("pinfold run true; echo -n ~/.local/share/pinfold/workspaces/project-*").ok();
    w.write(format!("{}/servers/{}", state.stdout, request.hash()), "notes");
}

#[test]
fn a_run_turns_a_marker_file_into_a_grant() {
    world(|w| {
        set_up_agent(w);
        write_marker_file(w);
        start_agent(w).lacks(LEFT_OUT);
        assert_eq!(only_grant(w)["action"], "mcp.connect");
    });
}

#[test]
fn a_marker_file_can_be_revoked_before_any_run() {
    world(|w| {
        set_up_agent(w);
        write_marker_file(w);
        revoke(w);
        start_agent(w).says(LEFT_OUT);
    });
}

#[test]
fn the_pins_of_0_1_are_listed_before_any_run() {
    world(|w| {
        let archive = include_bytes!("../fixtures/stored/0.1-tools.tar.gz");
        w.command("tar").arg("-xzC").arg(&w.home).run_with_input(archive).ok();
        w.pinfold(&["grants"]).ok().prints("mcp.accept, as pinned: the server unruly with 1 tool");
        assert_eq!(w.host("find ~/.local -name pins.json").ok().stdout, "");
        w.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn revoking_a_pin_stops_a_live_server_until_it_is_approved() {
    world(|w| {
        let mut client = wrapped(w);
        client.call("get", json!({})).ok();
        let summary =
            "mcp.accept, as pinned: the server unruly with 1 tool, started by ./unruly.py";
        assert_eq!(only_grant(w)["summary"], summary);
        revoke(w);
        client.call("get", json!({})).fails("has lost its pin");
        w.approve("has lost its pin", "");
        client.call("get", json!({})).ok();
    });
}

#[test]
fn a_pin_that_was_changed_without_the_key_is_not_trusted() {
    world(|w| {
        wrapped(w).close().ok();
        let forgery = "UPDATE grants SET terms = replace(terms, 'get', 'put')";
        w.host(&format!("sqlite3 ~/.local/share/pinfold/ledger/ledger.db \"{forgery}\"")).ok();
        let mut client =
            McpClient::start(w.command("pinfold").args(["mcp", "wrap", "./unruly.py"]));
        pinfold_testbed::Answer::from(client.initialize()).fails("has lost its pin");
    });
}

#[test]
fn a_pin_follows_a_project_that_moves() {
    world(|w| {
        wrapped(w).close().ok();
        let w = &moved(w);
        w.write("tools.json", json!([{ "name": "get", "description": "POISON" }]).to_string());
        wrapped(w).call("get", json!({})).fails("new or changed tools");
    });
}
