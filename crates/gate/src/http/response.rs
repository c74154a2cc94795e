//! Keeping real values out of responses.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use hyper::http::response::Parts;
use hyper::{Response, Version};

use super::Session;
use super::body::{self, Body, Replayed};
use super::decoder::Decoder;
use super::scrubbed::{Scrubbed, scrub_headers};
use crate::GateError;
use crate::credentials::{Collector, Scrubber};

/// A body up to this size is scrubbed whole, so that it keeps a `Content-Length`.
const SMALL_BODY: u64 = 256 * 1024;
const UNREADABLE: GateError =
    GateError::Withheld("the response", "its encoding cannot be searched for secrets");

pub(super) fn scrub_head(head: &mut Parts, scrubber: &Scrubber) {
    head.version = Version::HTTP_11;
    if head
        .extensions
        .get::<ReasonPhrase>()
        .is_some_and(|phrase| scrubber.whole(phrase.as_bytes()).is_some())
    {
        head.extensions.remove::<ReasonPhrase>();
    }
    scrub_headers(&mut head.headers, scrubber);
}

/// `collector` is set where the host's answer may issue credentials.
pub(super) async fn scrub_body(
    session: &Arc<Session>,
    mut head: Parts,
    body: Incoming,
    scrubber: Scrubber,
    collector: Option<Collector>,
    takes_gzip: bool,
) -> Result<Response<Body>, GateError> {
    let length = body.size_hint().exact();
    let body = body.map_err(GateError::from).boxed();
    let mut collector =
        collector.filter(|it| head.status.is_success() && it.wants_body(&head.headers, length));
    if scrubber.is_idle() && collector.is_none() || length == Some(0) || body.is_end_stream() {
        return Ok(Response::from_parts(head, body));
    }
    let decoder = Decoder::for_body(&head.headers).map_err(|_| UNREADABLE)?;
    // A stored object that is compressed unasked must arrive as it is, or its checksum fails.
    let is_stored = head.headers.get(ETAG).is_some_and(|tag| !tag.as_bytes().starts_with(b"W/"));
    let stays_encoded = decoder.is_some() && is_stored && !takes_gzip;
    let changes_length = !stays_encoded && (decoder.is_some() || !scrubber.keeps_length());
    let is_stream = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
    let is_small = !is_stream && length.is_some_and(|length| length <= SMALL_BODY);

    if is_small && decoder.is_none() && (changes_length || collector.is_some()) {
        let whole = Replayed::from(body).peek_all(SMALL_BODY as usize).await?;
        let mut whole = whole.ok_or(UNREADABLE)?;
        if let Some(clean) = scrubber.whole(&whole) {
            head.headers.insert(CONTENT_LENGTH, clean.len().into());
            whole = clean.into();
        }
        if let Some(collector) = &mut collector {
            collector.read_body(&whole, true);
        }
        return Ok(Response::from_parts(head, body::full(whole)));
    }
    if changes_length {
        head.headers.remove(CONTENT_LENGTH);
        head.headers.remove(CONTENT_ENCODING);
    }
    let mut body = Scrubbed::new(session, body, decoder, scrubber).collecting(collector);
    if stays_encoded {
        body = body.staying_encoded();
    }
    Ok(Response::from_parts(head, body.boxed()))
}
