//! The step of the decision that asks who is calling.

use super::{Ruling, decide};
use crate::{Effect, Need, Policy, Principal, Request};

/// [`decide`], for one principal among many. No rule or approval makes up for what it lacks.
pub fn decide_for(
    principal: &Principal,
    need: &Need<'_>,
    policy: &Policy,
    request: Request,
    effects: &[Effect],
) -> Ruling {
    let Need { capability, roles, holders } = need;
    let (rule, reason) = if !roles.contains(&principal.role) {
        ("floor.role", format!("no {} may call {capability}", principal.role))
    } else if !principal.can(capability) {
        ("capability", format!("{} lacks the capability {capability}", principal.name))
    } else if !principal.is_among(holders) {
        // The same words for both, so that nobody learns what others have.
        let reason = format!("does not exist, or {} may not do this to it", principal.name);
        ("ownership", format!("{} {reason}", request.target))
    } else {
        return decide(policy, request, effects, &[]);
    };
    let lack = Effect::floor(request.action, rule, reason);
    decide(policy, request, &[lack], &[])
}
