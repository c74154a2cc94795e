//! An event before it is recorded, and the entry that it becomes.

use std::borrow::Cow;

use jiff::Timestamp;
use pinfold_policy::text::UnknownWord;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bytes::{Hash, Signature};

pub(crate) const MAX_EVENT_BYTES: usize = 2 << 20;

/// As much of an agent's text as is worth keeping in an event.
pub fn clipped(text: &str) -> Cow<'_, str> {
    match text.split_at(text.floor_char_boundary(16 * 1024)) {
        (all, "") => all.into(),
        (kept, rest) => format!("{kept}… ({} more bytes)", rest.len()).into(),
    }
}

/// What an event tells of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A run began.
    Start,
    /// A run ended.
    End,
    /// A request was judged.
    Decision,
    /// A person answered, granted or revoked.
    Approval,
    /// What came of a request that was allowed or asked about.
    Outcome,
    /// Files changed, were held or were restored.
    Files,
    /// A change to Pinfold's own state: a secret stored, a key rotated, events pruned.
    Admin,
}

impl std::str::FromStr for Kind {
    type Err = UnknownWord;

    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        let found = Self::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(text));
        found.ok_or_else(|| UnknownWord::new("kind", text, &Self::ALL.map(Self::as_str)))
    }
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::Start,
        Self::End,
        Self::Decision,
        Self::Approval,
        Self::Outcome,
        Self::Files,
        Self::Admin,
    ];

    /// As it is stored and printed.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::End => "end",
            Self::Decision => "decision",
            Self::Approval => "approval",
            Self::Outcome => "outcome",
            Self::Files => "files",
            Self::Admin => "admin",
        }
    }
}

/// Something to record. It is kept for good and may leave the machine, so it holds no secret.
#[derive(Debug, Clone)]
pub struct Event {
    /// What it tells of.
    pub kind: Kind,
    /// The id of its run.
    pub run: Option<String>,
    /// The path of its workspace.
    pub workspace: Option<String>,
    /// A dotted name, such as `net.connect`.
    pub action: String,
    /// One word, such as `allow` or `failed`.
    pub verdict: Option<String>,
    /// One line for people.
    pub summary: String,
    /// Further facts, as JSON.
    pub detail: Option<Box<RawValue>>,
}

impl Event {
    /// One with no run, workspace, verdict or detail.
    pub fn new(kind: Kind, action: impl Into<String>, summary: impl Into<String>) -> Self {
        let action = action.into();
        let summary = summary.into();
        Self { kind, run: None, workspace: None, action, verdict: None, summary, detail: None }
    }

    /// Sets its run.
    pub fn run(self, run: impl Into<String>) -> Self {
        Self { run: Some(run.into()), ..self }
    }

    /// Sets its workspace.
    pub fn workspace(self, workspace: impl AsRef<std::path::Path>) -> Self {
        Self { workspace: Some(workspace.as_ref().to_string_lossy().into_owned()), ..self }
    }

    /// Sets its verdict.
    pub fn verdict(self, verdict: impl Into<String>) -> Self {
        Self { verdict: Some(verdict.into()), ..self }
    }

    /// Further facts, as JSON. Where they have no JSON form, the reason is recorded instead.
    pub fn detail(self, detail: &impl Serialize) -> Self {
        let detail = serde_json::value::to_raw_value(detail)
            .or_else(|error| serde_json::value::to_raw_value(&error.to_string()));
        // An export could not tell `null` from no detail.
        Self { detail: detail.ok().filter(|json| json.get() != "null"), ..self }
    }

    pub(crate) fn size(&self) -> usize {
        let optional = [&self.run, &self.workspace, &self.verdict];
        optional.into_iter().flatten().map(String::len).sum::<usize>()
            + self.action.len()
            + self.summary.len()
            + self.detail.as_ref().map_or(0, |detail| detail.get().len())
    }
}

/// A recorded event. Its JSON is a line of an export and of `pinfold log --json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Its number in the chain, from 1.
    pub seq: u64,
    /// When it was recorded.
    pub time: Timestamp,
    /// A [`Kind`] as text.
    pub kind: String,
    /// The id of its run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The path of its workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    /// A dotted name, such as `net.connect`.
    pub action: String,
    /// One word, such as `allow` or `failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<String>,
    /// One line for people.
    pub summary: String,
    /// Further facts, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Box<RawValue>>,
    /// Over this event and the link before it.
    pub hash: Hash,
    /// A signature over `hash`, and so over every event up to this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seal: Option<Signature>,
}

impl Entry {
    /// The detail as a value to look into; `Null` if there is none.
    pub fn facts(&self) -> serde_json::Value {
        let detail = self.detail.as_ref();
        detail.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }
}
