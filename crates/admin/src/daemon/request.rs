//! From an invocation to an [`Allowed`]: role, plan, the one decision, and the receipt.

use std::time::Duration;

use pinfold_ledger::{ApprovalError, Ask, Event, Kind, State, clipped};
use pinfold_policy::{Allowed, Approval, Effect, Matcher, Question, Request, Ruling, decide};
use serde_json::json;

use super::{Caller, Daemon, Job, Settings, lock};
use crate::catalogue::effect;
use crate::plan::Plan;
use crate::{Error, Invocation, Pending, Preview, Reply, Risk};

/// A plan, as the decision sees it.
pub(super) struct Proposal {
    pub settings: Settings,
    pub plan: Plan,
    pub preview: Preview,
    effects: Vec<Effect>,
}

impl Proposal {
    fn of(caller: &Caller, invocation: &Invocation) -> Result<Self, Error> {
        let settings = Settings::load()?;
        let action = invocation.action();
        caller.needs(settings.role_for(action.name, action.risk), action.name)?;
        let plan = Plan::of(invocation)?;
        let names = [action.name, &plan.work.subject];
        let risk = plan.work.risk;
        let role =
            settings.role_for(action.name, risk).max(settings.role_for(&plan.work.subject, risk));
        caller.needs(role, invocation)?;
        let effects = names.map(|name| effect(name, risk.tier())).into();
        let preview = plan.preview(role, settings.confirm_seconds())?;
        Ok(Self { settings, plan, preview, effects })
    }

    /// The preview is part of the request, so a receipt is for these parameters on the machine in this state.
    fn judge(
        &self,
        caller: &Caller,
        approvals: &[Approval],
    ) -> Result<Result<Allowed, Question>, Error> {
        let request = self.preview.invocation.request();
        let request = request
            .with("preview", json!(self.preview))
            .with("by", json!([caller.user, caller.uid]));
        match decide(&self.settings.policy, request, &self.effects, approvals) {
            Ruling::Allow(allowed) => Ok(Ok(allowed)),
            Ruling::Ask(question) => Ok(Err(question)),
            Ruling::Deny(refusal) => Err(Error::Policy(refusal.explanation.reason)),
        }
    }

    fn event(&self, caller: &Caller, verdict: &str, request: &Request, id: Option<&str>) -> Event {
        let Preview { invocation, risk, steps, state, .. } = &self.preview;
        let detail = json!({
            "by": caller,
            "id": id,
            "request": request.hash(),
            "risk": risk,
            "state": state,
            "steps": clipped(&steps.join("\n")),
        });
        let event = Event::new(Kind::Decision, invocation.dotted(), clipped(&request.target));
        Event { run: caller.run.clone(), ..event.verdict(verdict).detail(&detail) }
    }
}

pub(super) fn pending(ask: &Ask) -> Result<Pending, Error> {
    let stored = |name| ask.question.request.arguments.get(name).cloned().unwrap_or_default();
    let unreadable =
        |error| Error::Unfit(format!("{} is from another release ({error}); ask again", ask.id));
    let (user, uid) = serde_json::from_value(stored("by")).map_err(unreadable)?;
    Ok(Pending {
        id: ask.id.clone(),
        user,
        uid,
        open: ask.state.is_open(),
        approved: ask.state == State::Approved,
        preview: serde_json::from_value(stored("preview")).map_err(unreadable)?,
    })
}

/// The ledger's messages point to `pinfold pending`, which is the user's own list.
fn reworded(error: pinfold_ledger::Error) -> Error {
    match &error {
        pinfold_ledger::Error::Approval(
            error @ (ApprovalError::Unknown { .. } | ApprovalError::TooMany(_)),
        ) => Error::Unfit(error.to_string().replace("pinfold pending", "pinfold admin pending")),
        _ => error.into(),
    }
}

impl Daemon {
    pub(super) fn preview(&self, caller: &Caller, invocation: &Invocation) -> Result<Reply, Error> {
        let proposal = Proposal::of(caller, invocation)?;
        match proposal.judge(caller, &[])? {
            Err(question) if !proposal.preview.steps.is_empty() => {
                self.ask(caller, &proposal, &question)
            }
            _ => self.harmless(caller, proposal),
        }
    }

