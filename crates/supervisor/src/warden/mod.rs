//! The one place where a request from any surface is decided, recorded and, if it is an ask, put to
//! a person. Nothing is allowed that is not in the ledger first.

mod asking;
mod dialogue;
mod events;
mod notify;
pub mod screen;
pub mod suggest;
mod summary;
#[cfg(test)]
mod tests;
mod traffic;
mod waiting;

use std::{
    io,
    os::fd::BorrowedFd,
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use pinfold_ledger::{Asker, Error, Event, Kind, Ledger, Ticket};
use pinfold_plumbing::lock;
use pinfold_policy::{Allowed, Effect, Policy, Question, Refusal, Request, Ruling, Tier, decide};
use serde_json::json;

use asking::{Memory, WaitingRequest};
use events::Judged;
pub use summary::{Summary, brief};
use waiting::WaitingList;

/// Lends the run's terminal for a question.
pub trait Prompt: Send + Sync {
    /// Pauses the agent's input and output, calls `dialogue` with the real terminal in raw mode on a
    /// clean screen, and restores the agent's screen. Fails if the terminal cannot be had.
    fn borrow(&self, dialogue: &mut dyn FnMut(BorrowedFd<'_>)) -> io::Result<()>;
}

/// What happens to a request that needs a person.
#[derive(Clone)]
pub enum Ask {
    /// It is held, and asked about in the run's terminal. An answer from elsewhere counts too.
    Terminal(Arc<dyn Prompt>),
    /// It is held for an answer from elsewhere.
    Wait,
    /// It is refused and parked at once.
    Never,
}

/// Where a warden stands.
pub struct WardenOptions {
    /// `None` for an agent's hook on a bare host.
    pub run: Option<String>,
    pub workspace: PathBuf,
    pub ask: Ask,
}

#[derive(Clone)]
pub struct Warden(Arc<Shared>);

struct Shared {
    policy: Arc<Policy>,
    ledger: Arc<Ledger>,
    asker: Asker,
    ask: Ask,
    memory: Mutex<Memory>,
    room: Mutex<WaitingList>,
    summary: Mutex<Summary>,
}

/// How far a request gets without waiting.
enum Step {
    Judged(Judged),
    Waiting(WaitingRequest),
}

impl Warden {
    pub fn new(policy: Arc<Policy>, ledger: Arc<Ledger>, options: WardenOptions) -> Self {
        let asker =
            Asker { run: options.run, workspace: options.workspace.to_string_lossy().into() };
        let (memory, room, summary) = Default::default();
        Self(Arc::new(Shared { policy, ledger, asker, ask: options.ask, memory, room, summary }))
    }

    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// The id of the run, if it stands in one.
    pub fn run(&self) -> Option<&str> {
        self.0.asker.run.as_deref()
    }

    /// Decides a request. The calling thread waits while a person is asked.
    pub fn decide(&self, request: Request, effects: &[Effect]) -> Result<Allowed, Refusal> {
        self.decide_within(request, effects, Duration::MAX)
    }

    /// Like [`decide`](Self::decide), for a caller that has a time-out of its own to beat.
    pub fn decide_within(
        &self,
        request: Request,
        effects: &[Effect],
        timeout: Duration,
    ) -> Result<Allowed, Refusal> {
        let judged = match self.begin(request, effects, timeout) {
            Step::Judged(judged) => judged,
            Step::Waiting(held) => {
                let (waker, woken) = mpsc::channel::<()>();
                self.hold(&held, effects, Box::new(waker));
                let _ = woken.recv_timeout(held.timeout);
                self.resume(held, effects)
            }
        };
        let ticket = self.enqueue(&judged);
        self.conclude(judged, effects, ticket)
    }

    /// Allows a read that the policy alone allows, and waits for nobody. On `None`, nothing was recorded.
    ///
    /// `meanwhile` starts the reading, which then overlaps with the record. What it returns is given up only once
    /// the record is made, so nothing is shown that is not in the ledger.
    pub(crate) fn allow_at_once<T>(
        &self,
        request: Request,
        effects: &[Effect],
        meanwhile: impl FnOnce() -> Option<T>,
    ) -> Option<(Allowed, T)> {
        if effects.iter().any(|effect| effect.tier != Tier::Passive) {
            return None;
        }
        let Ruling::Allow(allowed) = decide(&self.0.policy, request, effects, &[]) else {
            return None;
        };
        let started = meanwhile()?;
        self.0.ledger.append(self.0.asker.stamp(events::allowed(&allowed))).ok()?;
        lock(&self.0.summary).count(allowed.request(), effects, true);
        Some((allowed, started))
    }

    /// Decides a request on a tokio runtime. If the future is dropped while a person is being asked,
    /// the question stands, and a yes passes the retry.
    pub async fn decide_async(
        &self,
        request: Request,
        effects: &[Effect],
    ) -> Result<Allowed, Refusal> {
        let judged = match self.begin(request, effects, Duration::MAX) {
            Step::Judged(judged) => judged,
            Step::Waiting(held) => {
                let (waker, woken) = tokio::sync::oneshot::channel::<()>();
                self.hold(&held, effects, Box::new(waker));
                let _ = woken.await;
                self.resume(held, effects)
            }
        };
        let ticket = self.enqueue(&judged);
        // Every other task that is ready queues its event meanwhile, and one commit takes them all.
        // That commit runs right here, since it costs less than waking another thread would.
        tokio::task::yield_now().await;
        self.conclude(judged, effects, ticket)
    }

    /// Decides and records a request, but hands a question back, for an agent that has a prompt of
    /// its own.
    pub fn rule(&self, request: Request, effects: &[Effect]) -> Ruling {
        let judged = match self.judge(request, effects) {
            Ok(judged) => judged,
            Err(question) => match self.record(events::asked(&question, None)) {
                Ok(_) => return Ruling::Ask(question),
                Err(error) => events::unrecorded(question.unanswered(), &error).into(),
            },
        };
        let ticket = self.enqueue(&judged);
        self.conclude(judged, effects, ticket).map_or_else(Ruling::Deny, Ruling::Allow)
    }

    /// Records that an allowed request came to nothing.
    pub fn failed(&self, request: &Request, why: &str) {
        let recorded = self.record(events::failed(request, why));
        let mut summary = lock(&self.0.summary);
        summary.failed(request, why);
        summary.trouble(recorded.err());
    }

    pub(crate) fn has_reached_a_host(&self) -> bool {
        lock(&self.0.summary).traffic.has_any
    }

    /// The commits that the run has pushed anywhere. `None` if it may have changed a repository in another way.
    pub(crate) fn commits_pushed(&self, repository_url: &str) -> Option<Vec<String>> {
        lock(&self.0.summary).traffic.commits_pushed(repository_url)
    }

    /// Notes a root action of this run's that the admin daemon holds for approval.
    pub(crate) fn awaits_root_approval(&self, pending: &pinfold_admin::Pending) {
        let what = &pending.preview.invocation;
        if lock(&self.0.summary).root_action(&pending.id, &what.to_string()) {
            let event = Event::new(Kind::Decision, what.dotted(), events::kept(&what.to_string()));
            let recorded = self.record(event.verdict("ask").detail(&json!({ "ask": pending.id })));
            lock(&self.0.summary).trouble(recorded.err());
        }
    }

    /// Records any other event as part of this run.
    pub fn record(&self, event: Event) -> Result<u64, Error> {
        let summary = pinfold_vault::redact(&event.summary).into();
        self.0.ledger.append(self.0.asker.stamp(Event { summary, ..event }))
    }

    /// Parks what is still open, ends the grants made for this run, and sums up.
    pub fn close(&self) -> Summary {
        self.empty_room();
        let Shared { ledger, asker, .. } = &*self.0;
        let mut summary = std::mem::take(&mut *lock(&self.0.summary));
        if let Some(run) = asker.run.as_ref().filter(|_| lock(&self.0.memory).has_asked) {
            match ledger.end_run(run).and_then(|()| ledger.pending()) {
                Ok(pending) => summary.open(pending.iter().filter(|ask| ask.asker == *asker)),
                Err(error) => summary.trouble(Some(error)),
            }
        }
        summary.keep_root_actions_among(crate::admin::waiting);
        summary.trouble(ledger.apply_retention().err());
        summary
    }

    /// The verdict of the policy and of the approvals already given, or the question that remains.
    fn judge(&self, request: Request, effects: &[Effect]) -> Result<Judged, Question> {
        match decide(&self.0.policy, request, effects, &[]) {
            Ruling::Allow(allowed) => Ok(Judged::Allowed(allowed)),
            Ruling::Deny(refusal) => Ok(Judged::denied(refusal, effects)),
            Ruling::Ask(question) => match self.redeem(&question, effects) {
                Ok(Some(allowed)) => Ok(Judged::Allowed(allowed)),
                Ok(None) => Err(question),
                Err(error) => Ok(events::unrecorded(question.unanswered(), &error).into()),
            },
        }
    }

    fn begin(&self, request: Request, effects: &[Effect], timeout: Duration) -> Step {
        match self.judge(request, effects) {
            Ok(judged) => Step::Judged(judged),
            Err(question) => self.put(question, timeout.min(self.0.policy.answer_timeout())),
        }
    }

    fn enqueue(&self, judged: &Judged) -> Result<Ticket, Error> {
        self.0.ledger.enqueue(self.0.asker.stamp(judged.event()))
    }

    fn conclude(
        &self,
        judged: Judged,
        effects: &[Effect],
        ticket: Result<Ticket, Error>,
    ) -> Result<Allowed, Refusal> {
        let recorded = ticket.and_then(|ticket| self.0.ledger.commit(ticket));
        // A hook on a bare host has no end of a run to do this at.
        if self.0.asker.run.is_none() {
            let _ = self.0.ledger.apply_retention();
        }
        let mut summary = lock(&self.0.summary);
        let refusal = match (judged, &recorded) {
            (Judged::Allowed(allowed), Ok(_)) => {
                summary.count(allowed.request(), effects, true);
                return Ok(allowed);
            }
            (Judged::Allowed(allowed), Err(error)) => {
                let request = allowed.request().clone();
                let explanation = allowed.explanation().clone();
                events::unrecorded(Refusal { request, explanation }, error)
            }
            (Judged::Refused { refusal, .. }, _) => refusal,
        };
        summary.count(&refusal.request, effects, false);
        summary.refused(&refusal);
        summary.trouble(recorded.err());
        Err(refusal)
    }
}
