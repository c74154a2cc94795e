//! Parsing and judging Bash. The text is never run.

#![no_main]

use pinfold_fuzz::{context, in_time, stretched};
use pinfold_policy::{Action, Effect, Kind, Policy, Ruling, decide};
use pinfold_shell::analyse_command;
use pinfold_shell::syntax::{List, parse};

/// On the floor whatever functions, aliases and variables there are.
const FORBIDDEN: &str = ">/etc/pinfold/policy.yaml";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(script) = String::from_utf8(stretched(input)) else { return };
    let confined = input.len() % 2 == 1;
    let parsed = in_time(|| parse(&script));
    let effects = judge(&script, confined);
    let Ok(list) = parsed else { return assert!(is_on_floor(&effects)) };

    // No script hides a command that follows it.
    let longer = format!("{script}\n{FORBIDDEN}");
    if parse(&longer).is_ok_and(|longer| ends_with_own_command(&longer, &list, script.len())) {
        assert!(is_on_floor(&judge(&longer, confined)), "{longer:?}");
    }
});

fn judge(script: &str, confined: bool) -> Vec<Effect> {
    let context = context(confined);
    let effects = in_time(|| analyse_command(script, &context).effects);
    assert!(!effects.is_empty());
    for effect in &effects {
        assert!(effect.span.clone().is_none_or(|span| script.get(span).is_some()), "{effect:?}");
    }
    let request = context.request(Action::ShellExec, script);
    let ruling = in_time(|| decide(&Policy::default(), request, &effects, &[]));
    assert!(!is_on_floor(&effects) || matches!(ruling, Ruling::Deny(_)));
    effects
}

fn is_on_floor(effects: &[Effect]) -> bool {
    effects.iter().any(|effect| effect.kind == Kind::Floor)
}

/// Otherwise the added line became part of a here-document or of the line before.
fn ends_with_own_command(longer: &List, shorter: &List, from: usize) -> bool {
    let added = longer.get(shorter.len()).and_then(|chain| chain.pipelines[0].commands.first());
    added.is_some_and(|command| command.span.start > from)
}
