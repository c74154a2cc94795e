//! The loop that every request goes through: decide, ask a person if need be, and record.
//! Nothing is allowed that is not in the ledger first.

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
use tokio::task::JoinError;

use crate::asking::{Memory, WaitingRequest};
use crate::events::{self, Judged};
use crate::waiting::WaitingList;
use crate::{Client, Description, Summary};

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
    /// An approval is good only here, or in the same repository if it lasts.
    pub workspace: PathBuf,
    /// What happens to a question.
    pub ask: Ask,
}

/// Decides, asks and records for one run, one hook or one client. Its clones share all that it remembers.
#[derive(Clone)]
pub struct Warden(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub policy: Arc<Policy>,
    pub ledger: Arc<Ledger>,
    pub asker: Asker,
    pub ask: Ask,
    pub client: Option<Client>,
    pub memory: Mutex<Memory>,
    pub room: Mutex<WaitingList>,
    pub summary: Mutex<Summary>,
}

/// How far a request gets without waiting.
pub(crate) enum Step {
    Judged(Judged),
    Waiting(WaitingRequest),
}

/// A verdict on its way into the ledger. `None` for a client's call that is not recorded.
type Queued = Option<Result<Ticket, Error>>;

impl Warden {
    /// For the requests of an agent in a workspace.
    pub fn new(policy: Arc<Policy>, ledger: Arc<Ledger>, options: WardenOptions) -> Self {
        let asker =
            Asker { run: options.run, workspace: options.workspace.to_string_lossy().into() };
        Self::with(policy, ledger, asker, options.ask, None)
    }

    /// For one call to a daemon.
    pub fn for_client(policy: Arc<Policy>, ledger: Arc<Ledger>, client: Client) -> Self {
        let asker = Asker { run: None, workspace: client.scope.clone() };
        Self::with(policy, ledger, asker, Ask::Never, Some(client))
    }

    fn with(
        policy: Arc<Policy>,
        ledger: Arc<Ledger>,
        asker: Asker,
        ask: Ask,
        client: Option<Client>,
    ) -> Self {
        Self(Arc::new(Shared {
            policy,
            ledger,
            asker,
            ask,
            client,
            memory: Mutex::default(),
            room: Mutex::default(),
            summary: Mutex::default(),
        }))
    }

    /// What it decides by.
    pub fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// What it records in.
    pub fn ledger(&self) -> &Arc<Ledger> {
        &self.0.ledger
    }

    /// The workspace, as the ledger names it.
    pub fn workspace(&self) -> &str {
        &self.0.asker.workspace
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
        self.finish(judged, effects)
    }

    /// The question that the policy alone has about a request, if it has one. Only a denial is recorded.
    pub fn question(&self, description: &Description) -> Result<Option<Question>, Refusal> {
        let effects = &description.effects;
        match description.check(&self.0.policy) {
            Ruling::Allow(_) => Ok(None),
            Ruling::Ask(question) => Ok(Some(question)),
            Ruling::Deny(refusal) => {
                self.finish(Judged::denied(refusal, effects), effects).map(|_| None)
            }
        }
    }

    /// Allows a read that the policy alone allows, and waits for nobody. On `None`, nothing was recorded.
    ///
    /// `meanwhile` starts the reading, which then overlaps with the record. What it returns is given up only once
    /// the record is made, so nothing is shown that is not in the ledger.
    pub fn allow_at_once<T>(
        &self,
        description: Description,
        meanwhile: impl FnOnce() -> Option<T>,
    ) -> Option<(Allowed, T)> {
        let Description { request, effects, .. } = description;
        if effects.iter().any(|effect| effect.tier != Tier::Passive) {
            return None;
        }
        let Ruling::Allow(allowed) = decide(&self.0.policy, request, &effects, &[]) else {
            return None;
        };
        let started = meanwhile()?;
        self.0.ledger.append(self.stamp(events::allowed(&allowed))).ok()?;
        lock(&self.0.summary).count(allowed.request(), &effects, true);
        Some((allowed, started))
    }

