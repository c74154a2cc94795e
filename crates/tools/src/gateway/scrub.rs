//! Keeping secrets out of what a server says.

use std::borrow::Cow;

use pinfold_gate::Credentials;
use pinfold_supervisor::Live;

use super::Upstream;
use crate::mcp::json::{Raw, change_strings};

/// Values that the client hands back unread. They may well look like tokens.
const OPAQUE: [&str; 5] =
    ["requestState", "nextCursor", "progressToken", "taskId", "elicitationId"];
/// Shorter values would match ordinary text.
const SHORTEST_SECRET: usize = 8;

pub struct Scrubber {
    lent: Credentials,
    /// Secrets that the server was given as they are, in a variable or a header.
    given: Vec<String>,
}

impl Scrubber {
    pub fn new(live: &Live, upstream: &Upstream) -> Self {
        let variable = |entry: &str| match entry.split_once('=') {
            Some((name, value)) => Some((name.to_owned(), value.to_owned())),
            None => Some((entry.to_owned(), std::env::var(entry).ok()?)),
        };
        let mut settings = Vec::from_iter(
            live.warden.policy().env.iter().filter_map(|entry| variable(&entry.value)),
        );
        if let Upstream::Url { headers, .. } = upstream {
            let last_word = |value: &str| value.rsplit(' ').next().unwrap_or_default().to_owned();
            settings.extend(headers.iter().map(|(name, value)| (name.clone(), last_word(value))));
        }
        let secrets = settings.iter().flat_map(|(name, value)| {
            pinfold_vault::credential_parts(name, value)
                .into_iter()
                .filter_map(|part| value.get(part))
        });
        let given =
            secrets.filter(|secret| secret.len() >= SHORTEST_SECRET).map(Into::into).collect();
        Self { lent: live.credentials.clone(), given }
    }

    pub fn scrub(&self, json: &mut Raw) {
        let lent = self.lent.scrubber();
        change_strings(json, |key, text| {
            let mut clean = Cow::from(text);
            if let Some(bytes) = lent(text.as_bytes()) {
                clean = String::from_utf8_lossy(&bytes).into_owned().into();
            }
            for secret in self.given.iter().filter(|secret| text.contains(*secret)) {
                clean = clean.replace(secret, "[redacted]").into();
            }
            if !OPAQUE.contains(&key)
                && !is_media(key, text)
                && let Cow::Owned(redacted) = pinfold_vault::redact(&clean)
            {
                clean = redacted.into();
            }
            matches!(clean, Cow::Owned(_)).then(|| clean.into_owned())
        });
    }
}

/// Enough Base64 holds something that looks like a key.
fn is_media(key: &str, text: &str) -> bool {
    matches!(key, "data" | "blob")
        && text.len() > 64
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
