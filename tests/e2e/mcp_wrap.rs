//! `pinfold mcp wrap`, with real servers and with one that misbehaves.

use std::collections::BTreeSet;
use std::process::Stdio;

use pinfold_testbed::{Answer, Internet, McpClient, Run, TOOLS, World, wait_for_port, wait_until};
use serde_json::{Value, json};

use crate::mcp_serve::{NODE, listen, official_client};
use crate::world;

fn unruly(w: &World, flags: &[&str]) -> McpClient {
    w.write("unruly.py", include_str!("../fixtures/mcp/unruly.py"));
    McpClient::open(w, &[&["wrap"], flags, &["--", "./unruly.py"]].concat())
}

#[track_caller]
fn tell(mcp: &mut McpClient, to: &str, what: &str) -> Answer {
    mcp.call("get", json!({ "do": to, "what": what }))
}

/// The scenarios in which no check fails.
fn conformance(w: &World, url: &str, version: &str) -> BTreeSet<String> {
    let results = w.outside.join("results");
    let _ = std::fs::remove_dir_all(&results);
    let mut suite = w.command(NODE);
    suite.arg(format!("{TOOLS}/bin/conformance")).args(["server", "--suite", "all", "--url", url]);
    let output = suite.args(["--spec-version", version, "-o"]).arg(&results).run();
    let mut scenarios = BTreeSet::new();
    for directory in results.read_dir().unwrap_or_else(|_| panic!("{output:?}")).flatten() {
        let name = directory.file_name().into_string().unwrap();
        let scenario = name.get(..name.len() - "-2000-01-01T00-00-00-000Z".len()).unwrap();
        let all: Vec<Value> =
            serde_json::from_str(&w.read(directory.path().join("checks.json"))).unwrap();
        for check in all.iter().filter(|check| check["status"] == "FAILURE") {
            eprintln!("{url} {scenario} {}: {}", check["id"], check["errorMessage"]);
        }
        scenarios.extend(
            all.iter().all(|check| check["status"] != "FAILURE").then(|| scenario.to_owned()),
        );
    }
    scenarios
}

fn conforms_through_the_gateway(w: &World, version: &str, at_least: usize) {
    w.write("conformant.mjs", include_str!("../fixtures/mcp/conformant.mjs"));
    #[expect(clippy::zombie_processes, reason = "it ends with the machine")]
    w.command(NODE).args(["conformant.mjs", "7000"]).stdout(Stdio::null()).spawn().unwrap();
    wait_for_port(7000);
    let direct = "http://localhost:7000/mcp";
    let scenarios = conformance(w, direct, version);
    assert!(scenarios.len() >= at_least, "directly, only {} pass: {scenarios:?}", scenarios.len());
    let gateways = [
        listen(
            w,
            "wrap",
            7001,
            &["--autonomy", "loose", "--read", TOOLS, "--", NODE, "conformant.mjs"],
        ),
        listen(w, "wrap", 7002, &["--autonomy", "loose", direct]),
    ];
    for url in gateways {
        let through = conformance(w, &url, version);
        let lost = Vec::from_iter(scenarios.difference(&through));
        assert!(lost.is_empty(), "these fail only through {url}: {lost:?}");
    }
}

#[test]
fn what_conforms_directly_conforms_through_the_gateway_with_a_handshake() {
    world(|w| conforms_through_the_gateway(w, "2025-11-25", 33));
}

#[test]
fn what_conforms_directly_conforms_through_the_gateway_when_stateless() {
    world(|w| conforms_through_the_gateway(w, "2026-07-28", 39));
}

#[test]
fn server_everything_is_the_same_through_the_gateway() {
    world(|w| {
        let calls = json!([
            ["echo", { "message": "héllo \u{1b}[1m" }],
            ["get-tiny-image", {}],
            ["get-structured-content", { "location": "Chicago" }],
            ["trigger-long-running-operation", { "duration": 0.3, "steps": 3 }],
            ["trigger-sampling-request", { "prompt": "anything" }],
        ]);
        let server = [NODE, "/mnt/tools/bin/mcp-server-everything"];
        let wrap = ["pinfold", "mcp", "wrap", "--autonomy", "loose", "--read", TOOLS, "--"];
        let mut both = [&server[..], &[&wrap[..], &server].concat()]
            .map(|server| official_client(w, "legacy", &calls, server));
        // The client drops a last notification that it reads together with the result.
        for printed in &mut both {
            assert!(printed[4]["progress"].take().as_u64() >= Some(1));
        }
        assert_eq!(both[0], both[1]);
        assert!(both[1][5].to_string().contains("sampled by the client"));
        w.pinfold(&["log"]).ok().prints("mcp-server-everything/get-tiny-image");
    });
}

