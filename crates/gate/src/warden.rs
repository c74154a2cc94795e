//! What the gate needs from whoever decides and records.

use std::pin::Pin;

use pinfold_policy::{Allowed, Effect, HostPattern, Policy, Refusal, Request};

/// A verdict that may take a while.
pub type Decision<'a> = Pin<Box<dyn Future<Output = Result<Allowed, Refusal>> + Send + 'a>>;

/// Decides and records for the gate.
pub trait Warden: Send + Sync {
    /// Tells the gate where to listen and what to look into. It never acts on this alone.
    fn policy(&self) -> &Policy;

    /// Decides and records, which may mean waiting for a person. It must not block the thread.
    fn decide<'a>(&'a self, request: Request, effects: &'a [Effect]) -> Decision<'a>;

    /// Whether the request would pass unasked, by the policy or an approval. It spends and records nothing, and may block.
    fn would_allow(&self, request: &Request, effects: &[Effect]) -> bool;

    /// The hosts of the lasting approvals, which tell the gate where to listen.
    fn granted_hosts(&self) -> Vec<HostPattern>;

    /// Whether a question would reach a person now.
    fn can_ask(&self) -> bool;

    /// Records that something went wrong which no decision explains. It may block.
    fn failed(&self, request: &Request, why: &str);
}
