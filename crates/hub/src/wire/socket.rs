//! WebSocket frames (RFC 6455), without extensions.
//!
//! The libraries keep a connection's largest buffer for good. Here an idle one holds a kilobyte, whatever it has carried.

use std::cell::Cell;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_policy::text::size;
use sha1::{Digest, Sha1};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};

use crate::{Code, Failure, Result};

const CONTINUATION: u8 = 0;
pub const TEXT: u8 = 1;
pub const CLOSE: u8 = 8;
pub const PING: u8 = 9;
pub const PONG: u8 = 10;
const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;
const LARGEST_CONTROL: u64 = 125;
const MOST_FRAMES: usize = 4096;
/// How much is read or written between signs of life.
pub const STRIDE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

pub fn accept_key(key: &[u8]) -> String {
    let digest = Sha1::new_with_prefix(key).chain_update("258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
    BASE64_STANDARD.encode(digest.finalize())
}

fn apply_mask(payload: &mut [u8], mask: [u8; 4]) {
    for word in payload.chunks_mut(4) {
        for (byte, mask) in word.iter_mut().zip(mask) {
            *byte ^= mask;
        }
    }
}

pub fn frame(side: Side, opcode: u8, mut payload: Vec<u8>) -> Vec<u8> {
    let masked = if side == Side::Client { MASKED } else { 0 };
    let mut frame = Vec::with_capacity(payload.len() + 14);
    frame.push(FINAL | opcode);
    match (u8::try_from(payload.len()), u16::try_from(payload.len())) {
        (Ok(length @ ..126), _) => frame.push(masked | length),
        (_, Ok(length)) => frame.extend([masked | 126].into_iter().chain(length.to_be_bytes())),
        _ => frame.extend([masked | 127].into_iter().chain((payload.len() as u64).to_be_bytes())),
    }
    if side == Side::Client {
        let mask = pinfold_plumbing::random().unwrap_or([0; 4]);
        frame.extend(mask);
        apply_mask(&mut payload, mask);
    }
    frame.append(&mut payload);
    frame
}

pub struct Reader<R> {
    stream: BufReader<R>,
    side: Side,
    /// The fragments so far of an unfinished message, and their number.
    partial: (Vec<u8>, usize),
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R, side: Side) -> Self {
        Self { stream: BufReader::with_capacity(1024, stream), side, partial: (Vec::new(), 0) }
    }

    /// The next whole text message or control frame. `alive` is set whenever bytes arrive.
    pub async fn next(&mut self, limit: &Cell<usize>, alive: &Cell<bool>) -> Result<(u8, Vec<u8>)> {
        let malformed = || Code::Invalid.because("a WebSocket frame is malformed, or is not text");
        loop {
            let [first, second] = self.stream.read_u16().await.map_err(lost)?.to_be_bytes();
            let is_final = first & FINAL != 0;
            let opcode = first & !FINAL;
            let length = match second & !MASKED {
                126 => self.stream.read_u16().await.map_err(lost)?.into(),
                127 => self.stream.read_u64().await.map_err(lost)?,
                short => short.into(),
            };
            let so_far = self.partial.0.len();
            let frames = self.partial.1;
            let fits = match opcode {
                TEXT => frames == 0,
                CONTINUATION => (1..MOST_FRAMES).contains(&frames),
                CLOSE | PING | PONG => is_final && length <= LARGEST_CONTROL,
                _ => false,
            };
            if !fits || (second & MASKED != 0) != (self.side == Side::Server) {
                return Err(malformed());
            }
            if length.saturating_add(so_far as u64) > limit.get() as u64 {
                let limit = size(limit.get() as u64);
                return Err(Code::TooLarge.because(format!("a message is larger than {limit}")));
            }
            let mut payload = self.payload(length as usize, alive).await.map_err(lost)?;
            match opcode {
                TEXT => self.partial = (payload, 1),
                CONTINUATION => {
                    self.partial.0.append(&mut payload);
                    self.partial.1 += 1;
                }
                control => return Ok((control, payload)),
            }
            if is_final {
                return Ok((TEXT, std::mem::take(&mut self.partial).0));
            }
        }
    }

    /// Memory is taken as the bytes come, not as the header claims.
    async fn payload(&mut self, length: usize, alive: &Cell<bool>) -> std::io::Result<Vec<u8>> {
        let mask = match self.side {
            Side::Server => Some(self.stream.read_u32().await?.to_be_bytes()),
            Side::Client => None,
        };
        let mut payload = Vec::new();
        alive.set(true);
        while payload.len() < length {
            let start = payload.len();
            payload.resize(length.min(start + STRIDE), 0);
            let part = payload.get_mut(start..).unwrap_or_default();
            self.stream.read_exact(part).await?;
            if let Some(mask) = mask {
                apply_mask(part, mask);
            }
            alive.set(true);
        }
        Ok(payload)
    }
}

pub fn lost(_: std::io::Error) -> Failure {
    Code::Offline.because("the connection was lost")
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(bytes: &[u8], side: Side, limit: usize) -> Result<(u8, Vec<u8>)> {
        Reader::new(bytes, side).next(&Cell::new(limit), &Cell::new(false)).await
    }

    #[tokio::test]
    async fn reads_the_examples_of_the_standard() {
        let hello = Ok((TEXT, b"Hello".to_vec()));
        let masked = b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";
        assert_eq!(read(masked, Side::Server, 5).await, hello);
        assert_eq!(read(b"\x01\x03Hel\x80\x02lo", Side::Client, 5).await, hello);
        assert_eq!(accept_key(b"dGhlIHNhbXBsZSBub25jZQ=="), "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
    }

    #[tokio::test]
    async fn every_length_survives() {
        for length in [0, 1, 125, 126, 255, 65_535, 65_536, 3 * STRIDE + 3] {
            let payload: Vec<u8> = (0..length).map(|n| (n % 251) as u8).collect();
            let sent = frame(Side::Client, TEXT, payload.clone());
            assert_eq!(read(&sent, Side::Server, length).await, Ok((TEXT, payload)));
        }
    }

    #[tokio::test]
    async fn refuses_by_the_header_alone() {
        for (bytes, code) in [
            (&b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff\xff"[..], Code::TooLarge),
            (b"\x01\x03Hel\x80\x03", Code::TooLarge),
            (b"\x82\x00", Code::Invalid),
            (b"\xc1\x00", Code::Invalid),
            (b"\x80\x00", Code::Invalid),
            (b"\x09\x00", Code::Invalid),
            (b"\x81\x80", Code::Invalid),
        ] {
            assert_eq!(read(bytes, Side::Client, 5).await.unwrap_err().code, code, "{bytes:?}");
        }
    }
}
