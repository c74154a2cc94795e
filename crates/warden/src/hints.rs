//! A hint is shown only if the commands in it would pass, here and under this policy.

use pinfold_policy::{Action, Autonomy, Policy, Tier, Verdict, decide};
use pinfold_shell::{Context, analyse_command};

use crate::Description;

/// Drops the hint that the verdict on a description would show, if it leads to another refusal.
pub(crate) fn drop_failing(description: &mut Description, policy: &Policy, context: &Context) {
    if description.effects.iter().all(|effect| effect.safer.is_none()) {
        return;
    }
    let Some(hint) = description.check(policy).explanation().safer.clone() else { return };
    // Commands stand in backticks, and so do options.
    let mut commands = hint.split('`').skip(1).step_by(2).filter(|text| !text.starts_with('-'));
    if !commands.all(|command| passes(command, policy, context)) {
        for effect in &mut description.effects {
            effect.safer.take_if(|safer| *safer == hint);
        }
    }
}

fn passes(command: &str, policy: &Policy, context: &Context) -> bool {
    let effects = analyse_command(command, context).effects;
    let ruling = decide(policy, context.request(Action::ShellExec, command), &effects, &[]);
    let explanation = ruling.explanation();
    // Under `strict` everything is asked about, so a mild question is the best there is.
    let is_mild = policy.autonomy.value == Autonomy::Strict && explanation.tier <= Tier::Active;
    explanation.verdict == Verdict::Allow || explanation.verdict == Verdict::Ask && is_mild
}
