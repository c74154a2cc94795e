//! The step of the decision that asks who is calling.

use crate::{Effect, Need, Principal, Request, RuleId};

impl Need<'_> {
    /// What the principal lacks for the request, as an effect on the floor: no rule or approval makes up for it.
    pub fn unmet_by(&self, principal: &Principal, request: &Request) -> Option<Effect> {
        let Need { capability, roles, holders } = self;
        let (rule, reason) = if !roles.contains(&principal.role) {
            ("floor.role", format!("no {} may call {capability}", principal.role))
        } else if !principal.can(capability) {
            ("capability", format!("{} lacks the capability {capability}", principal.name))
        } else if !principal.is_among(holders) {
            // The same words for both, so that nobody learns what others have.
            let reason = format!("does not exist, or {} may not do this to it", principal.name);
            (RuleId::Ownership.as_str(), format!("{} {reason}", request.target))
        } else {
            return None;
        };
        Some(Effect::floor(request.action, rule, reason))
    }
}
