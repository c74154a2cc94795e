//! Telling the user of a client that gave up on the gate's TLS before its first request.

use std::io;
use std::time::{Duration, Instant};

use pinfold_policy::Host;
use rustls::AlertDescription;

use crate::gate::Shared;
use crate::outbound::connect_request;
use crate::{GateError, lock};

/// A client that rejects a certificate leaves within this time. A spare connection is kept for longer.
const CHECKING: Duration = Duration::from_secs(2);
/// A browser may close one connection just before it uses another.
const CHOOSING: Duration = Duration::from_millis(100);

/// `error` ended a handshake that was `started` then.
pub(crate) async fn report(
    shared: &Shared,
    host: &Host,
    port: u16,
    error: &io::Error,
    started: Instant,
) {
    let why = shared.reason_to_open(host, port).unwrap_or("only some requests to it are allowed");
    let did = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::AlertReceived(
            AlertDescription::UnknownCA
            | AlertDescription::BadCertificate
            | AlertDescription::CertificateUnknown,
        )) => "refused",
        // Node gives no reason, and neither does a browser that had opened a spare connection.
        Some(rustls::Error::AlertReceived(_) | rustls::Error::DecryptError) | None
            if started.elapsed() < CHECKING =>
        {
            tokio::time::sleep(CHOOSING).await;
            if lock(&shared.trusted_for).contains(host) {
                return;
            }
            "hung up on"
        }
        _ => return,
    };
    shared.report(connect_request(host.with_port(port)), &GateError::Distrusted { did, why }).await;
}