    /// Decides a request on any executor. If the future is dropped while a person is being asked,
    /// the question stands, and a yes passes the retry.
    pub async fn decide_async(
        &self,
        request: Request,
        effects: &[Effect],
    ) -> Result<Allowed, Refusal> {
        let judged = match decide(&self.0.policy, request, effects, &[]) {
            Ruling::Allow(allowed) => Judged::Allowed(allowed),
            Ruling::Deny(refusal) => Judged::denied(refusal, effects),
            Ruling::Ask(question) => {
                let asked = Box::pin(self.ask_off_thread(&question.request, effects)).await;
                asked.unwrap_or_else(|_| question.unanswered().into())
            }
        };
        let queued = self.enqueue(&judged);
        if let Some(Ok(ticket)) = &queued {
            // Every other task that is ready queues its event meanwhile, and one commit takes them all.
            tokio::task::yield_now().await;
            self.0.ledger.commit_async(ticket).await;
        }
        self.conclude(judged, effects, queued)
    }

    /// Questions and approvals are in the ledger, and the runtime's thread must not wait for its lock.
    async fn ask_off_thread(
        &self,
        request: &Request,
        effects: &[Effect],
    ) -> Result<Judged, JoinError> {
        let warden = self.clone();
        let request = request.clone();
        let effects = effects.to_vec();
        let (waker, woken) = tokio::sync::oneshot::channel::<()>();
        let begin = move || {
            let step = warden.begin(request, &effects, Duration::MAX);
            if let Step::Waiting(held) = &step {
                warden.hold(held, &effects, Box::new(waker));
            }
            (step, effects)
        };
        match run_blocking(begin).await? {
            (Step::Judged(judged), _) => Ok(judged),
            (Step::Waiting(held), effects) => {
                let _ = woken.await;
                let warden = self.clone();
                run_blocking(move || warden.resume(held, &effects)).await
            }
        }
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
        self.finish(judged, effects).map_or_else(Ruling::Deny, Ruling::Allow)
    }

    /// Records that an allowed request came to nothing.
    pub fn failed(&self, request: &Request, why: &str) {
        let recorded = self.record(events::failed(request, why));
        let mut summary = lock(&self.0.summary);
        summary.failed(request, why);
        summary.trouble(recorded.err());
    }

    /// Whether any connection or request has been allowed.
    pub fn has_reached_a_host(&self) -> bool {
        lock(&self.0.summary).traffic.has_any
    }

    /// The commits that the run has pushed anywhere. `None` if it may have changed a repository in another way.
    pub fn commits_pushed(&self, repository_url: &str) -> Option<Vec<String>> {
        lock(&self.0.summary).traffic.commits_pushed(repository_url)
    }

    /// Notes a root action of this run's that the admin daemon holds for approval.
    pub fn awaits_root_approval(&self, id: &str, action: &str, what: &str) {
        if lock(&self.0.summary).root_action(id, what) {
            let event = Event::new(Kind::Decision, action, events::kept(what));
            let recorded = self.record(event.verdict("ask").detail(&json!({ "ask": id })));
            lock(&self.0.summary).trouble(recorded.err());
        }
    }

    /// Records any other event as part of this run.
    pub fn record(&self, event: Event) -> Result<u64, Error> {
        let summary = pinfold_vault::redact(&event.summary).into();
        self.0.ledger.append(self.stamp(Event { summary, ..event }))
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
            Err(question) => {
                self.store_question(question, timeout.min(self.0.policy.answer_timeout()))
            }
        }
    }

    /// Says in an event whose it is.
    pub(crate) fn stamp(&self, event: Event) -> Event {
        match &self.0.client {
            Some(Client { heading: Some(heading), .. }) => heading.stamp(event),
            _ => self.0.asker.stamp(event),
        }
    }

    fn finish(&self, judged: Judged, effects: &[Effect]) -> Result<Allowed, Refusal> {
        let queued = self.enqueue(&judged);
        self.conclude(judged, effects, queued)
    }

    fn enqueue(&self, judged: &Judged) -> Queued {
        match &self.0.client {
            Some(Client { heading: None, .. }) => None,
            _ => Some(self.0.ledger.enqueue(self.stamp(judged.event()))),
        }
    }

    fn conclude(
        &self,
        judged: Judged,
        effects: &[Effect],
        queued: Queued,
    ) -> Result<Allowed, Refusal> {
        let recorded = queued.map(|ticket| self.0.ledger.commit(ticket?)).transpose();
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

/// Does the work on one of tokio's threads for blocking, or right here for a library's caller who has no such runtime.
async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    match tokio::runtime::Handle::try_current() {
        Ok(runtime) => runtime.spawn_blocking(work).await,
        Err(_) => Ok(work()),
    }
}
