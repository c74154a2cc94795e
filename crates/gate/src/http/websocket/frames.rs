//! WebSocket frames (RFC 6455) on their way from a host, scrubbed.

use std::io;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::credentials::Scrubber;

/// A longer frame is passed on as fragments of this size.
const MAX_FRAGMENT: u64 = 1 << 20;
const MAX_CONTROL: usize = 125;
const FINAL: u8 = 0x80;
const EXTENSIONS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;

pub(super) struct FrameHead {
    first_byte: u8,
    length: u64,
    pub(super) mask: Option<[u8; 4]>,
}

impl FrameHead {
    pub(super) async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let [first_byte, second] = from.read_u16().await?.to_be_bytes();
        let length = match second & !MASKED {
            126 => from.read_u16().await?.into(),
            127 => from.read_u64().await?,
            length => length.into(),
        };
        let mask =
            if second & MASKED == 0 { None } else { Some(from.read_u32().await?.to_be_bytes()) };
        Ok(Self { first_byte, length, mask })
    }
}

/// Runs until the stream ends or breaks, either of which ends the connection.
pub(super) async fn scrub(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    mut scrubber: Scrubber,
) -> io::Result<()> {
    loop {
        let FrameHead { mut first_byte, length: mut unread, mask } =
            FrameHead::read(&mut from).await?;
        let is_control = first_byte & CONTROL != 0;
        // A masked or compressed payload could hide a value.
        if mask.is_some()
            || first_byte & EXTENSIONS != 0
            || is_control && unread > MAX_CONTROL as u64
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        loop {
            let mut payload = vec![0; unread.min(MAX_FRAGMENT) as usize];
            unread -= from.read_exact(&mut payload).await? as u64;
            let ends_message = unread == 0 && first_byte & FINAL != 0;
            let clean = if is_control {
                let clean = Bytes::from(scrubber.whole(&payload).unwrap_or(payload));
                clean.slice(..clean.len().min(MAX_CONTROL))
            } else if ends_message {
                scrubber.last_chunk(payload.into())
            } else {
                scrubber.chunk(payload.into())
            };
            to.write_all(&frame(
                if ends_message { first_byte } else { first_byte & !FINAL },
                &clean,
            ))
            .await?;
            to.flush().await?;
            if unread == 0 {
                break;
            }
            first_byte &= FINAL;
        }
    }
}

fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    match payload.len() {
        length @ ..126 => [&[first_byte, length as u8], payload].concat(),
        length @ 126..65536 => {
            [&[first_byte, 126], &(length as u16).to_be_bytes(), payload].concat()
        }
        length => [&[first_byte, 127][..], &(length as u64).to_be_bytes(), payload].concat(),
    }
}
