//! Well-known tokens, and the hosts that each belongs to.

use std::ops::RangeInclusive;

use crate::value::{SECRET, is_secret};
use crate::words::Words;

/// One mark stands for the token of each of the `SERVICES`.
pub const MARKS: RangeInclusive<char> = '\u{fdd9}'..='\u{fde0}';

/// The variables that hold a service's token and the programs that print it, then the service's domains.
const SERVICES: [(Words, Words); 8] = [
    (Words("GITHUB_TOKEN GH_TOKEN gh"), Words("github.com githubusercontent.com ghcr.io ghe.com")),
    (Words("GITLAB_TOKEN glab"), Words("gitlab.com")),
    (Words("NPM_TOKEN"), Words("npmjs.org npmjs.com")),
    (Words("ANTHROPIC_API_KEY"), Words("anthropic.com")),
    (Words("OPENAI_API_KEY"), Words("openai.com")),
    (
        Words("GEMINI_API_KEY gcloud"),
        Words("googleapis.com google.com gcr.io pkg.dev run.app cloudfunctions.net"),
    ),
    (Words("STRIPE_SECRET_KEY"), Words("stripe.com")),
    (Words("AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN"), Words("amazonaws.com on.aws")),
];

/// The mark for the token that a variable holds or a program prints.
pub fn mark_of(source: &str) -> Option<char> {
    let known = MARKS.zip(SERVICES).find(|(_, (sources, _))| sources.has(source));
    // Vault has no host of its own.
    known.map(|(mark, _)| mark).or((source == "VAULT_TOKEN").then_some(SECRET))
}

/// The secrets in `text` that do not belong to `host`.
pub fn foreign_to(host: &str, text: &str) -> Vec<char> {
    let is_in = |domain: &str| {
        host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let own = MARKS.zip(SERVICES).find(|(_, (_, domains))| domains.iter().any(is_in));
    let own = own.map(|(mark, _)| mark);
    text.chars().filter(|c| is_secret(*c) && Some(*c) != own).collect()
}
