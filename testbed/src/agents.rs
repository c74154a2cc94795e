//! Real agents, driven by a scripted model that answers on loopback.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{World, wait_for_port};

const SERVER: &str = include_str!("scripted_model.py");
const PROMPT: &str = "work";

/// A model that makes the given tool calls, one a turn, and then says [`DONE`](Self::DONE).
pub struct ScriptedModel {
    log: PathBuf,
}

impl ScriptedModel {
    pub const PORT: u16 = 8080;
    pub const URL: &str = "http://127.0.0.1:8080";
    pub const DONE: &str = "MOCK_DONE";

    /// `calls` and the server's further `options` are described in `scripted_model.py`.
    pub fn start(w: &World, calls: &Value, options: &[&str]) -> Self {
        Self::start_on(w, Self::PORT, calls, options)
    }

    /// For a machine where the usual port is taken.
    pub fn start_on(w: &World, port: u16, calls: &Value, options: &[&str]) -> Self {
        let script = w.write(w.outside.join("model/script.json"), calls.to_string());
        let log = w.write(w.outside.join("model/requests.jsonl"), "");
        let mut server = w.command("python3");
        server.args(["-c", SERVER, "--port", &port.to_string()]).args(options);
        server.arg("--script").arg(script).arg("--log").arg(&log).stdout(Stdio::null());
        #[expect(clippy::zombie_processes, reason = "it ends with the machine")]
        server.spawn().unwrap();
        wait_for_port(port);
        Self { log }
    }

    /// Everything that the model has been sent, as one JSON object a request.
    pub fn heard(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }
}

/// How to run one agent to the end of a prompt, with no terminal and none of its own questions.
pub struct Headless {
    pub words: Vec<String>,
    pub env: Vec<(&'static str, String)>,
}

impl Headless {
    /// Also gives the user whatever settings the agent needs for that.
    pub fn new(w: &World, agent: &str) -> Self {
        let url = ScriptedModel::URL;
        let (words, env) = match agent {
            "claude" => (
                format!("claude -p {PROMPT} --dangerously-skip-permissions"),
                vec![
                    ("ANTHROPIC_API_KEY", "made-up".into()),
                    ("ANTHROPIC_BASE_URL", url.into()),
                    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
                ],
            ),
            "codex" => (
                format!(
                    "codex exec {PROMPT} --dangerously-bypass-approvals-and-sandbox --disable plugins \
                     -c analytics.enabled=false -c model_provider=\"m\" -c model_providers.m=\
                     {{name=\"m\",base_url=\"{url}/v1\",env_key=\"CODEX_API_KEY\",wire_api=\"responses\"}}"
                ),
                vec![("CODEX_API_KEY", "made-up".into())],
            ),
            "gemini" => {
                let settings = r#"{"security": {"auth": {"selectedType": "gemini-api-key"}},
 "privacy": {"usageStatisticsEnabled": false}}"#;
                w.write("~/.gemini/settings.json", settings);
                (
                    format!("gemini -p {PROMPT} -m gemini-2.5-flash --yolo"),
                    vec![
                        ("GEMINI_API_KEY", "made-up".into()),
                        ("GOOGLE_GEMINI_BASE_URL", url.into()),
                        ("GEMINI_CLI_TRUST_WORKSPACE", "true".into()),
                    ],
                )
            }
            "opencode" => (
                format!("opencode run {PROMPT} -m anthropic/claude-sonnet-4-5 --auto"),
                vec![
                    ("ANTHROPIC_API_KEY", "made-up".into()),
                    ("ANTHROPIC_BASE_URL", format!("{url}/v1")),
                    ("OPENCODE_DISABLE_MODELS_FETCH", "1".into()),
                    ("npm_config_offline", "true".into()),
                ],
            ),
            _ => panic!("no such agent: {agent}"),
        };
        Self { words: words.split(' ').map(String::from).collect(), env }
    }

    /// The agent with no sandbox.
    pub fn on_host(&self, w: &World) -> Command {
        let mut command = w.command("timeout");
        command.arg("120").args(&self.words).envs(self.env.clone());
        command
    }
}
