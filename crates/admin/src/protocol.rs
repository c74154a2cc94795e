//! What passes over the daemon's socket: one JSON line each way.

use std::io::{self, BufRead, BufReader, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::plan::{Plan, Planned, Step};
use crate::{Error, Fact, Invocation, Report, Risk, Role, Status};

const VERSION: u32 = 1;
const LARGEST_CALL: u64 = 64 << 10;
const LARGEST_REPLY: u64 = 64 << 20;

/// What a client asks of the daemon.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    /// Works out what an action would do. A change is then open for approval.
    Preview(Invocation),
    /// Runs a read, or an approved change. With no `id`, a change that lacks approval is previewed instead.
    Run {
        /// What to run.
        invocation: Invocation,
        /// Of the preview that was approved.
        id: Option<String>,
    },
    /// Looks up a preview or a change.
    Show {
        /// Of the preview or the change.
        id: String,
    },
    /// Lists the previews that wait for an answer.
    Pending,
    /// Lists past changes.
    History(History),
    /// `state` is that of the preview which the person read.
    Approve {
        /// Of the preview.
        id: String,
        /// See [`Preview::state`].
        state: String,
        /// The approver's own.
        password: Option<String>,
    },
    /// Refuses a preview.
    Deny {
        /// Of the preview.
        id: String,
    },
    /// Keeps a change that would otherwise revert.
    Confirm {
        /// Of the change.
        id: String,
    },
}

/// Which changes to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// An action, or the start of some, such as `service`.
    pub action: Option<String>,
    /// Only those in this state.
    pub status: Option<Status>,
    /// No more than this many.
    pub limit: Option<usize>,
}

/// The daemon's answer to a [`Call`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "reply", rename_all = "snake_case")]
pub enum Reply {
    /// What a read printed.
    Output {
        /// From the machine, so untrusted.
        output: String,
    },
    /// The preview of something that needs no approval: a read, or a change that has nothing to do.
    Harmless(Preview),
    /// A change that has been put up for approval.
    Pending(Pending),
    /// What became of a change.
    Ran(Report),
    /// The answer to [`Call::Pending`].
    Waiting {
        /// The previews that wait.
        pending: Vec<Pending>,
    },
    /// The answer to [`Call::History`].
    History {
        /// The changes that match.
        jobs: Vec<Report>,
    },
    /// An approval or a denial was stored.
    Answered {
        /// Of the preview.
        id: String,
    },
    /// The call was refused, or failed.
    Refused {
        /// A stable id of the cause.
        rule: String,
        /// The cause, for people.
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
    /// The action and its parameters.
    #[serde(flatten)]
    pub invocation: Invocation,
    /// With these parameters.
    pub risk: Risk,
    /// Of whoever asks, and of whoever approves.
    pub role: Role,
    /// What is so now.
    pub facts: Vec<Fact>,
    /// Commands and diffs, in order.
    pub steps: Vec<String>,
    /// Empty if there is no way back.
    pub undo: Vec<String>,
    /// What the approver should know first.
    pub warnings: Vec<String>,
    /// The change reverts unless it is confirmed within this time.
    pub confirm_seconds: Option<u64>,
    /// A digest of the plan, and so of whole files and of secrets that are not shown.
    pub state: String,
}

/// A preview that has been put up for approval.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pending {
    /// To answer it by.
    pub id: String,
    /// Who asked.
    pub user: String,
    /// Of the user who asked.
    pub uid: u32,
    /// Whether it still waits for an answer.
    pub open: bool,
    /// Whether the answer was yes.
    pub approved: bool,
    /// What the approver is shown.
    #[serde(flatten)]
    pub preview: Preview,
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
        // A caller who is refused before its call is read still has a reply to read.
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
    pub(crate) fn of(
        invocation: &Invocation,
        plan: &Plan,
        role: Role,
        confirm_seconds: u64,
    ) -> Planned<Self> {
        Ok(Self {
            invocation: invocation.clone(),
            risk: plan.work.risk,
            role,
            facts: plan.facts.clone(),
            steps: plan.work.steps.iter().map(Step::in_full).collect::<Planned<_>>()?,
            undo: plan.work.undo.iter().map(Step::as_undoing).collect(),
            warnings: plan.warnings.clone(),
            confirm_seconds: plan.work.is_provisional.then_some(confirm_seconds),
            state: plan.state(),
        })
    }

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

    /// Writes it as one line.
    pub fn send(&self, stream: impl Write) -> io::Result<()> {
        send(stream, None, self)
    }
}
