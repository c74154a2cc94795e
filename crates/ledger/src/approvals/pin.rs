//! A wrapped MCP server as it was accepted.

use std::collections::BTreeMap;
use std::fmt;

use pinfold_policy::text::counted;
use serde::{Deserialize, Serialize};

use crate::Hash;

/// The hash of all that the model is told under each name.
pub type Digests = BTreeMap<String, Hash>;

/// One command of one server, and the descriptions that were accepted from it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    /// The server's name.
    pub server: String,
    /// The start of the command, for people, with any token left out.
    pub command: Option<String>,
    /// The hash of the whole command.
    pub command_digest: Hash,
    /// `None` until the server has first been asked for them.
    pub instructions: Option<Digests>,
    /// The same for its tools.
    pub tools: Option<Digests>,
}

impl Pin {
    /// For a command that has said nothing yet.
    pub fn new(server: &str, command_digest: Hash) -> Self {
        Self {
            server: server.into(),
            command: None,
            command_digest,
            instructions: None,
            tools: None,
        }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server {}", self.server)?;
        if let Some(tools) = &self.tools {
            write!(f, " with {}", counted(tools.len(), "tool"))?;
        }
        match &self.command {
            Some(command) => write!(f, ", started by {command}"),
            None => Ok(()),
        }
    }
}
