//! A body that is scrubbed as it streams, in either direction.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as _, Frame};
use hyper::header::{HeaderMap, HeaderValue};
use tokio::time::Sleep;

use super::Session;
use super::body::Body;
use super::decoder::Decoder;
use crate::GateError;
use crate::credentials::{Collector, Scrubber};

/// The most of a compressed file that waits while its decoded end may be the start of a value.
const MAX_UNCLEARED: usize = 1 << 20;
/// The decoded end of a request is always undecided. This much of its compressed form covers that end, and waits with it.
const REQUEST_END: usize = 32 << 10;
/// After this silence, bytes that were held back by chance are let go. The parts of one write come closer together.
const QUIET: Duration = Duration::from_millis(20);

pub(super) fn scrub_headers(headers: &mut HeaderMap, scrubber: &Scrubber) {
    for value in headers.values_mut() {
        if let Some(clean) = scrubber.whole(value.as_bytes()) {
            *value = HeaderValue::try_from(clean).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

pub(super) struct Scrubbed {
    session: Arc<Session>,
    body: Body,
    decoder: Option<Decoder>,
    /// What the decoder has yet to read.
    input: Bytes,
    /// Set when the encoded bytes are passed on, once their decoded form has been found clean.
    uncleared: Option<Vec<u8>>,
    scrubber: Scrubber,
    collector: Option<Collector>,
    /// Whether the sender may wait for an answer before it goes on. One that has stated a length does not.
    may_pause: bool,
    quiet: Option<Pin<Box<Sleep>>>,
    trailers: Option<HeaderMap>,
    ended: bool,
}

impl Scrubbed {
    /// The body is passed on decoded.
    pub(super) fn new(
        session: &Arc<Session>,
        body: Body,
        decoder: Option<Decoder>,
        scrubber: Scrubber,
    ) -> Self {
        Self {
            session: Arc::clone(session),
            may_pause: body.size_hint().exact().is_none(),
            body,
            decoder,
            input: Bytes::new(),
            uncleared: None,
            scrubber,
            collector: None,
            quiet: None,
            trailers: None,
            ended: false,
        }
    }

    /// Passes the body on as it came, and cuts it off if its decoded form holds a value.
    pub(super) fn staying_encoded(self) -> Self {
        Self { uncleared: Some(Vec::new()), ..self }
    }

    pub(super) fn collecting(self, collector: Option<Collector>) -> Self {
        Self { collector, ..self }
    }

    fn withheld(&self, why: &'static str) -> GateError {
        let is_request = self.scrubber.is_for_requests();
        GateError::Withheld(if is_request { "the request" } else { "the response" }, why)
    }

    /// The next bytes to pass on, which may be none yet.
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
        let plain = plain.map_err(|_| self.withheld("its compression is damaged"))?;
        let clean =
            if self.ended { self.scrubber.last_chunk(plain) } else { self.scrubber.chunk(plain) };
        self.collect(&clean);
        let Some(uncleared) = &mut self.uncleared else { return Poll::Ready(Ok(clean)) };
        if self.scrubber.has_found() || uncleared.len() > MAX_UNCLEARED {
            return Poll::Ready(Err(self.withheld("it is a compressed file that holds a secret")));
        }
        if self.scrubber.is_for_requests() && !self.ended && self.input.is_empty() {
            let cleared = uncleared.len().saturating_sub(REQUEST_END);
            return Poll::Ready(Ok(uncleared.drain(..cleared).collect()));
        }
        if !self.input.is_empty() || self.scrubber.is_holding() {
            return Poll::Ready(Ok(Bytes::new()));
        }
        Poll::Ready(Ok(std::mem::take(uncleared).into()))
    }

    fn poll_quiet(&mut self, cx: &mut Context<'_>) -> Poll<Bytes> {
        if !self.may_pause || !self.scrubber.is_holding() || self.uncleared.is_some() {
            return Poll::Pending;
        }
        if !self.scrubber.holds_nothing_secret() {
            let quiet = self.quiet.get_or_insert_with(|| Box::pin(tokio::time::sleep(QUIET)));
            ready!(quiet.as_mut().poll(cx));
        }
        let Some(released) = self.scrubber.release() else { return Poll::Pending };
        self.collect(&released);
        Poll::Ready(released)
    }

    fn collect(&mut self, clean: &[u8]) {
        if let Some(collector) = &mut self.collector {
            collector.read_body(clean, self.ended);
        }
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
                // A little input can decode to a great deal, and other connections share this thread.
                Ok(bytes) if bytes.is_empty() && !this.input.is_empty() => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Poll::Ready(Some(Ok(Frame::data(bytes)))),
                Err(error) => {
                    this.session.report_later(&error);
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
