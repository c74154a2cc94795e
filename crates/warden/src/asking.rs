//! From a question to a verdict: approvals already given, a stored ask, and what its answer means.

use std::time::{Duration, Instant};

use pinfold_ledger::{ApprovalError, Covers, Error, Hash, State};
use pinfold_plumbing::lock;
use pinfold_policy::{
    Action, Allowed, Approval, Effect, HostPattern, Matcher, Question, Request, RuleId, Ruling,
    Selector, Watch, decide,
};

use crate::events::{self, Judged};
use crate::warden::{Shared, Step};
use crate::{Ask, Description, Warden};

/// A request that nobody answered is not held again this soon, or each retry would stall the agent.
const REASK_DELAY: Duration = Duration::from_secs(600);
/// How long a name may take to resolve between the two questions about it.
const RESOLVING: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Memory {
    pub has_asked: bool,
    /// Questions that were parked after a wait, by fingerprint.
    parked: Vec<(Hash, Instant)>,
    /// Receipts for a private address that were claimed before the name was resolved again.
    claimed_early: Vec<(Hash, String, Instant)>,
    /// Connections that come with another request, which has been allowed.
    implied: Vec<Approval>,
}

/// A request that waits for the answer to the ask `id`.
pub(crate) struct WaitingRequest {
    pub id: String,
    pub question: Question,
    pub timeout: Duration,
}

impl Warden {
    /// Whether a question would reach a person now.
    pub fn can_ask(&self) -> bool {
        !matches!(self.0.ask, Ask::Never)
    }

    /// Allows an unlisted host from now on, as a part of what `allowed` is for. A rule about the host still counts.
    pub fn allow_host(&self, allowed: &Allowed, host: HostPattern) {
        let matcher = Matcher::Effects(Selector::connection(host).into());
        let implied = &mut lock(&self.0.memory).implied;
        if implied.iter().all(|approval| approval.matcher != matcher) {
            implied.push(Approval { id: allowed.request().action.to_string(), matcher });
        }
    }

    fn allow_as_implied(&self, question: &Question, effects: &[Effect]) -> Option<Allowed> {
        let explanation = &question.explanation;
        if !explanation.is_by(RuleId::Unlisted) && !explanation.is_by(RuleId::PrivateAddress) {
            return None;
        }
        let implied = &lock(&self.0.memory).implied;
        match decide(&self.0.policy, question.request.clone(), effects, implied) {
            Ruling::Allow(allowed) => Some(allowed),
            _ => None,
        }
    }

    /// The ordinary use of a registry or a remote needs no yes. A rule about the host still counts.
    fn allow_as_known(&self, question: &Question, effects: &[Effect]) -> Option<Allowed> {
        let explanation = &question.explanation;
        if !explanation.is_by(RuleId::Unlisted) && !explanation.is_by(RuleId::PrivateAddress) {
            return None;
        }
        let subject = &effects.first()?.subject;
        let host = match subject.watch {
            Watch::Nothing | Watch::Reads => return None,
            Watch::Known { is_users: true } => {
                HostPattern::exactly(subject.host.clone()?, subject.port?)
            }
            // No wildcard reaches a private address.
            Watch::Known { is_users: false } => HostPattern::EVERYTHING,
        };
        let approvals = [Approval::in_part("known-host", host)];
        match decide(&self.0.policy, question.request.clone(), effects, &approvals) {
            Ruling::Allow(allowed) => Some(allowed),
            _ => None,
        }
    }

    /// Whether a request would pass unasked. Nothing is spent or recorded, so this allows nothing.
    pub fn would_allow(&self, request: &Request, effects: &[Effect]) -> bool {
        let Shared { policy, ledger, asker, .. } = &*self.0;
        match decide(policy, request.clone(), effects, &[]) {
            Ruling::Ask(question) => {
                self.allow_as_implied(&question, effects).is_some()
                    || self.allow_as_known(&question, effects).is_some()
                    || ledger.receipts(asker, &question).is_ok_and(|receipts| !receipts.is_empty())
                    || ledger
                        .standing(asker, &question, effects)
                        .is_ok_and(|grants| !grants.is_empty())
            }
            ruling => matches!(ruling, Ruling::Allow(_)),
        }
    }

