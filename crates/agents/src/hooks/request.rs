//! From an agent's tool call to the call that every surface shares.

use pinfold_policy::{Action, Tier};
use pinfold_shell::Access;
use pinfold_warden::{Call, Via};
use serde_json::{Map, Value};

use super::tools::Role;
use super::{PayloadError, ToolCall};

/// Arguments that name the file, or that may differ in a retry, which must be the same request.
const NOT_CONTENT: [&str; 4] = ["file_path", "filePath", "notebook_path", "instruction"];

impl ToolCall {
    /// What the tool is to do. A call that lacks an argument is [`Call::Unreadable`].
    pub fn call(&self) -> Call {
        self.translate().unwrap_or_else(|error| Call::Unreadable(error.to_string()))
    }

    /// The tool, by the agent's name for it.
    pub fn via(&self) -> Via<'_> {
        Via::AgentTool(&self.name)
    }

    fn translate(&self) -> Result<Call, PayloadError> {
        Ok(match self.role {
            Some(Role::Shell(argument)) => Call::Shell(self.text(argument)?.into()),
            Some(Role::File(access, argument)) => {
                Call::file(access, self.text(argument)?, access.changes().then(|| self.content()))
            }
            Some(Role::Patch(argument)) => Call::Patch(self.text(argument)?.into()),
            Some(Role::Search(argument)) => {
                Call::Files { access: Access::Search, paths: self.searched(argument), body: None }
            }
            Some(Role::Fetch(arguments)) => {
                let is_given = |name: &str| self.arguments.contains_key(name);
                let has_none = !arguments.iter().any(|name| is_given(name));
                let mut urls = Vec::new();
                for argument in arguments.iter().filter(|name| has_none || is_given(name)) {
                    urls.extend(urls_in(self.text(argument)?));
                }
                Call::Fetch { method: "GET".into(), urls, body: String::new() }
            }
            Some(Role::AgentInternal) => Call::KnownTool {
                name: self.name.clone(),
                arguments: Map::new(),
                tier: Tier::Passive,
                does: format!("uses the agent's own tool {}", self.name),
            },
            None => Call::ExternalTool {
                action: if self.served.is_some() { Action::McpCall } else { Action::ToolCall },
                name: self.served.as_ref().unwrap_or(&self.name).clone(),
                arguments: self.arguments.clone(),
                least_tier: Tier::Passive,
            },
        })
    }

    /// What a file tool would write, as text for a person.
    fn content(&self) -> String {
        let content =
            self.arguments.iter().filter(|(name, _)| !NOT_CONTENT.contains(&name.as_str()));
        let shown = |(name, value): (&String, &Value)| match value.as_str() {
            Some(text) => format!("{name}:\n{text}\n"),
            None => format!("{name}: {value}\n"),
        };
        content.map(shown).collect()
    }

    fn searched(&self, argument: &str) -> Vec<String> {
        match self.arguments.get(argument) {
            Some(Value::Array(paths)) => {
                paths.iter().filter_map(Value::as_str).map(Into::into).collect()
            }
            Some(Value::String(path)) if !path.is_empty() => vec![path.clone()],
            _ => vec![".".into()],
        }
    }
}

/// Gemini CLI gives its URLs inside a sentence.
fn urls_in(text: &str) -> Vec<String> {
    let words = text.split(|c: char| c.is_whitespace() || "<>\"`".contains(c));
    let words = words.map(|word| word.trim_matches(['(', ')', '\'', '.', ',', ';']));
    let urls: Vec<_> = words.filter(|word| word.contains("://")).map(String::from).collect();
    if urls.is_empty() { vec![text.trim().into()] } else { urls }
}
