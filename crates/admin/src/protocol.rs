//! What passes over the daemon's socket: one JSON line each way.

use std::io::{self, BufRead, BufReader, Read, Write};

use pinfold_ledger::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Error, Invocation, Risk, Role};

const VERSION: u32 = 1;
const LARGEST_CALL: u64 = 64 << 10;
const LARGEST_REPLY: u64 = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    /// Works out what an action would do. A change is then open for approval.
    Preview(Invocation),
    /// Runs a read, or an approved change. With no `id`, a change that lacks approval is previewed instead.
    Run {
        invocation: Invocation,
        id: Option<String>,
    },
    Show {
        id: String,
    },
    Pending,
    History(History),
    /// `state` is that of the preview which the person read.
    Approve {
        id: String,
        state: String,
        password: Option<String>,
    },
    Deny {
        id: String,
    },
    /// Keeps a change that would otherwise revert.
    Confirm {
        id: String,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// An action, or the start of some, such as `service`.
    pub action: Option<String>,
    pub status: Option<Status>,
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    /// What a read printed.
    Output {
        output: String,
    },
    /// The preview of something that needs no approval: a read, or a change that has nothing to do.
    Harmless(Preview),
    Pending(Pending),
    Ran(Report),
    Waiting {
        pending: Vec<Pending>,
    },
    History {
        jobs: Vec<Report>,
    },
    Answered {
        id: String,
    },
    Refused {
        rule: String,
        reason: String,
    },
}

impl Reply {
    /// Whether it is a refusal for want of a role.
    pub fn lacks_role(&self) -> bool {
        matches!(self, Self::Refused { rule, .. } if rule == Error::ROLE_RULE)
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self::Refused { rule: error.rule().into(), reason: error.to_string() }
    }
}

/// What an action would do to the machine as it is now. Its text comes from the machine, so it is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preview {
    #[serde(flatten)]
    pub invocation: Invocation,
    pub risk: Risk,
    /// Of whoever asks, and of whoever approves.
    pub role: Role,
    pub facts: Vec<Fact>,
    /// Commands and diffs, in order.
    pub steps: Vec<String>,
    /// Empty if there is no way back.
    pub undo: Vec<String>,
    pub warnings: Vec<String>,
    /// The change reverts unless it is confirmed within this time.
    pub confirm_seconds: Option<u64>,
    /// A digest of the plan, and so of whole files and of secrets that are not shown.
    pub state: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fact {
    pub label: String,
    pub text: String,
}

/// A preview that has been put up for approval.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pending {
    pub id: String,
    pub user: String,
    pub uid: u32,
    /// Whether it still waits for an answer.
    pub open: bool,
    pub approved: bool,
    #[serde(flatten)]
    pub preview: Preview,
}

/// What became of a change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub id: String,
    pub action: String,
    /// The action with its parameters.
    pub summary: String,
    pub user: String,
    pub started: Timestamp,
    pub status: Status,
    /// Why it failed, or what it printed.
    pub message: String,
    pub can_undo: bool,
    pub reverts_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Running,
    Succeeded,
    /// Done, and about to revert.
    Unconfirmed,
    /// Failed, with nothing to take back or no way to.
    Failed,
    /// Failed, and was taken back.
    RolledBack,
    /// Was not confirmed in time, and was taken back.
    Reverted,
    /// Taking it back failed too.
    Incomplete,
    /// The daemon died while it ran.
    Interrupted,
    Undone,
}

/// The version is read first, so that a newer peer is told so rather than that it is malformed.
#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    /// The run that a call came from, on the caller's word. It only labels events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run: Option<String>,
    body: T,
}

fn send(mut stream: impl Write, run: Option<String>, body: impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(&Envelope { version: VERSION, run, body })?;
    line.push(b'\n');
    stream.write_all(&line)
}

fn receive<T: DeserializeOwned>(stream: impl Read, limit: u64) -> Result<Envelope<T>, Error> {
    let mut line = Vec::new();
    BufReader::new(stream.take(limit)).read_until(b'\n', &mut line).map_err(Error::Connection)?;
    if line.len() as u64 == limit {
        return Err(Error::Malformed(format!("a message may be {} kB at most", limit >> 10)));
    }
    if !line.ends_with(b"\n") {
        return Err(Error::Connection(io::ErrorKind::UnexpectedEof.into()));
    }
    let malformed = |error: serde_json::Error| Error::Malformed(error.to_string());
    let Envelope::<&RawValue> { version, run, body } =
        serde_json::from_slice(&line).map_err(malformed)?;
    if version != VERSION {
        return Err(Error::Malformed(format!(
            "the other end speaks version {version}, not {VERSION}; \
             install pinfold and pinfold-admind from the same release"
        )));
    }
    let run = run.filter(|run| run.len() <= 32 && run.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Ok(Envelope { version, run, body: serde_json::from_str(body.get()).map_err(malformed)? })
}

impl Call {
    /// Sends this call over a fresh connection, and waits for the reply.
    pub fn exchange(
        &self,
        mut stream: impl Read + Write,
        run: Option<&str>,
    ) -> Result<Reply, Error> {
        // A caller who is turned away at the door still has a reply to read.
        let sent = send(&mut stream, run.map(str::to_owned), self);
        let reply = receive(stream, LARGEST_REPLY).map(|envelope| envelope.body);
        reply.or_else(|error| sent.map_err(Error::Connection).and(Err(error)))
    }

    /// Reads a call, and the run that it says it is from.
    pub fn receive(stream: impl Read) -> Result<(Self, Option<String>), Error> {
        receive(stream, LARGEST_CALL).map(|envelope| (envelope.body, envelope.run))
    }
}

impl Pending {
    /// What a person types to approve an action of high risk.
    pub fn confirmation(&self) -> Option<&'static str> {
        (self.preview.risk == Risk::High).then_some(self.preview.invocation.action().name)
    }

    /// Whether the daemon will want this process's user to prove that it is not the agent that asked.
    pub fn takes_password(&self) -> bool {
        let me = rustix::process::geteuid();
        me.as_raw() == self.uid && !me.is_root()
    }
}

impl Preview {
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.facts
            .iter_mut()
            .map(|fact| &mut fact.text)
            .chain(&mut self.steps)
            .chain(&mut self.undo)
    }
}

impl Reply {
    /// The parts that quote the machine.
    pub fn texts(&mut self) -> Vec<&mut String> {
        match self {
            Self::Output { output: text } | Self::Refused { reason: text, .. } => vec![text],
            Self::Harmless(preview) | Self::Pending(Pending { preview, .. }) => {
                preview.texts().collect()
            }
            Self::Ran(report) => vec![&mut report.message],
            Self::Waiting { pending } => {
                pending.iter_mut().flat_map(|it| it.preview.texts()).collect()
            }
            Self::History { jobs } => jobs.iter_mut().map(|job| &mut job.message).collect(),
            Self::Answered { .. } => Vec::new(),
        }
    }

    pub fn send(&self, stream: impl Write) -> io::Result<()> {
        send(stream, None, self)
    }
}
