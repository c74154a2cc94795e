//! Keys that a command prints, such as Claude Code's `apiKeyHelper`. It runs outside, when a request needs the key.

use std::ffi::OsString;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_agents::profile::{CommandSource, KeyCommand, document};
use pinfold_gate::{Credential, Source, Value};
use pinfold_plumbing::lock;
use pinfold_policy::text::{shell_word, visible, visible_path};
use pinfold_vault::stand_in;
use serde_json::json;

use super::keys::host_of;
use super::login::text_at;
use super::outside::OutsideCommand;
use super::variables::read_document;
use super::{AgentError, ProfileSetup};
use crate::RunError;

const USUAL_LIFETIME: Duration = Duration::from_secs(300);

struct PrintedKey {
    command: OutsideCommand,
    arguments: Vec<OsString>,
    /// What asks for the command, for messages.
    origin: String,
    lifetime: Duration,
    known: Mutex<Option<(Value, Instant)>>,
    busy: Arc<Mutex<()>>,
}

impl ProfileSetup<'_> {
    /// Does nothing if something else has already given the name a value.
    pub(super) fn lend_printed_key(&mut self, key: &KeyCommand) -> Result<(), RunError> {
        if self.names.contains_key(&key.name) || !self.holds(&key.when) {
            return Ok(());
        }
        let Some(file) = self.users_own(&key.file) else { return Ok(()) };
        let text = match &key.command {
            CommandSource::Text(text) => Some(text.clone()),
            CommandSource::Setting { at } => text_at(&read_document(&file)?, at).map(String::from),
        };
        let Some(text) = text else { return Ok(()) };
        if let Err(error) = self.trusted_host.vet(&text) {
            return Err(AgentError::KeyCommand { path: file, problem: error.to_string() }.into());
        }
        let milliseconds =
            key.lifetime.as_ref().and_then(|name| self.variables.get(name)?.parse().ok());
        let source = PrintedKey {
            command: self.outside_command(&text),
            origin: visible_path(&file).to_string(),
            arguments: match key.command {
                CommandSource::Text(_) => vec![file.into()],
                CommandSource::Setting { .. } => Vec::new(),
            },
            lifetime: milliseconds.map_or(USUAL_LIFETIME, Duration::from_millis),
            known: Mutex::default(),
            busy: self.agent.new_busy_lock(),
        };
        let name = format!("{} {}", self.profile.name, key.name);
        let stand_in = stand_in(&name, "");
        self.names.insert(key.name.clone(), stand_in.clone());
        let hosts = self.destination(&key.hosts, &key.base_url)?;
        self.lend(Credential::new(name, stand_in, hosts, Box::new(source)));
        self.has_credential = true;
        Ok(())
    }

    /// Moves a model provider's `auth` command outside. One that the run could change stays inside.
    pub(super) fn lend_providers_printed_key(&mut self, name: &str, entry: &mut serde_json::Value) {
        let Some(program) = text_at(entry, "auth.command") else { return };
        let Some(host) = text_at(entry, "base_url").and_then(host_of) else { return };
        let arguments =
            entry.pointer("/auth/args").and_then(|it| it.as_array()).into_iter().flatten();
        let mut text = shell_word(program).into_owned();
        for argument in arguments.filter_map(|it| it.as_str()) {
            text += &format!(" {}", shell_word(argument));
        }
        let is_relative = program.contains('/') && !program.starts_with('/');
        if is_relative || self.trusted_host.vet(&text).is_err() {
            return;
        }
        let milliseconds = entry.pointer("/auth/refresh_interval_ms").and_then(|it| it.as_u64());
        let source = PrintedKey {
            command: self.outside_command(&text),
            arguments: Vec::new(),
            origin: format!("the provider `{}`", visible(name)),
            lifetime: milliseconds
                .filter(|it| *it > 0)
                .map_or(USUAL_LIFETIME, Duration::from_millis),
            known: Mutex::default(),
            busy: self.agent.new_busy_lock(),
        };
        let name = format!("{name} auth command");
        let stand_in = stand_in(&name, "");
        *document::place(entry, ["auth"]) = json!({ "command": "echo", "args": [stand_in] });
        self.lend(Credential::new(name, stand_in, vec![host], Box::new(source)));
    }
}

impl PrintedKey {
    fn run(&self) -> Result<Value, String> {
        let arguments: Vec<_> = self.arguments.iter().map(OsString::as_os_str).collect();
        let printed = self.command.output(&arguments)?;
        let key = printed.trim();
        if key.is_empty() || !key.chars().all(|c| c.is_ascii_graphic()) {
            return Err("it must print the key and nothing else".into());
        }
        Ok(Arc::new(key.to_owned().into()))
    }
}

impl Source for PrintedKey {
    fn current(&self) -> Option<Value> {
        let (value, printed) = lock(&self.known).clone()?;
        (printed.elapsed() < self.lifetime).then_some(value)
    }

    fn load(&self) -> Result<Value, String> {
        let _busy = lock(&self.busy);
        if let Some(value) = self.current() {
            return Ok(value);
        }
        let value = self.run().map_err(|problem| {
            let origin = &self.origin;
            format!("the command for the key of {origin} gave none: {problem}; start the agent outside a run to see why")
        })?;
        *lock(&self.known) = Some((value.clone(), Instant::now()));
        Ok(value)
    }
}
