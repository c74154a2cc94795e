//! Which rule governs an effect.

use crate::policy::RuleLayer;
use crate::{Action, Authority, Effect, Origin, Policy, Rule, Verdict};

pub(super) type Match<'a> = (&'a Rule, &'a Origin);

/// Among the user's rules the most specific wins; a tie goes to the later layer, then to the stricter verdict.
pub(super) fn users_rule<'a>(
    policy: &'a Policy,
    requested: Action,
    effect: &Effect,
) -> Option<Match<'a>> {
    let best =
        || layers(policy, Authority::Overlay).flat_map(|layer| best_of(layer, requested, effect));
    let winner = |action| {
        best()
            .filter(|(rule, _)| rule.selector.action == action)
            .max_by_key(|(rule, _)| rule.selector.specificity())
    };
    // Allowing a command does not lift a rule about a file or host that the command touches, nor the reverse.
    [winner(effect.action), winner(requested)]
        .into_iter()
        .flatten()
        .max_by_key(|(rule, _)| rule.verdict)
}

/// The strictest verdict of the layers that can only tighten. There, `allow` just makes an exception.
pub(super) fn tightening_rule<'a>(
    policy: &'a Policy,
    requested: Action,
    effect: &Effect,
) -> Option<Match<'a>> {
    layers(policy, Authority::Tighten)
        .flat_map(|layer| best_of(layer, requested, effect))
        .filter(|(rule, _)| rule.verdict != Verdict::Allow)
        .max_by_key(|(rule, _)| rule.verdict)
}

fn layers(policy: &Policy, authority: Authority) -> impl Iterator<Item = &RuleLayer> {
    policy.layers.iter().filter(move |layer| layer.authority == authority)
}

/// A layer's winning rule for the effect's own action, and the one for the request's.
fn best_of<'a>(
    layer: &'a RuleLayer,
    requested: Action,
    effect: &Effect,
) -> impl Iterator<Item = Match<'a>> {
    let actions = [Some(effect.action), (requested != effect.action).then_some(requested)];
    actions.into_iter().flatten().filter_map(move |action| {
        layer
            .all()
            .filter(|rule| {
                rule.selector.action == action
                    && rule.selector.selects(rule.verdict, requested, effect)
            })
            .max_by_key(|rule| (rule.selector.specificity(), rule.verdict))
            .map(|rule| (rule, &layer.origin))
    })
}
