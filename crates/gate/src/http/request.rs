//! Keeping real values out of requests. A run should have none, so this is for when one has got past a mask.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use hyper::body::Body as _;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, HOST, HeaderValue};
use hyper::http::request::Parts;

use super::Session;
use super::body::Replayed;
use super::decoder::Decoder;
use super::scrubbed::Scrubbed;
use crate::GateError;
use crate::credentials::{Scrubber, basic};

/// A body up to this size is scrubbed whole, so that its stated length can change.
const SMALL_BODY: usize = 1 << 20;
const UNFIT: GateError = GateError::Withheld("the request", "a secret in it cannot be replaced");

pub(super) fn scrub_head(head: &mut Parts, scrubber: &Scrubber) -> Result<(), GateError> {
    let target = head.uri.path_and_query().map_or("", |it| it.as_str());
    if let Some(clean) = scrubber.whole(target.as_bytes()) {
        head.uri = clean.try_into().map_err(|_| UNFIT)?;
    }
    for (_, value) in head.headers.iter_mut().filter(|(name, _)| *name != HOST) {
        let login = basic(value).and_then(|(_, login)| scrubber.whole(&login));
        let clean = match login {
            Some(login) => Some(format!("Basic {}", BASE64_STANDARD.encode(login)).into_bytes()),
            None => scrubber.whole(value.as_bytes()),
        };
        if let Some(clean) = clean {
            *value = HeaderValue::try_from(clean).map_err(|_| UNFIT)?;
        }
    }
    Ok(())
}

/// Whether [`Session::scrub_body`] holds this body in memory.
pub(super) fn is_small(body: &Replayed) -> bool {
    body.size_hint().exact().is_some_and(|length| length <= SMALL_BODY as u64)
}

impl Session {
    /// Turns every known value into its stand-in, and tells the user when it does.
    pub(super) fn request_scrubber(self: &Arc<Self>) -> Scrubber {
        let session = Arc::clone(self);
        let witness = move |name: &str| session.shared.tell_of_real_value(name, &session.route);
        self.shared.config.credentials.request_scrubber(Box::new(witness))
    }

    pub(super) async fn scrub_body(
        self: &Arc<Self>,
        head: &mut Parts,
        body: &mut Replayed,
        scrubber: Scrubber,
    ) -> Result<(), GateError> {
        // An unknown encoding is searched as it is.
        let decoder = || Decoder::for_body(&head.headers).ok().flatten();
        if !is_small(body) {
            let has_length = body.size_hint().exact().is_some();
            body.wrap(|body| match decoder() {
                Some(decoder) => {
                    Scrubbed::new(self, body, Some(decoder), scrubber).staying_encoded()
                }
                None if has_length => Scrubbed::new(self, body, None, scrubber.fitting_stand_ins()),
                None => Scrubbed::new(self, body, None, scrubber),
            });
            return Ok(());
        }
        let whole = body.peek_all(SMALL_BODY).await?.ok_or(UNFIT)?;
        let Some(first_reading) = decoder() else {
            if let Some(clean) = scrubber.whole(&whole) {
                head.headers.insert(CONTENT_LENGTH, clean.len().into());
                body.replace(clean.into());
            }
            return Ok(());
        };
        if holds_a_value(whole, first_reading, scrubber).await {
            self.decode_body(head, body, self.request_scrubber())?;
        }
        Ok(())
    }

    /// Has a compressed body sent decoded.
    pub(super) fn decode_body(
        self: &Arc<Self>,
        head: &mut Parts,
        body: &mut Replayed,
        scrubber: Scrubber,
    ) -> Result<(), GateError> {
        let decoder = Decoder::for_body(&head.headers).map_err(|_| {
            GateError::Unjudgeable("it is compressed with neither gzip nor deflate")
        })?;
        head.headers.remove(CONTENT_ENCODING);
        head.headers.remove(CONTENT_LENGTH);
        body.wrap(|body| Scrubbed::new(self, body, decoder, scrubber));
        Ok(())
    }
}

async fn holds_a_value(mut encoded: Bytes, mut decoder: Decoder, mut scrubber: Scrubber) -> bool {
    while !encoded.is_empty()
        && let Ok(plain) = decoder.step(&mut encoded)
    {
        scrubber.chunk(plain);
        tokio::task::coop::consume_budget().await;
    }
    scrubber.last_chunk(Bytes::new());
    scrubber.has_found()
}
