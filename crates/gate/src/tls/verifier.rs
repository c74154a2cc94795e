//! TLS to hosts, checked against the authorities that the user trusts.

use std::io;
use std::sync::{Arc, OnceLock};

use pinfold_policy::Host;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{HTTP1, HTTP2, Roots, provider};
use crate::GateError;

pub(crate) struct Verifier {
    pub(super) roots: Roots,
    /// Made on first use, since reading the roots takes milliseconds.
    connectors: OnceLock<Result<Connectors, rustls::Error>>,
}

struct Connectors {
    http1: TlsConnector,
    either: TlsConnector,
}

impl Verifier {
    pub(crate) fn new(roots: Roots) -> Self {
        Self { roots, connectors: OnceLock::new() }
    }

    pub(crate) async fn connect<S>(
        &self,
        host: &Host,
        offer_http2: bool,
        server: S,
    ) -> Result<TlsStream<S>, GateError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let connect = async {
            let name = ServerName::try_from(host.to_string()).map_err(io::Error::other)?;
            let connectors = self.connectors.get_or_init(|| self.connectors());
            let connectors =
                connectors.as_ref().map_err(|error| io::Error::other(error.clone()))?;
            if offer_http2 { &connectors.either } else { &connectors.http1 }
                .connect(name, server)
                .await
        };
        connect.await.map_err(|source| GateError::Tls { host: host.clone(), source })
    }

    fn connectors(&self) -> Result<Connectors, rustls::Error> {
        let base = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.store())
            .with_no_client_auth();
        let offering = |protocols: &[&[u8]]| {
            let mut config = base.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Connectors { http1: offering(&[HTTP1]), either: offering(&[HTTP2, HTTP1]) })
    }
}
