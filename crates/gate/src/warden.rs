//! What the gate needs from whoever decides and records.

use std::pin::Pin;
use std::time::Duration;

use pinfold_policy::{Allowed, Effect, HostPattern, Policy, Refusal, Request};

use crate::GateError;

pub type Decision<'a> = Pin<Box<dyn Future<Output = Result<Allowed, Refusal>> + Send + 'a>>;

pub trait Warden: Send + Sync {
    /// Tells the gate where to listen and what to look into. It never acts on this alone.
    fn policy(&self) -> &Policy;

    /// Decides and records, which may mean waiting for a person. It must not block the thread.
    fn decide<'a>(&'a self, request: Request, effects: &'a [Effect]) -> Decision<'a>;

    /// Whether the request would pass unasked, by the policy or an approval. It spends and records nothing.
    fn would_allow(&self, request: &Request, effects: &[Effect]) -> bool;

    /// The hosts of the lasting approvals, which tell the gate where to listen.
    fn granted_hosts(&self) -> Vec<HostPattern>;

    /// Whether a question would reach a person now.
    fn can_ask(&self) -> bool;

    /// Records that something went wrong which no decision explains.
    fn failed(&self, request: &Request, why: &str);
}

/// Waits for the yes to a parked question that no retry would bring back to the gate.
pub(crate) async fn until_allowed(warden: &dyn Warden, request: &Request, effects: &[Effect]) {
    while !warden.would_allow(request, effects) {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// Records an error, unless it is a refusal and so on record already.
pub(crate) fn report(warden: &dyn Warden, request: impl FnOnce() -> Request, error: &GateError) {
    if !matches!(error, GateError::Refused(_)) {
        warden.failed(&request(), &error.to_string());
    }
}
