//! The one way in: every call, from any connection, is checked, decided, recorded and only then handled.
//!
//! Handlers check no rights. One that lists asks [`Call::scope`] or [`Call::holds`] what to leave out.

pub mod accounts;
mod arguments;
pub mod asks;
pub mod chat;
mod config;
pub mod copies;
pub mod devices;
mod dispatch;
mod events;
mod files;
mod mcp;
mod oauth;
mod objects;
mod outbound;
mod paths;
pub mod repos;
pub mod table;
pub mod tokens;
mod views;

use std::rc::Rc;

use pinfold_ledger::{Event, Kind};
use pinfold_policy::{
    Action, Allowed, Effect, Holders, Need, Refusal, Request, RuleId, Subject, Tier,
};
use pinfold_warden::Heading;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use table::Args;
use table::Spec;

use crate::identity::Identity;
use crate::state::Hub;
use crate::store::Rows;
use crate::{Code, Result};

/// The target that means the hub's own files.
pub const HUB: &str = "hub";

/// Who calls, and through what.
#[derive(Clone)]
pub struct Caller {
    pub hub: &'static Hub,
    pub who: Rc<Identity>,
    /// `hub` for a WebSocket, `http`, `git`, or the name of a chat adapter.
    pub via: Rc<str>,
}

/// A call that has been allowed.
pub struct Call {
    pub hub: &'static Hub,
    pub who: Rc<Identity>,
    pub via: Rc<str>,
    pub args: Args,
    allowed: Allowed,
}

/// The device that a call is for, if it is not for the hub.
fn target<'a>(spec: &Spec, args: &'a Args) -> Option<&'a str> {
    args.optional("target").filter(|target| spec.tool.is_some() && *target != HUB)
}

impl Caller {
    /// Authorises a call, has `handler` carry it out, and records a failure.
    async fn perform(
        &self,
        spec: &'static Spec,
        args: Args,
        handler: impl AsyncFnOnce(Call) -> Result<Value>,
    ) -> Result<Value> {
        let is_routed = target(spec, &args).is_some();
        let call = self.authorise(spec, args).await?;
        let object = call.allowed.request().target.clone();
        let outcome = handler(call).await;
        if let Some(failure) = outcome.as_ref().err().filter(|_| is_routed || !spec.reads) {
            let verdict = if failure.code == Code::OutcomeUnknown { "unknown" } else { "failed" };
            let event =
                Event::new(Kind::Outcome, &spec.name, self.summary(&object)).verdict(verdict);
            // The caller needs to hear of this failure, whatever becomes of its record.
            let _ = self.hub.record(event.detail(&json!({ "reason": failure.message }))).await;
        }
        outcome
    }

    pub async fn authorise(&self, spec: &'static Spec, mut args: Args) -> Result<Call> {
        let Self { hub, who, via } = self.clone();
        hub.check_connected()?;
        let (object, holders) = match target(spec, &args) {
            // A device's tools check their own arguments.
            Some(device) => objects::routed_to(hub, device).await?,
            None => {
                spec.check(&mut args)?;
                Box::pin(spec.object.find(hub, &who, &args)).await?
            }
        };
        let is_for_root = spec.object.is_for_root(&args);
        let changes = !spec.reads || target(spec, &args).is_some();
        let tier = if changes { Tier::Active } else { Tier::Passive };
        let effect = Effect::new(
            Action::HubCall,
            pinfold_policy::Kind::Tool,
            tier,
            "hub.call",
            "is a call to the hub",
        )
        .about(Subject { tool: Some(spec.name.clone()), ..Subject::default() });
        let need = Need { capability: &spec.name, roles: &spec.by, holders };
        let request = Request::new(Action::HubCall, object);
        let lack = need.unmet_by(&who.principal, &request);
        // Git tries every request anonymously first, and a stranger must not be able to fill the record.
        let is_recorded = (changes || lack.is_some()) && !who.is_anonymous();
        let heading = is_recorded.then(|| self.heading(spec, &args, &request.target));
        // Boxed, so that a waiting call does not keep the room that deciding takes.
        match Box::pin(hub.decide(request, lack.unwrap_or(effect), heading)).await {
            Ok(allowed) => Ok(Call { hub, who, via, args, allowed }),
            Err(Refusal { request, explanation }) => {
                Err(if explanation.is_by(RuleId::Unrecorded) {
                    Code::Unavailable.because(format!("the call {}", explanation.reason))
                } else if is_for_root && explanation.is_by(RuleId::Ownership) {
                    Code::Forbidden.because(format!("only root may do this to {}", request.target))
                } else {
                    Code::Forbidden.because(explanation.reason)
                })
            }
        }
    }

    fn heading(&self, spec: &Spec, args: &Args, object: &str) -> Heading {
        let Identity { principal, token, .. } = &*self.who;
        let by = json!({ "user": principal.name, "role": principal.role, "token": token, "via": *self.via });
        let facts = [("by".into(), by), ("arguments".into(), spec.recordable(args).into())];
        Heading {
            action: spec.name.clone(),
            summary: self.summary(object),
            run: None,
            facts: facts.into_iter().collect(),
        }
    }

    fn summary(&self, object: &str) -> String {
        format!("{}: {object}", self.who.principal.name)
    }
}

impl Call {
    pub fn uid(&self) -> u32 {
        self.who.principal.uid
    }

    /// The range of owners whose objects the caller may list: `owner BETWEEN … AND …`.
    fn scope(&self) -> (u32, u32) {
        if self.who.principal.is_root() { (0, u32::MAX) } else { (self.uid(), self.uid()) }
    }

    pub fn holds(&self, holders: &Holders) -> bool {
        self.who.principal.is_among(holders)
    }

    fn caller(&self) -> Caller {
        Caller { hub: self.hub, who: Rc::clone(&self.who), via: Rc::clone(&self.via) }
    }

    /// The failure when what was called for is not there. Only someone who would hold it gets this far.
    pub fn missing(&self) -> crate::Failure {
        Code::NotFound.because(format!("{} does not exist", self.allowed.request().target))
    }

    /// Fails as [`missing`](Self::missing) if a statement found no row.
    fn require(&self, rows: &Rows) -> Result<()> {
        if rows.is_empty() { Err(self.missing()) } else { Ok(()) }
    }
}

/// The result of a call that only changes something.
#[derive(Serialize, Deserialize)]
pub struct Done {
    pub message: String,
}

fn done(message: impl ToString) -> Result<Value> {
    Ok(json!(Done { message: message.to_string() }))
}
