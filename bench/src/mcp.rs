//! Tool calls over MCP, as a client on pipes sees them.

use std::time::Duration;

use pinfold_testbed::{McpClient, TOOLS, World};
use serde_json::{Value, json};

use crate::fixtures::{bubblewrap, source_tree};
use crate::measure::{Target, compare, medians, report, time, time_of};

pub fn call(client: &mut McpClient, tool: &str, arguments: &Value) -> Duration {
    time_of(|| client.call(tool, arguments.clone()).ok())
}

pub fn calls(w: &World) {
    let file =
        json!({ "path": w.write("file.rs", "let value = call(argument, other);\n".repeat(120)) });
    let mut ours = McpClient::open(w, &["serve"]);
    let command = json!({ "command": "true" });
    let [bash, launch] =
        medians(500, [&mut || call(&mut ours, "bash", &command), &mut || time(&mut bubblewrap(w))]);
    compare("MCP `bash` call of `true`", bash, "a bubblewrap launch", launch, 0.5);

    let node = format!("{TOOLS}/node/bin/node");
    let script = format!("{TOOLS}/bin/mcp-server-filesystem");
    let server = [&*node, &script, "."];
    let mut theirs = McpClient::connect(w.command(server[0]).args(&server[1..]));
    let [read, reference] = medians(
        3000,
        [&mut || call(&mut ours, "read", &file), &mut || {
            call(&mut theirs, "read_text_file", &file)
        }],
    );
    let detail = format!("{read:.2?} against {reference:.2?} for server-filesystem");
    report(
        "MCP `read` of 4 kB, speed",
        reference.div_duration_f64(read),
        "×",
        Target::AtLeast(2.0),
        &detail,
    );

    let mut wrapped = McpClient::open(w, &[&["wrap", "--read", TOOLS, "--"][..], &server].concat());
    let mut direct = McpClient::connect(w.command(server[0]).args(&server[1..]));
    let [through, beside] = medians(
        3000,
        [&mut || call(&mut wrapped, "read_text_file", &file), &mut || {
            call(&mut direct, "read_text_file", &file)
        }],
    );
    let added = through.saturating_sub(beside).as_secs_f64() * 1000.0;
    let detail =
        format!("{through:.2?} against {beside:.2?} for server-filesystem alone, reading 4 kB");
    report("MCP gateway, added to a call", added, " ms", Target::AtMost(0.3), &detail);
}

pub fn search(w: &World) {
    source_tree(w, 20_000, 2_000);
    w.git_init();
    let mut ours = McpClient::open(w, &["serve"]);
    let pattern = r"v0000[0-9a-f]+0 = call\(0+\)";
    let arguments = json!({ "pattern": pattern });
    let mut ripgrep = w.command("rg");
    ripgrep.args(["--line-number", pattern, "."]);
    let found = ours.call("grep", arguments.clone()).ok().text.lines().count();
    assert_eq!(found, String::from_utf8_lossy(&ripgrep.output().unwrap().stdout).lines().count());
    let [grep, reference] =
        medians(21, [&mut || call(&mut ours, "grep", &arguments), &mut || time(&mut ripgrep)]);
    compare("MCP `grep`, 20,000 files", grep, "ripgrep", reference, 1.2);
}
