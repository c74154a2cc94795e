//! A reader that keeps what it has read, so that the same bytes can be sent on once they are judged.

use tokio::io::{AsyncRead, AsyncReadExt};

use super::PushError;

pub(super) struct RecordingReader<R> {
    source: R,
    limit: usize,
    bytes: Vec<u8>,
    position: usize,
}

impl<R: AsyncRead + Unpin> RecordingReader<R> {
    pub(super) fn new(source: R, limit: usize) -> Self {
        Self { source, limit, bytes: Vec::new(), position: 0 }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// The unread bytes, at least `wanted` of them.
    pub(super) async fn peek(&mut self, wanted: usize) -> Result<&[u8], PushError> {
        while self.bytes.len() < self.position + wanted {
            if self.bytes.len() >= self.limit {
                return Err(PushError::TooLarge);
            }
            self.bytes.reserve(16 * 1024);
            if self.source.read_buf(&mut self.bytes).await? == 0 {
                return Err(PushError::Truncated);
            }
        }
        Ok(self.bytes.get(self.position..).unwrap_or_default())
    }

    pub(super) fn skip(&mut self, length: usize) {
        self.position += length;
    }

    pub(super) async fn take(&mut self, length: usize) -> Result<&[u8], PushError> {
        self.peek(length).await?;
        self.skip(length);
        self.bytes.get(self.position - length..self.position).ok_or(PushError::Truncated)
    }

    pub(super) async fn byte(&mut self) -> Result<u8, PushError> {
        self.take(1).await?.first().copied().ok_or(PushError::Truncated)
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
