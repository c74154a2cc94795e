//! Applying an agent's profile to a run, so that the agent works with no set-up.

mod asking;
mod copies;
mod history;
mod instructions;
mod key_commands;
mod keys;
mod login;
mod memory;
mod oauth;
mod outside;
mod renewal;
mod scripts;
mod server_logins;
mod servers;
mod services;
mod sessions;
mod settings;
mod store;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_agents::profile::{Condition, Download, Profile, document};
use pinfold_gate::Credentials;
use pinfold_ledger::Ledger;
use pinfold_policy::text::visible_path;
use pinfold_policy::{FileError, HostPattern, Policy};
use pinfold_sandbox::Mount;
use pinfold_vault::mask_free_text;
use serde_json::Value;

use crate::location::Additions;
use crate::trusted_host::TrustedHost;
use crate::view::{PrivateHome, ViewRequests};
use crate::{Ask, Location, RunError};
use sessions::ResumeHint;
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
    #[error("{0}; log in again outside a run")]
    Login(String),
    #[error("cannot get the key that {} asks for: {problem}", visible_path(path))]
    KeyCommand { path: PathBuf, problem: String },
}

/// A profile that has been applied. Dropping it waits for a login that is being renewed to be saved.
#[derive(Default)]
pub(crate) struct Agent {
    pub view_requests: ViewRequests,
    /// The user's ledger, if it was opened for a question before the start.
    pub ledger: Option<Arc<Ledger>>,
    /// The agent's name, if its profile registers a hook that should report in.
    hooked: Option<String>,
    resume: Option<ResumeHint>,
    /// Each is held while a credential is fetched or renewed.
    busy_locks: Vec<Arc<Mutex<()>>>,
}

