//! Responses: one frame as JSON, or a stream of them as events.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::body::{self, Bytes};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use tokio::time::Interval;

use super::session::Stream;
use crate::mcp::frame::{Frame, INVALID_REQUEST, error};

/// Clients give up on a response that stays silent.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub type Response = hyper::Response<Either<Full<Bytes>, Events>>;

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub fn json(status: StatusCode, frame: &Frame) -> Response {
    let mut response = empty(status).map(|_| Either::Left(frame.line().into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn refusal(status: StatusCode, why: &str) -> Response {
    json(status, &Frame::Response { id: None, outcome: Err(error(INVALID_REQUEST, why)) })
}

pub fn events(first: Option<Frame>, stream: Stream) -> Response {
    let events = Events { first, stream, keep_alive: tokio::time::interval(KEEP_ALIVE) };
    let mut response = Response::new(Either::Right(events));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}

pub struct Events {
    first: Option<Frame>,
    stream: Stream,
    keep_alive: Interval,
}

impl body::Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<body::Frame<Bytes>, Infallible>>> {
        let next = self
            .first
            .take()
            .map_or_else(|| self.stream.frames.poll_recv(context), |first| Some(first).into());
        let bytes = match next {
            Poll::Ready(None) => return None.into(),
            Poll::Ready(Some(frame)) => [b"event: message\ndata: ", &*frame.line(), b"\n"].concat(),
            Poll::Pending => {
                ready!(self.keep_alive.poll_tick(context));
                b":\n\n".into()
            }
        };
        Some(Ok(body::Frame::data(bytes.into()))).into()
    }
}
