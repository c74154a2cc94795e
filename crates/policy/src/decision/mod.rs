//! The one decision: floor → capability → safety level → rules → tier × autonomy → approvals. It does no I/O.

mod capability;
mod judge;
mod rules;
mod ruling;
mod safety;

pub use ruling::{Allowed, Explanation, Question, Refusal, Ruling};

use crate::{Approval, Effect, Matcher, Policy, Request, RuleId, Selector, Tier, Verdict, Watch};
use judge::{Judgement, judge, override_for};

/// Judges each effect of a request, and rules by the worst. A request with no effects is denied.
pub fn decide(
    policy: &Policy,
    request: Request,
    effects: &[Effect],
    approvals: &[Approval],
) -> Ruling {
    let mut judgements: Vec<Judgement<'_>> =
        effects.iter().map(|effect| judge(policy, &request, effect)).collect();
    let tier = judgements.iter().map(|judgement| judgement.tier).max().unwrap_or(Tier::Dangerous);
    // The sort is stable, so the earliest of the worst comes first.
    judgements.sort_by_key(|judgement| std::cmp::Reverse((judgement.verdict, judgement.tier)));
    let Some(worst) = judgements.first() else {
        let unknown =
            Effect::floor(request.action, "floor.empty", "asks for nothing that can be judged");
        return decide(policy, request, &[unknown], approvals);
    };
    let mut explanation = worst.explain(&request, tier);
    match worst.verdict {
        Verdict::Allow => Ruling::Allow(Allowed::new(request, explanation, Vec::new())),
        Verdict::Deny => Ruling::Deny(Refusal { request, explanation }),
        Verdict::Ask => {
            judgements.retain(|judgement| judgement.verdict == Verdict::Ask);
            if let Some(used) = covering(approvals, &request, &judgements) {
                explanation.verdict = Verdict::Allow;
                explanation.rule = RuleId::Approval.into();
                explanation.remedy = None;
                return Ruling::Allow(Allowed::new(request, explanation, used));
            }
            let mut selectors: Vec<_> = judgements
                .iter()
                .map(|judgement| Selector::narrowest(request.action, judgement.effect))
                .collect();
            selectors.dedup();
            if selectors.iter().any(|selector| *selector == Selector::any(selector.action)) {
                selectors.clear();
            }
            let show_whole_body = effects.iter().any(|effect| {
                override_for(policy, &request, effect).is_some_and(|o| o.require_confirmation_body)
            });
            Ruling::Ask(Question {
                request,
                explanation,
                selectors,
                show_whole_body,
                program: effects.iter().find_map(|effect| effect.subject.program.clone()),
                is_watched: effects.iter().all(|effect| effect.subject.watch != Watch::Nothing),
            })
        }
    }
}

/// The ids of approvals that together answer everything that is asked.
fn covering(
    approvals: &[Approval],
    request: &Request,
    asked: &[Judgement<'_>],
) -> Option<Vec<String>> {
    if approvals.is_empty() {
        return None;
    }
    let exact = Matcher::Request(request.hash());
    let standing = |judgement: &Judgement<'_>| {
        let covers = |approval: &&Approval| match &approval.matcher {
            Matcher::Effects(selector) => {
                selector.selects(Verdict::Allow, request.action, judgement.effect)
            }
            Matcher::Request(_) => false,
        };
        approvals
            .iter()
            .find(covers)
            .filter(|_| judgement.tier < Tier::Dangerous)
            .map(|approval| approval.id.clone())
    };
    // Standing approvals come first, so that a single-use one is not spent needlessly.
    let mut used = (asked.iter().map(standing).collect::<Option<Vec<_>>>()).or_else(|| {
        approvals
            .iter()
            .find(|approval| approval.matcher == exact)
            .map(|found| vec![found.id.clone()])
    })?;
    used.sort();
    used.dedup();
    Some(used)
}
