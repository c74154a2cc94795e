//! One request's way through the gate: checked, judged, given its secrets, sent, and its response scrubbed.

use std::sync::Arc;
use std::time::Instant;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_ENCODING, SEC_WEBSOCKET_EXTENSIONS};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode};
use pinfold_policy::UrlPath;
use tokio::sync::SemaphorePermit;

use super::body::{self, Body, Replayed, Upload};
use super::{Session, answer, headers, push, request, response, websocket};
use crate::credentials::{self, Collector, Lent, OwnCredentials, Scrubber, Signature};
use crate::{GateError, HostTls};

/// The most of a body that is held, to judge a push or to hash it for AWS. S3 states the hash, so its uploads stream.
const MAX_BUFFERED_BODY: usize = 32 << 20;

/// A request that is ready to leave.
struct Outgoing<'a> {
    scrubber: Scrubber,
    collector: Option<Collector>,
    judged: bool,
    takes_gzip: bool,
    upgrade: Option<OnUpgrade>,
    tls: Option<Arc<HostTls>>,
    _buffered: Option<SemaphorePermit<'a>>,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Prepared<'a> {
    Send(Outgoing<'a>),
    Answer(Response<Body>),
}

impl Session {
    pub(super) async fn exchange(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let Ok(_slot) = self.shared.requests.try_acquire() else {
            return self.fail(GateError::TooManyRequests).await;
        };
        let (mut head, body) = request.into_parts();
        let mut body = Replayed::from(Upload::from(body).boxed());
        let answer = match self.prepare(&mut head, &mut body).await {
            Ok(Prepared::Send(outgoing)) => match self.forward(head, body, outgoing).await {
                Ok(response) => return response,
                Err(error) => return self.fail(error).await,
            },
            Ok(Prepared::Answer(response)) => response,
            Err(error) => {
                self.shared.report(self.describe(&head), &error).await;
                answer::explaining_to(
                    &self.shared,
                    (&self.route.host, self.route.port),
                    &head,
                    &error,
                )
            }
        };
        Box::pin(body::discard(&head, body)).await;
        answer
    }

    async fn fail(&self, error: GateError) -> Response<Body> {
        self.shared.report(self.route.request().clone(), &error).await;
        answer::explaining(&error)
    }

    pub(super) fn report_later(&self, error: &GateError) {
        self.shared.report_later(self.route.request().clone(), error);
    }

    async fn prepare<'a>(
        self: &'a Arc<Self>,
        head: &mut Parts,
        body: &mut Replayed,
    ) -> Result<Prepared<'a>, GateError> {
        let arrived = Instant::now();
        let shared = &*self.shared;
        let host = &self.route.host;
        let port = self.route.port;
        if shared.config.logins.watches(host, port) && self.is_private_line() {
            shared.config.logins.lend_for(host, port, head).await?;
        }
        let bound = shared.config.credentials.bound_to(host, port);
        let judged = !bound.is_empty() || self.route.is_partial() || shared.opens(host, port);
        let mut buffered = None;

        // The client's signature is of the request as it came, but no record may have a real value from its path.
        let request_scrubber = self.request_scrubber();
        let checked = self.find_signature(head, body, &bound, judged, &mut buffered).await;
        let scrubs_requests = !request_scrubber.is_idle();
        if scrubs_requests {
            request::scrub_head(head, &request_scrubber)?;
        }
        let mut signature = checked?;
        let path = UrlPath::of(head.uri.path());
        let is_push = push::is_push(head, &path);
        let is_compressed_push = is_push && head.headers.contains_key(CONTENT_ENCODING);
        let scrubs_body = scrubs_requests && !body.is_end_stream();
        if buffered.is_none() && (is_push || scrubs_body && request::is_small(body)) {
            buffered = self.room_for(body, is_compressed_push).await;
        }
        if is_compressed_push {
            // The server gets the very bytes that are judged.
            self.decode_body(head, body, request_scrubber)?;
        } else if scrubs_body {
            Box::pin(self.scrub_body(head, body, request_scrubber)).await?;
            if let Some(signature) = signature.as_mut().filter(|it| it.hashes_body()) {
                Box::pin(hash_body(signature, body)).await?;
            }
        }

        let own = OwnCredentials {
            credentials: &shared.config.credentials,
            issued: &shared.issued,
            host,
            bound: &bound,
        };
        // A URL that the host presigned came back with stand-ins in it, and is valid again once they are swapped.
        let signed = signature.as_ref().is_some_and(|it| it.has_signer() || own.has_issued(it));
        let mut used = credentials::carried(&bound, head, signed);
        if signature.is_some() && !signed && !used.is_empty() {
            return Err(GateError::Signature(
                "no stand-in for this host made its signature; add the secret key as a secret too",
            ));
        }
        used.extend(signature.as_deref().and_then(Signature::signer));
        if !bound.is_empty() {
            self.judge_credentials(head, &own, signature.as_deref()).await?;
        }
        if let Some(lent) = used.first().filter(|_| !self.is_private_line()) {
            let problem =
                "it goes only over TLS or to this machine, so its stand-in was sent; use https";
            let error = GateError::Secret { name: lent.name().into(), problem: problem.into() };
            shared.report(self.describe(head), &error).await;
            used.clear();
        }
        if self.route.is_partial() {
            let has_body = !body.is_end_stream();
            Box::pin(self.keep_to_allowed_part(head, &path, has_body, !used.is_empty())).await?;
        }
        if judged {
            self.judge(head, body, &path, !bound.is_empty(), &used).await?;
        }

        let (loans, mut scrubber) = credentials::borrow(&bound, &used, arrived).await?;
        let mut collector = None;
        if !bound.is_empty() || judged && shared.issued.is_token_service(host, port) {
            collector =
                Some(Collector::new(&shared.issued, host, port, bound, head, body.peeked()));
        }
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let upgrade = if headers::strip_request(head, judged) { upgrade } else { None };
        if upgrade.is_some() && judged {
            head.headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        }
        let takes_gzip = collector.is_some() && headers::ask_for_readable(&mut head.headers);
        credentials::swap(&loans, head, signed, &mut scrubber)?;
        if let Some(signature) = signature {
            signature.renew(&loans, head)?;
        }
        let tls = credentials::tls_of(&loans, head);

        if is_push && let Some(rejection) = Box::pin(self.judge_push(head, body, &path)).await? {
            return Ok(Prepared::Answer(rejection));
        }
        let outgoing =
            Outgoing { scrubber, collector, judged, takes_gzip, upgrade, tls, _buffered: buffered };
        Ok(Prepared::Send(outgoing))
    }

    /// Checks the request's names for its host, and finds out who made its AWS signature, if it has one.
    async fn find_signature<'a>(
        &'a self,
        head: &mut Parts,
        body: &mut Replayed,
        bound: &[Arc<Lent>],
        judged: bool,
        buffered: &mut Option<SemaphorePermit<'a>>,
    ) -> Result<Option<Box<Signature>>, GateError> {
        headers::settle_host(head, &self.route, judged)?;
        if bound.is_empty() {
            return Ok(None);
        }
        let Some(mut signature) = Signature::of(head).map(Box::new) else { return Ok(None) };
        if signature.hashes_body() {
            *buffered = self.room_for(body, false).await;
            Box::pin(hash_body(&mut signature, body)).await?;
        }
        signature.find_signer(bound, head)?;
        Ok(Some(signature))
    }

    /// Waits until the body fits in memory. `may_grow` says that it is decoded first.
    async fn room_for(&self, body: &Replayed, may_grow: bool) -> Option<SemaphorePermit<'_>> {
        let length = body.size_hint().upper().filter(|_| !may_grow);
        let bytes = length.unwrap_or(u64::MAX).min(MAX_BUFFERED_BODY as u64);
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
        let Outgoing { scrubber, collector, judged, takes_gzip, upgrade, tls, _buffered } =
            outgoing;
        let response = match tls {
            Some(tls) => Box::pin(self.send_alone(&tls, head, body.into_body())).await,
            None => self.send(head, body.into_body()).await,
        };
        let (mut head, body) = response?.into_parts();
        response::scrub_head(&mut head, &scrubber);
        self.note_redirect(&head);
        if let Some(collector) = &collector {
            collector.read_headers(&head.headers);
        }
        if head.status != StatusCode::SWITCHING_PROTOCOLS {
            headers::strip_connection(&mut head.headers);
            return response::scrub_body(self, head, body, scrubber, collector, takes_gzip).await;
        }
        let Some(ends) = upgrade.zip(head.extensions.remove::<OnUpgrade>()) else {
            return Err(GateError::Withheld("the response", "the host switched protocols unasked"));
        };
        tokio::spawn(websocket::relay(Arc::clone(self), ends, scrubber, judged));
        Ok(Response::from_parts(head, body::full(bytes::Bytes::new())))
    }
}

async fn hash_body(signature: &mut Signature, body: &mut Replayed) -> Result<(), GateError> {
    let too_large = GateError::Signature("its body is over 32 MiB, and it does not state the hash");
    signature.set_body(&body.peek_all(MAX_BUFFERED_BODY).await?.ok_or(too_large)?);
    Ok(())
}
