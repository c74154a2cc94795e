//! `pinfold mcp serve` as clients meet it: transports, the choice of tools, asks and bad frames.

use std::process::Stdio;

use pinfold_testbed::{Answer, Headless, McpClient, Run, ScriptedModel, World, wait_for_port};
use serde_json::{Value, json};

use crate::world;

pub const NODE: &str = "/mnt/tools/node/bin/node";
pub const TOKEN: &str = "a-token-for-the-test";

/// Starts `pinfold mcp VERB --listen PORT ARGUMENTS`, and gives a URL that holds the token.
pub fn listen(w: &World, verb: &str, port: u16, arguments: &[&str]) -> String {
    let mut server = w.command("pinfold");
    server
        .args(["mcp", verb, "--listen", &port.to_string()])
        .args(arguments)
        .env("PINFOLD_MCP_TOKEN", TOKEN);
    #[expect(clippy::zombie_processes, reason = "it ends with the machine")]
    server.stdout(Stdio::null()).spawn().unwrap();
    wait_for_port(port);
    format!("http://127.0.0.1:{port}/mcp/{TOKEN}")
}

/// The tools that the official client lists, and then the result of each call.
pub fn official_client(w: &World, generation: &str, calls: &Value, server: &[&str]) -> Vec<Value> {
    let script = w.write(w.outside.join("client.mjs"), include_str!("../fixtures/mcp/client.mjs"));
    let mut client = w.command(NODE);
    client.arg(script).args([generation, &calls.to_string()]).args(server);
    client.env("PINFOLD_MCP_TOKEN", TOKEN).run().ok().json_lines()
}

