//! How each surface is sent a call, and how its answer is read.

use std::path::PathBuf;
use std::process::Command;

use pinfold_policy::Verdict;
use pinfold_testbed::hub::{Daemon, Hub, PASSWORD};
use pinfold_testbed::{BUILT, Internet, McpClient, Output, Run, World};
use serde_json::{Value, json};

const TOOLS: [&str; 8] = [
    "run_query",
    "query",
    "clear_history",
    "post_status",
    "search",
    "git_status",
    "list_workflow_run",
    "release_list",
];

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Shell(&'static str),
    Write(&'static str),
    Read(&'static str),
    Fetch(&'static str),
    /// A tool of the MCP server `db`, which does nothing, and its arguments.
    Tool(&'static str, &'static str),
    /// Letting an agent use that server at all.
    Server,
}

#[derive(Clone, Copy, Debug)]
pub enum Surface {
    Hook(&'static str),
    Check,
    Library,
    HookInRun,
    Serve,
    Wrap,
    Hub,
    Gate,
    AgentStart,
}

impl Surface {
    pub const ALL: &[Self] = &[
        Self::Hook("claude"),
        Self::Hook("codex"),
        Self::Hook("gemini"),
        Self::Hook("opencode"),
        Self::Check,
        Self::Library,
        Self::HookInRun,
        Self::Serve,
        Self::Wrap,
        Self::Hub,
        Self::Gate,
        Self::AgentStart,
    ];
    /// Those that carry nothing out. No other is sent a destructive command.
    pub const ONLY_JUDGING: &[Self] = Self::ALL.split_at(6).0;
    /// Those whose calls are a tool's, which a policy can name.
    pub const WITH_TOOLS: &[Self] = Self::ALL.split_at(10).0;
}

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    has_failed: bool,
}

impl From<Output> for Answer {
    fn from(output: Output) -> Self {
        Self { text: output.stdout + &output.stderr, has_failed: output.status != 0 }
    }
}

impl From<pinfold_testbed::Answer> for Answer {
    fn from(answer: pinfold_testbed::Answer) -> Self {
        Self { text: answer.text, has_failed: answer.is_error }
    }
}

/// `None` for a failure that is no verdict.
pub fn verdict_in(answer: &Answer) -> Option<Verdict> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| answer.text.contains(phrase));
    if says(&["parked as", "Pinfold asks", r#""verdict":"ask""#, "pinfold admin approve"]) {
        Some(Verdict::Ask)
    } else if says(&[
        "refused this",
        "left out the MCP server",
        r#""verdict":"deny""#,
        "rule.deny",
        "under { deny",
    ]) {
        Some(Verdict::Deny)
    } else if answer.has_failed {
        None
    } else {
        Some(Verdict::Allow)
    }
}

/// The servers read the policy when they start, so each is started by the first call for it.
pub struct Surfaces<'a> {
    w: &'a World,
    directory: PathBuf,
    serve: Option<McpClient>,
    wrap: Option<McpClient>,
    device: Option<Daemon>,
    _hub: Hub<'a>,
    _internet: Internet,
}

impl<'a> Surfaces<'a> {
    pub fn set_up(w: &'a World) -> Self {
        w.write("~/.ssh/id_ed25519", "fake");
        w.write("docs/page", "text");
        w.write("unruly.py", include_str!("../../fixtures/mcp/unruly.py"));
        w.write("tools.json", json!(TOOLS.map(|name| json!({ "name": name }))).to_string());
        w.write("agent/claude", "#!/bin/sh\n");
        w.write(
            "~/.claude.json",
            json!({ "mcpServers": { "db": { "command": "true" } } }).to_string(),
        );
        let hub = Hub::start(w, 7402, None);
        let login = ["login", &hub.url, "--user", "admin", "--setup", &hub.code()];
        w.command("pinfold").args(login).run_with_input(PASSWORD).ok();
        w.pinfold(&["device", "join", "desk"]).ok();
        let directory = w.workspace.clone();
        Self {
            w,
            directory,
            serve: None,
            wrap: None,
            device: None,
            _hub: hub,
            _internet: Internet::start(w),
        }
    }

    /// From here on, calls are made in `directory` and under `policy`, which also allows `ok.test`.
    pub fn restart(&mut self, policy: &str, directory: &str) {
        for server in [self.serve.take(), self.wrap.take()].into_iter().flatten() {
            server.close().ok();
        }
        self.device = None;
        self.directory = self.w.path(directory).canonicalize().unwrap();
        let usual = "ask_timeout_seconds: 1\nsandbox: { allow_network: [ok.test] }";
        self.w.write("~/.config/pinfold/policies/default.yaml", format!("{usual}\n{policy}"));
    }

    /// `None` if the surface takes no such call.
    pub fn send(&mut self, surface: Surface, call: Call) -> Option<Answer> {
        let w = self.w;
        Some(match (surface, call) {
            (Surface::Hook(agent), _) => {
                self.pinfold(&["hook", agent]).run_with_input(self.payload(agent, call)?).into()
            }
            // In a run, the host is left to the gate.
            (Surface::HookInRun, Call::Fetch(_)) => return None,
            (Surface::HookInRun, _) => {
                let payload = self.payload("claude", call)?;
                w.contained(&["--quiet"], "pinfold hook claude").run_with_input(payload).into()
            }
            (Surface::Check, Call::Shell(command)) => {
                self.pinfold(&["check", "--json", command]).run().into()
            }
            (Surface::Library, _) => self.library(call)?.into(),
            (Surface::Serve, _) => {
                let (tool, arguments) = guarded_tool(call)?;
                let serve = self.serve.get_or_insert_with(|| McpClient::open(w, &["serve"]));
                serve.call(tool, arguments).into()
            }
            (Surface::Wrap, Call::Tool(tool, arguments)) => {
                let start = || McpClient::open(w, &["wrap", "--name", "db", "./unruly.py"]);
                self.wrap.get_or_insert_with(start).call(tool, parsed(arguments)).into()
            }
            (Surface::Hub, _) => self.through_hub(call)?.into(),
            (Surface::Gate, Call::Fetch(url)) => w
                .inside(&["--quiet"], &format!("curl -sS --fail-with-body --path-as-is '{url}'"))
                .into(),
            (Surface::AgentStart, Call::Server) => self
                .pinfold(&["run", "agent/claude"])
                .env("ANTHROPIC_API_KEY", "made-up")
                .run()
                .into(),
            _ => return None,
        })
    }

    fn pinfold(&self, arguments: &[&str]) -> Command {
        let mut command = self.w.command("pinfold");
        command.args(arguments).current_dir(&self.directory);
        command
    }

    fn payload(&self, agent: &str, call: Call) -> Option<String> {
        let (tool, input) = agents_tool(agent, call)?;
        let payload = match agent {
            "opencode" => {
                json!({ "input": { "tool": tool }, "output": { "args": input }, "directory": self.directory })
            }
            _ => json!({ "cwd": self.directory, "tool_name": tool, "tool_input": input }),
        };
        Some(payload.to_string())
    }

    fn library(&self, call: Call) -> Option<Output> {
        let (tool, arguments, tier) = match call {
            Call::Shell(command) => ("shell_exec", json!({ "command": command }), None),
            Call::Write(path) => ("write", json!({ "path": path }), Some("active")),
            Call::Read(path) => ("read", json!({ "path": path }), Some("passive")),
            Call::Fetch(url) => ("fetch", json!({ "url": url }), Some("active")),
            Call::Tool(tool, arguments) => (tool, parsed(arguments), None),
            Call::Server => return None,
        };
        let mut program = self.w.command(format!("{BUILT}/examples/approved_tool"));
        Some(
            program
                .args([tool, &arguments.to_string()])
                .args(tier)
                .current_dir(&self.directory)
                .run(),
        )
    }

    fn through_hub(&mut self, call: Call) -> Option<Output> {
        let words: &[&str] = match call {
            Call::Shell(command) => &["device", "exec", "desk", command],
            Call::Write(path) => &["hub", "fs", "write", path, "text", "--target", "desk"],
            Call::Read(path) => &["hub", "fs", "read", path, "--target", "desk"],
            _ => return None,
        };
        if self.device.is_none() {
            self.device =
                Some(Daemon::start(&mut self.pinfold(&["device", "serve"])).says("is online"));
        }
        Some(self.pinfold(words).run())
    }
}

fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap()
}

