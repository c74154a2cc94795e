//! What the gate needs from whoever knows the user's logins, and the APIs that those are for.

use std::pin::Pin;

use hyper::http::request::Parts;
use pinfold_policy::{Host, Tier, UrlPath};

use crate::GateError;

/// The result of a trait's method that may have to wait.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The user's logins, each of which is lent only once its first use has been allowed.
pub trait Logins: Send + Sync {
    /// Whether a request to this host may use a login, whether or not that has been lent yet.
    fn watches(&self, host: &Host, port: u16) -> bool;

    /// If the request is the first use of a login, has that decided, and lends the login. That allows the host too.
    fn lend_for<'a>(
        &'a self,
        host: &'a Host,
        port: u16,
        head: &'a Parts,
    ) -> Pending<'a, Result<(), GateError>>;

    /// The API that a request with these secrets is for, if it is a known one.
    fn api<'a>(
        &'a self,
        host: &'a Host,
        port: u16,
        path: &UrlPath,
        secrets: &[&str],
    ) -> Option<Box<dyn Api + 'a>>;

    /// The content type and the body from which the clients of a known API would show this text.
    fn error_document(
        &self,
        host: &Host,
        port: u16,
        head: &Parts,
        status: u16,
        text: &str,
    ) -> Option<(&'static str, String)>;

    /// Whether a repository is on a known forge, and is not the project's.
    fn is_foreign_repository(&self, host: &Host, path: &str) -> bool;

    /// Makes such a repository the project's, if it is a remote.
    fn adopt_repository(&self, host: &Host, path: &str);
}

/// Knows what the requests to one service do.
pub trait Api: Send + Sync {
    /// `None` for a read, or for a change as ordinary as any use of an allowed host.
    fn judge<'a>(
        &'a self,
        request: &'a ApiRequest<'a>,
    ) -> Pending<'a, Result<Option<Change>, GateError>>;
}

/// A request to a host that has a credential.
pub struct ApiRequest<'a> {
    /// It still holds the stand-ins.
    pub head: &'a Parts,
    /// Each method that the server may take it to have.
    pub methods: &'a [String],
    /// Its path.
    pub path: &'a UrlPath,
    /// `None` if it is too long to be held, or is a stream.
    pub body: Option<&'a [u8]>,
    /// Where it is going.
    pub server: &'a dyn Server,
}

/// The host that a request is for.
pub trait Server: Sync {
    /// Reads from it with the request's login: a `POST` if there is a JSON body, and else a `GET`.
    fn read(&self, path: String, json: Option<String>) -> Pending<'_, Result<Vec<u8>, GateError>>;
}

/// What a request would do beyond the ordinary.
#[derive(Debug)]
pub struct Change {
    /// Privileged or worse.
    pub tier: Tier,
    /// As a clause: "makes a gist".
    pub does: String,
    /// Where one path serves many operations, the name of this one. Rules see it as a further part of the path.
    pub operation: Option<String>,
    /// What a person is shown of the body.
    pub shown: Option<String>,
}
