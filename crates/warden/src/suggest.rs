//! From a run's refusals to the narrowest policy that would have allowed them.

use std::{collections::BTreeSet, ops::ControlFlow};

use pinfold_ledger::{Error, Filter, Kind, Ledger};
use pinfold_policy::{Action, Rule, Selector};
use serde::{Deserialize, Serialize};

use crate::summary::brief;

/// What a policy would need in order to allow what a run was refused.
#[derive(Debug, Default, Serialize)]
pub struct Suggestion {
    /// Hosts, as in a policy file.
    pub allow_network: BTreeSet<String>,
    /// As in a policy file.
    pub rules: BTreeSet<String>,
    /// Refusals that no added rule lifts, each with the reason or with what would.
    pub beyond_rules: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refused {
    reason: String,
    remedy: Option<String>,
    selectors: Vec<Selector>,
}

impl Suggestion {
    /// Reads a run's refusals from the ledger.
    pub fn for_run(ledger: &Ledger, run: &str) -> Result<Self, Error> {
        let run = Some(run.to_owned());
        let verdict = Some("deny".to_owned());
        let filter = Filter { kind: Some(Kind::Decision), run, verdict, ..Filter::default() };
        let mut suggestion = Self::default();
        ledger.each(&filter, |entry| {
            let Refused { reason, remedy, selectors } =
                Refused::deserialize(entry.facts()).unwrap_or_default();
            if selectors.is_empty() || remedy.as_deref().is_some_and(names_a_file) {
                let why = remedy.map_or(reason, |remedy| format!("to allow it: {remedy}"));
                let line = format!(
                    "{} {} ({})",
                    entry.action,
                    brief(&entry.summary),
                    pinfold_policy::text::visible(&why)
                );
                suggestion.beyond_rules.insert(line);
            } else {
                for selector in selectors {
                    suggestion.allow(selector);
                }
            }
            ControlFlow::Continue(())
        })?;
        // A program that gave up waiting was never refused, and did not get through either.
        let open = ledger.pending()?.into_iter().filter(|ask| ask.asker.run == filter.run);
        for question in open.map(|ask| ask.question) {
            if question.explanation.remedy.as_deref().is_some_and(|remedy| !names_a_file(remedy)) {
                for selector in question.selectors {
                    suggestion.allow(selector);
                }
            }
        }
        Ok(suggestion)
    }

    fn allow(&mut self, selector: Selector) {
        match &selector.host {
            Some(host) if selector.action == Action::NetConnect => {
                self.allow_network.insert(host.to_string())
            }
            _ => self.rules.insert(inert(&Rule::allow(selector).to_string())),
        };
    }

    /// Whether the run was refused nothing.
    pub fn is_empty(&self) -> bool {
        self.allow_network.is_empty() && self.rules.is_empty() && self.beyond_rules.is_empty()
    }

    /// A policy file.
    pub fn yaml(&self) -> String {
        let mut lines = vec!["version: 1".to_owned()];
        if !self.allow_network.is_empty() {
            lines.push("sandbox:\n  allow_network:".into());
            lines.extend(self.allow_network.iter().map(|host| format!("    - \"{host}\"")));
        }
        if !self.rules.is_empty() {
            lines.push("rules:".into());
            lines.extend(self.rules.iter().map(|rule| format!("  - {rule}")));
        }
        lines.extend(self.beyond_rules.iter().map(|line| format!("# No rule here lifts: {line}")));
        lines.join("\n")
    }
}

/// Whether the remedy is to change a file whose rule might outrank a suggested one.
fn names_a_file(remedy: &str) -> bool {
    remedy.starts_with("edit ")
}

/// Writes hidden characters as YAML escapes. In a rule they stand only inside double quotes.
fn inert(rule: &str) -> String {
    let escape = |c: char| match c.to_string() {
        plain if pinfold_policy::text::visible(&plain) == plain => plain,
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    rule.chars().map(escape).collect()
}
