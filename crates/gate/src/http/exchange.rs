//! One request's way through the gate: checked, judged, given its secrets, sent, and its response scrubbed.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode};
use pinfold_policy::UrlPath;
use tokio::sync::SemaphorePermit;

use super::body::{self, Body, Replayed};
use super::{Session, answer, headers, push, response, websocket};
use crate::GateError;
use crate::credentials::{self, Lent, Scrubber, Signature};
use crate::warden::report;

/// The most of a body that is held, to judge a push or to hash it for AWS. S3 states the hash, so its uploads stream.
const MAX_BUFFERED_BODY: usize = 32 << 20;

/// A request that is ready to leave.
struct Outgoing<'a> {
    scrubber: Scrubber,
    takes_gzip: bool,
    upgrade: Option<OnUpgrade>,
    bound: Vec<Arc<Lent>>,
    _buffered: Option<SemaphorePermit<'a>>,
}

enum Prepared<'a> {
    Send(Outgoing<'a>),
    Answer(Response<Body>),
}

impl Session {
    pub(super) async fn exchange(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let Ok(_slot) = self.shared.requests.try_acquire() else {
            self.report(&GateError::TooManyRequests);
            return answer::explaining(&GateError::TooManyRequests);
        };
        let (mut head, body) = request.into_parts();
        let mut body = Replayed::from(body);
        let outgoing = match self.prepare(&mut head, &mut body).await {
            Ok(Prepared::Send(outgoing)) => outgoing,
            Ok(Prepared::Answer(response)) => {
                body::discard(&head, body).await;
                return response;
            }
            Err(error) => {
                report(self.shared.warden(), || self.describe(&head), &error);
                body::discard(&head, body).await;
                return answer::explaining(&error);
            }
        };
        self.forward(head, body, outgoing).await.unwrap_or_else(|error| {
            self.report(&error);
            answer::explaining(&error)
        })
    }

    pub(super) fn report(&self, error: &GateError) {
        report(self.shared.warden(), || self.route.request().clone(), error);
    }

    async fn prepare(
        &self,
        head: &mut Parts,
        body: &mut Replayed,
    ) -> Result<Prepared<'_>, GateError> {
        let host = &self.route.host;
        let port = self.route.port;
        let judged = self.shared.opens(host, port);
        headers::settle_host(head, &self.route, judged)?;
        let path = UrlPath::of(head.uri.path());
        let bound = self.shared.config.credentials.bound_to(host, port);
        let mut buffered = None;

        let mut signature = if bound.is_empty() { None } else { Signature::of(head) };
        let mut signer = None;
        if let Some(signature) = &mut signature {
            if signature.needs_body() {
                buffered = self.room_for(body).await;
                let too_large =
                    GateError::Signature("its body is over 32 MiB, and it does not state the hash");
                signature.set_body(&body.peek_all(MAX_BUFFERED_BODY).await?.ok_or(too_large)?);
            }
            signer = signature.find_signer(&bound, head)?;
        }
        let signed = signer.is_some();
        let mut used = credentials::carried(&bound, head, signed);
        if signature.is_some() && !signed && !used.is_empty() {
            return Err(GateError::Signature(
                "no stand-in for this host made its signature; add the secret key as a secret too",
            ));
        }
        used.extend(signer);
        if let Some(lent) = used.first().filter(|_| !self.is_private_line()) {
            let problem =
                "it goes only over TLS or to this machine, so its stand-in was sent; use https"
                    .into();
            report(
                self.shared.warden(),
                || self.describe(head),
                &GateError::Secret { name: lent.name().into(), problem },
            );
            used.clear();
        }
        if judged {
            self.judge(head, body, &path, !bound.is_empty(), &used).await?;
        }

        let (loans, mut scrubber) = credentials::borrow(&bound, &used).await?;
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let upgrade = if headers::strip_request(head, judged) { upgrade } else { None };
        let takes_gzip = !scrubber.is_idle() && headers::ask_for_readable(&mut head.headers);
        credentials::swap(&loans, head, signed, &mut scrubber)?;
        signature.map_or(Ok(()), |signature| signature.renew(&loans, head))?;

        if push::is_push(head, &path) {
            if buffered.is_none() {
                buffered = self.room_for(body).await;
            }
            if let Some(rejection) = Box::pin(self.judge_push(head, body, &path)).await? {
                return Ok(Prepared::Answer(rejection));
            }
        }
        Ok(Prepared::Send(Outgoing { scrubber, takes_gzip, upgrade, bound, _buffered: buffered }))
    }

    async fn room_for(&self, body: &Replayed) -> Option<SemaphorePermit<'_>> {
        let bytes = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_BUFFERED_BODY as u64);
        self.shared.buffered.acquire_many(bytes as u32).await.ok()
    }

    /// Whether nobody can listen in on the way to the host.
    fn is_private_line(&self) -> bool {
        self.tls || self.route.is_loopback() && self.proxy().is_none()
    }

    async fn forward(
        self: &Arc<Self>,
        head: Parts,
        body: Replayed,
        outgoing: Outgoing<'_>,
    ) -> Result<Response<Body>, GateError> {
        let Outgoing { scrubber, takes_gzip, upgrade, bound, _buffered } = outgoing;
        let (mut head, body) = self.send(head, body.boxed()).await?.into_parts();
        response::scrub_head(&mut head, &scrubber);
        if head.status != StatusCode::SWITCHING_PROTOCOLS {
            headers::strip_connection(&mut head.headers);
            return response::scrub_body(self, head, body, scrubber, takes_gzip).await;
        }
        let Some(ends) = upgrade.zip(head.extensions.remove::<OnUpgrade>()) else {
            return Err(GateError::Withheld("the host switched protocols unasked"));
        };
        tokio::spawn(websocket::relay(Arc::clone(self), ends, scrubber, bound));
        Ok(Response::from_parts(head, body::full(bytes::Bytes::new())))
    }
}
