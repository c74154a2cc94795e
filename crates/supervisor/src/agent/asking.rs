//! Questions that are put before a run starts, since its policy and its view depend on the answers.

use std::sync::Arc;

use pinfold_ledger::Ledger;
use pinfold_policy::{Effect, Policy, Refusal, Request, RuleId};

use super::ProfileSetup;
use crate::workspaces::migrate_approvals;
use crate::{RunError, Warden, WardenOptions};

impl ProfileSetup<'_> {
    /// Returns whether the run may have `what`. If not, the user is told that it was left out.
    pub(super) fn ask_before_start(
        &mut self,
        policy: Policy,
        request: Request,
        effect: Effect,
        what: &str,
    ) -> Result<bool, RunError> {
        let location = self.run.location;
        let options = WardenOptions {
            run: None,
            workspace: location.workspace.clone(),
            ask: self.run.ask.clone(),
        };
        let warden = Warden::new(Arc::new(policy), self.ledger()?, options);
        let decided = warden.decide(request, &[effect]);
        warden.close();
        let Err(Refusal { explanation, .. }) = decided else { return Ok(true) };
        let is_parked = explanation.is_by(RuleId::Parked);
        let advice = if is_parked { ". With --always, later runs have it too" } else { "" };
        location.notice(format_args!("left out {what}: {}{advice}", explanation.reason));
        Ok(false)
    }

    /// Opens the ledger for the first question. The others and the run then share it.
    fn ledger(&mut self) -> Result<Arc<Ledger>, RunError> {
        if let Some(ledger) = &self.agent.ledger {
            return Ok(ledger.clone());
        }
        let location = self.run.location;
        let ledger = Arc::new(Ledger::of_user(&location.dirs)?);
        migrate_approvals(&location.state(), &location.workspace, &ledger)?;
        self.agent.ledger = Some(ledger.clone());
        Ok(ledger)
    }
}
