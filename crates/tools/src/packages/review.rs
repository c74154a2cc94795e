//! A review is a signed approval of one exact module and manifest, so that any change to either is without one.

use std::sync::Arc;

use pinfold_ledger::{Approver, Bytes, Choice, Covers, FOR_GOOD, Ledger};
use pinfold_policy::{Action, Effect, Kind, Request, Tier};
use pinfold_warden::{Ask, Description, Warden, WardenOptions};
use sha2::{Digest, Sha256};

use super::{Package, PackageError, PackageStore};

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Bytes::<32>(Sha256::digest(bytes).into()).to_string()
}

impl Package {
    /// The SHA-256 of its WebAssembly module.
    pub fn module_hash(&self) -> String {
        sha256(&self.module)
    }

    fn describe(&self) -> Description {
        let request = Request::new(Action::PackageEnable, &self.manifest.name)
            .with("module", self.module_hash())
            .with("manifest", sha256(&self.text))
            .with("grants", serde_json::json!(self.manifest.grants));
        let does = "enables a package";
        let effect = Effect::new(
            Action::PackageEnable,
            Kind::Ordinary,
            Tier::Privileged,
            "package.review",
            does,
        );
        Description::new(request, vec![effect])
    }
}

impl PackageStore {
    /// A review holds in every workspace, and the user's policy has no say: no rule or autonomy stands in for one.
    fn warden(&self, ledger: &Arc<Ledger>) -> Warden {
        let options =
            WardenOptions { run: None, workspace: self.directory.clone(), ask: Ask::Never };
        Warden::new(Arc::default(), ledger.clone(), options)
    }

    /// Whether a person has reviewed the package as it is now.
    pub fn is_enabled(
        &self,
        package: &Package,
        ledger: &Arc<Ledger>,
    ) -> Result<bool, PackageError> {
        Ok(self.warden(ledger).is_granted(&package.describe())?)
    }

    /// Records a person's yes to the package as they were shown it.
    pub fn enable(
        &self,
        package: &Package,
        ledger: &Arc<Ledger>,
        by: &Approver,
    ) -> Result<(), PackageError> {
        let warden = self.warden(ledger);
        if let Ok(Some(question)) = warden.question(&package.describe()) {
            ledger.answer(&warden.ask_ahead(&question)?, Choice::Always, FOR_GOOD, by)?;
        }
        Ok(())
    }

    /// Revokes every review of a name, so that going back to an earlier module needs a new one too.
    pub fn disable(&self, name: &str, ledger: &Ledger, by: &Approver) -> Result<(), PackageError> {
        for grant in ledger.grants()? {
            if matches!(&grant.covers, Covers::Exactly { action: Action::PackageEnable, target, .. } if target == name)
            {
                ledger.revoke(&grant.id, by)?;
            }
        }
        Ok(())
    }
}
