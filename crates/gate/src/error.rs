//! What can go wrong, before the run and during it.

use std::io;

use pinfold_policy::text::visible;
use pinfold_policy::{Host, Refusal};

use crate::capacity::MAX_CONNECTIONS;
use crate::git::PushError;
use crate::tls::CertificateError;

/// A reason not to start the command.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what it is")]
pub enum SetupError {
    #[error(
        "cannot publish port {0}: another program on this machine uses it; stop that program, or choose another port"
    )]
    BusyPort(u16),
    #[error("cannot publish port {port}: {source}; choose a port from 1024 to 65535")]
    ForbiddenPort { port: u16, source: io::Error },
    #[error(
        "port {0} cannot lead both into the run and out of it; drop `--publish {0}` or the rule for localhost:{0}"
    )]
    PortBothWays(u16),
    #[error(
        "${0} is not a proxy's address; write one like http://user:password@proxy.example.com:3128 (https and socks5 work too), or unset it"
    )]
    Proxy(&'static str),
    #[error("cannot make the run's certificate authority: {0}")]
    Certificate(#[from] CertificateError),
    #[error("cannot set up the run's network: {0}; `pinfold doctor` shows what this machine lacks")]
    Network(#[from] io::Error),
}

/// A reason why a connection or a request went no further. The program inside is shown this text.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what it is")]
pub enum GateError {
    #[error("{}", visible(&.0.explanation.reason))]
    Refused(Box<Refusal>),
    #[error(
        "the connection was made to {dialled}, but its {field} names {}; connect to that host by its own name",
        visible(named)
    )]
    OtherHost { dialled: Host, field: &'static str, named: String },
    #[error("only well-formed HTTP and TLS may pass here, and the client spoke neither")]
    UnknownProtocol,
    #[error("the request cannot be judged: {0}")]
    Unjudgeable(&'static str),
    #[error("the push cannot be judged: {0}")]
    Push(#[from] PushError),
    #[error("cannot find {host}: {source}")]
    Unresolved { host: Host, source: io::Error },
    #[error("cannot connect to {target}: {source}")]
    Unreachable { target: String, source: io::Error },
    #[error("the proxy in ${variable} {problem}")]
    Proxy { variable: &'static str, problem: String },
    #[error(
        "TLS to {host} failed, so nothing was sent: {source}; if a company authority signs its certificate, start the run with $SSL_CERT_FILE naming that, in a file outside the workspace"
    )]
    Tls { host: Host, source: io::Error },
    #[error("the exchange with the host broke off: {0}")]
    Exchange(#[from] hyper::Error),
    #[error("cannot use the secret {name}: {problem}")]
    Secret { name: String, problem: String },
    #[error("cannot sign the AWS request again: {0}")]
    Signature(&'static str),
    #[error("{0} was withheld, because {1}")]
    Withheld(&'static str, &'static str),
    #[error(
        "a program {did} the run's certificate authority, which answers for this host because {why}; have it trust the file in $SSL_CERT_FILE, and pin no certificate"
    )]
    Distrusted { did: &'static str, why: &'static str },
    #[error(
        "the run has {limit} connections open, which is its limit; close some{}",
        if *limit < MAX_CONNECTIONS { ", or raise `ulimit -Hn` outside the run" } else { "" }
    )]
    TooManyConnections { limit: usize },
    #[error("the run has {MAX_CONNECTIONS} unanswered requests, which is its limit; wait for some")]
    TooManyRequests,
}

impl From<Refusal> for GateError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl GateError {
    /// Whether the gate said no, as opposed to something failing.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Refused(_)
                | Self::OtherHost { .. }
                | Self::UnknownProtocol
                | Self::Unjudgeable(_)
                | Self::Push(_)
                | Self::Signature(_)
        )
    }

    /// One line for the program inside, with what its user could do about it.
    pub fn explained(&self) -> String {
        let Self::Refused(refusal) = self else { return format!("pinfold: {self}") };
        let remedy = refusal.explanation.remedy.as_deref().map(visible);
        let remedy =
            remedy.map(|remedy| format!(" The user can allow it: {remedy}")).unwrap_or_default();
        format!("pinfold refused this: it {}.{remedy}", self.to_string().trim_end_matches('.'))
    }
}