    /// The hosts of this workspace's lasting grants. They are not verified, so this allows nothing.
    pub fn granted_hosts(&self) -> Vec<HostPattern> {
        let grants = self.0.ledger.grants_in(&self.0.asker.workspace).unwrap_or_default();
        let lasting = grants.into_iter().filter(|grant| grant.run.is_none());
        let selectors = lasting.flat_map(|grant| match grant.covers {
            Covers::Matching { selectors, .. } => selectors,
            _ => Vec::new(),
        });
        let connections = selectors.filter(|selector| selector.action == Action::NetConnect);
        connections.filter_map(|selector| selector.host).collect()
    }

    /// Whether the policy would ask, and a signed grant answers. Nothing is spent or recorded.
    pub fn is_granted(&self, description: &Description) -> Result<bool, Error> {
        match description.check(&self.0.policy) {
            Ruling::Ask(question) => self.grants_cover(&question, &description.effects),
            _ => Ok(false),
        }
    }

    pub(crate) fn grants_cover(
        &self,
        question: &Question,
        effects: &[Effect],
    ) -> Result<bool, Error> {
        let Shared { policy, ledger, asker, .. } = &*self.0;
        let grants = ledger.standing(asker, question, effects)?;
        Ok(matches!(decide(policy, question.request.clone(), effects, &grants), Ruling::Allow(_)))
    }

    /// Stores a question before its request is made, or finds the ask that is open or approved. Nothing is spent.
    pub fn ask_ahead(&self, question: &Question) -> Result<pinfold_ledger::Ask, Error> {
        match self.0.ledger.receipts(&self.0.asker, question)?.pop() {
            Some(approved) => Ok(approved),
            None => self.store(question, Duration::ZERO).map(|(ask, _)| ask),
        }
    }

    /// Also says whether the ask is new.
    fn store(
        &self,
        question: &Question,
        wait: Duration,
    ) -> Result<(pinfold_ledger::Ask, bool), Error> {
        let announce = |id: &str| self.stamp(events::asked(question, Some(id)));
        self.0.ledger.ask(&self.0.asker, question, wait, announce)
    }

    /// Allows a question by a receipt or by standing grants, if there are any.
    pub(crate) fn redeem(
        &self,
        question: &Question,
        effects: &[Effect],
    ) -> Result<Option<Allowed>, Error> {
        let Shared { policy, ledger, asker, .. } = &*self.0;
        if let Some(allowed) = self.allow_as_implied(question, effects) {
            return Ok(Some(allowed));
        }
        let approvals = match self.claim(question)? {
            Some(id) => vec![Approval { id, matcher: Matcher::Request(question.request.hash()) }],
            None if self.0.client.is_some() => Vec::new(),
            None => ledger.standing(asker, question, effects)?,
        };
        match decide(policy, question.request.clone(), effects, &approvals) {
            Ruling::Allow(allowed) => ledger.settle(asker, question).map(|()| Some(allowed)),
            _ => Ok(self.allow_as_known(question, effects)),
        }
    }

    /// Spends a receipt for the question, and returns its id.
    ///
    /// An unlisted host with a private address is asked about twice, before and after it is resolved.
    /// A retry meets the first question again, so a yes to the second must carry it through both.
    fn claim(&self, question: &Question) -> Result<Option<String>, Error> {
        let Shared { ledger, asker, memory, .. } = &*self.0;
        let fingerprint = asker.fingerprint(question);
        {
            let early = &mut lock(memory).claimed_early;
            early.retain(|(.., at)| at.elapsed() < RESOLVING);
            if let Some(place) = early.iter().position(|(claimed, ..)| *claimed == fingerprint) {
                return Ok(Some(early.swap_remove(place).1));
            }
        }
        for ask in ledger.receipts(asker, question)? {
            let is_early =
                ask.question.shows_private_address() && !question.shows_private_address();
            match ledger.claim(&ask.id, asker, if is_early { &ask.question } else { question }) {
                Err(Error::Approval(ApprovalError::Stale { .. })) => continue,
                claimed => claimed?,
            }
            if is_early {
                let claimed = (asker.fingerprint(&ask.question), ask.id.clone(), Instant::now());
                lock(memory).claimed_early.push(claimed);
            }
            return Ok(Some(ask.id));
        }
        Ok(None)
    }

