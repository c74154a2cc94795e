//! Everything that a run is lent: it holds stand-ins, and the real values stay here.

pub(crate) mod command;
mod git;
mod known_hosts;
mod logins;
mod masks;
mod registries;
pub mod relay;
mod settings;
mod vault;

use std::path::PathBuf;
use std::sync::Arc;

use pinfold_gate::Credentials;
use pinfold_policy::{HostPattern, Policy};
use pinfold_sandbox::Mount;
use pinfold_vault::Vault;

use crate::control::Services;
use crate::location::Additions;
use crate::trusted_host::TrustedHost;
use crate::{Location, RunError, Warden};
pub(crate) use command::{AfterRun, run_to_end};
use git::{Git, Project};
use known_hosts::KnownHosts;
use logins::Logins;
pub(crate) use logins::LoginsForGate;
pub(crate) use masks::{KEPT_EDIT, MaskedRun, Masks, MoreMasks, StagedRoot, pick, rebase_masks};
use registries::Registries;
use settings::Carrier;
use settings::git::GitSettings;

pub(crate) struct Lending {
    pub credentials: Credentials,
    /// The package registries that the user's own settings name.
    pub registries: Vec<HostPattern>,
    /// The certificate files that those settings name.
    pub authorities: Vec<PathBuf>,
    pub logins: Arc<Logins>,
    git: Arc<Git>,
    /// Pinfold's own directory, where what the user's tools have answered is kept.
    data: PathBuf,
}

impl Lending {
    /// Puts settings and stand-ins inside, and allows the hosts that they are for.
    pub fn prepare(
        location: &Location,
        credentials: Credentials,
        policy: &mut Policy,
        additions: &mut Additions,
    ) -> Result<Self, RunError> {
        let trusted_host = TrustedHost::new(location, policy);
        let mut carrier = Carrier::new(&trusted_host, &credentials, additions);
        settings::carry_package_managers(&mut carrier);
        settings::pnpm::carry(&mut carrier, location);
        for record in &carrier.records {
            if let Err(error) = record.copy_in(location) {
                location.notice(error);
            }
        }
        let git_settings = GitSettings::read(&mut carrier, &location.workspace);
        let registries = carrier.allow_in(policy);
        let project = Arc::new(Project::read(location, &trusted_host.writable));
        let logins = Logins::find(&mut carrier, location, policy, credentials.clone(), &project);
        let Carrier { authorities, problems, .. } = carrier;
        for problem in problems.iter() {
            location.notice(problem);
        }
        let git = Git::add_to_sandbox(
            git_settings,
            trusted_host,
            credentials.clone(),
            project,
            location,
            policy,
            additions,
        )?;

        let vault = Vault::among(&location.dirs.data);
        let passphrase_file = vault.passphrase_file().and_then(|file| file.canonicalize().ok());
        additions.covers.extend(passphrase_file.filter(|file| file.is_file()).map(Mount::hidden));
        vault::lend(vault, &git.trusted_host, policy, &credentials, additions)?;
        Ok(Self {
            credentials,
            registries,
            authorities,
            logins: Arc::new(logins),
            git: Arc::new(git),
            data: location.dirs.data.clone(),
        })
    }

    pub fn trusted_host(&self) -> &TrustedHost {
        &self.git.trusted_host
    }

    /// The registries and remotes that need no question. Nothing is read until one is asked for.
    pub fn known_hosts(&self, warden: &Warden) -> Box<dyn pinfold_gate::KnownHosts> {
        let registries = Registries::new(self.trusted_host().clone(), warden.clone(), &self.data);
        Box::new(KnownHosts { registries, git: Arc::clone(&self.git) })
    }

    pub fn offer(&self, warden: &Warden, services: &mut Services) {
        self.git.offer(warden, services);
        self.logins.offer(warden, services);
    }
}

impl Drop for Lending {
    /// By now the run's changes to git's config have been carried back.
    fn drop(&mut self) {
        self.git.remotes.note_added();
        self.git.project.note_added();
        self.git.own_remotes.note_added(&self.git.project);
        command::end_all();
    }
}

/// Adds the registries that a run here would be allowed.
pub fn allow_registries(location: &Location, policy: &mut Policy) {
    let trusted_host = TrustedHost::new(location, policy);
    let credentials = Credentials::default();
    let mut unused = Additions::default();
    let mut carrier = Carrier::new(&trusted_host, &credentials, &mut unused);
    settings::carry_package_managers(&mut carrier);
    carrier.allow_in(policy);
}
