//! Connections that have left HTTP. Where requests are judged, that is WebSocket (RFC 6455), and messages are scrubbed.

mod frames;

use std::io;
use std::sync::Arc;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use self::frames::{FrameHead, scrub};
use super::Session;
use crate::GateError;
use crate::credentials::{Lent, Scrubber};
use crate::outbound::Route;

pub(super) async fn relay(
    session: Arc<Session>,
    ends: (OnUpgrade, OnUpgrade),
    scrubber: Scrubber,
    judged: bool,
) {
    let Ok((client, server)) = tokio::try_join!(ends.0, ends.1) else { return };
    let mut client = TokioIo::new(client);
    let mut server = TokioIo::new(server);
    let Route { host, port, .. } = &session.route;
    let request_scrubber = session.request_scrubber();
    if !judged || scrubber.is_idle() && request_scrubber.is_idle() {
        let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        return;
    }
    let bound = session.shared.config.credentials.bound_to(host, *port);
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(server);
    let outward = async {
        let mut opening = Vec::with_capacity(4096);
        from_client.read_buf(&mut opening).await?;
        if let Some(lent) = logs_in_with(&opening, &bound).await {
            let problem = "its stand-in is in a WebSocket message, where nothing is swapped; send it in a header or the URL";
            let error = GateError::Secret { name: lent.name().into(), problem: problem.into() };
            session.report_later(&error);
        }
        let from_client = BufReader::new(opening.chain(from_client));
        match scrub(from_client, &mut to_server, request_scrubber).await {
            // The host may still have something to say.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                to_server.shutdown().await
            }
            broken => broken,
        }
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
