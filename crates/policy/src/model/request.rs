//! What a principal asks for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Action;

/// An action, its target and its arguments. Its hash is its identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// What kind of thing is asked.
    pub action: Action,
    /// What is acted on, as a person would name it: a command line, a path, `host:port`, a URL, a tool.
    pub target: String,
    /// The rest of what a yes is for. One named `body` is shown, and never recorded.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, Value>,
}

impl Request {
    /// A request with no arguments.
    pub fn new(action: Action, target: impl Into<String>) -> Self {
        Self { action, target: target.into(), arguments: BTreeMap::new() }
    }

    /// Sets one argument.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.arguments.insert(name.to_owned(), value.into());
        self
    }

    /// Compact JSON with sorted keys, so that equal requests have equal text.
    pub fn canonical(&self) -> String {
        let mut value =
            json!({ "action": self.action, "arguments": self.arguments, "target": self.target });
        value.sort_all_objects();
        value.to_string()
    }

    /// SHA-256 of the canonical text, in hexadecimal.
    pub fn hash(&self) -> String {
        hex::encode(
            Sha256::new()
                .chain_update("pinfold request 1\0")
                .chain_update(self.canonical())
                .finalize(),
        )
    }
}
