//! A connection to a host that may answer, and close, before it has read the whole request.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Puts a failed write off until all that the host sent has been read. An HTTP/1 client would otherwise stop at the
/// write, with the answer still in its socket.
pub(super) struct EarlyAnswer<S> {
    stream: S,
    write_error: Option<io::ErrorKind>,
    has_read_all: bool,
}

impl<S: Unpin> EarlyAnswer<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { stream, write_error: None, has_read_all: false }
    }

    /// `pretended` is the result to give in place of an error.
    fn write<T>(
        &mut self,
        pretended: T,
        write: impl FnOnce(Pin<&mut S>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let kind = match self.write_error {
            Some(kind) => kind,
            None => match ready!(write(Pin::new(&mut self.stream))) {
                Ok(done) => return Poll::Ready(Ok(done)),
                Err(error) => *self.write_error.insert(error.kind()),
            },
        };
        let is_closed = matches!(kind, io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
        Poll::Ready(if is_closed && !self.has_read_all { Ok(pretended) } else { Err(kind.into()) })
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for EarlyAnswer<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.has_read_all = room > 0 && buffer.remaining() == room;
        match self.write_error {
            // The write took the socket's error, and a reset must not look like the end of a body.
            Some(kind) if self.has_read_all => Poll::Ready(Err(kind.into())),
            _ => Poll::Ready(Ok(())),
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for EarlyAnswer<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(bytes.len(), |stream| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        self.write(length, |stream| stream.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write((), |stream| stream.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.write((), |stream| stream.poll_shutdown(cx))
    }
}
