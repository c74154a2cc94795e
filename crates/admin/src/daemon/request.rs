//! From an invocation to a permit: its role, its plan, and then the warden.

use pinfold_ledger::{ApprovalError, Ask, Event, Kind, State, clipped};
use pinfold_warden::{Client, Description, Heading, Warden};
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
}

impl Proposal {
    fn of(caller: &Caller, invocation: &Invocation) -> Result<Self, Error> {
        let settings = Settings::load()?;
        let action = invocation.action();
        caller.needs(settings.role_for(action.name, action.risk), action.name)?;
        let plan = invocation.plan()?;
        let risk = plan.work.risk;
        let role =
            settings.role_for(action.name, risk).max(settings.role_for(&plan.work.subject, risk));
        caller.needs(role, invocation)?;
        let preview = Preview::of(invocation, &plan, role, settings.confirm_seconds())?;
        Ok(Self { settings, plan, preview })
    }

    /// The preview is part of the request, so a receipt is for these parameters on the machine in this state.
    fn describe(&self, caller: &Caller) -> Description {
        let Preview { invocation, .. } = &self.preview;
        let request = invocation.request().with("preview", json!(self.preview));
        let names = [invocation.action().name, &self.plan.work.subject];
        let effects = names.map(|name| effect(name, self.plan.work.risk.tier()));
        Description::new(request.with("by", json!([caller.user, caller.uid])), effects.into())
    }
}

/// Records a preview that needs no approval, or a plan with nothing to do.
fn harmless(warden: &Warden, proposal: Proposal) -> Result<Reply, Error> {
    let invocation = &proposal.preview.invocation;
    let event = Event::new(Kind::Decision, invocation.dotted(), invocation.to_string());
    warden.record(event.verdict("previewed"))?;
    Ok(Reply::Harmless(proposal.preview))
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
        let warden = self.warden(caller, &proposal);
        match warden.question(&proposal.describe(caller))? {
            Some(question) if !proposal.preview.steps.is_empty() => {
                pending(&warden.ask_ahead(&question).map_err(reworded)?).map(Reply::Pending)
            }
            _ => harmless(&warden, proposal),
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
        let warden = self.warden(caller, &proposal);
        let question = warden.question(&proposal.describe(caller))?;
        if proposal.preview.steps.is_empty() {
            return harmless(&warden, proposal);
        }
        if let Some(question) = question.filter(|_| named.is_none()) {
            let ask = warden.ask_ahead(&question).map_err(reworded)?;
            if ask.state != State::Approved {
                return pending(&ask).map(Reply::Pending);
            }
        }
        self.execute(caller, warden.permit(proposal, |proposal| proposal.describe(caller))?)
    }

    fn warden(&self, caller: &Caller, proposal: &Proposal) -> Warden {
        let Preview { invocation, risk, steps, state, .. } = &proposal.preview;
        let facts = [
            ("by".into(), json!(caller)),
            ("risk".into(), json!(risk)),
            ("state".into(), json!(state)),
            ("steps".into(), json!(clipped(&steps.join("\n")))),
        ];
        let heading = Heading {
            action: invocation.dotted(),
            summary: invocation.to_string(),
            run: caller.run.clone(),
            facts: facts.into_iter().collect(),
        };
        // A receipt is good only for the user who asked.
        let client = Client { scope: format!("uid {}", caller.uid), heading: Some(heading) };
        Warden::for_client(proposal.settings.policy.clone(), self.ledger.clone(), client)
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
