//! An agent's settings files, as they are inside: the user's, less their secrets, with Pinfold's on top.

use std::path::Path;

use pinfold_agents::profile::{CommandSource, Settings, document};
use pinfold_agents::{Agent, install};
use pinfold_sandbox::{Content, Mount, OWN_DIRECTORY};

use serde_json::{Map, Value, json};

use super::scripts::remove_own_hook;
use super::services::{Service, each_string, mask};
use super::variables::read_document;
use super::{AgentError, ProfileSetup};
use crate::RunError;
use crate::control::BINARY;

impl ProfileSetup<'_> {
    pub(super) fn write_settings(&mut self) -> Result<(), RunError> {
        for settings in &self.profile.settings {
            if !self.holds(&settings.when) {
                continue;
            }
            let Some(file) = self.filled_path(&settings.file) else { continue };
            let login = self.login_files.remove(&file);
            let holds_only_logins =
                login.is_some() && settings.only.as_ref().is_some_and(Vec::is_empty);
            // What the user chose inside earlier runs stays, unless the host's file says otherwise.
            let mut document = if holds_only_logins {
                Map::new()
            } else {
                self.left_by_earlier_runs(settings, &file)
            };
            let mut current = Value::Null;
            for defaults in layers(&settings.defaults) {
                document::merge(&mut current, self.filled(defaults));
            }
            document::merge(&mut current, self.users(settings, &file)?);
            document::merge(&mut current, login.unwrap_or_default());
            document.extend(current.as_object().cloned().unwrap_or_default());

            let mut document = document.into();
            document::merge(&mut document, self.filled(&settings.set));
            if let Some(dialect) = settings.hook {
                document::merge(&mut document, self.registration(dialect));
                self.agent.hooked = Some(self.profile.name.clone());
            }
            self.write(&file, &document)?;
        }
        std::mem::take(&mut self.login_files)
            .iter()
            .try_for_each(|(file, login)| self.write(file, login))
    }

    fn filled(&self, template: &Value) -> Value {
        document::fill(template, &|name| self.name(name)).unwrap_or_default()
    }

    fn steps(&self, path: &str) -> Option<Vec<String>> {
        document::steps(path, &|name| self.name(name))
    }

    fn left_by_earlier_runs(&self, settings: &Settings, file: &Path) -> Map<String, Value> {
        let bytes =
            file.strip_prefix("~").ok().and_then(|relative| self.private_home.read(relative).ok());
        let earlier =
            bytes.and_then(|bytes| document::parse(file, &String::from_utf8_lossy(&bytes)).ok());
        let Some(Value::Object(mut earlier)) = earlier else { return Map::new() };
        // These follow from what the host has now, and from nothing else.
        let logins = self
            .profile
            .logins
            .iter()
            .filter(|login| login.file.as_ref() == Some(&settings.file))
            .map(|login| &login.token);
        let defaults =
            layers(&settings.defaults).iter().filter_map(Value::as_object).flat_map(Map::keys);
        let key_commands = self.profile.key_commands.iter().filter_map(|key| match &key.command {
            CommandSource::Setting { at } if key.file == settings.file => Some(at),
            _ => None,
        });
        let variables = self
            .profile
            .variables_in
            .iter()
            .filter(|source| source.file == settings.file)
            .map(|source| &source.at);
        for path in settings
            .servers
            .iter()
            .chain(&settings.providers)
            .chain(&settings.commands)
            .chain(key_commands)
            .chain(logins)
            .chain(defaults)
            .chain(variables)
        {
            earlier.remove(path.split('.').next().unwrap_or_default());
        }
        earlier
    }

    /// The user's settings on the host, with stand-ins for their secrets.
    fn users(&mut self, settings: &Settings, file: &Path) -> Result<Value, RunError> {
        let mut users =
            self.users_own(file).map(|file| read_document(&file)).transpose()?.unwrap_or_default();
        if let Some(only) = &settings.only {
            let whole = std::mem::take(&mut users);
            for steps in only.iter().filter_map(|path| self.steps(path)) {
                if let Some(part) = document::get(&whole, &steps) {
                    *document::place(&mut users, &steps) = part.clone();
                }
            }
        }
        for key in &settings.commands {
            if let Some(commands) = users.get_mut(key) {
                remove_own_hook(commands);
                self.copy_scripts_named_in(commands);
            }
        }
        if let Some(project) = &settings.project_servers {
            self.add_project_servers(project, &mut users);
        }
        let tables = settings
            .servers
            .iter()
            .map(|path| (path, true))
            .chain(settings.providers.iter().map(|path| (path, false)));
        for (path, are_servers) in tables {
            let Some(steps) =
                self.steps(path).filter(|steps| document::get(&users, steps).is_some())
            else {
                continue;
            };
            let Value::Object(table) = document::place(&mut users, steps) else { continue };
            for (name, mut entry) in std::mem::take(table) {
                if !are_servers {
                    self.lend_providers_printed_key(&name, &mut entry);
                    self.adopt(&name, Service::take(&name, &mut entry, &self.variables));
                    self.has_credential = true;
                    table.insert(name, entry);
                    continue;
                }
                let login = self.add_server_login(&name, &mut entry);
                if self.admit_server(&name, &mut entry)? {
                    if let Some(login) = login {
                        self.lend(login);
                    }
                    table.insert(name, entry);
                }
            }
        }
        each_string(&mut users, &mut Vec::new(), &mut |path, text| {
            let key = path.last().map_or("", String::as_str);
            let names_a_variable = key.ends_with("env_key") || key.ends_with("env_var");
            match self.name(key).filter(|_| self.set_inside.contains(key)) {
                // A variable that the profile has lent or passed in.
                Some(value) => *text = value,
                None if names_a_variable => {}
                None => mask(key, text),
            }
        });
        Ok(users)
    }

    fn registration(&mut self, dialect: Agent) -> Value {
        if dialect == Agent::Opencode {
            let plugin = format!("{OWN_DIRECTORY}/opencode-hook.js");
            self.run.additions.mounts.push(Mount::file(&plugin, install::plugin(BINARY)));
            return json!({ "plugin": [format!("file://{plugin}")] });
        }
        json!({ "hooks": { dialect.hook_event(): [{ "hooks": [dialect.hook_handler(BINARY)] }] } })
    }

    fn write(&mut self, file: &Path, document: &Value) -> Result<(), RunError> {
        let is_empty = document.as_object().is_none_or(Map::is_empty);
        let render = || {
            document::render(file, document)
                .map_err(|problem| AgentError::Settings { path: file.into(), problem })
        };
        match file.strip_prefix("~") {
            Ok(relative) if is_empty => self.private_home.remove(relative),
            Ok(relative) => self.private_home.write(relative, render()?.as_bytes()),
            Err(_) => {
                // The system's directories are read-only mounts, which take no new entry as they are.
                let above: Vec<_> = file
                    .ancestors()
                    .skip(1)
                    .filter(|above| crate::view::shows(above) && above.is_dir())
                    .collect();
                let mounts = &mut self.run.additions.mounts;
                for unfolded in above
                    .into_iter()
                    .rev()
                    .map(|directory| Mount::new(directory, Content::Unfolded))
                {
                    if !mounts.contains(&unfolded) {
                        mounts.push(unfolded);
                    }
                }
                mounts.push(Mount::file(file, render()?));
                Ok(())
            }
        }
    }
}

/// The entries of a list of defaults, or the one table.
fn layers(defaults: &Value) -> &[Value] {
    defaults.as_array().map_or(std::slice::from_ref(defaults), Vec::as_slice)
}
