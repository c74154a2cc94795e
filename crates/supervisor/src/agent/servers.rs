//! The user's MCP servers. Each brings hosts, tokens and files into the run, so each needs a yes.

use std::path::{Path, PathBuf};

use pinfold_policy::text::visible;
use pinfold_policy::{Action, Effect, Kind, Request, Subject, Tier};
use serde_json::Value;

use super::ProfileSetup;
use super::services::{Service, each_string};
use crate::RunError;

/// Files that mark the top of the project that a server's script is part of.
const PROJECT_FILES: [&str; 3] = ["package.json", "pyproject.toml", "deno.json"];

impl ProfileSetup<'_> {
    /// Returns whether the server stays in the agent's settings.
    pub(super) fn admit_server(&mut self, name: &str, entry: &mut Value) -> Result<bool, RunError> {
        let service = Service::take(name, entry, &self.variables);
        if entry.get("enabled") == Some(&false.into()) {
            return Ok(true);
        }
        let paths = self.paths_named_by(entry);
        let request = Request::new(Action::McpConnect, name)
            .with("settings", entry.clone())
            .with("hosts", service.hosts.iter().map(ToString::to_string).collect::<Vec<_>>())
            .with(
                "reads",
                paths.iter().map(|path| path.to_string_lossy().into_owned()).collect::<Vec<_>>(),
            );
        if !self.is_accepted(name, request)? {
            return Ok(false);
        }
        self.agent.view_requests.readable.extend(paths);
        self.run.policy.accept_server(name);
        self.adopt(name, service);
        Ok(true)
    }

    /// Lends a service its secrets, and allows its hosts.
    pub(super) fn adopt(&mut self, name: &str, service: Service) {
        self.allow(service.hosts);
        for (variable, value) in &service.variables {
            if !self.set_inside.contains(variable) && !["HOME", "PATH"].contains(&variable.as_str())
            {
                self.set(variable, value);
            }
        }
        for credential in service.credentials {
            if credential.hosts.is_empty() {
                self.run.location.notice(format_args!(
                    "`{}` gets only a stand-in for {}, since nothing says where that goes; add its API's URL to that entry",
                    visible(name),
                    visible(&credential.name)
                ));
            } else {
                self.lend(credential);
            }
        }
    }

    /// A lasting yes is for the request's hash, so any change to the server asks again.
    fn is_accepted(&mut self, name: &str, request: Request) -> Result<bool, RunError> {
        let subject = Subject { tool: Some(name.to_owned()), ..Subject::default() };
        let reason =
            format!("lets {} use the MCP server `{name}` in this project", self.profile.name);
        let effect =
            Effect::new(Action::McpConnect, Kind::Tool, Tier::Privileged, "mcp.connect", reason);
        let what = format!("the MCP server `{}`", visible(name));
        self.ask_before_start(self.run.policy.clone(), request, effect.about(subject), &what)
    }

    /// What a server's command line names on the host, beyond the workspace and the system.
    fn paths_named_by(&self, entry: &mut Value) -> Vec<PathBuf> {
        let home = &self.run.location.dirs.home;
        let mut paths = Vec::new();
        each_string(entry, &mut Vec::new(), &mut |keys, text| {
            let is_argument =
                keys.first().is_some_and(|key| ["command", "args", "cwd"].contains(&key.as_str()));
            if is_argument && let Some(path) = self.trusted_host.trusted(Path::new(text)) {
                let is_project =
                    |above: &&Path| PROJECT_FILES.iter().any(|file| above.join(file).exists());
                let project = path
                    .ancestors()
                    .take_while(|above| !home.starts_with(above))
                    .filter(is_project)
                    .last();
                paths.push(project.filter(|_| path.is_file()).unwrap_or(&path).to_owned());
            }
        });
        paths.retain(|path| !crate::view::shows(path));
        paths.dedup();
        paths
    }
}
