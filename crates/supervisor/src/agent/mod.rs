//! Applying an agent's profile to a run, so that the agent works with no set-up.

mod keys;
mod login;
mod renewal;
mod servers;
mod services;
mod settings;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_agents::profile::{Profile, document};
use pinfold_gate::Credentials;
use pinfold_ledger::Ledger;
use pinfold_policy::text::visible_path;
use pinfold_policy::{FileError, HostPattern, Policy};
use pinfold_sandbox::Mount;
use serde_json::Value;

use crate::location::Additions;
use crate::trusted_host::TrustedHost;
use crate::view::{PrivateHome, ViewRequests};
use crate::{Ask, Location, RunError};
use login::Login;
use variables::Variables;

/// With these an agent talks to no model.
const OFFLINE_ARGUMENTS: [&str; 7] = ["--help", "-h", "--version", "-v", "-V", "mcp", "doctor"];

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Profile(#[from] FileError),
    #[error("{name} is not installed: `{}` is not on PATH{}", visible_path(program), install.as_ref().map(|how| format!("; install it with `{how}`")).unwrap_or_default())]
    NotInstalled { name: String, program: PathBuf, install: Option<String> },
    #[error("{name} is not logged in; {how}")]
    NotLoggedIn { name: String, how: String },
    #[error("`{argument}` would switch off Pinfold's hook in {name}; leave it out")]
    Argument { name: String, argument: String },
    #[error("cannot carry {} into the run: {problem}; mend that file", visible_path(path))]
    Settings { path: PathBuf, problem: String },
    #[error(
        "{variable} is not an http or https URL; set it to one, such as https://gateway.example.com"
    )]
    BaseUrl { variable: String },
}

/// A profile that has been applied. Dropping it waits for a login that is being renewed to be saved.
#[derive(Default)]
pub(crate) struct Agent {
    pub view_requests: ViewRequests,
    /// The user's ledger, if it was opened to decide about an MCP server.
    pub ledger: Option<Arc<Ledger>>,
    /// The agent's name, if its profile registers a hook that should report in.
    hooked: Option<String>,
    logins: Vec<Arc<Login>>,
}

impl Drop for Agent {
    fn drop(&mut self) {
        for login in &self.logins {
            login.settle();
        }
    }
}

/// The parts of a run that a profile adds to.
pub(crate) struct RunParts<'a> {
    pub location: &'a Location,
    pub policy: &'a mut Policy,
    pub additions: &'a mut Additions,
    pub credentials: &'a Credentials,
    pub ask: &'a Ask,
}

/// A profile while it is being applied.
struct ProfileSetup<'a> {
    run: RunParts<'a>,
    profile: &'a Profile,
    program: PathBuf,
    trusted_host: TrustedHost,
    private_home: PrivateHome,
    variables: Variables,
    /// What `${NAME}` stands for in the profile.
    names: BTreeMap<String, String>,
    /// The stand-in logins, by file.
    login_files: BTreeMap<PathBuf, Value>,
    has_credential: bool,
    agent: Agent,
}

impl Agent {
    /// Does nothing for a command that has no profile.
    pub fn prepare(command: &mut Vec<OsString>, run: RunParts<'_>) -> Result<Self, RunError> {
        let Some((program, arguments)) = command.split_first() else { return Ok(Self::default()) };
        let program = Path::new(program);
        let Some(profile) = Profile::find(&run.location.dirs, program).map_err(AgentError::from)?
        else {
            return Ok(Self::default());
        };
        let name = || profile.name.clone();
        let arguments: Vec<_> =
            arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
        let is_given =
            |flag: &str| arguments.iter().any(|argument| argument.split('=').next() == Some(flag));
        if let Some(argument) = profile.refused_arguments.iter().find(|flag| is_given(flag)) {
            return Err(AgentError::Argument { name: name(), argument: argument.clone() }.into());
        }
        let not_installed = || AgentError::NotInstalled {
            name: name(),
            program: program.to_owned(),
            install: profile.install.clone(),
        };

        let names = [
            ("WORKSPACE", run.location.workspace.to_string_lossy().into_owned()),
            ("NONCE", crate::run::new_id()?),
        ];
        let mut setup = ProfileSetup {
            program: crate::view::locate(program).ok_or_else(not_installed)?,
            trusted_host: TrustedHost::new(run.location, run.policy),
            private_home: PrivateHome::open(run.location)?,
            variables: Variables::of(run.policy, &arguments),
            names: names.map(|(name, value)| (name.to_owned(), value)).into(),
            login_files: BTreeMap::new(),
            has_credential: !run.policy.secrets.is_empty(),
            agent: Self::default(),
            profile: &profile,
            run,
        };
        setup.apply()?;
        let is_offline = OFFLINE_ARGUMENTS.into_iter().any(is_given);
        if let Some(how) = profile.log_in.clone().filter(|_| !setup.has_credential && !is_offline) {
            return Err(AgentError::NotLoggedIn { name: name(), how }.into());
        }
        let added = profile
            .arguments
            .iter()
            .filter(|added| !added.unless.iter().any(|flag| is_given(flag)));
        command.splice(1..1, added.flat_map(|added| &added.add).map(OsString::from));
        setup.agent.hooked.take_if(|_| is_offline);
        Ok(setup.agent)
    }

