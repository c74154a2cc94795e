//! A review is a signed approval of one exact module and manifest, so that any change to either is without one.

use std::time::Duration;

use pinfold_ledger::{Approver, Asker, Bytes, Choice, Covers, Event, Ledger};
use pinfold_policy::{Action, Effect, Kind, Policy, Request, Ruling, Tier, decide};
use sha2::{Digest, Sha256};

use super::{Package, PackageError, PackageStore};

/// A review lasts until the package changes or it is revoked.
const LIFE: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Bytes::<32>(Sha256::digest(bytes).into()).to_string()
}

impl Package {
    pub fn module_hash(&self) -> String {
        sha256(&self.module)
    }

    fn request(&self) -> Request {
        Request::new(Action::PackageEnable, &self.manifest.name)
            .with("module", self.module_hash())
            .with("manifest", sha256(&self.text))
            .with("grants", serde_json::json!(self.manifest.grants))
    }
}

fn effects() -> [Effect; 1] {
    [Effect::new(
        Action::PackageEnable,
        Kind::Ordinary,
        Tier::Privileged,
        "package.review",
        "enables a package",
    )]
}

impl PackageStore {
    /// A review holds in every workspace.
    fn asker(&self) -> Asker {
        Asker { run: None, workspace: self.directory.to_string_lossy().into() }
    }

    /// The user's policy has no say here: no rule or autonomy stands in for a review.
    pub fn is_enabled(&self, package: &Package, ledger: &Ledger) -> Result<bool, PackageError> {
        let policy = Policy::default();
        let effects = effects();
        let Ruling::Ask(question) = decide(&policy, package.request(), &effects, &[]) else {
            return Ok(false);
        };
        let mut approvals = ledger.standing(&self.asker(), &question, &effects)?;
        approvals
            .retain(|approval| matches!(approval.matcher, pinfold_policy::Matcher::Request(_)));
        Ok(matches!(decide(&policy, question.request, &effects, &approvals), Ruling::Allow(_)))
    }

    /// Records a person's yes to the package as they were shown it.
    pub fn enable(
        &self,
        package: &Package,
        ledger: &Ledger,
        by: &Approver,
    ) -> Result<(), PackageError> {
        if let Ruling::Ask(question) =
            decide(&Policy::default(), package.request(), &effects(), &[])
        {
            let announce = |_: &str| {
                let event = Event::new(
                    pinfold_ledger::Kind::Decision,
                    Action::PackageEnable.as_str(),
                    &package.manifest.name,
                );
                self.asker().stamp(
                    event
                        .verdict("ask")
                        .detail(&serde_json::json!({ "arguments": question.request.arguments })),
                )
            };
            let (ask, _) = ledger.ask(&self.asker(), &question, Duration::ZERO, announce)?;
            ledger.answer(&ask, Choice::Always, LIFE, by)?;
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