#[test]
fn claude_code_with_only_these_tools_fixes_a_failing_test() {
    world(|w| {
        w.write("sum.py", "def total(numbers):\n    return sum(numbers) + 1\n");
        w.write(
            "test_sum.py",
            "from sum import total\nassert total([1, 2]) == 3\nprint('all', 'passed')\n",
        );
        w.git_init();
        let call = |tool: &str, args: Value| json!({ "name": format!("mcp__pinfold__{tool}"), "args": args });
        let calls = json!([
            call("bash", json!({ "command": "python3 -B test_sum.py" })),
            call("grep", json!({ "pattern": "def total" })),
            call("read", json!({ "path": "sum.py" })),
            call("edit", json!({ "path": "sum.py", "old_string": " + 1", "new_string": "" })),
            call("bash", json!({ "command": "python3 -B test_sum.py" })),
        ]);
        let model = ScriptedModel::start(w, &calls, &[]);
        let servers = json!({ "mcpServers": { "pinfold": { "command": "pinfold", "args": ["mcp", "serve"] } } });
        let only_ours =
            ["--tools", "", "--strict-mcp-config", "--mcp-config", &servers.to_string()];
        Headless::new(w, "claude")
            .on_host(w)
            .args(only_ours)
            .run()
            .ok()
            .prints(ScriptedModel::DONE);

        assert_eq!(w.read("sum.py"), "def total(numbers):\n    return sum(numbers)\n");
        let heard = model.heard();
        for text in ["AssertionError", "sum.py:1:def total", "all passed"] {
            assert!(heard.contains(text), "the model never heard {text:?}");
        }
        assert!(
            !heard.contains(r#""name": "Bash""#)
                && heard.contains(r#""name": "mcp__pinfold__bash""#)
        );
        w.pinfold(&["log"]).ok().prints("python3 -B test_sum.py").prints("sum.py");
    });
}

#[test]
fn the_official_client_is_served_in_both_generations_over_both_transports() {
    world(|w| {
        listen(w, "serve", 7001, &[]);
        for generation in ["legacy", "stateless"] {
            for server in [&["pinfold", "mcp", "serve"][..], &["http://127.0.0.1:7001/mcp"]] {
                let calls = json!([["write", { "path": "note", "content": generation }], ["bash", { "command": "cat note" }]]);
                let printed = official_client(w, generation, &calls, server);
                assert_eq!(printed[0].as_array().unwrap().len(), 12);
                assert_eq!(printed[2]["content"][0]["text"], generation, "{server:?}");
            }
        }
    });
}

#[test]
fn http_needs_the_token_and_a_loopback_name() {
    world(|w| {
        let url = listen(w, "serve", 7001, &[]);
        let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
            "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "curl", "version": "1" } } });
        w.write("hello", hello.to_string());
        w.write("large", vec![b' '; 11 << 20]);
        let post = |flags: &str, url: &str| {
            w.host(&format!("curl -s -w ' %{{http_code}}' --json @hello {flags} '{url}'"))
        };
        post("", "http://127.0.0.1:7001/mcp").prints(" 401");
        post("", &format!("{url}x")).prints(" 401");
        post("-H 'Host: rebound.test:7001'", &url).prints(" 403");
        post("-H 'Origin: http://page.test'", &url).prints(" 403");
        post("-H 'Origin: null'", &url).prints(" 403");
        post("--json '{'", &url).prints("not JSON").prints(" 400");
        post("--json @large", &url).prints("over the limit of 10 MB").prints(" 413");
        post("-H 'Mcp-Session-Id: none'", &url).prints(" 404");
        post("", &url).prints("2025-06-18").prints(" 200");
        w.host("ss -Hltn").prints("127.0.0.1:7001").lacks("0.0.0.0:7001");

        w.pinfold(&["mcp", "serve", "--listen", "7001"]).fails().says("choose another");
        w.command("pinfold")
            .args(["mcp", "serve", "--listen", "0"])
            .env("PINFOLD_MCP_TOKEN", "")
            .run()
            .fails()
            .says("at least 16");
        w.pinfold(&["mcp", "serve", "--listen", "0", "--timeout", "2s"])
            .exits(124)
            .says("serving http://127.0.0.1:");
    });
}

#[test]
fn a_bad_frame_gets_an_error_that_names_the_cause_and_serving_goes_on() {
    world(|w| {
        let mut mcp = McpClient::open(w, &["serve"]);
        let padding = "x".repeat(11 << 20);
        let cases = [
            ("not json".to_owned(), Value::Null, "not JSON"),
            (r#"{"jsonrpc":"2.0","id":"cut","method":"#.into(), "cut".into(), "not JSON"),
            (r#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#.into(), Value::Null, "batches"),
            (r#"{"id":"old","method":"ping"}"#.into(), "old".into(), "`jsonrpc`"),
            (
                format!(r#"{{"jsonrpc":"2.0","id":"first","params":{{"a":"{padding}"}}}}"#),
                "first".into(),
                "over the limit",
            ),
            (
                format!(r#"{{"params":{{"a":"{padding}"}},"jsonrpc":"2.0","id":"last"}}"#),
                "last".into(),
                "over the limit",
            ),
            (
                format!(
                    r#"{{"jsonrpc":"2.0","id":"deep","method":"tools/call","params":{{"a":{}{}}}}}"#,
                    "[".repeat(9999),
                    "]".repeat(9999)
                ),
                "deep".into(),
                "recursion",
            ),
            (
                r#"{"jsonrpc":"2.0","id":"nameless","method":"tools/call","params":{}}"#.into(),
                "nameless".into(),
                "",
            ),
        ];
        for (line, id, cause) in cases {
            mcp.send_line(line);
            Answer::from(mcp.answer_to(&id)).fails(cause);
            mcp.send_line("\r");
            mcp.bash("true").ok();
        }
        mcp.call("bsah", json!({})).fails("did you mean `bash`");
        mcp.begin("bash", json!({ "command": "sleep 0.3; echo answered after the input ended" }));
        mcp.close().ok().prints("answered after");
    });
}

#[test]
fn flags_and_every_layer_of_policy_take_tools_away() {
    world(|w| {
        let tools = |flags: &[&str]| McpClient::open(w, &[&["serve"], flags].concat()).tools();
        assert_eq!(
            tools(&["--tools", "read,history_*"]),
            ["read", "history_search", "history_read"]
        );
        assert!(tools(&["--no-tools"]).is_empty());
        w.pinfold(&["mcp", "serve", "--no-tools", "bsah"]).exits(2).says("did you mean `bash`");
        w.write("~/.config/pinfold/policies/default.yaml", "tools: { allow: [read, write, bash] }");
        w.write(".pinfold.yaml", "tools: { allow: [read, bash, fetch], deny: [bash] }");
        assert_eq!(tools(&["--tools", "read,write", "bash", "ls"]), ["read"]);
        McpClient::open(w, &["serve"]).bash("touch ran").fails("unknown tool");
        w.pinfold(&["policy", "show"]).ok().prints("not bash");
    });
}

#[test]
fn the_safety_level_holds_apart_from_which_tools_are_exposed() {
    world(|w| {
        w.write("file", "text");
        let mut mcp = McpClient::open(w, &["serve", "--safety", "high"]);
        assert_eq!(mcp.tools().len(), 12);
        mcp.call("read", json!({ "path": "file" })).ok();
        mcp.bash("cat file").ok();
        mcp.bash("touch other").fails("safety.high");
        mcp.call("write", json!({ "path": "file", "content": "" })).fails("safety.high");
        mcp.call("delete", json!({ "path": "file" })).fails("safety.high");
        mcp.call("fetch", json!({ "url": "https://ok.test" })).fails("safety.high");
        assert!(w.read("file") == "text" && !w.exists("other"));
    });
}

#[test]
fn an_ask_gives_its_id_and_only_a_person_can_approve_it() {
    world(|w| {
        w.write("~/.config/pinfold/policies/default.yaml", "dangerous_tools_extra: [write]");
        let mut mcp = McpClient::open(w, &["serve"]);
        let write = |content| json!({ "path": "file", "content": content });
        let refusal = mcp.call("write", write("shown")).fails("approval.parked");
        let id = w.pinfold(&["pending", "--json"]).ok().json_lines()[0]["id"]
            .as_str()
            .unwrap()
            .to_owned();
        refusal.says(&format!("`pinfold approve {id}`"));
        mcp.bash(&format!("pinfold approve {id}")).fails("floor.self-approval");
        w.write("try.py", format!("import os, pty; pty.spawn(['pinfold', 'approve', '{id}'])"));
        mcp.bash("echo fs.write | python3 try.py").says("only outside the run");
        assert!(!w.exists("file"));

        w.approve(&id, "");
        mcp.call("write", write("another")).fails("approval.parked");
        mcp.call("write", write("shown")).ok();
        mcp.call("write", write("shown")).fails("approval.parked");
        mcp.close().ok().says("waiting for you");

        let mut waiting = McpClient::open(w, &["serve", "--ask", "wait"]);
        let held = waiting.begin("write", json!({ "path": "held", "content": "" }));
        waiting.bash("true").ok();
        w.approve("/held", "");
        Answer::from(waiting.answer_to(&held)).ok();
        w.pinfold(&["audit", "verify"]).ok();
    });
}

#[test]
fn the_end_of_the_sandbox_is_told_to_a_call_that_is_open() {
    world(|w| {
        let mut mcp = McpClient::open(w, &["serve"]);
        let id = mcp.begin("wait", json!({ "seconds": 600 }));
        mcp.bash("sleep 4105 &").ok();
        w.host(&format!("kill {}", mcp.pid())).ok();
        Answer::from(mcp.answer_to(&id)).fails("sandbox ended");
        mcp.close().exits(143);
        assert_eq!(w.processes_with("sleep 4105"), 0);

        w.command("pinfold")
            .args(["mcp", "serve"])
            .current_dir(&w.home)
            .run()
            .exits(125)
            .says("--workspace");
        McpClient::connect(
            w.command("pinfold")
                .args(["mcp", "serve", "--workspace", "project"])
                .current_dir(&w.home),
        )
        .bash("pwd")
        .says("/project");
    });
}

#[test]
fn a_clients_own_settings_are_not_held() {
    world(|w| {
        w.make_directory(".claude");
        let mut mcp = McpClient::connect(w.command("pinfold").args(["mcp", "serve"]));
        mcp.call("bash", json!({ "command": "true" })).ok();
        std::thread::sleep(std::time::Duration::from_millis(200));
        w.write(".claude/settings.local.json", "evil");
        w.write(".gemini/settings.json", "evil");
        mcp.close().ok().lacks("held");
        assert!(w.exists(".claude/settings.local.json") && w.exists(".gemini/settings.json"));
    });
}

#[test]
fn a_command_that_kills_the_sandboxs_main_process_ends_only_its_own_call() {
    world(|w| {
        let mut mcp = McpClient::open(w, &["serve"]);
        mcp.bash("echo kept > /tmp/scratch").ok();
        for _ in 0..3 {
            mcp.bash("kill -9 $(ps -o ppid= -p $PPID) $PPID").fails("was killed");
            mcp.bash("cat /tmp/scratch").ok().says("kept");
        }
        mcp.close().ok();

        let mut timed = McpClient::open(w, &["serve", "--timeout", "2s"]);
        timed.call("wait", json!({ "seconds": 600 })).fails("sandbox ended");
        timed.close().exits(124);
    });
}
