//! The one way in: every call, from any connection, is checked, decided, recorded and only then handled.
//!
//! Handlers check no rights. One that lists asks [`Call::scope`] or [`Call::holds`] what to leave out.

mod accounts;
pub mod asks;
pub mod chat;
pub mod config;
pub mod copies;
pub mod devices;
mod events;
mod files;
mod mcp;
mod oauth;
mod objects;
pub mod repos;
pub mod table;
mod tokens;
mod views;

use std::rc::Rc;

use pinfold_ledger::{Event, Kind};
use pinfold_policy::{
    Action, Allowed, Effect, Holders, Need, Refusal, Request, RuleId, Subject, Tier,
};
use pinfold_warden::Heading;
use serde_json::{Value, json};

pub use accounts::set_up;
pub use table::Args;
use table::Spec;
pub use tokens::check_known;

use crate::identity::Identity;
use crate::server::Hub;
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
    args.maybe("target").filter(|target| spec.tool.is_some() && *target != HUB)
}

impl Caller {
    pub async fn call(&self, name: &str, args: Args) -> Result<Value> {
        let spec = table::find(name)?;
        let is_routed = target(spec, &args).is_some();
        let call = self.authorise(spec, args).await?;
        let object = call.allowed.request().target.clone();
        // Boxed, so that a waiting call does not take the room of the largest handler.
        let outcome = if is_routed {
            devices::route(spec, call).await
        } else {
            Box::pin(handle(name, call)).await
        };
        if let Some(failure) = outcome.as_ref().err().filter(|_| is_routed || !spec.reads) {
            let verdict = if failure.code == Code::OutcomeUnknown { "unknown" } else { "failed" };
            let event = Event::new(Kind::Outcome, name, self.summary(&object)).verdict(verdict);
            // The caller needs to hear of this failure, whatever becomes of its record.
            let _ = self.hub.record(event.detail(&json!({ "reason": failure.message }))).await;
        }
        outcome
    }

    pub async fn authorise(&self, spec: &'static Spec, args: Args) -> Result<Call> {
        let Self { hub, who, via } = self.clone();
        hub.check_in_touch()?;
        let (object, holders) = match target(spec, &args) {
            // A device's tools check their own arguments.
            Some(device) => objects::routed_to(hub, device).await?,
            None => {
                spec.check(&args)?;
                Box::pin(spec.object.find(self, &args)).await?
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
}

fn done(message: impl ToString) -> Result<Value> {
    Ok(json!({ "message": message.to_string() }))
}

async fn handle(name: &str, call: Call) -> Result<Value> {
    match name {
        "sys.whoami" => Ok(call.who.describe()),
        "sys.changes" => {
            Ok(json!({ "seen": call.hub.changes.after(call.args.number("seen")).await }))
        }
        "sys.metrics" => Ok(call.hub.metrics().into()),
        "account.create" => accounts::create(call).await,
        "account.list" => accounts::list(call).await,
        "account.groups" => accounts::set_groups(call).await,
        "account.password" => accounts::set_password(call).await,
        "account.remove" => accounts::remove(call).await,
        "group.list" => accounts::list_groups(call).await,
        "group.set" => accounts::set_group(call).await,
        "group.remove" => accounts::remove_group(call).await,
        "sys.token.create" => tokens::create(call).await,
        "sys.token.list" => tokens::list(call).await,
        "sys.token.revoke" => tokens::revoke(call).await,
        "sys.device.add" => devices::add(call).await,
        "sys.device.list" => devices::list(call).await,
        "sys.device.share" => devices::share(call).await,
        "sys.device.remove" => devices::remove(call).await,
        "fs.read" => files::read(call).await,
        "fs.write" => files::write(call).await,
        "fs.edit" => files::edit(call).await,
        "fs.delete" => files::delete(call).await,
        "fs.list" => files::list(call).await,
        "fs.find" => files::find(call).await,
        "fs.search" => files::search(call).await,
        "fs.chmod" => files::chmod(call).await,
        "proc.pending" => asks::pending(call).await,
        "proc.approve" => asks::approve(call).await,
        "proc.deny" => asks::deny(call).await,
        "proc.list" => events::runs(call).await,
        "ledger.search" => events::search(call).await,
        "ledger.list" => copies::list(call).await,
        "ledger.verify" => copies::verify(call).await,
        "ledger.export" => copies::export(call).await,
        "device.ledger.tip" => copies::tip(call).await,
        "device.ledger.push" => copies::push(call).await,
        "device.asks.sync" => asks::sync(call).await,
        "device.asks.answers" => asks::answers(call).await,
        "sys.link.consume" => chat::link(call).await,
        "sys.link.list" => chat::links(call).await,
        "sys.link.remove" => chat::unlink(call).await,
        "adapter.inbound" => chat::inbound(call).await,
        "adapter.outbox" => chat::outbox(call).await,
        "adapter.sent" => chat::sent(call).await,
        "adapter.answer" => chat::answer(call).await,
        "sys.config.list" => config::list(call).await,
        "sys.config.get" => config::get(call).await,
        "sys.config.set" => config::set(call).await,
        "sys.config.remove" => config::remove(call).await,
        "sys.oauth.start" => oauth::start(call).await,
        "sys.oauth.finish" => oauth::finish(call).await,
        "sys.oauth.list" => oauth::list(call).await,
        "sys.oauth.forget" => oauth::forget(call).await,
        "sys.mcp.add" => mcp::add(call).await,
        "sys.mcp.list" => mcp::list(call).await,
        "sys.mcp.remove" => mcp::remove(call).await,
        "sys.mcp.tools" => mcp::tools(call).await,
        "sys.mcp.call" => mcp::call(call).await,
        "repo.create" => repos::create(call).await,
        "repo.list" => repos::list(call).await,
        "repo.visibility" => repos::set_visibility(call).await,
        "repo.read" | "repo.push" => repos::refs(call).await,
        "repo.remove" | "pkg.remove" => repos::remove(call).await,
        "pkg.add" => repos::add_package(call).await,
        "pkg.list" => repos::list_packages(call).await,
        "pkg.show" => repos::show_package(call).await,
        "pkg.review" | "pkg.disable" => repos::review_package(call).await,
        _ => {
            Err(Code::Invalid
                .because(format!("{name} runs only on a device; give one as its target")))
        }
    }
}
