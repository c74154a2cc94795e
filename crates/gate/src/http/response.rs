//! Keeping real values out of responses.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, HeaderMap, HeaderValue, TRANSFER_ENCODING,
};
use hyper::http::response::Parts;
use hyper::{Response, Version};
use tokio::time::Sleep;

use super::Session;
use super::body::{self, Body, Replayed};
use crate::GateError;
use crate::credentials::Scrubber;

/// A body up to this size is scrubbed whole, so that it keeps a `Content-Length`.
const SMALL_BODY: u64 = 256 * 1024;
/// The most of a stored object that waits while its decoded end may be the start of a value.
const MAX_UNCLEARED: usize = 1 << 20;
/// After this silence, a few bytes that were held back by chance are let go.
const QUIET: Duration = Duration::from_secs(1);
const UNREADABLE: GateError = GateError::Withheld("its encoding cannot be searched for secrets");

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

fn scrub_headers(headers: &mut HeaderMap, scrubber: &Scrubber) {
    for value in headers.values_mut() {
        if let Some(clean) = scrubber.whole(value.as_bytes()) {
            *value = HeaderValue::try_from(clean).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

pub(super) async fn scrub_body(
    session: &Arc<Session>,
    mut head: Parts,
    body: Incoming,
    scrubber: Scrubber,
    takes_gzip: bool,
) -> Result<Response<Body>, GateError> {
    let length = body.size_hint().exact();
    let mut body = Replayed::from(body);
    if scrubber.is_idle() || length == Some(0) || body.is_end_stream() {
        return Ok(Response::from_parts(head, body.boxed()));
    }
    let decoder = Decoder::for_response(&head.headers)?;
    // A stored object that is compressed unasked must arrive as it is, or its checksum fails.
    let is_stored = head.headers.get(ETAG).is_some_and(|tag| !tag.as_bytes().starts_with(b"W/"));
    let uncleared = (decoder.is_some() && is_stored && !takes_gzip).then(Vec::new);

    if uncleared.is_none() && (decoder.is_some() || !scrubber.keeps_length()) {
        let is_stream = head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        if decoder.is_none() && !is_stream && length.is_some_and(|length| length <= SMALL_BODY) {
            let whole = body.peek_all(SMALL_BODY as usize).await?.ok_or(UNREADABLE)?;
            let whole = scrubber.whole(&whole).map_or(whole, |clean| {
                head.headers.insert(CONTENT_LENGTH, clean.len().into());
                clean.into()
            });
            return Ok(Response::from_parts(head, body::full(whole)));
        }
        head.headers.remove(CONTENT_LENGTH);
        head.headers.remove(CONTENT_ENCODING);
    }
    let session = Arc::clone(session);
    let input = Bytes::new();
    let body = Scrubbed {
        session,
        body,
        decoder,
        input,
        uncleared,
        scrubber,
        quiet: None,
        trailers: None,
        ended: false,
    };
    Ok(Response::from_parts(head, body.boxed()))
}

enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    Zlib(Box<ZlibDecoder<Vec<u8>>>),
}

impl Decoder {
    fn for_response(headers: &HeaderMap) -> Result<Option<Self>, GateError> {
        let named = |name, plain: &'static str| {
            headers
                .get_all(name)
                .into_iter()
                .map(HeaderValue::as_bytes)
                .filter(move |it| !it.is_empty() && !it.eq_ignore_ascii_case(plain.as_bytes()))
        };
        let mut encodings = named(CONTENT_ENCODING, "identity").map(<[u8]>::to_ascii_lowercase);
        match (
            encodings.next().as_deref(),
            encodings.next(),
            named(TRANSFER_ENCODING, "chunked").next(),
        ) {
            // S3 repeats how an object was uploaded, and some servers put the character set here. Neither hides anything.
            (None | Some(b"aws-chunked" | b"utf-8" | b"none"), None, None) => Ok(None),
            (Some(b"gzip" | b"x-gzip"), None, None) => {
                Ok(Some(Self::Gzip(MultiGzDecoder::new(Vec::new()).into())))
            }
            (Some(b"deflate"), None, None) => {
                Ok(Some(Self::Zlib(ZlibDecoder::new(Vec::new()).into())))
            }
            _ => Err(UNREADABLE),
        }
    }

    /// Decodes the front of `input`. One call yields some tens of kilobytes at most, however well they were compressed.
    fn step(&mut self, input: &mut Bytes) -> io::Result<Bytes> {
        let (taken, output) = match self {
            Self::Gzip(decoder) => (
                decoder.write(input).and_then(|taken| decoder.flush().map(|()| taken))?,
                decoder.get_mut(),
            ),
            Self::Zlib(decoder) => (
                decoder.write(input).and_then(|taken| decoder.flush().map(|()| taken))?,
                decoder.get_mut(),
            ),
        };
        if taken == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        input.advance(taken);
        Ok(std::mem::take(output).into())
    }

    fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Gzip(decoder) => decoder.try_finish(),
            Self::Zlib(decoder) => decoder.try_finish(),
        }
    }
}

