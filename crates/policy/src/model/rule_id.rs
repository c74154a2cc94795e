//! The rule ids that Pinfold's own code acts on. All others are only shown and recorded.

use std::borrow::Cow;

use super::words;
use crate::{Effect, Explanation};

words! {
    /// A rule id that one part of Pinfold gives and another looks for.
    RuleId, "rule" {
        /// An approval turned an ask into an allow.
        Approval = "approval",
        /// Nobody has answered yet, and a yes passes the retry.
        Parked = "approval.parked",
        /// The approval has been used, or was never given.
        StaleApproval = "stale_approval",
        /// The verdict could not be recorded.
        Unrecorded = "ledger.unavailable",
        /// The policy turns the network off.
        NetworkOff = "net.off",
        /// No rule names the host.
        Unlisted = "net.unlisted",
        /// The host has a private address, and no rule names it exactly.
        PrivateAddress = "net.private-address",
        /// The principal does not hold the object.
        Ownership = "ownership",
        /// A file tool was given something that is no path.
        BadPath = "floor.bad-path",
    }
}

impl From<RuleId> for Cow<'static, str> {
    fn from(rule: RuleId) -> Self {
        rule.as_str().into()
    }
}

impl Explanation {
    /// Whether this rule gave the verdict.
    pub fn is_by(&self, rule: RuleId) -> bool {
        self.rule == rule.as_str()
    }
}

impl Effect {
    /// Whether this rule found the effect.
    pub fn is_by(&self, rule: RuleId) -> bool {
        self.rule == rule.as_str()
    }
}
