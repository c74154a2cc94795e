//! Git pushes over HTTP.

use std::io;

use http_body_util::BodyExt;
use hyper::header::{CONTENT_TYPE, EXPECT, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use pinfold_policy::{Host, UrlPath};
use tokio::io::AsyncRead;

use super::body::{self, Body, Replayed};
use super::{Session, answer};
use crate::GateError;
use crate::git::{Push, PushError, Remote};

const SERVICE: &str = "/git-receive-pack";
const LOGIN: [&str; 4] = ["host", "authorization", "cookie", "user-agent"];

/// Errs towards yes: whatever a server might take for a push must be judged as one.
pub(super) fn is_push(head: &Parts, path: &UrlPath) -> bool {
    let mentions = |text: &[u8]| {
        memchr::memmem::find(&text.to_ascii_lowercase(), b"git-receive-pack").is_some()
    };
    !head.method.is_safe()
        && (path
            .normal
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .is_some_and(|last| last.trim().eq_ignore_ascii_case("git-receive-pack"))
            || head.headers.get_all(CONTENT_TYPE).iter().any(|it| mentions(it.as_bytes())))
}

impl Session {
    /// Returns the answer for a push that is refused.
    pub(super) async fn judge_push(
        &self,
        head: &mut Parts,
        body: &mut Replayed,
        path: &UrlPath,
    ) -> Result<Option<Response<Body>>, GateError> {
        let repositories =
            head.uri.path().strip_suffix(SERVICE).zip(path.normal.strip_suffix(SERVICE));
        let (as_sent, repository) =
            repositories.filter(|_| !path.ambiguous).ok_or(PushError::Malformed("its URL"))?;
        // Reading the body has told the client to go on.
        head.headers.remove(EXPECT);
        let push = Push::read(body).await?;
        if !push.is_empty() {
            let remote = SameServer { session: self, push: head, repository: as_sent };
            let host = (&self.route.host, self.route.port);
            if let Err(refusal) = push.judge(self.shared.warden(), host, repository, &remote).await
            {
                let report = push.rejection(&GateError::from(refusal).explained());
                return Ok(Some(answer::with_body(
                    "application/x-git-receive-pack-result",
                    report,
                )));
            }
        }
        body.put_back(push.into_bytes());
        Ok(None)
    }
}

/// Reads from the repository with the login that the push carries.
struct SameServer<'a> {
    session: &'a Session,
    push: &'a Parts,
    repository: &'a str,
}

impl Remote for SameServer<'_> {
    fn is_foreign(&self, host: &Host, repository: &str) -> bool {
        self.session.shared.config.logins.is_foreign_repository(host, repository)
    }

    fn adopt(&self, host: &Host, repository: &str) {
        self.session.shared.config.logins.adopt_repository(host, repository);
    }

    async fn upload_pack(
        &self,
        request: Option<Vec<u8>>,
    ) -> io::Result<impl AsyncRead + Unpin + Send> {
        let (mut head, ()) = Request::new(()).into_parts();
        // Only the login is copied: another header of the client's could steer the answer.
        let carried = self.push.headers.iter().filter(|(name, _)| LOGIN.contains(&name.as_str()));
        head.headers.extend(carried.map(|(name, value)| (name.clone(), value.clone())));
        let mut path = "info/refs?service=git-upload-pack";
        if request.is_some() {
            (head.method, path) = (Method::POST, "git-upload-pack");
            head.headers.insert(
                CONTENT_TYPE,
                HeaderValue::from_static("application/x-git-upload-pack-request"),
            );
        }
        head.uri = format!("{}/{path}", self.repository).parse().map_err(io::Error::other)?;
        let response =
            self.session.send(head, body::full(request.unwrap_or_default().into())).await;
        match response.map_err(io::Error::other)? {
            response if response.status() == StatusCode::OK => {
                Ok(Replayed::from(response.into_body().map_err(GateError::from).boxed()))
            }
            response => Err(io::Error::other(response.status().to_string())),
        }
    }
}
