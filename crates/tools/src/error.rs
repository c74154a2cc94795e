//! Why serving could not start, and why a call came to nothing.

use std::io;

use pinfold_policy::text::{UnknownWord, visible};
use pinfold_policy::{Origin, Refusal};
use pinfold_supervisor::RunError;

/// Why serving could not start, or ended.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum SetupError {
    #[error("{0}{or}", or = if matches!(.0, RunError::Workspace { .. }) { ", or name one with --workspace" } else { "" })]
    Run(#[from] RunError),
    #[error("the sandbox ended with status {0}")]
    Ended(u8),
    #[error("cannot listen on port {port} of 127.0.0.1: {source}; choose another with --listen")]
    Listen { port: u16, source: io::Error },
    #[error(
        "PINFOLD_MCP_TOKEN must be at least 16 letters, digits or any of `-._~`; unset it for a random one"
    )]
    Token,
    #[error("`{}` cannot name a server; use up to 64 letters, digits or any of `-._`", visible(.0))]
    Name(String),
    #[error("cannot use `{}` as a server's address: {why}", visible(url))]
    Url { url: String, why: &'static str },
    #[error("a --header is written `Name: value`, and goes only with a URL")]
    Header,
    #[error("{origin}: {unknown}")]
    UnknownTool { origin: Origin, unknown: UnknownWord },
    #[error("cannot set up: {0}")]
    System(#[from] io::Error),
}

impl SetupError {
    /// What the program exits with.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Ended(status) => *status,
            Self::Token
            | Self::UnknownTool { .. }
            | Self::Name(_)
            | Self::Url { .. }
            | Self::Header => 2,
            _ => 125,
        }
    }
}

/// The text is for the model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum ToolError {
    #[error(transparent)]
    Unknown(#[from] UnknownWord),
    #[error("bad arguments: {0}")]
    Arguments(String),
    #[error("{}", refused(.0))]
    Refused(Box<Refusal>),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Ledger(#[from] pinfold_ledger::Error),
    #[error("the call was cancelled")]
    Cancelled,
    #[error("the sandbox has ended ({0}); the MCP server must be started again")]
    NoSandbox(io::Error),
    #[error(
        "the sandbox's worker {}, so the call may have been carried out in part",
        match .0.kind() {
            io::ErrorKind::WouldBlock => "did not answer in time",
            io::ErrorKind::InvalidData => "gave a malformed answer",
            _ => "was killed",
        }
    )]
    WorkerLost(io::Error),
}

impl From<Refusal> for ToolError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

fn refused(refusal: &Refusal) -> String {
    let explanation = &refusal.explanation;
    let safer = explanation.safer.as_ref().map(|safer| format!(" Instead: {safer}."));
    format!(
        "Pinfold refused this ({}): it {}.{}",
        explanation.rule,
        explanation.reason,
        safer.unwrap_or_default()
    )
}
