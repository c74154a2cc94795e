//! TLS to hosts, checked against the authorities that the user trusts.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use pinfold_policy::Host;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::io::{AsyncRead, ReadBuf};
use tokio_rustls::TlsConnector;

use super::{HTTP1, HTTP2, Roots, provider};
use crate::GateError;
use crate::outbound::Stream;

pub(crate) struct Verifier {
    pub(super) roots: Roots,
    /// A client certificate to show.
    pub(super) identity: Option<Arc<CertifiedKey>>,
    /// Made on first use, since reading the roots takes milliseconds.
    connectors: OnceLock<Result<Connectors, rustls::Error>>,
}

struct Connectors {
    http1: TlsConnector,
    either: TlsConnector,
}

impl Verifier {
    pub(crate) fn new(roots: Roots) -> Self {
        Self { roots, identity: None, connectors: OnceLock::new() }
    }

    /// Returns the stream, and whether HTTP/2 runs on it.
    pub(crate) async fn connect(
        &self,
        host: &Host,
        offer_http2: bool,
        server: impl Stream + 'static,
    ) -> Result<(Box<dyn Stream>, bool), GateError> {
        let connect = async {
            let name = ServerName::try_from(host.to_string()).map_err(io::Error::other)?;
            let connectors = self.connectors.get_or_init(|| self.connectors());
            let connectors =
                connectors.as_ref().map_err(|error| io::Error::other(error.clone()))?;
            if offer_http2 { &connectors.either } else { &connectors.http1 }
                .connect(name, server)
                .await
        };
        let stream =
            connect.await.map_err(|source| GateError::Tls { host: host.clone(), source })?;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(HTTP2);
        let (reader, writer) = tokio::io::split(stream);
        Ok((Box::new(tokio::io::join(EndWithoutCloseNotify(reader), writer)), http2))
    }

    fn connectors(&self) -> Result<Connectors, rustls::Error> {
        let base = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.store());
        let base = match self.identity.clone() {
            Some(key) => base.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => base.with_no_client_auth(),
        };
        let offering = |protocols: &[&[u8]]| {
            let mut config = base.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Connectors { http1: offering(&[HTTP1]), either: offering(&[HTTP2, HTTP1]) })
    }
}

/// Many servers close without TLS's farewell, and clients take that for the end. HTTP still notices a body that falls
/// short of its framing.
struct EndWithoutCloseNotify<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for EndWithoutCloseNotify<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer).map(|read| match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            other => other,
        })
    }
}
