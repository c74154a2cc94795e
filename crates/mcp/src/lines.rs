//! Frames on a byte stream, one a line, in bounded memory.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::frame::{Id, LARGEST_FRAME, trailing_id};

/// As much of a line's end as can hold an id.
const TAIL_BYTES: usize = 256;

/// Reads lines of up to [`LARGEST_FRAME`] bytes.
pub struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    is_whole: bool,
}

/// What was read.
pub enum Line<'a> {
    /// Not blank, and without white space or a byte-order mark around it.
    Whole(&'a [u8]),
    /// The start of one that is over the limit. The rest has not been read.
    TooLong(&'a [u8]),
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// It buffers the reader itself.
    pub fn new(reader: R) -> Self {
        Self {
            reader: BufReader::with_capacity(64 << 10, reader),
            line: Vec::new(),
            is_whole: false,
        }
    }

    /// `None` at the stream's end. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Line<'_>> {
        loop {
            if std::mem::take(&mut self.is_whole) {
                self.line.clear();
                self.line.shrink_to(64 << 10);
            }
            let room = (LARGEST_FRAME + 1).saturating_sub(self.line.len()) as u64;
            (&mut self.reader).take(room).read_until(b'\n', &mut self.line).await.ok()?;
            self.is_whole = true;
            if self.line.is_empty() {
                return None;
            } else if self.line.len() > LARGEST_FRAME && !self.line.ends_with(b"\n") {
                return Some(Line::TooLong(&self.line));
            } else if !self.line.trim_ascii().is_empty() {
                let line = self.line.trim_ascii();
                return Some(Line::Whole(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)));
            }
        }
    }

    /// Passes over the rest of a line that is too long, and returns the id that it ends with.
    pub async fn skip_rest(&mut self) -> Option<Id> {
        while !self.line.ends_with(b"\n") {
            self.line.drain(..self.line.len().saturating_sub(TAIL_BYTES));
            if (&mut self.reader).take(64 << 10).read_until(b'\n', &mut self.line).await.ok()? == 0
            {
                break;
            }
        }
        trailing_id(&self.line)
    }
}