    /// Stores the question, and says whether its request is to be held for the answer.
    pub(crate) fn store_question(&self, question: Question, timeout: Duration) -> Step {
        let Shared { asker, ask: mode, memory, client, .. } = &*self.0;
        if client.is_some() {
            let rule = RuleId::StaleApproval.as_str();
            let why = format!("{rule}: its approval has been used, or was never given");
            return Step::Judged(Judged::unanswered(question, rule, &why, None));
        }
        let fingerprint = asker.fingerprint(&question);
        let was_parked = {
            let mut memory = lock(memory);
            memory.has_asked = true;
            memory.parked.retain(|(_, at)| at.elapsed() < REASK_DELAY);
            memory.parked.iter().any(|(parked, _)| *parked == fingerprint)
        };
        let timeout =
            if was_parked || matches!(mode, Ask::Never) { Duration::ZERO } else { timeout };
        match self.store(&question, timeout) {
            Ok((ask, is_new)) => {
                if is_new {
                    self.notify(&ask);
                }
                if ask.state.is_open() && !timeout.is_zero() {
                    Step::Waiting(WaitingRequest { id: ask.id, question, timeout })
                } else {
                    Step::Judged(refuse(question, ask.id, ask.state))
                }
            }
            Err(error) => Step::Judged(cannot_ask(question, &error)),
        }
    }

    /// The verdict on a request that has been held until an answer came or its time was up.
    pub(crate) fn resume(&self, held: WaitingRequest, effects: &[Effect]) -> Judged {
        let WaitingRequest { id, question, .. } = held;
        // The state is read first: an answer that comes after it is then either redeemed, or still
        // there for the retry.
        let found = self.0.ledger.find_ask(&id).and_then(|ask| match ask.state {
            State::Denied => Ok((ask.state, None)),
            state => Ok((state, self.redeem(&question, effects)?)),
        });
        match found {
            Ok((_, Some(allowed))) => Judged::Allowed(allowed),
            Ok((state, None)) => {
                if state.is_open() {
                    let parked = (self.0.asker.fingerprint(&question), Instant::now());
                    lock(&self.0.memory).parked.push(parked);
                }
                refuse(question, id, state)
            }
            Err(error) => cannot_ask(question, &error),
        }
    }
}

fn refuse(question: Question, id: String, state: State) -> Judged {
    let (rule, why) = match state {
        State::Waiting | State::Parked | State::Expired => (
            RuleId::Parked.as_str(),
            format!(
                "That needs the user's approval, so it is parked as {id}. Go on with other work; \
                 a retry passes once the user has run `pinfold approve {id}` in their own terminal"
            ),
        ),
        State::Denied => {
            ("approval.denied", "The user denied it. Do not retry it or work around it".into())
        }
        State::Approved | State::Lapsed | State::Used => (
            RuleId::StaleApproval.as_str(),
            format!(
                "stale_approval: {id} covered one such request, and is spent. A retry asks anew"
            ),
        ),
    };
    Judged::unanswered(question, rule, &why, Some(id))
}

fn cannot_ask(question: Question, error: &Error) -> Judged {
    match error {
        Error::Approval(why) => {
            let why = format!("That needs the user's approval, and cannot be asked: {why}");
            Judged::unanswered(question, "approval.unavailable", &why, None)
        }
        _ => events::unrecorded(question.unanswered(), error).into(),
    }
}
