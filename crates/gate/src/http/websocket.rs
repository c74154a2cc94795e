//! Connections that have left HTTP. Where a credential is bound, that is WebSocket (RFC 6455), and the host's
//! messages are scrubbed.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::Session;
use crate::GateError;
use crate::credentials::{Lent, Scrubber};

/// A longer frame is passed on as fragments of this size.
const MAX_FRAGMENT: u64 = 1 << 20;
const MAX_CONTROL: usize = 125;
const FINAL: u8 = 0x80;
const EXTENSIONS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const MASKED: u8 = 0x80;

pub(super) async fn relay(
    session: Arc<Session>,
    ends: (OnUpgrade, OnUpgrade),
    scrubber: Scrubber,
    bound: Vec<Arc<Lent>>,
) {
    let Ok((client, server)) = tokio::try_join!(ends.0, ends.1) else { return };
    let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
    if scrubber.is_idle() {
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        return;
    }
    let ((mut from_client, mut to_client), (from_server, mut to_server)) =
        (tokio::io::split(client), tokio::io::split(server));
    let outward = async {
        let mut opening = Vec::with_capacity(4096);
        from_client.read_buf(&mut opening).await?;
        if let Some(lent) = logs_in_with(&opening, &bound).await {
            let problem = "its stand-in is in a WebSocket message, where nothing is swapped; send it in a header or the URL";
            session
                .report(&GateError::Secret { name: lent.name().into(), problem: problem.into() });
        }
        tokio::io::copy(&mut opening.chain(from_client), &mut to_server).await?;
        to_server.shutdown().await
    };
    let inward = async {
        let scrubbed = scrub(BufReader::new(from_server), &mut to_client, scrubber).await;
        to_client.shutdown().await.and(scrubbed)
    };
    let _ = tokio::try_join!(outward, inward);
}

struct FrameHead {
    first_byte: u8,
    length: u64,
    mask: Option<[u8; 4]>,
}

impl FrameHead {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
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

/// Some services want the key in the first message. That cannot work, and the user should hear why.
async fn logs_in_with<'a>(mut opening: &[u8], bound: &'a [Arc<Lent>]) -> Option<&'a Arc<Lent>> {
    let mask = FrameHead::read(&mut opening).await.ok()?.mask?;
    let message: Vec<u8> =
        opening.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect();
    bound.iter().find(|lent| memchr::memmem::find(&message, lent.stand_in().as_bytes()).is_some())
}

/// Runs until the stream ends or breaks, either of which ends the connection.
async fn scrub(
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
