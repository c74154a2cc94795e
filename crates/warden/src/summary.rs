//! What a run's closing words say about its requests.

use std::collections::HashMap;

use pinfold_ledger::{Ask, Error};
use pinfold_policy::{
    Action, Effect, Kind, Refusal, Request,
    text::{counted, visible},
};

use crate::traffic::Traffic;

/// Bounds on what an agent can make the supervisor keep. The ledger has it all.
const MOST_HOSTS: usize = 4096;
const MOST_SETBACKS: usize = 256;
const MOST_LINES: usize = 8;
const BRIEF_CHARS: usize = 100;

/// What became of a run's requests.
#[derive(Debug, Default)]
pub struct Summary {
    /// Connections that were allowed, less those that then failed, by `host:port`.
    connections: HashMap<String, Connections>,
    pub(crate) traffic: Traffic,
    refused: Vec<Refusals>,
    failed: Vec<Refusals>,
    /// The ids of the run's open asks, with what each is about.
    open: Vec<(String, String)>,
    /// The same of its root actions, which the admin daemon holds.
    root_actions: Vec<(String, String)>,
    trouble: Option<Error>,
}

#[derive(Debug, Default)]
struct Connections {
    public: u64,
    private: u64,
}

#[derive(Debug)]
struct Refusals {
    what: String,
    advice: String,
    times: usize,
}

/// The start of untrusted text, as one inert line.
pub fn brief(text: &str) -> String {
    match text.char_indices().nth(BRIEF_CHARS) {
        Some((end, _)) => format!("{}…", visible(text.split_at(end).0)),
        None => visible(text).into(),
    }
}

fn describe(request: &Request) -> String {
    match request.action {
        Action::NetConnect | Action::NetRequest => brief(&request.target),
        action => format!("{action} {}", brief(&request.target)),
    }
}

fn note(setbacks: &mut Vec<Refusals>, request: &Request, advice: String) {
    let what = describe(request);
    if let Some(known) = setbacks.iter_mut().find(|known| known.what == what) {
        known.times += 1;
    } else if setbacks.len() < MOST_SETBACKS {
        setbacks.push(Refusals { what, advice, times: 1 });
    }
}

/// A remedy is of use only whole, and a long one is better had from `policy suggest`.
fn advice(remedy: Option<&str>, reason: &str) -> String {
    let shown =
        |text: &str| visible(&text.chars().take(3 * BRIEF_CHARS).collect::<String>()).into_owned();
    match remedy {
        Some(flag) if flag.starts_with("--") => format!("allow it with {}", shown(flag)),
        Some(yaml) if yaml.starts_with('{') => {
            "`pinfold policy suggest` prints a rule for it".into()
        }
        Some(other) => format!("to allow it, {}", shown(other)),
        None => shown(reason),
    }
}

impl Summary {
    pub(crate) fn count(&mut self, request: &Request, effects: &[Effect], is_allowed: bool) {
        if is_allowed {
            self.traffic.note(request);
        }
        let is_traffic = effects.iter().any(|effect| effect.kind == Kind::Traffic);
        if request.action != Action::NetConnect || !is_traffic {
            return;
        }
        if is_allowed && self.connections.len() < MOST_HOSTS {
            self.connections.entry(request.target.clone()).or_default();
        }
        let Some(counts) = self.connections.get_mut(&request.target) else { return };
        if effects.iter().any(|effect| effect.subject.private_address.is_some()) {
            // This verdict replaces the one from before the name was resolved.
            counts.public = counts.public.saturating_sub(1);
            counts.private += u64::from(is_allowed);
        } else {
            counts.public += u64::from(is_allowed);
        }
    }

    pub(crate) fn refused(&mut self, Refusal { request, explanation }: &Refusal) {
        note(
            &mut self.refused,
            request,
            advice(explanation.remedy.as_deref(), &explanation.reason),
        );
    }

    pub(crate) fn failed(&mut self, request: &Request, why: &str) {
        if let Some(Connections { public, private }) = self.connections.get_mut(&request.target) {
            let count = if *private > 0 { private } else { public };
            *count = count.saturating_sub(1);
        }
        note(&mut self.failed, request, advice(None, why));
    }

    pub(crate) fn open<'a>(&mut self, asks: impl Iterator<Item = &'a Ask>) {
        self.open = asks.map(|ask| (ask.id.clone(), describe(&ask.question.request))).collect();
    }

    /// Says whether it is new.
    pub(crate) fn root_action(&mut self, id: &str, what: &str) -> bool {
        let is_new = self.root_actions.iter().all(|(known, _)| known != id);
        if is_new && self.root_actions.len() < MOST_SETBACKS {
            self.root_actions.push((id.into(), brief(what)));
        }
        is_new
    }

    /// Leaves out the root actions whose ids are not `waiting`, which is called only if the run asked for one.
    pub fn keep_root_actions_among(&mut self, waiting: impl FnOnce() -> Vec<String>) {
        if !self.root_actions.is_empty() {
            let waiting = waiting();
            self.root_actions.retain(|(id, _)| waiting.contains(id));
        }
    }

    /// Keeps the first failure of the ledger, which is likely the cause of the rest.
    pub(crate) fn trouble(&mut self, error: Option<Error>) {
        self.trouble = self.trouble.take().or(error);
    }

    /// Parts of the closing line, such as "2 hosts reached". Nothing is said of what did not happen.
    pub fn headline(&self) -> Vec<String> {
        let reached = self.connections.iter().filter(|(_, it)| it.public + it.private > 0);
        let mut hosts: Vec<_> =
            reached.map(|(to, _)| to.rsplit_once(':').map_or(&**to, |it| it.0)).collect();
        hosts.sort_unstable();
        hosts.dedup();
        let waiting = self.open.len() + self.root_actions.len();
        let parts = [
            (hosts.len(), format!("{} reached", counted(hosts.len(), "host"))),
            (self.failed.len(), format!("{} failed", self.failed.len())),
            (self.refused.len(), format!("{} refused", self.refused.len())),
            (waiting, format!("{waiting} waiting for you")),
        ];
        parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect()
    }

    /// A line for each thing that was refused or failed, with what to do about it.
    pub fn details(&self) -> Vec<String> {
        let line = |verb: &str, Refusals { what, advice, times }: &Refusals| {
            let times = if *times > 1 { format!(" ({times} times)") } else { String::new() };
            let ask = self.open.iter().find(|(_, about)| about == what);
            let approve =
                ask.map(|(id, _)| format!("pinfold approve {id}, or ")).unwrap_or_default();
            format!("{verb} {what}{times}: {approve}{advice}")
        };
        let unmentioned =
            self.open.iter().filter(|(_, about)| self.refused.iter().all(|it| it.what != *about));
        let root_action =
            |(id, what): &(_, _)| format!("root action {what}: pinfold admin approve {id}");
        let mut lines: Vec<_> = (self.root_actions.iter().map(root_action))
            .chain(self.refused.iter().map(|it| line("refused", it)))
            .chain(
                unmentioned.map(|(id, about)| format!("unanswered {about}: pinfold approve {id}")),
            )
            .chain(self.failed.iter().map(|it| line("failed", it)))
            .collect();
        if lines.len() > MOST_LINES + 1 {
            let more = lines.split_off(MOST_LINES).len();
            lines.push(format!("and {more} more: pinfold log --run last"));
        }
        lines.extend(self.trouble.iter().map(Error::to_string));
        lines
    }
}
