//! What git needs keys for, done outside on its behalf: logins, SSH and signatures.

mod login;
mod signing;
mod ssh;

use std::path::Path;
use std::sync::Arc;

use pinfold_gate::Credentials;
use pinfold_policy::HostPattern;
use pinfold_sandbox::{Content, Mount};

use super::outside::Outside;
use super::relay::{self, Call, Served};
use super::settings::git::{GitSettings, remotes};
use super::settings::{DIRECTORY, host_of};
use crate::Warden;
use crate::control::{BINARY, Services};
use crate::setting::Furnishings;

/// More settings, which exist only while files are masked.
pub(super) const MASKS_CONFIG: &str = "/run/pinfold/settings/masks.gitconfig";

pub(super) struct Git {
    pub settings: GitSettings,
    outside: Outside,
    credentials: Credentials,
    /// The hosts of the workspace's remotes when the run began.
    remotes: Vec<HostPattern>,
}

impl Git {
    /// Gives git inside the user's settings, and points it at the services.
    pub fn furnish(
        mut settings: GitSettings,
        outside: Outside,
        credentials: Credentials,
        workspace: &Path,
        inside: &mut Furnishings,
    ) -> Self {
        let has_helper = login::settings(&settings).any(|(key, _)| key.ends_with(".helper"));
        let remotes = if has_helper { remotes(workspace) } else { Vec::new() };
        if has_helper {
            settings.set("credential.helper", &format!("!{BINARY} relay git-login"));
        }
        // As variables, these outrank a repository's own `core.sshCommand`.
        inside.set("GIT_SSH_COMMAND", format!("{BINARY} relay git-ssh"));
        inside.set("GIT_SSH_VARIANT", "ssh");

        let signer = format!("{DIRECTORY}/git-sign");
        settings.set("gpg.program", &signer);
        settings.set("gpg.ssh.program", &signer);
        inside.mounts.push(Mount::new(
            signer,
            Content::File { bytes: include_bytes!("sign.sh").into(), mode: 0o555 },
        ));

        let file = format!("{DIRECTORY}/gitconfig");
        let text =
            [settings.text(), format!("[include]\n\tpath = {MASKS_CONFIG}\n").into()].concat();
        inside.mounts.push(Mount::file(&file, text));
        inside.set("GIT_CONFIG_SYSTEM", file);
        Self {
            settings,
            outside,
            credentials,
            remotes: remotes.iter().filter_map(|url| host_of(url)).collect(),
        }
    }

    pub fn offer(self: &Arc<Self>, warden: &Warden, services: &mut Services) {
        type Service = fn(&Git, &Warden, Call) -> Served;
        let all: [(_, Service); 3] =
            [("git-login", login::serve), ("git-sign", signing::serve), ("git-ssh", ssh::serve)];
        for (name, service) in all {
            let (git, warden) = (Arc::clone(self), warden.clone());
            services.offer(name, move |stream| {
                relay::serve(&stream, |call| service(&git, &warden, call))
            });
        }
    }
}

/// Waits for one of the gate's judgements, on a service's own thread.
fn block_on<T>(judgement: impl Future<Output = T>) -> std::io::Result<T> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(judgement))
}
