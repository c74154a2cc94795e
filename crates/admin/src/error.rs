//! Why a call was refused, or a step failed.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::text::UnknownWord;
use pinfold_policy::{Explanation, Refusal, RuleId};

use crate::Role;

/// Why a call was refused, or failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum Error {
    #[error(transparent)]
    Unknown(#[from] UnknownWord),
    #[error("unknown action `{0}`; `pinfold admin list` shows them all")]
    UnknownAction(String),
    #[error("{action} needs {name}=…: {expected}")]
    MissingParameter { action: &'static str, name: &'static str, expected: String },
    #[error("`{value}` will not do for {name}: write {expected}")]
    BadParameter { name: &'static str, value: String, expected: String },
    #[error("{0}")]
    Malformed(String),

    #[error(
        "{0} has no role here; an administrator can add them to the group pinfold-observer, \
         pinfold-dev or pinfold-admin, which takes effect at their next login"
    )]
    NoRole(String),
    #[error("{what} needs the role {needed}, and {user} has the role {role}")]
    Role { what: String, needed: Role, user: String, role: Role },
    #[error("denied: {}", .0.reason)]
    Refused(Box<Explanation>),
    #[error("{0}")]
    Proof(&'static str),
    #[error("stale_approval: {id} {why}")]
    Stale { id: String, why: String },

    #[error("{what} is protected: {why}")]
    Protected { what: String, why: &'static str },
    /// The machine is not in a state in which the action makes sense.
    #[error("{0}")]
    Unfit(String),
    #[error("this needs the program {program}, which is not installed{}", installing(*package))]
    MissingTool { program: String, package: Option<&'static str> },
    #[error("`{command}` {how}{}{output}", if output.is_empty() { "" } else { ": " })]
    Command { command: String, how: String, output: String },

    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Settings(#[from] pinfold_policy::PolicyError),
    #[error(transparent)]
    Ledger(#[from] pinfold_ledger::Error),
    #[error(
        "the admin daemon is not running; set it up with `sudo \"$(which pinfold-admind)\" install`"
    )]
    NoDaemon,
    #[error("lost the admin daemon ({0}); `pinfold admin history` says whether anything ran")]
    Connection(io::Error),
}

fn installing(package: Option<&str>) -> String {
    let advice = |name| format!("; `pinfold admin run package.install packages={name}` adds it");
    package.map(advice).unwrap_or_default()
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.explanation.into())
    }
}

impl Error {
    /// The id of a refusal for want of a role.
    pub(crate) const ROLE_RULE: &str = "admin.role";

    pub(crate) fn at<E: Into<io::Error>>(path: impl AsRef<Path>) -> impl FnOnce(E) -> Self {
        move |source| Self::File { path: path.as_ref().to_owned(), source: source.into() }
    }

    /// A stable id, for programs and the ledger.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Unknown(_)
            | Self::UnknownAction(_)
            | Self::MissingParameter { .. }
            | Self::BadParameter { .. }
            | Self::Malformed(_) => "admin.malformed",
            Self::NoRole(_) | Self::Role { .. } => Self::ROLE_RULE,
            Self::Refused(why) if why.is_by(RuleId::StaleApproval) => "admin.stale",
            Self::Refused(why) if why.is_by(RuleId::Unrecorded) => "admin.unavailable",
            Self::Refused(_) => "admin.policy",
            Self::Proof(_) => "admin.proof",
            Self::Stale { .. } | Self::Ledger(pinfold_ledger::Error::Approval(_)) => "admin.stale",
            Self::Protected { .. } => "admin.protected",
            Self::Unfit(_) => "admin.unfit",
            Self::MissingTool { .. } => "admin.missing-tool",
            Self::Command { .. } => "admin.command",
            Self::File { .. }
            | Self::Settings(_)
            | Self::Ledger(_)
            | Self::NoDaemon
            | Self::Connection(_) => "admin.unavailable",
        }
    }
}
