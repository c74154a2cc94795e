//! Verdicts as the ledger records them.

use std::{borrow::Cow, collections::BTreeMap};

use pinfold_ledger::{Error, Event, Kind, clipped};
use pinfold_plumbing::debug;
use pinfold_policy::{
    Action, Allowed, Effect, Explanation, Question, Refusal, Request, RuleId, Selector, Tier,
    Verdict,
};
use pinfold_vault::redact;
use serde::Serialize;
use serde_json::{Value, json};

/// Longer arguments, such as the content of a file, are recorded only by size and through the hash.
const ARGUMENT_BYTES: usize = 1024;
const MOST_ARGUMENTS: usize = 32;
const MOST_SELECTORS: usize = 32;

/// An agent's text as it is kept for good: of bounded length, and without the tokens in it.
pub(crate) fn kept(text: &str) -> Cow<'_, str> {
    match redact(text) {
        Cow::Borrowed(text) => clipped(text),
        Cow::Owned(text) => clipped(&text).into_owned().into(),
    }
}

/// A final verdict that is not yet recorded.
pub(crate) enum Judged {
    Allowed(Allowed),
    Refused {
        refusal: Refusal,
        /// What a policy would have to allow, if one could.
        selectors: Vec<Selector>,
        ask: Option<String>,
    },
}

impl From<Refusal> for Judged {
    fn from(refusal: Refusal) -> Self {
        Self::Refused { refusal, selectors: Vec::new(), ask: None }
    }
}

impl Judged {
    /// A refusal by the policy.
    pub fn denied(refusal: Refusal, effects: &[Effect]) -> Self {
        let is_liftable = refusal.explanation.is_by(RuleId::NetworkOff);
        let connections =
            effects.iter().filter(|it| is_liftable && it.action == Action::NetConnect);
        let selectors = connections.map(|it| Selector::narrowest(it.action, it)).collect();
        Self::Refused { refusal, selectors, ask: None }
    }

    /// A question that got no yes. `why` is for the agent, and follows the reason for asking.
    pub fn unanswered(
        question: Question,
        rule: &'static str,
        why: &str,
        ask: Option<String>,
    ) -> Self {
        let Question { request, mut explanation, mut selectors, .. } = question;
        // No rule outranks the floor.
        if explanation.remedy.is_none() {
            selectors.clear();
        }
        explanation.verdict = Verdict::Deny;
        explanation.rule = rule.into();
        explanation.reason = format!("{}. {why}", explanation.reason);
        Self::Refused { refusal: Refusal { request, explanation }, selectors, ask }
    }

    pub fn event(&self) -> Event {
        match self {
            Self::Allowed(it) => allowed(it),
            Self::Refused { refusal: Refusal { request, explanation }, selectors, ask } => {
                let fits = |it: &&Selector| matches!(kept(&it.to_string()), Cow::Borrowed(_));
                let selectors = selectors.iter().filter(fits).take(MOST_SELECTORS).collect();
                Detail { selectors, ask: ask.as_deref(), ..Detail::new(request, explanation) }
                    .event(request)
            }
        }
    }
}

pub(crate) fn allowed(allowed: &Allowed) -> Event {
    let detail = Detail::new(allowed.request(), allowed.explanation());
    Detail { approvals: allowed.approvals(), ..detail }.event(allowed.request())
}

pub(crate) fn asked(question: &Question, ask: Option<&str>) -> Event {
    Detail { ask, ..Detail::new(&question.request, &question.explanation) }.event(&question.request)
}

pub(crate) fn failed(request: &Request, why: &str) -> Event {
    Event::new(Kind::Outcome, request.action.as_str(), kept(&request.target))
        .verdict("failed")
        .detail(&json!({ "reason": kept(why), "request": request.hash() }))
}

/// What cannot be recorded does not happen.
pub(crate) fn unrecorded(mut refusal: Refusal, error: &Error) -> Refusal {
    let explanation = &mut refusal.explanation;
    explanation.verdict = Verdict::Deny;
    explanation.rule = RuleId::Unrecorded.into();
    explanation.reason = format!("cannot be recorded: {error}");
    explanation.remedy = None;
    refusal
}

#[derive(Serialize)]
struct Detail<'a> {
    #[serde(skip)]
    verdict: Verdict,
    tier: Tier,
    rule: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    arguments: BTreeMap<&'a str, Cow<'a, Value>>,
    /// The request's hash, wherever the event does not hold the whole request or an ask refers to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ask: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    approvals: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    selectors: Vec<&'a Selector>,
}

impl<'a> Detail<'a> {
    fn new(request: &'a Request, explanation: &'a Explanation) -> Self {
        let short_names = request.arguments.iter().filter(|(name, _)| name.len() <= ARGUMENT_BYTES);
        let arguments: BTreeMap<_, _> = short_names
            .take(MOST_ARGUMENTS)
            .map(|(name, value)| (name.as_str(), argument(name, value)))
            .collect();
        let is_whole = arguments.len() == request.arguments.len()
            && arguments.values().all(|value| matches!(value, Cow::Borrowed(_)))
            && matches!(kept(&request.target), Cow::Borrowed(_));
        let is_routine =
            explanation.verdict == Verdict::Allow && !explanation.is_by(RuleId::Approval);
        Self {
            verdict: explanation.verdict,
            tier: explanation.tier,
            rule: &explanation.rule,
            reason: (!is_routine).then(|| kept(&explanation.reason)),
            remedy: explanation.remedy.as_deref().map(kept),
            arguments,
            request: (!is_routine || !is_whole).then(|| request.hash()),
            ask: None,
            approvals: &[],
            selectors: Vec::new(),
        }
    }

    fn event(&self, request: &Request) -> Event {
        debug!(
            "{} {}: {}, by rule {} at tier {}",
            request.action,
            logged_target(request),
            self.verdict,
            self.rule,
            self.tier
        );
        Event::new(Kind::Decision, request.action.as_str(), kept(&request.target))
            .verdict(self.verdict.as_str())
            .detail(self)
    }
}

/// A command line or a URL can hold a secret that looks like none, and a log gets pasted into bug reports.
fn logged_target(request: &Request) -> Cow<'_, str> {
    match request.action {
        Action::NetConnect
        | Action::NetPublish
        | Action::FsRead
        | Action::FsWrite
        | Action::FsGrant => clipped(&request.target),
        _ => "(its target is in `pinfold log`)".into(),
    }
}

/// A body is for the person who is asked. It is never kept for good.
fn argument<'a>(name: &str, value: &'a Value) -> Cow<'a, Value> {
    let text = value.as_str().map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed);
    if name == "body" || text.len() > ARGUMENT_BYTES {
        return Cow::Owned(json!({ "bytes": text.len() }));
    }
    match redact(&text) {
        Cow::Borrowed(_) => Cow::Borrowed(value),
        Cow::Owned(text) => Cow::Owned(text.into()),
    }
}
