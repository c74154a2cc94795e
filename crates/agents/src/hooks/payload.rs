//! What an agent sends its hook.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::tools::{self, Role};
use crate::Agent;

/// A file tool's payload holds the whole file.
pub const LARGEST_PAYLOAD: usize = 16 << 20;

/// Why a hook's input is no tool call.
#[derive(Debug, thiserror::Error)]
pub enum PayloadError {
    #[error("the tool call is larger than {} MiB", LARGEST_PAYLOAD >> 20)]
    TooLarge,
    #[error(
        "this is not a tool call as {agent} sends them ({source}); check that the hook names the right agent"
    )]
    Shape { agent: Agent, source: serde_json::Error },
    #[error("the call of `{tool}` has no text in `{argument}`")]
    Missing { tool: String, argument: &'static str },
}

/// One call of a tool, in terms that are the same for every agent.
pub struct ToolCall {
    pub(super) agent: Agent,
    pub(super) name: String,
    pub(super) arguments: Map<String, Value>,
    pub(super) role: Option<Role>,
    /// `server/tool`, for a tool of an MCP server.
    pub(super) served: Option<String>,
    /// The directory that the agent reports.
    cwd: Option<PathBuf>,
    session: String,
}

#[derive(Deserialize)]
struct Flat {
    #[serde(default)]
    session_id: Value,
    tool_name: String,
    tool_input: Map<String, Value>,
    cwd: Option<PathBuf>,
    mcp_context: Option<McpContext>,
}

#[derive(Deserialize)]
struct McpContext {
    server_name: String,
    tool_name: String,
}

/// The two arguments of opencode's `tool.execute.before`, as the plugin passes them on.
#[derive(Deserialize)]
struct Nested {
    input: NestedInput,
    output: NestedOutput,
    directory: Option<PathBuf>,
}

#[derive(Deserialize)]
struct NestedInput {
    tool: String,
    #[serde(default, rename = "sessionID")]
    session_id: Value,
}

#[derive(Deserialize)]
struct NestedOutput {
    args: Map<String, Value>,
}

impl ToolCall {
    /// Reads what `agent` gives its hook on stdin.
    pub fn parse(agent: Agent, payload: &[u8]) -> Result<Self, PayloadError> {
        if payload.len() > LARGEST_PAYLOAD {
            return Err(PayloadError::TooLarge);
        }
        let flat = match agent {
            Agent::Opencode => serde_json::from_slice(payload).map(|nested: Nested| Flat {
                session_id: nested.input.session_id,
                tool_name: nested.input.tool,
                tool_input: nested.output.args,
                cwd: nested.directory,
                mcp_context: None,
            }),
            _ => serde_json::from_slice(payload),
        };
        let Flat { session_id, tool_name: name, tool_input: arguments, cwd, mcp_context } =
            flat.map_err(|source| PayloadError::Shape { agent, source })?;
        let role = tools::role(agent, &name).filter(|_| mcp_context.is_none());
        let served = match (agent, &mcp_context) {
            (_, Some(context)) => Some((context.server_name.as_str(), context.tool_name.as_str())),
            (Agent::Claude | Agent::Codex, _) => {
                name.strip_prefix("mcp__").and_then(|n| n.split_once("__"))
            }
            (Agent::Gemini, _) => name.strip_prefix("mcp_").and_then(|rest| rest.split_once('_')),
            (Agent::Opencode, _) => name.split_once('_').filter(|_| role.is_none()),
        };
        let served = served.map(|(server, tool)| format!("{server}/{tool}"));
        let cwd = cwd.filter(|cwd| cwd.is_absolute());
        let session = format!("{agent} {}", session_id.as_str().unwrap_or_default());
        Ok(Self { agent, name, arguments, role, served, cwd, session })
    }

    /// Tells one conversation of one agent from all others.
    pub fn session(&self) -> &str {
        &self.session
    }

    /// What the file will hold, if the tool writes a whole one.
    pub fn whole_content(&self) -> Option<&str> {
        let writes = matches!(self.role, Some(Role::File(pinfold_shell::Access::Write, _)));
        self.text("content").ok().filter(|_| writes)
    }

    /// The directory in which the agent was started, if the call says and the model cannot have chosen it.
    pub fn project(&self) -> Option<&Path> {
        let is_chosen = self.agent == Agent::Codex && matches!(self.role, Some(Role::Shell(_)));
        self.cwd.as_deref().filter(|_| !is_chosen)
    }

    /// The directory from which the call's relative paths start. It is relative if the agent names none.
    pub fn directory(&self) -> PathBuf {
        let cwd = self.cwd.as_deref().unwrap_or(Path::new("."));
        let is_shell = matches!(self.role, Some(Role::Shell(_)));
        let argument = tools::directory_argument(self.agent).filter(|_| is_shell);
        argument.and_then(|name| self.text(name).ok()).map_or(cwd.into(), |chosen| cwd.join(chosen))
    }

    pub(super) fn text(&self, argument: &'static str) -> Result<&str, PayloadError> {
        let missing = || PayloadError::Missing { tool: self.name.clone(), argument };
        self.arguments.get(argument).and_then(Value::as_str).ok_or_else(missing)
    }
}
