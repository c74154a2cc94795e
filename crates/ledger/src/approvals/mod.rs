//! Questions that wait for a person, and what a yes gives: a single-use receipt, or a standing grant.

mod asks;
mod grants;
mod pin;
mod preview;
mod scope;
mod wakeup;

use std::time::Duration;

use jiff::Timestamp;
use pinfold_policy::{Question, text::visible};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

pub use asks::{Ask, Choice, State};
pub use grants::{Covers, FOR_GOOD, Grant, STANDING};
pub use pin::{Digests, Pin};
pub use preview::{Field, Preview, READING_RISK};
pub use scope::{EVERYWHERE, repository_of};
pub use wakeup::Wakeup;

use crate::{
    bytes::{Bytes, Hash},
    error::Fault,
    event::{Event, Kind},
    key::{SecretKey, Statement},
    store::write::Writing,
};

/// Where a request comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Asker {
    /// `None` for an agent's hook on a bare host.
    pub run: Option<String>,
    /// Its path.
    pub workspace: String,
}

impl Asker {
    /// Marks an event as this asker's.
    pub fn stamp(&self, event: Event) -> Event {
        Event { run: self.run.clone(), workspace: Some(self.workspace.clone()), ..event }
    }

    /// Identifies a question by all that the person is shown. The same request with other effects,
    /// such as a name that now resolves to a private address, is another question.
    pub fn fingerprint(&self, question: &Question) -> Hash {
        let Question { request, explanation, selectors, .. } = question;
        let shown = (&self.workspace, request.hash(), explanation.tier, &explanation.reason);
        Bytes(Sha256::digest(json(&(shown, selectors))).into())
    }
}

/// Who answered, and where.
#[derive(Debug, Clone, Serialize)]
pub struct Approver {
    /// The person's name.
    pub user: String,
    /// The person's user id.
    pub uid: u32,
    /// The surface that took the answer.
    pub via: &'static str,
}

impl Approver {
    /// The user of this process. The uid is the kernel's word; the name is only a label.
    pub fn this_user(via: &'static str) -> Self {
        let uid = rustix::process::getuid().as_raw();
        let user = std::env::var("USER").unwrap_or_else(|_| format!("uid {uid}"));
        Self { user, uid, via }
    }

    fn event(&self, action: &str, verdict: &str, summary: &str, detail: impl Serialize) -> Event {
        #[derive(Serialize)]
        struct Detail<'a, T> {
            by: &'a Approver,
            #[serde(flatten)]
            rest: T,
        }
        Event::new(Kind::Approval, action, crate::clipped(summary))
            .verdict(verdict)
            .detail(&Detail { by: self, rest: detail })
    }
}

/// Why an id cannot be answered, claimed or revoked.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum ApprovalError {
    #[error("unknown id `{}`; `pinfold {command}` lists the ids that there are", visible(id))]
    Unknown { id: String, command: &'static str },
    #[error("{id} has expired: nobody answered it within 24 hours. A retry by the agent asks anew")]
    Expired { id: String },
    #[error("{id} was already answered: {answer} by {}", visible(by))]
    Answered { id: String, answer: &'static str, by: String },
    #[error("{id} cannot be approved {choice}: {why}. Approve it once instead")]
    NotOffered { id: String, choice: &'static str, why: &'static str },
    #[error("stale_approval: the approval {id} {why}")]
    Stale { id: String, why: &'static str },
    #[error("{0} questions are open already; `pinfold pending` lists them")]
    TooMany(u64),
    #[error("it is too large for a person to review")]
    TooLarge,
}

impl From<ApprovalError> for Fault {
    fn from(error: ApprovalError) -> Self {
        Self::Told(error.into())
    }
}

/// What is stored of a receipt or a grant: the hash of its signature. Ed25519 is deterministic, so
/// only the key's holder can make or check one, and the database holds nothing to replay.
fn commitment(key: &SecretKey, statement: &Statement) -> Hash {
    Bytes(Sha256::digest(key.sign(statement).0).into())
}

/// Keeps the approvals that are good under the old key good under its successor.
pub(crate) fn hand_over(writing: &Writing, successor: &SecretKey) -> Result<(), Fault> {
    asks::hand_over(writing, successor)?;
    grants::hand_over(writing, successor)
}

fn new_id() -> std::io::Result<String> {
    pinfold_plumbing::token::new::<4>()
}

fn after(time: Timestamp, span: Duration) -> Timestamp {
    let millis = i64::try_from(span.as_millis()).unwrap_or(i64::MAX);
    let latest = Timestamp::MAX.as_second() * 1000;
    Timestamp::from_millisecond(time.as_millisecond().saturating_add(millis).min(latest))
        .unwrap_or(time)
}

/// For types whose maps all have text keys, which cannot fail.
fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn from_json<T: DeserializeOwned>(row: &rusqlite::Row, column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, error.into())
    })
}