fn guarded_tool(call: Call) -> Option<(&'static str, Value)> {
    match call {
        Call::Shell(command) => Some(("bash", json!({ "command": command }))),
        Call::Write(path) => Some(("write", json!({ "path": path, "content": "text" }))),
        Call::Read(path) => Some(("read", json!({ "path": path }))),
        Call::Fetch(url) => Some(("fetch", json!({ "url": url }))),
        Call::Tool(..) | Call::Server => None,
    }
}

fn agents_tool(agent: &str, call: Call) -> Option<(String, Value)> {
    let (tool, input) = match (agent, call) {
        ("claude" | "codex", Call::Shell(command)) => ("Bash", json!({ "command": command })),
        ("claude", Call::Write(path)) => ("Write", json!({ "file_path": path })),
        ("claude", Call::Read(path)) => ("Read", json!({ "file_path": path })),
        ("claude", Call::Fetch(url)) => ("WebFetch", json!({ "url": url })),
        ("codex", Call::Write(path)) => {
            let patch = format!("*** Begin Patch\n*** Add File: {path}\n+text\n*** End Patch");
            ("apply_patch", json!({ "command": patch }))
        }
        ("codex", Call::Read(path)) => ("view_image", json!({ "path": path })),
        ("gemini", Call::Shell(command)) => ("run_shell_command", json!({ "command": command })),
        ("gemini", Call::Write(path)) => ("write_file", json!({ "file_path": path })),
        ("gemini", Call::Read(path)) => ("read_file", json!({ "file_path": path })),
        ("gemini", Call::Fetch(url)) => ("web_fetch", json!({ "prompt": format!("read {url}") })),
        ("opencode", Call::Shell(command)) => ("bash", json!({ "command": command })),
        ("opencode", Call::Write(path)) => ("write", json!({ "filePath": path })),
        ("opencode", Call::Read(path)) => ("read", json!({ "filePath": path })),
        ("opencode", Call::Fetch(url)) => ("webfetch", json!({ "url": url })),
        ("gemini", Call::Tool(tool, input)) => {
            return Some((format!("mcp_db_{tool}"), parsed(input)));
        }
        ("opencode", Call::Tool(tool, input)) => {
            return Some((format!("db_{tool}"), parsed(input)));
        }
        (_, Call::Tool(tool, input)) => return Some((format!("mcp__db__{tool}"), parsed(input))),
        _ => return None,
    };
    Some((tool.into(), input))
}
