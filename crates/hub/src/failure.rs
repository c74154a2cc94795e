//! What can go wrong, in the form in which it crosses the wire.

use std::fmt::Display;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};

/// What every call and step of the hub returns.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The kind of a [`Failure`], by which a client decides what to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The call or its arguments are wrong.
    Invalid,
    /// A limit on size or number was passed.
    TooLarge,
    /// The caller is not recognised.
    BadCredentials,
    /// The caller may not do this.
    Forbidden,
    /// What the call names does not exist.
    NotFound,
    /// The call does not fit the present state.
    Conflict,
    /// Too many calls or attempts.
    Busy,
    /// The hub has no account yet.
    NotSetUp,
    /// The call was not sent, so it did not run.
    Offline,
    /// The call was sent and no answer came, so it may have run.
    OutcomeUnknown,
    /// The database, the disk or another server failed.
    Unavailable,
}

/// Why a call or a step failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// For a program.
    pub code: Code,
    /// For a person.
    pub message: String,
}

impl Code {
    /// A failure of this kind.
    pub fn because(self, message: impl Display) -> Failure {
        Failure { code: self, message: message.to_string() }
    }

    /// For `map_err`: "cannot ATTEMPT: CAUSE".
    pub fn cannot<E: Display>(self, attempt: impl Display) -> impl FnOnce(E) -> Failure {
        move |cause| self.because(format_args!("cannot {attempt}: {cause}"))
    }

    /// What HTTP answers with.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Invalid => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::BadCredentials => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Conflict => StatusCode::CONFLICT,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::NotSetUp => StatusCode::PRECONDITION_REQUIRED,
            Self::Offline | Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::OutcomeUnknown => StatusCode::GATEWAY_TIMEOUT,
        }
    }
}

impl Failure {
    /// The one refusal for every wrong, unknown, expired, revoked or misused credential.
    pub fn bad_credentials() -> Self {
        Code::BadCredentials.because("the hub does not accept these credentials")
    }

    /// For a call that was sent and never answered.
    pub fn outcome_unknown(why: impl Display) -> Self {
        Code::OutcomeUnknown.because(format_args!(
            "the outcome is unknown: {why}. The call may have run, and is not sent again"
        ))
    }
}

macro_rules! failures {
    ($code:ident: $($error:ty),+) => {
        $(impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Code::$code.because(error)
            }
        })+
    };
}

failures!(Invalid: serde_json::Error, hyper::http::Error, pinfold_policy::FileError,
    pinfold_policy::BadCapability, pinfold_policy::HostError, pinfold_policy::text::UnknownWord);
failures!(Unavailable: std::io::Error, hyper::Error, rustls::Error, pinfold_ledger::Error,
    pinfold_vault::Error, pinfold_gate::SetupError, pinfold_gate::FetchError, tokio::task::JoinError);
