//! What the decision returns.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Approval, Request, RuleId, Selector, Tier, Verdict};

/// What the decision makes of a request.
#[must_use]
#[derive(Debug)]
pub enum Ruling {
    /// It may be done.
    Allow(Allowed),
    /// It needs a person's yes.
    Ask(Question),
    /// It may not be done, and no approval changes that.
    Deny(Refusal),
}

impl Ruling {
    /// What was judged, whatever the verdict.
    pub fn request(&self) -> &Request {
        match self {
            Self::Allow(Allowed { request, .. })
            | Self::Ask(Question { request, .. })
            | Self::Deny(Refusal { request, .. }) => request,
        }
    }

    /// Why, whatever the verdict.
    pub fn explanation(&self) -> &Explanation {
        match self {
            Self::Allow(Allowed { explanation, .. })
            | Self::Ask(Question { explanation, .. })
            | Self::Deny(Refusal { explanation, .. }) => explanation,
        }
    }
}

/// Why a request got its verdict. The text may quote the request, so it is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    pub verdict: Verdict,
    /// The tier of the effect that gave the verdict.
    pub tier: Tier,
    /// A stable id.
    pub rule: Cow<'static, str>,
    /// A clause that follows "it": "discards uncommitted changes".
    pub reason: String,
    /// The narrowest change that would allow the request: a flag, or a rule for the user's policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// Another way to the same end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safer: Option<Cow<'static, str>>,
    /// The bytes of the request's target that are at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<Range<usize>>,
}

/// Proof that a request was allowed. Only the decision builds one, and whatever acts takes it by value.
#[derive(Debug)]
pub struct Allowed {
    request: Request,
    explanation: Explanation,
    approvals: Vec<String>,
}

impl Allowed {
    pub(super) fn new(request: Request, explanation: Explanation, approvals: Vec<String>) -> Self {
        Self { request, explanation, approvals }
    }

    /// Exactly what may be done.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Why it may.
    pub fn explanation(&self) -> &Explanation {
        &self.explanation
    }

    /// The ids of the approvals that it rests on, if it would otherwise have been asked about.
    pub fn approvals(&self) -> &[String] {
        &self.approvals
    }

    /// Whether it is a connection on which only some requests may pass.
    pub fn is_partial(&self) -> bool {
        self.approvals.iter().any(|id| id.starts_with(Approval::IN_PART))
    }
}

/// A request that needs a person's yes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    /// What a yes would allow.
    pub request: Request,
    /// Why it is asked about.
    pub explanation: Explanation,
    /// The narrowest selectors that cover what is asked, for a standing approval or a rule.
    /// Empty if nothing narrower than a whole action would.
    pub selectors: Vec<Selector>,
    /// Whether the policy requires that no argument is shortened.
    pub show_whole_body: bool,
    /// What the program that asked first calls itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// Whether it is about a connection that could be allowed for reading alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_watched: bool,
}

impl Question {
    /// Whether it is about a host that was found to have a private address.
    pub fn shows_private_address(&self) -> bool {
        self.explanation.is_by(RuleId::PrivateAddress)
    }

    /// An ask that nobody answers is a refusal.
    pub fn unanswered(self) -> Refusal {
        Refusal { request: self.request, explanation: self.explanation }
    }
}

/// A request that may not be done, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub request: Request,
    pub explanation: Explanation,
}
