//! Connections that have left HTTP. Where a credential is bound, that is WebSocket (RFC 6455), and the host's
//! messages are scrubbed.

mod frames;

use std::sync::Arc;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use self::frames::{FrameHead, scrub};
use super::Session;
use crate::GateError;
use crate::credentials::{Lent, Scrubber};

pub(super) async fn relay(
    session: Arc<Session>,
    ends: (OnUpgrade, OnUpgrade),
    scrubber: Scrubber,
    bound: Vec<Arc<Lent>>,
) {
    let Ok((client, server)) = tokio::try_join!(ends.0, ends.1) else { return };
    let mut client = TokioIo::new(client);
    let mut server = TokioIo::new(server);
    if scrubber.is_idle() {
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        return;
    }
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(server);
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

/// Some services want the key in the first message. That cannot work, and the user should hear why.
async fn logs_in_with<'a>(mut opening: &[u8], bound: &'a [Arc<Lent>]) -> Option<&'a Arc<Lent>> {
    let mask = FrameHead::read(&mut opening).await.ok()?.mask?;
    let message: Vec<u8> =
        opening.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect();
    bound.iter().find(|lent| memchr::memmem::find(&message, lent.stand_in().as_bytes()).is_some())
}
