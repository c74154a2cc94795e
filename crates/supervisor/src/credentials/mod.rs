//! Everything that a run is lent: it holds stand-ins, and the real values stay here.

mod vault;

use std::path::PathBuf;

use pinfold_gate::Credentials;
use pinfold_policy::{HostPattern, Policy};
use pinfold_vault::Vault;

use crate::setting::Furnishings;
use crate::{RunError, Setting};

#[derive(Default)]
pub(crate) struct Lending {
    pub credentials: Credentials,
    /// The package registries that the user's own settings name.
    pub registries: Vec<HostPattern>,
    /// The certificate files that those settings name.
    pub authorities: Vec<PathBuf>,
}

impl Lending {
    /// Puts stand-ins inside, and allows the hosts that they are for.
    pub fn prepare(
        setting: &Setting,
        policy: &mut Policy,
        inside: &mut Furnishings,
    ) -> Result<Self, RunError> {
        let lending = Self::default();
        vault::lend(Vault::among(&setting.dirs.data), policy, &lending.credentials, inside)?;
        Ok(lending)
    }
}
