//! Bodies that are read in part, and passed on whole.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Frame, Incoming, SizeHint};
use hyper::header::EXPECT;
use hyper::http::request::Parts;
use tokio::io::{AsyncRead, ReadBuf};

use crate::GateError;

const DISCARDING: Duration = Duration::from_secs(20);

pub(super) type Body = BoxBody<Bytes, GateError>;

pub(super) fn full(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}

/// Reads a refused request to its end, since many clients look for no answer until they have sent it all.
pub(super) async fn discard(head: &Parts, body: impl hyper::body::Body + Unpin) {
    if !head.headers.contains_key(EXPECT) {
        drain(body).await;
    }
}

async fn drain(mut body: impl hyper::body::Body + Unpin) {
    let to_the_end = async { while body.frame().await.is_some_and(|it| it.is_ok()) {} };
    let _ = tokio::time::timeout(DISCARDING, to_the_end).await;
}

/// A client's body. A host may answer before it has read it all, as with a 413, and the client would lose that answer
/// if its stream were reset. So what is left is read and dropped.
pub(super) struct Upload {
    /// `None` once it has ended.
    body: Option<Incoming>,
    /// A client that waits for a `100 Continue` has nothing on its way until it is first read from.
    has_started: bool,
}

impl From<Incoming> for Upload {
    fn from(body: Incoming) -> Self {
        Self { body: Some(body), has_started: false }
    }
}

impl hyper::body::Body for Upload {
    type Data = Bytes;
    type Error = GateError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, GateError>>> {
        self.has_started = true;
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) {
            self.body = None;
        }
        Poll::Ready(frame).map_err(Into::into)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.has_started
            && !self.is_end_stream()
            && let Some(body) = self.body.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(drain(body));
        }
    }
}

/// A body with the bytes that were already read put back in front.
#[derive(Default)]
pub(super) struct Replayed {
    read: Bytes,
    rest: Body,
}

impl From<Body> for Replayed {
    fn from(rest: Body) -> Self {
        Self { read: Bytes::new(), rest }
    }
}

impl Replayed {
    pub(super) fn into_body(self) -> Body {
        if self.read.is_empty() { self.rest } else { self.boxed() }
    }

    /// What has been read and is still to be sent.
    pub(super) fn peeked(&self) -> Bytes {
        self.read.clone()
    }

    /// Sends these bytes in place of the whole body.
    pub(super) fn replace(&mut self, whole: Bytes) {
        *self = Self { read: whole, ..Self::default() };
    }

    /// Sends what `wrap` makes of the body.
    pub(super) fn wrap<B>(&mut self, wrap: impl FnOnce(Body) -> B)
    where
        B: hyper::body::Body<Data = Bytes, Error = GateError> + Send + Sync + 'static,
    {
        self.rest = wrap(std::mem::take(self).into_body()).boxed();
    }

    pub(super) fn put_back(&mut self, mut bytes: Vec<u8>) {
        bytes.extend_from_slice(&self.read);
        self.read = bytes.into();
    }

    /// The whole body, which stays to be sent, or `None` if it is longer than `limit`.
    pub(super) async fn peek_all(&mut self, limit: usize) -> Result<Option<Bytes>, GateError> {
        let mut all = Vec::new();
        let mut complete = false;
        while !complete && all.len() as u64 + self.size_hint().lower() <= limit as u64 {
            let Some(frame) = self.frame().await.transpose()? else {
                complete = true;
                break;
            };
            let data = frame.into_data().unwrap_or_default();
            complete = self.is_end_stream();
            // Most small bodies come in one piece, which needs no copy.
            if complete && all.is_empty() && data.len() <= limit {
                self.read = data;
                return Ok(Some(self.peeked()));
            }
            all.extend_from_slice(&data);
        }
        self.put_back(all);
        Ok((complete && self.read.len() <= limit).then(|| self.peeked()))
    }
}

impl hyper::body::Body for Replayed {
    type Data = Bytes;
    type Error = GateError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, GateError>>> {
        if self.read.is_empty() {
            Pin::new(&mut self.rest).poll_frame(cx)
        } else {
            Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.read)))))
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty() && self.rest.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.size_hint().exact();
        rest.map_or_else(SizeHint::new, |rest| {
            SizeHint::with_exact(rest.saturating_add(self.read.len() as u64))
        })
    }
}

impl AsyncRead for Replayed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.read.is_empty() {
            let Some(frame) = ready!(Pin::new(&mut self.rest).poll_frame(cx)) else { break };
            self.read = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        let length = self.read.len().min(buffer.remaining());
        buffer.put_slice(&self.read.copy_to_bytes(length));
        Poll::Ready(Ok(()))
    }
}
