//! What the gate needs from whoever decides and records.

use std::pin::Pin;

use pinfold_policy::{Allowed, Effect, Policy, Refusal, Request};

use crate::GateError;

pub type Decision<'a> = Pin<Box<dyn Future<Output = Result<Allowed, Refusal>> + Send + 'a>>;

pub trait Warden: Send + Sync {
    /// Tells the gate where to listen and what to look into. It never acts on this alone.
    fn policy(&self) -> &Policy;

    /// Decides and records, which may mean waiting for a person. It must not block the thread.
    fn decide<'a>(&'a self, request: Request, effects: &'a [Effect]) -> Decision<'a>;

    /// Records that something went wrong which no decision explains.
    fn failed(&self, request: &Request, why: &str);
}

/// Records an error, unless it is a refusal and so on record already.
pub(crate) fn report(warden: &dyn Warden, request: impl FnOnce() -> Request, error: &GateError) {
    if !matches!(error, GateError::Refused(_)) {
        warden.failed(&request(), &error.to_string());
    }
}
