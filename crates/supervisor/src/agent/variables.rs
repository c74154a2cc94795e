//! What the user has set for an agent, wherever they set it. Nothing here comes from the workspace.

use std::collections::BTreeMap;
use std::path::Path;

use pinfold_agents::profile::document;
use pinfold_policy::Policy;
use pinfold_vault::dotenv;
use serde_json::Value;

use super::AgentError;

const LARGEST_SETTINGS: u64 = 64 << 20;

const USUAL_OPTIONS: [&str; 2] = ["-c", "--config"];

pub(super) struct Variables {
    values: BTreeMap<String, String>,
    /// The names of those that only a file of the user's sets.
    in_files: Vec<String>,
}

impl Variables {
    /// The environment; over it `--env`; and over that the agent's own `NAME=VALUE` arguments, such as Codex's `-c`.
    pub fn of(policy: &Policy, arguments: &[String], options: Option<&[String]>) -> Self {
        let host = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let sets_one = |flag: &String| {
            options.map_or(USUAL_OPTIONS.contains(&flag.as_str()), |all| all.contains(flag))
        };
        let overrides = arguments.windows(2).filter_map(|pair| match pair {
            [flag, assignment] if sets_one(flag) => Some(assignment),
            _ => None,
        });
        let given = policy.env.iter().map(|entry| &entry.value).chain(overrides);
        let given = given.filter_map(|entry| entry.split_once('='));
        let given = given
            .map(|(name, value)| (name.to_owned(), value.trim_matches(['"', '\'']).to_owned()));
        Self { values: host.chain(given).collect(), in_files: Vec::new() }
    }

    /// Adds what a `.env` file sets, or the plain values at one place of a settings file, beneath what is there.
    pub fn read(&mut self, path: &Path, at: &str) -> Result<(), AgentError> {
        let mut add = |name: &str, value: &str| {
            if !self.values.contains_key(name) {
                self.values.insert(name.to_owned(), value.to_owned());
                self.in_files.push(name.to_owned());
            }
        };
        if dotenv::is_dotenv(path.file_name().unwrap_or_default().as_encoded_bytes()) {
            // What cannot be read as one, such as a virtual environment by that name, sets nothing.
            let text = std::fs::File::open(path)
                .and_then(pinfold_vault::files::text_of)
                .unwrap_or_default();
            for entry in dotenv::parse(&text).into_iter().flatten() {
                add(entry.name, &entry.value());
            }
        } else {
            let settings = read_document(path)?;
            let table =
                document::get(&settings, at.split_terminator('.')).and_then(Value::as_object);
            for (name, value) in table.into_iter().flatten() {
                match value {
                    Value::String(text) => add(name, text),
                    Value::Bool(_) | Value::Number(_) => add(name, &value.to_string()),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.values.get(name).filter(|value| !value.is_empty()).cloned()
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &String)> {
        self.values.iter()
    }

    /// Those that the user's files set, and the environment does not.
    pub fn set_by_files(&self) -> impl Iterator<Item = (&String, &String)> {
        self.in_files.iter().filter_map(|name| self.values.get_key_value(name))
    }
}

/// One of the user's own files on the host, or null if it is gone.
pub(super) fn read_document(path: &Path) -> Result<Value, AgentError> {
    let failed = |problem| AgentError::Settings { path: path.to_owned(), problem };
    let bytes = match pinfold_plumbing::disk::read(path, LARGEST_SETTINGS) {
        Err(error) if pinfold_plumbing::disk::is_absent(&error) => return Ok(Value::Null),
        read => read.map_err(|error| failed(error.to_string()))?,
    };
    let text = str::from_utf8(&bytes).map_err(|_| failed("it is not UTF-8 text".into()))?;
    document::parse(path, text).map_err(failed)
}