impl Drop for Agent {
    /// A refresh token works once, so the process must not end between using one and saving the next.
    fn drop(&mut self) {
        for busy in &self.busy_locks {
            drop(pinfold_plumbing::lock(busy));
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
    /// As the user gave it.
    command: &'a [OsString],
    arguments: Vec<String>,
    program: PathBuf,
    trusted_host: TrustedHost,
    private_home: PrivateHome,
    variables: Variables,
    /// What `${NAME}` stands for in the profile.
    names: BTreeMap<String, String>,
    /// The names of the variables that have been lent or passed in.
    set_inside: BTreeSet<String>,
    /// The stand-in logins, by file.
    login_files: BTreeMap<PathBuf, Value>,
    has_credential: bool,
    /// What the command is wrapped in.
    wrapper: Vec<String>,
    agent: Agent,
}

/// The profile for a command, if it has one.
pub(crate) fn profile_of(
    location: &Location,
    command: &[OsString],
) -> Result<Option<Profile>, AgentError> {
    let Some(program) = command.first() else { return Ok(None) };
    Ok(Profile::find(&location.dirs, Path::new(program))?)
}

/// The directories beyond the workspace that the user tells the agent to work in.
pub(crate) fn directories_named(
    profile: &Profile,
    location: &Location,
    command: &[OsString],
) -> Vec<PathBuf> {
    let arguments = arguments_of(command);
    let named = profile.directory_options.iter().flat_map(|option| option.values(&arguments));
    named
        .map(PathBuf::from)
        .filter(|path| !location.resolve(path).starts_with(&location.workspace))
        .collect()
}

fn arguments_of(command: &[OsString]) -> Vec<String> {
    command.iter().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect()
}

impl Agent {
    /// Applies a profile, and adds its arguments to the command.
    pub fn prepare(
        profile: &Profile,
        command: &mut Vec<OsString>,
        run: RunParts<'_>,
    ) -> Result<Self, RunError> {
        let given = command.clone();
        let mut setup = ProfileSetup::new(profile, &given, run)?;
        let name = profile.name.clone();
        if let Some(argument) = profile.refused_arguments.iter().find(|flag| setup.is_given(flag)) {
            return Err(AgentError::Argument { name, argument: argument.clone() }.into());
        }
        let is_offline = OFFLINE_ARGUMENTS.iter().any(|flag| setup.is_given(flag));
        setup.apply(is_offline)?;
        if let Some(how) = profile.log_in.clone().filter(|_| !setup.has_credential && !is_offline) {
            return Err(AgentError::NotLoggedIn { name, how }.into());
        }
        let added = profile
            .arguments
            .iter()
            .filter(|added| !added.unless.iter().any(|flag| setup.is_given(flag)));
        command.splice(1..1, added.flat_map(|added| &added.add).map(OsString::from));
        command.splice(..0, setup.wrapper.iter().map(OsString::from));
        setup.agent.hooked.take_if(|_| is_offline);
        Ok(setup.agent)
    }

    fn new_busy_lock(&mut self) -> Arc<Mutex<()>> {
        let busy = Arc::default();
        self.busy_locks.push(Arc::clone(&busy));
        busy
    }

    pub fn say_how_to_resume(&self, location: &Location) {
        if let Some(line) = self.resume.as_ref().and_then(ResumeHint::command_line) {
            location.notice(format_args!("resume this session with: {line}"));
        }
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

impl<'a> ProfileSetup<'a> {
    fn new(
        profile: &'a Profile,
        command: &'a [OsString],
        run: RunParts<'a>,
    ) -> Result<Self, RunError> {
        let program = command.first().map(PathBuf::from).unwrap_or_default();
        let not_installed = || AgentError::NotInstalled {
            name: profile.name.clone(),
            program: program.clone(),
            install: profile.install.clone(),
        };
        let arguments = arguments_of(command);
        let mut names = BTreeMap::from([
            ("WORKSPACE".into(), run.location.workspace.to_string_lossy().into_owned()),
            ("HOME".into(), run.location.dirs.home.to_string_lossy().into_owned()),
            ("NONCE".into(), crate::run::new_id()?),
        ]);
        for (name, option) in &profile.named_options {
            // It may become part of a file's name.
            if let Some(value) =
                option.values(&arguments).pop().filter(|value| !value.contains('/'))
            {
                names.insert(name.clone(), value.into());
            }
        }
        Ok(Self {
            program: crate::view::locate(&program).ok_or_else(not_installed)?,
            trusted_host: TrustedHost::new(run.location, run.policy),
            private_home: PrivateHome::open(run.location)?,
            variables: Variables::of(run.policy, &arguments, profile.variable_options.as_deref()),
            names,
            set_inside: BTreeSet::new(),
            login_files: BTreeMap::new(),
            has_credential: !run.policy.secrets.is_empty(),
            wrapper: Vec::new(),
            agent: Agent::default(),
            arguments,
            command,
            profile,
            run,
        })
    }

    fn apply(&mut self, is_offline: bool) -> Result<(), RunError> {
        let profile = self.profile;
        self.allow(profile.hosts.iter().cloned());
        self.run.policy.refuse_quietly(
            &format!("{}'s profile", profile.name),
            profile.quiet_hosts.iter().cloned(),
        );
        for source in &profile.variables_in {
            if let Some(file) =
                self.filled_path(&source.file).and_then(|file| self.users_own(&file))
            {
                self.variables.read(&file, &source.at)?;
            }
        }
        self.pass_variables();
        profile.keys.iter().try_for_each(|keys| self.lend_keys(keys))?;
        profile.logins.iter().try_for_each(|login| self.lend_login(login))?;
        profile.key_commands.iter().try_for_each(|key| self.lend_printed_key(key))?;
        for (name, template) in &profile.env {
            if let Some(value) = document::fill_text(template, &|name| self.name(name)) {
                self.run.additions.set(name, value);
            }
        }
        if !is_offline {
            for download in &profile.downloads {
                self.download(download);
            }
            self.copy_instructions()?;
            if let Some(history) = &profile.history {
                self.copy_history(history)?;
            }
        }
        for directory in &profile.scripts {
            self.copy_scripts(directory);
        }
        profile.carried.iter().try_for_each(|path| self.carry(path))?;
        self.run
            .additions
            .mounts
            .extend(profile.files.iter().map(|(path, text)| Mount::file(path, text.as_str())));
        self.write_settings()
    }

    /// Has the agent fetch a program outside, as it would at its first use there. A run would need the host allowed.
    fn download(&self, download: &Download) {
        let name = Path::new(download.file.file_name().unwrap_or_default());
        let file = self.on_host(&download.file);
        if self.run.policy.network_off.is_some()
            || file.exists()
            || crate::view::locate(name).is_some()
        {
            return;
        }
        let agent = &self.profile.name;
        let name = visible_path(name);
        let location = self.run.location;
        location
            .notice(format_args!("this machine has no {name}, so {agent} downloads its own, once"));
        if let Err(problem) = self.outside_command(&download.command).output(&[]) {
            location.notice(format_args!(
                "{agent} could not download {name}: {problem}; install {name}"
            ));
        }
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
            let bytes = fs::read(&real).map_err(unreadable)?;
            let masked = str::from_utf8(&bytes).ok().map(mask_free_text);
            return self
                .private_home
                .write(relative, masked.as_deref().map_or(&bytes, str::as_bytes));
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
                let in_a_file = || self.variables.set_by_files().find(|(it, _)| *it == name);
                let value = std::env::var(name).ok().or_else(|| Some(in_a_file()?.1.clone()));
                value.filter(|value| !value.is_empty())
            })?;
            Some(
                Path::new(&place).iter().chain(path.strip_prefix(usual).ok()?).collect::<PathBuf>(),
            )
        });
        moved.unwrap_or_else(|| self.trusted_host.expand(&path.to_string_lossy()))
    }

    /// Where a path of the profile is inside.
    fn inside(&self, path: &Path) -> PathBuf {
        self.trusted_host.expand(&path.to_string_lossy())
    }

    /// `None` if a name in the path has no value.
    fn filled_path(&self, path: &Path) -> Option<PathBuf> {
        document::fill_text(path.to_str()?, &|name| self.name(name)).map(PathBuf::from)
    }

    fn is_given(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument.split('=').next() == Some(flag))
    }

    fn holds(&self, condition: &Condition) -> bool {
        condition.holds(&|name| self.variables.get(name))
    }

    fn name(&self, name: &str) -> Option<String> {
        self.names.get(name).cloned()
    }

    /// Sets a variable inside, and lets the profile refer to it.
    fn set(&mut self, name: &str, value: &str) {
        self.run.additions.set(name, value);
        self.names.insert(name.to_owned(), value.to_owned());
        self.set_inside.insert(name.to_owned());
    }

    fn allow(&mut self, hosts: impl IntoIterator<Item = HostPattern>) {
        self.run.policy.allow_hosts(&format!("{}'s profile", self.profile.name), hosts);
    }
}
