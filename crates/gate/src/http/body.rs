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
pub(super) async fn discard(head: &Parts, mut body: impl hyper::body::Body + Unpin) {
    if !head.headers.contains_key(EXPECT) {
        let _ = tokio::time::timeout(DISCARDING, async {
            while body.frame().await.is_some_and(|it| it.is_ok()) {}
        })
        .await;
    }
}

/// A body with the bytes that were already read put back in front.
pub(super) struct Replayed {
    read: Bytes,
    rest: Incoming,
}

impl From<Incoming> for Replayed {
    fn from(rest: Incoming) -> Self {
        Self { read: Bytes::new(), rest }
    }
}

impl Replayed {
    pub(super) fn put_back(&mut self, mut bytes: Vec<u8>) {
        bytes.extend_from_slice(&self.read);
        self.read = bytes.into();
    }

    /// The whole body, which stays to be sent, or `None` if it is longer than `limit`.
    pub(super) async fn peek_all(&mut self, limit: usize) -> Result<Option<Bytes>, GateError> {
        let mut all = Vec::new();
        let mut complete = false;
        while !complete && all.len() as u64 + self.size_hint().lower() <= limit as u64 {
            match self.frame().await.transpose()? {
                Some(frame) => all.extend_from_slice(&frame.into_data().unwrap_or_default()),
                None => complete = true,
            }
        }
        self.put_back(all);
        Ok(complete.then(|| self.read.clone()))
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
            Pin::new(&mut self.rest).poll_frame(cx).map_err(Into::into)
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
