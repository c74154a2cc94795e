//! WebSocket frames (RFC 6455) on their way through, scrubbed.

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
        // Only a client masks, and a compressed payload could hide a value.
        if mask.is_some() != scrubber.is_for_requests()
            || first_byte & EXTENSIONS != 0
            || is_control && unread > MAX_CONTROL as u64
        {
            return Err(io::ErrorKind::InvalidData.into());
        }
        loop {
            let mut payload = vec![0; unread.min(MAX_FRAGMENT) as usize];
            unread -= from.read_exact(&mut payload).await? as u64;
            apply_mask(&mut payload, mask);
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
                mask,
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

fn frame(first_byte: u8, payload: &[u8], mask: Option<[u8; 4]>) -> Vec<u8> {
    let masked = if mask.is_some() { MASKED } else { 0 };
    let mut frame = match payload.len() {
        length @ ..126 => vec![first_byte, masked | length as u8],
        length @ 126..65536 => [[first_byte, masked | 126], (length as u16).to_be_bytes()].concat(),
        length => [&[first_byte, masked | 127][..], &(length as u64).to_be_bytes()].concat(),
    };
    frame.extend(mask.into_iter().flatten());
    let head_length = frame.len();
    frame.extend_from_slice(payload);
    apply_mask(frame.split_at_mut(head_length).1, mask);
    frame
}

/// Masks or unmasks.
fn apply_mask(payload: &mut [u8], mask: Option<[u8; 4]>) {
    let Some(mask) = mask else { return };
    for word in payload.chunks_mut(4) {
        for (byte, mask) in word.iter_mut().zip(mask) {
            *byte ^= mask;
        }
    }
}
