//! What git needs keys for, done outside on its behalf: logins, SSH and signatures.

mod login;
mod own_remotes;
mod project;
mod remotes;
mod signing;
mod ssh;

use std::path::PathBuf;
use std::sync::Arc;

use pinfold_gate::Credentials;
use pinfold_policy::Policy;
use pinfold_sandbox::{Content, Mount};

use super::relay::{self, Call, Served};
use super::settings::DIRECTORY;
use super::settings::git::GitSettings;
use crate::control::{BINARY, Services};
use crate::location::Additions;
use crate::trusted_host::TrustedHost;
use crate::view::PrivateHome;
use crate::{Location, RunError, Warden};
use own_remotes::OwnRemotes;
pub(super) use project::Project;
use remotes::Remotes;

const GLOBAL_CONFIG: &str = ".config/git/config";
/// More settings, which exist only while files are masked.
pub(super) const MASKS_CONFIG: &str = "/run/pinfold/settings/masks.gitconfig";

pub(super) struct Git {
    pub settings: GitSettings,
    pub trusted_host: TrustedHost,
    credentials: Credentials,
    pub remotes: Remotes,
    pub own_remotes: OwnRemotes,
    pub project: Arc<Project>,
    /// A directory that no run sees.
    state: PathBuf,
}

impl Git {
    /// Gives git inside the user's settings, and points it at the services.
    pub fn add_to_sandbox(
        mut settings: GitSettings,
        trusted_host: TrustedHost,
        credentials: Credentials,
        project: Arc<Project>,
        location: &Location,
        policy: &Policy,
        additions: &mut Additions,
    ) -> Result<Self, RunError> {
        let has_helper = login::settings(&settings).any(|(key, _)| key.ends_with(".helper"));
        let remotes = Remotes::read(location, has_helper);
        if has_helper {
            // The empty value ends the system's helpers.
            settings.set("credential.helper", &["", &format!("!{BINARY} relay git-login")]);
        }
        // As variables, these outrank a repository's own `core.sshCommand`.
        additions.set("GIT_SSH_COMMAND", format!("{BINARY} relay git-ssh"));
        additions.set("GIT_SSH_VARIANT", "ssh");

        let signer = format!("{DIRECTORY}/git-sign");
        settings.set("gpg.program", &[&signer]);
        settings.set("gpg.ssh.program", &[&signer]);
        additions.mounts.push(Mount::new(
            signer,
            Content::File { bytes: include_bytes!("sign.sh").into(), mode: 0o555 },
        ));

        let file = format!("{DIRECTORY}/gitconfig");
        let text =
            [settings.text(), format!("[include]\n\tpath = {MASKS_CONFIG}\n").into()].concat();
        additions.mounts.push(Mount::file(&file, text));
        let global = trusted_host.home.join(GLOBAL_CONFIG);
        if policy
            .readable
            .iter()
            .chain(&policy.writable)
            .any(|granted| global.starts_with(&granted.value))
        {
            additions.set("GIT_CONFIG_SYSTEM", file);
        } else {
            include_globally(&PrivateHome::open(location)?, &file)?;
        }
        let own_remotes = OwnRemotes::read(location, &project, &settings);
        let state = location.state();
        Ok(Self { state, settings, trusted_host, credentials, remotes, own_remotes, project })
    }

    pub fn offer(self: &Arc<Self>, warden: &Warden, services: &mut Services) {
        type Service = fn(&Git, &Warden, Call) -> Served;
        let all: [(_, Service); 3] =
            [("git-login", login::serve), ("git-sign", signing::serve), ("git-ssh", ssh::serve)];
        for (name, service) in all {
            let git = Arc::clone(self);
            let warden = warden.clone();
            services.offer(name, move |stream| {
                relay::serve(&stream, |call| service(&git, &warden, call))
            });
        }
    }
}

/// Includes a file from the run's own global settings, which `git config --global` can still change.
/// Some agents switch the system's settings off.
fn include_globally(home: &PrivateHome, file: &str) -> Result<(), RunError> {
    let include = format!("[include]\n\tpath = {file}\n");
    let own = home.read(GLOBAL_CONFIG.as_ref()).unwrap_or_default();
    if String::from_utf8_lossy(&own).contains(&include) {
        return Ok(());
    }
    home.write(GLOBAL_CONFIG.as_ref(), &[include.into_bytes(), own].concat())
}

/// Waits for one of the gate's judgements, on a service's own thread.
pub(super) fn block_on<T>(judgement: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(judgement))
}