    pub(super) fn run(
        &'static self,
        caller: &Caller,
        invocation: &Invocation,
        id: Option<&str>,
    ) -> Result<Reply, Error> {
        let named = id.map(|id| self.approved(caller, invocation, id)).transpose()?;
        let action = invocation.action();
        caller.needs(action.risk.least_role(), action.name)?;
        // The plan that is compared and executed is made in turn, when no other change is under way.
        let locks = (action.risk != Risk::Read)
            .then(|| invocation.locks())
            .transpose()?
            .unwrap_or_default();
        let _turn = self.queue.wait_for(locks);
        if let Some((id, _)) = lock(&self.unconfirmed).iter().find(|(_, held)| held.overlaps(locks))
        {
            return Err(Error::Unfit(format!(
                "{id} is not confirmed yet, and its revert would cross this change; \
                 run `pinfold admin confirm {id}`, or wait for it to revert"
            )));
        }

        let proposal = Proposal::of(caller, invocation)?;
        // Another call may have used it while this one waited.
        let named = named.map(|shown| self.approved(caller, invocation, &shown.id)).transpose()?;
        if let Some(shown) = named.as_ref().filter(|shown| shown.preview != proposal.preview) {
            let why = "was approved for the machine as it was then, and that has changed; preview it again";
            return Err(Error::Stale { id: shown.id.clone(), why: why.into() });
        }
        let question = match proposal.judge(caller, &[])? {
            _ if proposal.preview.steps.is_empty() => return self.harmless(caller, proposal),
            Ok(allowed) => {
                self.ledger.append(proposal.event(caller, "allow", allowed.request(), None))?;
                return self.execute(caller, allowed, proposal);
            }
            Err(question) => question,
        };
        let receipt = match named {
            Some(shown) => Some(shown.id),
            None => self.ledger.receipts(&caller.asker(), &question)?.pop().map(|ask| ask.id),
        };
        let Some(id) = receipt else { return self.ask(caller, &proposal, &question) };
        self.ledger.claim(&id, &caller.asker(), &question)?;
        let approval =
            Approval { id: id.clone(), matcher: Matcher::Request(question.request.hash()) };
        let allowed = proposal.judge(caller, &[approval])?;
        let allowed = allowed.map_err(|question| Error::Policy(question.explanation.reason))?;
        self.ledger.append(proposal.event(caller, "allow", allowed.request(), Some(&id)))?;
        self.execute(caller, allowed, proposal)
    }

    /// The preview that `id` is an unspent yes to. The claim checks this again; here it is explained.
    fn approved(
        &self,
        caller: &Caller,
        invocation: &Invocation,
        id: &str,
    ) -> Result<Pending, Error> {
        let ask = self.find(id)?;
        let shown = pending(&ask)?;
        let why = match ask.state {
            _ if shown.uid != caller.uid => format!("is {}'s to run", shown.user),
            _ if shown.preview.invocation != *invocation => {
                format!("is for other parameters: {}", shown.preview.invocation)
            }
            State::Approved if Job::load(&ask.id)?.is_none() => return Ok(shown),
            State::Waiting | State::Parked => "has not been approved".into(),
            State::Denied => "was denied".into(),
            State::Approved | State::Used => "has been used".into(),
            State::Expired | State::Lapsed => "has expired; preview it again".into(),
        };
        Err(Error::Stale { id: ask.id, why })
    }

    fn harmless(&self, caller: &Caller, proposal: Proposal) -> Result<Reply, Error> {
        let request = proposal.preview.invocation.request();
        self.ledger.append(proposal.event(caller, "previewed", &request, None))?;
        Ok(Reply::Harmless(proposal.preview))
    }

    fn ask(
        &self,
        caller: &Caller,
        proposal: &Proposal,
        question: &Question,
    ) -> Result<Reply, Error> {
        let asker = caller.asker();
        let announce = |id: &str| proposal.event(caller, "ask", &question.request, Some(id));
        let ask = match self.ledger.receipts(&asker, question)?.pop() {
            Some(approved) => approved,
            None => {
                self.ledger.ask(&asker, question, Duration::ZERO, announce).map_err(reworded)?.0
            }
        };
        pending(&ask).map(Reply::Pending)
    }

    pub(super) fn find(&self, id: &str) -> Result<Ask, Error> {
        self.ledger.find_ask(id).map_err(reworded)
    }

    pub(super) fn show(&self, id: &str) -> Result<Reply, Error> {
        match Job::load(id)? {
            Some(job) => Ok(Reply::Ran(job.report())),
            None => pending(&self.find(id)?).map(Reply::Pending),
        }
    }

    pub(super) fn pending(&self) -> Result<Reply, Error> {
        let asks = self.ledger.pending()?;
        Ok(Reply::Waiting { pending: asks.iter().filter_map(|ask| pending(ask).ok()).collect() })
    }
}
