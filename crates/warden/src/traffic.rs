//! What a run may have put on the project's remotes.

use std::collections::BTreeSet;

use pinfold_plumbing::url::Url;
use pinfold_policy::{Action, Request};

/// Past this many commits or paths, anything may have been changed.
const MOST: usize = 1000;

#[derive(Debug, Default)]
pub(crate) struct Traffic {
    pub has_any: bool,
    pushed: BTreeSet<String>,
    /// The hosts that were sent a request, other than git's own, that may change something.
    written: BTreeSet<String>,
}

/// The last two labels, which a forge shares with its API. It takes a URL, or git's `user@host:path`.
fn domain_of(url: &str) -> String {
    let host = Url::split(url).host;
    let start = host.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1);
    host.split_at(start).1.to_ascii_lowercase()
}

impl Traffic {
    pub fn note(&mut self, request: &Request) {
        self.has_any |= matches!(request.action, Action::NetConnect | Action::NetRequest);
        if self.is_past_counting() {
            return;
        }
        match (request.action, request.target.split_once(' ')) {
            (Action::GitPush, _) => {
                let updates = request.arguments.get("refs").and_then(|refs| refs.as_array());
                let new = updates
                    .into_iter()
                    .flatten()
                    .filter_map(|update| update.as_str()?.rsplit(' ').next());
                self.pushed
                    .extend(new.filter(|id| id.bytes().any(|digit| digit != b'0')).map(Into::into));
            }
            (Action::NetRequest, Some((method, url))) => {
                let is_gits =
                    url.ends_with("/git-upload-pack") || url.ends_with("/git-receive-pack");
                if !["GET", "HEAD", "OPTIONS"].contains(&method) && !is_gits {
                    self.written.insert(domain_of(url));
                }
            }
            _ => {}
        }
    }

    fn is_past_counting(&self) -> bool {
        self.pushed.len() + self.written.len() > MOST
    }

    pub fn commits_pushed(&self, repository_url: &str) -> Option<Vec<String>> {
        let is_known =
            !self.is_past_counting() && !self.written.contains(&domain_of(repository_url));
        is_known.then(|| self.pushed.iter().cloned().collect())
    }
}
