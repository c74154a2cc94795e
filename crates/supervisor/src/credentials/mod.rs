//! Everything that a run is lent: it holds stand-ins, and the real values stay here.

mod git;
mod masks;
pub mod relay;
mod settings;
mod vault;

use std::path::PathBuf;
use std::sync::Arc;

use pinfold_gate::Credentials;
use pinfold_policy::{HostPattern, Policy};
use pinfold_sandbox::{Inside, Mount};
use pinfold_vault::Vault;

use crate::control::Services;
use crate::history::History;
use crate::outside::Outside;
use crate::setting::Furnishings;
use crate::{RunError, Setting, Warden};
use git::Git;
pub(crate) use masks::{KEPT_EDIT, Masks, rebase_masks};
use settings::Carrier;
use settings::git::GitSettings;

pub(crate) struct Lending {
    pub credentials: Credentials,
    /// The package registries that the user's own settings name.
    pub registries: Vec<HostPattern>,
    /// The certificate files that those settings name.
    pub authorities: Vec<PathBuf>,
    git: Arc<Git>,
}

impl Lending {
    /// Puts settings and stand-ins inside, and allows the hosts that they are for.
    pub fn prepare(
        setting: &Setting,

        credentials: Credentials,
        policy: &mut Policy,
        inside: &mut Furnishings,
    ) -> Result<Self, RunError> {
        let outside = Outside::new(setting, policy);
        let mut carrier = Carrier::new(&outside, &credentials, inside);
        settings::carry_package_managers(&mut carrier);
        let git_settings = GitSettings::read(&mut carrier, &setting.workspace);
        let registries = carrier.allow_in(policy);
        let Carrier { authorities, problems, .. } = carrier;
        problems.iter().for_each(|problem| setting.notice(problem));
        let git =
            Git::furnish(git_settings, outside, credentials.clone(), setting, policy, inside)?;

        let vault = Vault::among(&setting.dirs.data);
        let passphrase_file = vault.passphrase_file().and_then(|file| file.canonicalize().ok());
        inside.covers.extend(passphrase_file.filter(|file| file.is_file()).map(Mount::hidden));
        vault::lend(vault, policy, &credentials, inside)?;
        Ok(Self { credentials, registries, authorities, git: Arc::new(git) })
    }

    /// Masks the secrets in what the run can write, and keeps them masked.
    pub fn mask(
        &self,
        setting: &Setting,
        policy: &Policy,
        history: &History,
        sandbox: Inside,
        inside: &mut Furnishings,
    ) -> Result<Arc<Masks>, RunError> {
        let files = (self.git.outside.writable.as_slice(), history.session.found());
        let masks = Arc::new(Masks::prepare(
            setting,
            policy,
            files,
            &self.git.settings,
            history.mode,
            inside,
        )?);
        masks.keep_up(&history.session, sandbox);
        Ok(masks)
    }

    pub fn outside(&self) -> &Outside {
        &self.git.outside
    }

    pub fn offer(&self, warden: &Warden, services: &mut Services) {
        self.git.offer(warden, services);
    }
}

impl Drop for Lending {
    /// By now the run's changes to git's config have been carried back.
    fn drop(&mut self) {
        self.git.remotes.note_added();
    }
}

/// Adds the registries that a run here would be allowed.
pub fn allow_registries(setting: &Setting, policy: &mut Policy) {
    let outside = Outside::new(setting, policy);
    let (credentials, mut unused) = (Credentials::default(), Furnishings::default());
    let mut carrier = Carrier::new(&outside, &credentials, &mut unused);
    settings::carry_package_managers(&mut carrier);
    carrier.allow_in(policy);
}
