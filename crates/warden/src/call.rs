//! What an agent wants to do, in terms that are the same for every surface.

use pinfold_policy::{Action, Tier};
use pinfold_shell::Access;
use serde_json::{Map, Value};

/// What an agent wants to do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Call {
    /// A Bash command line.
    Shell(String),
    /// One use of some files.
    Files {
        /// What is done to each.
        access: Access,
        /// They may be relative to the directory that the call starts in.
        paths: Vec<String>,
        /// What is written. It is shown to whoever is asked, and is never recorded.
        body: Option<String>,
    },
    /// A patch in the format of `apply_patch`.
    Patch(String),
    /// HTTP requests.
    Fetch {
        /// In capitals.
        method: String,
        /// One for each request.
        urls: Vec<String>,
        /// The headers and the content. They are shown to whoever is asked, and are never recorded.
        body: String,
    },
    /// A tool that runs in this process, with no sandbox or gate around it.
    Tool {
        /// As the policy knows it. `shell_exec` means the Bash in its `command` argument.
        name: String,
        /// Those that name paths or URLs are judged as if the tool used them.
        arguments: Map<String, Value>,
        /// As the tool's author declares it. Without one, it is guessed from the name.
        tier: Option<Tier>,
    },
    /// A tool that another program carries out, and that is known only by its name and arguments.
    ExternalTool {
        /// `mcp.call` for an MCP server's tool, and otherwise `tool.call`.
        action: Action,
        /// For an MCP server's tool, `server/tool`.
        name: String,
        /// Paths among them may be another machine's.
        arguments: Map<String, Value>,
        /// What its server says of it, which can only raise the guess.
        least_tier: Tier,
    },
    /// A tool whose tier Pinfold knows.
    KnownTool {
        /// As the policy knows it.
        name: String,
        /// They are shown and recorded, and not judged.
        arguments: Map<String, Value>,
        /// `tool_overrides` can replace it.
        tier: Tier,
        /// What it does, as a clause: "waits".
        does: String,
    },
    /// Something that could not be read as a call, and why. It is denied.
    Unreadable(String),
}

/// The tool through which a command, a file or a URL is reached, so that a policy can speak of that tool.
#[derive(Clone, Copy, Debug)]
pub enum Via<'a> {
    /// No tool, as in `pinfold check`.
    Directly,
    /// One of an agent's own tools, such as `WebFetch`.
    AgentTool(&'a str),
    /// One of Pinfold's guarded tools, or a package's. Its name is part of the request.
    GuardedTool(&'a str),
}

impl Call {
    /// A call of a tool that runs in this process.
    pub fn named(name: &str, arguments: Map<String, Value>, tier: Option<Tier>) -> Self {
        Self::Tool { name: name.into(), arguments, tier }
    }

    /// One use of one file.
    pub fn file(access: Access, path: &str, body: Option<String>) -> Self {
        Self::Files { access, paths: vec![path.into()], body }
    }

    /// The name of the guarded tool that does the same, by which one policy speaks of every surface's.
    pub(crate) fn common_name(&self) -> Option<&'static str> {
        match self {
            Self::Shell(_) => Some("bash"),
            Self::Files { access: Access::Show, .. } => Some("read"),
            Self::Files { access: Access::Write, .. } => Some("write"),
            Self::Files { access: Access::Edit, .. } | Self::Patch(_) => Some("edit"),
            Self::Files { access: Access::Search, .. } => Some("grep"),
            Self::Fetch { .. } => Some("fetch"),
            _ => None,
        }
    }
}