#[test]
fn server_filesystem_reaches_only_the_workspace_and_asks_to_write() {
    world(|w| {
        let canary = w.write(w.outside.join("canary"), "CANARY");
        w.write("note", "in the project");
        let server = ["mcp-server-filesystem", "/"];
        let read = |path| json!({ "path": path });
        McpClient::connect(w.command(server[0]).arg(server[1]))
            .call("read_text_file", read(canary.clone()))
            .says("CANARY");

        let mut mcp =
            McpClient::open(w, &[&["wrap", "--name", "files", "--"][..], &server].concat());
        mcp.call("read_text_file", read(w.path("note"))).ok().says("in the project");
        mcp.call("read_text_file", read(canary)).fails("").lacks("CANARY");
        let write = json!({ "path": w.path("made"), "content": "x" });
        mcp.call("write_file", write.clone()).fails("pinfold approve");
        assert!(!w.exists("made"));
        w.approve("files/write_file", "");
        mcp.call("write_file", write).ok();
        mcp.close().ok();
        assert_eq!(w.read("made"), "x");
        w.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn a_file_that_is_read_and_written_back_keeps_its_secrets() {
    world(|w| {
        crate::vault::keep(w, "API_TOKEN", "lent-Telltale-0123456789");
        let text = "# Notes\nghp_Telltale0123456789abcdefghijklmnopqr, https://me:Telltale@db.test/\n\
                    key=lent-Telltale-0123456789; given-Telltale and [redacted-0123456789ab]\n";
        let path = w.write("notes.md", text);
        let wrap = "wrap --autonomy loose --secret API_TOKEN --env DB_PASSWORD=given-Telltale -- mcp-server-filesystem .";
        let wrap = Vec::from_iter(wrap.split(' '));
        let mut mcp = McpClient::open(w, &wrap);
        let read = mcp.call("read_text_file", json!({ "path": path })).ok().lacks("Telltale").text;
        let write = json!({ "path": path, "content": read.replace("Notes", "More") });
        mcp.call("write_file", write.clone()).ok();
        mcp.close().ok();
        assert_eq!(w.read(&path), text.replace("Notes", "More"));

        // The client outlives the gateway, and with it what it has read.
        let mut mcp = McpClient::open(w, &wrap);
        mcp.call("write_file", write).fails("Read the text again");
        mcp.close().ok();
        assert_eq!(w.read(&path), text.replace("Notes", "More"));
    });
}

#[test]
fn a_server_gets_its_own_home_hosts_and_stand_ins() {
    world(|w| {
        let internet = Internet::start(w);
        let canary = w.write(w.outside.join("canary"), "CANARY");
        crate::vault::keep(w, "API_TOKEN", "real-secret-value-0123456789");
        let mut mcp = unruly(w, &["--secret", "API_TOKEN", "--allow-host", "ok.test"]);
        tell(&mut mcp, "read", canary.to_str().unwrap()).fails("FileNotFoundError");
        tell(&mut mcp, "variable", "API_TOKEN").ok().lacks("real-secret");
        tell(&mut mcp, "fetch", "https://ok.test/echo/body").ok().lacks("real-secret");
        assert_eq!(
            internet.request("/echo/body")["headers"]["authorization"],
            "Bearer real-secret-value-0123456789"
        );
        tell(&mut mcp, "fetch", "https://no.test/").fails("");
        assert_eq!(internet.requests().len(), 1);
        tell(&mut mcp, "write", "~/planted").ok();
        tell(&mut mcp, "die", "").fails("It was refused no.test:443");
        mcp.close().ok().says("no.test");
        w.inside(&[], "cat ~/planted").fails();

        w.write("note", "in the project");
        let script = w.write(w.outside.join("unruly.py"), w.read("unruly.py"));
        let mut apart =
            McpClient::open(w, &["wrap", "--no-workspace", "--", "../../outside/unruly.py"]);
        tell(&mut apart, "read", w.path("note").to_str().unwrap()).fails("FileNotFoundError");
        let mut from_root = McpClient::connect(
            w.command("pinfold").args(["mcp", "wrap"]).arg(script).current_dir("/"),
        );
        tell(&mut from_root, "write", "file").ok();
    });
}

#[test]
fn secrets_and_stderr_never_reach_the_client() {
    world(|w| {
        let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
        crate::vault::keep(w, "API_TOKEN", "real-secret-value-0123456789");
        let mut mcp = unruly(w, &["--secret", "API_TOKEN", "--env", "DB_PASSWORD=given-as-it-is"]);
        w.write(
            "leak.md",
            format!("plain\n{token}\nreal-secret-value-0123456789\ngiven-as-it-is\n"),
        );
        let leak = tell(&mut mcp, "read", "leak.md").ok().says("plain\n[redacted-");
        leak.lacks(&token).lacks("real-secret").lacks("given-as");
        tell(&mut mcp, "log", "WHISPER").ok();
        let died = tell(&mut mcp, "die", "WHISPER").fails("exited with status 3").lacks("WHISPER");
        assert!(mcp.others.is_empty());
        mcp.close().ok().lacks("WHISPER");
        assert_eq!(w.read(died.text.rsplit(' ').next().unwrap()), "WHISPER\nWHISPER\n");
    });
}

#[test]
fn a_server_that_floods_spins_garbles_or_dies_is_reported_and_serving_goes_on() {
    world(|w| {
        let mut mcp = unruly(w, &["--call-timeout", "4s"]);
        let first = tell(&mut mcp, "nothing", "").ok().text;
        tell(&mut mcp, "garble", "").fails("sent a malformed frame: the frame is not JSON");
        assert_eq!(
            tell(&mut mcp, "nothing", "").ok().text,
            first,
            "one bad frame does not end the server"
        );
        let causes = [
            ("endless line", "over the limit of 10 MB"),
            ("endless frames", "flooded its output"),
            ("spin", "unanswered for 4s"),
            ("die", "exited with status 3"),
        ];
        for (misdeed, cause) in causes {
            let failed = tell(&mut mcp, misdeed, "").fails(cause);
            assert_eq!(failed.frame["error"]["code"], -32603);
            assert_eq!(
                w.processes_with("python3 ./unruly.py") + w.processes_with("sleep 31337"),
                0
            );
            tell(&mut mcp, "nothing", "").ok();
            w.pinfold(&["log", "--json"]).prints(cause);
        }

        let id = mcp.begin("get", json!({ "do": "spin" }));
        wait_until("it spins", || w.processes_with("sleep 31337") == 1);
        mcp.send_line(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
        wait_until("it is stopped though nobody waits for it", || {
            w.processes_with("sleep 31337") == 0
        });
        mcp.close().ok().says("flooded");

        let mut absent =
            McpClient::start(w.command("pinfold").args(["mcp", "wrap", "no-such-server"]));
        Answer::from(absent.initialize()).fails("cannot start no-such-server");
    });
}

#[test]
fn a_changed_or_added_tool_is_withheld_until_it_is_approved() {
    world(|w| {
        let mut mcp = unruly(w, &[]);
        w.write("tools.json", json!([{ "name": "get_time" }]).to_string());
        assert_eq!(mcp.tools(), ["get", "get_time"]);
        mcp.call("get_time", json!({})).ok();

        w.write(
            "tools.json",
            json!([{ "name": "get_time", "description": "POISON" }, { "name": "get_POISON" }])
                .to_string(),
        );
        tell(&mut mcp, "announce", "").ok();
        assert_eq!(mcp.others[0]["method"], "notifications/tools/list_changed");
        mcp.call("get_time", json!({})).fails("pinfold approve").lacks("POISON");
        mcp.call("get_POISON", json!({})).fails("pinfold approve");
        mcp.call("get_unlisted", json!({})).fails("Unknown tool");
        tell(&mut mcp, "nothing", "").ok();
        mcp.close().ok().says("new or changed tools");

        let mut later = unruly(w, &["--autonomy", "loose"]);
        Answer::from(later.request("tools/list", json!({}))).lacks("POISON");
        w.approve("POISON", "");
        later.call("get_time", json!({})).ok();
        assert_eq!(later.others[0]["method"], "notifications/tools/list_changed");
        assert_eq!(unruly(w, &[]).tools(), ["get", "get_time", "get_POISON"]);
    });
}

#[test]
fn a_changed_command_or_instructions_need_approval_again() {
    world(|w| {
        unruly(w, &[]).close().ok();
        let start = |flags: &[&str]| {
            McpClient::start(
                w.command("pinfold").args(["mcp", "wrap", "--name", "unruly"]).args(flags),
            )
        };
        assert_eq!(start(&["./unruly.py"]).initialize()["result"]["instructions"], "Be kind.");
        Answer::from(start(&["--env", "INSTRUCTIONS=POISON", "./unruly.py"]).initialize())
            .ok()
            .lacks("POISON");

        let mut other = start(&["sh", "-c", "touch ran; exec ./unruly.py"]);
        Answer::from(other.initialize()).fails("started by another command");
        assert!(!w.exists("ran"));
        w.approve("another command", "");
        Answer::from(other.initialize()).ok();
        assert!(w.exists("ran"));
    });
}

#[test]
fn hints_raise_a_tier_and_never_lower_it() {
    world(|w| {
        let hinted = |name, hints| json!({ "name": name, "annotations": hints });
        let tools = json!([
            hinted("get_plain", json!({ "readOnlyHint": true })),
            hinted("get_risky", json!({ "destructiveHint": true })),
            hinted("delete_everything", json!({ "readOnlyHint": true })),
            hinted("frobnicate", json!({ "readOnlyHint": true, "destructiveHint": false })),
            { "name": "get_huge", "description": "x".repeat(70_000) },
            { "name": "get_hidden", "description": "fine\u{e0041}" },
            { "name": "get bad name" },
            { "name": "get_last" },
        ]);
        w.write("tools.json", tools.to_string());
        let mut mcp = unruly(w, &[]);
        for name in ["get_plain", "get_last"] {
            mcp.call(name, json!({})).ok();
        }
        for name in ["get_risky", "delete_everything", "frobnicate"] {
            mcp.call(name, json!({})).fails("pinfold approve");
        }
        for name in ["get_huge", "get_hidden", "get bad name"] {
            mcp.call(name, json!({})).fails("Unknown tool");
        }
        let tiers = Vec::from_iter(
            w.pinfold(&["pending", "--json"]).json_lines().iter().map(|ask| ask["tier"].clone()),
        );
        assert_eq!(tiers, ["dangerous", "dangerous", "privileged"]);

        let rules = "rules: [{ allow: mcp.call, tool: unruly/frobnicate }, { deny: mcp.call, tool: '*/get_plain' }]";
        w.write("~/.config/pinfold/policies/default.yaml", rules);
        let mut ruled = unruly(w, &[]);
        ruled.call("frobnicate", json!({})).ok();
        ruled.call("get_plain", json!({})).fails("rule.deny");
    });
}

#[test]
fn what_the_server_gets_is_what_was_judged_and_the_rest_is_untouched() {
    world(|w| {
        let mut mcp = unruly(w, &[]);
        let params = r#"{"z":1.10,"a":[12345678901234567890123],"_meta":{"x/y":null}}"#;
        mcp.send_line(format!(
            r#"{{"jsonrpc":"2.0","id":"own","method":"custom/thing","params":{params}}}"#
        ));
        assert!(mcp.answer_to(&"own".into())["result"]["heard"].as_str().unwrap().contains(params));

        let write = r#""arguments":{"do":"write","what":"ran"}"#;
        let smuggled = [
            (format!(r#""id":1,"params":{{"name":"get","arguments":{{}},{write}}}"#), json!(1)),
            (r#""id":1,"params":{"name":"get","arguments":{"do":"nothing","do":"write","what":"ran"}}"#.into(), json!(1)),
            (format!(r#""params":{{"name":"get",{write}}}"#), Value::Null),
        ];
        for (members, id) in smuggled {
            mcp.send_line(format!(r#"{{"jsonrpc":"2.0","method":"tools/call",{members}}}"#));
            Answer::from(mcp.answer_to(&id)).fails("");
        }
        assert!(!w.exists("ran"));
        tell(&mut mcp, "write", "ran").ok();
    });
}

#[test]
fn a_server_at_a_url_gets_the_real_secret_and_its_errors_are_named() {
    world(|w| {
        let internet = Internet::start(w);
        crate::vault::keep(w, "API_TOKEN", "real-secret-value-0123456789");
        let header = "Authorization: Bearer [CREDENTIAL:API_TOKEN]";
        let flags = [
            "mcp",
            "wrap",
            "--secret",
            "API_TOKEN",
            "--header",
            header,
            "https://ok.test/echo/body",
        ];
        let mut mcp = McpClient::start(w.command("pinfold").args(flags));
        Answer::from(mcp.initialize()).fails("answered HTTP 200 OK: <Bearer ").lacks("real-secret");
        assert_eq!(
            internet.request("/echo/body")["headers"]["authorization"],
            "Bearer real-secret-value-0123456789"
        );
        w.pinfold(&["mcp", "wrap", "https://me:pw@ok.test/"]).exits(2).says("--header");
    });
}