struct Scrubbed {
    session: Arc<Session>,
    body: Replayed,
    decoder: Option<Decoder>,
    /// What the decoder has yet to read.
    input: Bytes,
    /// Set when the encoded bytes are passed on, once their decoded form has been found clean.
    uncleared: Option<Vec<u8>>,
    scrubber: Scrubber,
    quiet: Option<Pin<Box<Sleep>>>,
    trailers: Option<HeaderMap>,
    ended: bool,
}

impl Scrubbed {
    /// The next bytes for the client, which may be none yet.
    fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, GateError>> {
        if self.input.is_empty() {
            let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(cx) else {
                return self.poll_quiet(cx).map(Ok);
            };
            self.quiet = None;
            match frame.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.input = data,
                end => {
                    self.trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                    self.ended = true;
                }
            }
            if let Some(uncleared) = &mut self.uncleared {
                uncleared.extend_from_slice(&self.input);
            }
        }
        let plain = match &mut self.decoder {
            None => Ok(std::mem::take(&mut self.input)),
            Some(decoder) if self.ended => decoder.finish().map(|()| Bytes::new()),
            Some(_) if self.input.is_empty() => Ok(Bytes::new()),
            Some(decoder) => decoder.step(&mut self.input),
        };
        let plain = plain.map_err(|_| GateError::Withheld("its compression is damaged"))?;
        let clean =
            if self.ended { self.scrubber.last_chunk(plain) } else { self.scrubber.chunk(plain) };
        Poll::Ready(match &mut self.uncleared {
            None => Ok(clean),
            Some(uncleared) if self.scrubber.has_found() || uncleared.len() > MAX_UNCLEARED => {
                Err(GateError::Withheld("it is a compressed file that holds a secret"))
            }
            Some(_) if !self.input.is_empty() || self.scrubber.is_holding() => Ok(Bytes::new()),
            Some(uncleared) => Ok(std::mem::take(uncleared).into()),
        })
    }

    fn poll_quiet(&mut self, cx: &mut Context<'_>) -> Poll<Bytes> {
        if !self.scrubber.is_holding() || self.uncleared.is_some() {
            return Poll::Pending;
        }
        ready!(
            self.quiet.get_or_insert_with(|| Box::pin(tokio::time::sleep(QUIET))).as_mut().poll(cx)
        );
        self.scrubber.release_chance_match().map_or(Poll::Pending, Poll::Ready)
    }
}

impl hyper::body::Body for Scrubbed {
    type Data = Bytes;
    type Error = GateError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, GateError>>> {
        let this = &mut *self;
        while !this.ended {
            match ready!(this.poll_bytes(cx)) {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Poll::Ready(Some(Ok(Frame::data(bytes)))),
                Err(error) => {
                    this.session.report(&error);
                    return Poll::Ready(Some(Err(error)));
                }
            }
        }
        Poll::Ready(this.trailers.take().map(|mut trailers| {
            scrub_headers(&mut trailers, &this.scrubber);
            Ok(Frame::trailers(trailers))
        }))
    }
}
