//! Having a request to a known API judged by what it does, which its method alone does not tell.

use std::sync::Arc;
use std::time::Instant;

use http_body_util::{BodyExt, Limited};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request};
use pinfold_policy::{Action, Effect, Kind, Subject, UrlPath};

use super::Session;
use super::body::{self, Replayed};
use crate::credentials::{self, Lent};
use crate::{ApiRequest, Change, GateError, Pending, Server};

/// The most of a request's body, or of the server's answer to a look-up, that is read.
const MAX_READ: usize = 256 * 1024;
/// Another header of the client's could steer the answer to a look-up.
const LOGIN: [&str; 4] = ["host", "authorization", "private-token", "user-agent"];

impl Session {
    /// What a request would change, if its API is known and the change is no ordinary one.
    pub(super) async fn change_by(
        &self,
        head: &Parts,
        body: &mut Replayed,
        path: &UrlPath,
        methods: &[String],
        used: &[Arc<Lent>],
    ) -> Result<Option<Change>, GateError> {
        let secrets: Vec<_> = used.iter().map(|lent| lent.name()).collect();
        let Some(api) =
            self.shared.config.logins.api(&self.route.host, self.route.port, path, &secrets)
        else {
            return Ok(None);
        };
        // A gRPC client may wait for an answer before it ends its body.
        let content_type = head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let is_stream = content_type.is_some_and(|it| it.starts_with(b"application/grpc"));
        let body = if is_stream { None } else { body.peek_all(MAX_READ).await? };
        let server = SameServer { session: self, request: head, used };
        api.judge(&ApiRequest { head, methods, path, body: body.as_deref(), server: &server }).await
    }

    pub(super) fn effect_of(
        &self,
        change: &Change,
        head: &Parts,
        path: &UrlPath,
        target: &str,
    ) -> Effect {
        let path = match &change.operation {
            Some(operation) => format!("{}/{operation}", path.normal.trim_end_matches('/')),
            None => path.normal.clone(),
        };
        let reason = format!("sends {target}, which {}", change.does);
        Effect::new(Action::NetRequest, Kind::Traffic, change.tier, "net.change", reason).about(
            Subject {
                host: Some(self.route.host.clone()),
                port: Some(self.route.port),
                method: Some(head.method.to_string()),
                path: Some(path),
                ..Subject::default()
            },
        )
    }
}

struct SameServer<'a> {
    session: &'a Session,
    request: &'a Parts,
    used: &'a [Arc<Lent>],
}

impl Server for SameServer<'_> {
    fn read(&self, path: String, json: Option<String>) -> Pending<'_, Result<Vec<u8>, GateError>> {
        Box::pin(async move {
            let (mut head, ()) = Request::new(()).into_parts();
            head.uri = path.parse().map_err(|_| GateError::Unjudgeable("its URL is malformed"))?;
            for (name, value) in &self.request.headers {
                if LOGIN.contains(&name.as_str()) {
                    head.headers.append(name, value.clone());
                }
            }
            if json.is_some() {
                head.method = Method::POST;
                head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            }
            let (loans, mut scrubber) =
                credentials::borrow(self.used, self.used, Instant::now()).await?;
            credentials::swap(&loans, &mut head, false, &mut scrubber)?;
            let body = body::full(json.unwrap_or_default().into());
            let response = self.session.send(head, body).await?;
            let answer = Limited::new(response.into_body(), MAX_READ).collect().await;
            let answer = answer.map_err(|_| {
                GateError::Unjudgeable("the host did not say which repository it is for")
            })?;
            Ok(answer.to_bytes().into())
        })
    }
}