    pub fn warn_of_missing_hook(&self) {
        if let Some(name) = &self.hooked {
            crate::say(format_args!(
                "{name}'s hook did not report in. If it called any tool, that was contained but neither judged nor \
                 recorded; update {name}, since this version may not run hooks"
            ));
        }
    }
}

impl ProfileSetup<'_> {
    fn apply(&mut self) -> Result<(), RunError> {
        let profile = self.profile;
        self.allow(profile.hosts.iter().cloned());
        self.run.policy.refuse_quietly(
            &format!("{}'s profile", profile.name),
            profile.quiet_hosts.iter().cloned(),
        );
        for source in &profile.variables_in {
            if let Some(file) = self.users_own(&source.file) {
                self.variables.read(&file, &source.at)?;
            }
        }
        self.pass_variables();
        profile.keys.iter().try_for_each(|keys| self.lend_keys(keys))?;
        profile.logins.iter().try_for_each(|login| self.lend_login(login))?;
        for (name, template) in &profile.env {
            if let Some(value) = document::fill_text(template, &|name| self.name(name)) {
                self.run.additions.set(name, value);
            }
        }
        profile.carried.iter().try_for_each(|path| self.carry(path))?;
        self.run
            .additions
            .mounts
            .extend(profile.files.iter().map(|(path, text)| Mount::file(path, text.as_str())));
        self.write_settings()
    }

    fn carry(&mut self, path: &Path) -> Result<(), RunError> {
        let (Ok(relative), Some(real)) = (path.strip_prefix("~"), self.users_own(path)) else {
            return Ok(());
        };
        if !real.is_dir() {
            let unreadable = |error: std::io::Error| AgentError::Settings {
                path: real.clone(),
                problem: error.to_string(),
            };
            return self.private_home.write(relative, &fs::read(&real).map_err(unreadable)?);
        }
        // Skills are often links to wherever they are developed.
        let entries = fs::read_dir(&real).into_iter().flatten().flatten().map(|entry| entry.path());
        self.agent.view_requests.readable.extend(
            entries
                .filter(|entry| entry.is_symlink())
                .filter_map(|link| self.trusted_host.trusted(&link)),
        );
        self.agent.view_requests.overlays.push((relative.to_owned(), real));
        Ok(())
    }

    /// A path of the profile, if it is on the host and the run cannot change what it holds or where it leads.
    fn users_own(&self, path: &Path) -> Option<PathBuf> {
        self.trusted_host.trusted(&self.on_host(path))
    }

    /// Where a path of the profile is on the host.
    fn on_host(&self, path: &Path) -> PathBuf {
        let moved = self.profile.moved.iter().find_map(|(usual, template)| {
            let place = document::fill_text(template, &|name| {
                std::env::var(name).ok().filter(|value| !value.is_empty())
            })?;
            Some(
                Path::new(&place).iter().chain(path.strip_prefix(usual).ok()?).collect::<PathBuf>(),
            )
        });
        moved.unwrap_or_else(|| self.trusted_host.expand(&path.to_string_lossy()))
    }

    fn name(&self, name: &str) -> Option<String> {
        self.names.get(name).cloned()
    }

    /// Sets a variable inside, and lets the profile refer to it.
    fn set(&mut self, name: &str, value: &str) {
        self.run.additions.set(name, value);
        self.names.insert(name.to_owned(), value.to_owned());
    }

    fn allow(&mut self, hosts: impl IntoIterator<Item = HostPattern>) {
        self.run.policy.allow_hosts(&format!("{}'s profile", self.profile.name), hosts);
    }
}
