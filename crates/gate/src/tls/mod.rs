//! Whom the run trusts, and whom the gate trusts.

mod authority;
mod java;
mod roots;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use self::authority::Authority;
pub use self::authority::CertificateError;
use self::roots::{BUNDLE_VARIABLES, EXTRA_VARIABLES, Roots};
use crate::{Environment, SetupError};

pub(crate) const HTTP1: &[u8] = b"http/1.1";
pub(crate) const HTTP2: &[u8] = b"h2";

const BUNDLE_INSIDE: &str = "/run/pinfold/ca-bundle.pem";
const EXTRA_INSIDE: &str = "/run/pinfold/ca-extra.pem";

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the provider that has is a large C library"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// What makes programs inside trust the gate, along with everything that the user trusts.
#[derive(Debug)]
pub struct TrustFiles {
    /// Most of these cover a file of the host, so they work in a cleared environment too.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub variables: Vec<(&'static str, OsString)>,
}

/// The gate's two sides of TLS.
pub struct Trust {
    authority: Authority,
    roots: Roots,
    clients: OnceLock<Result<Clients, rustls::Error>>,
}

struct Clients {
    http1: TlsConnector,
    either: TlsConnector,
}

impl Trust {
    /// Makes the run's authority, and reads the user's from the system, from `environment` and from `more_authorities`.
    pub fn new(
        environment: &Environment<'_>,
        more_authorities: &[PathBuf],
    ) -> Result<Self, SetupError> {
        let roots = Roots::read(environment, more_authorities)?;
        Ok(Self { authority: Authority::new()?, roots, clients: OnceLock::new() })
    }

    pub fn files(&self, environment: &Environment<'_>) -> TrustFiles {
        let extra = [self.own_pem().as_bytes(), &self.roots.extra].concat();
        let bundle = [&self.roots.system, b"\n".as_slice(), &extra].concat();
        let bundle_path = self.roots.system_path.clone().unwrap_or_else(|| BUNDLE_INSIDE.into());

        let mut variables =
            Vec::from(BUNDLE_VARIABLES.map(|name| (name, bundle_path.clone().into())));
        variables.extend(EXTRA_VARIABLES.map(|name| (name, EXTRA_INSIDE.into())));
        let mut files = java::stores(environment, &roots::certificates(&extra).collect::<Vec<_>>());
        files.extend([(bundle_path, bundle), (EXTRA_INSIDE.into(), extra)]);
        TrustFiles { files, variables }
    }

    fn own_pem(&self) -> String {
        // 48 bytes make one line of 64 characters.
        let lines =
            self.authority.certificate().chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
        format!(
            "-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n",
            lines.collect::<String>()
        )
    }

    /// Answers a client inside as `host`.
    pub(crate) async fn accept<S>(&self, host: &str, client: S) -> io::Result<server::TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        TlsAcceptor::from(self.authority.server_for(host).map_err(io::Error::other)?)
            .accept(client)
            .await
    }

    /// Opens verified TLS to `host`.
    pub(crate) async fn connect<S>(
        &self,
        host: &str,
        offer_http2: bool,
        server: S,
    ) -> io::Result<client::TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let clients = self
            .clients
            .get_or_init(|| self.clients())
            .as_ref()
            .map_err(|error| io::Error::other(error.clone()))?;
        if offer_http2 { &clients.either } else { &clients.http1 }.connect(name, server).await
    }

    fn clients(&self) -> Result<Clients, rustls::Error> {
        let base = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.store())
            .with_no_client_auth();
        let offering = |protocols: &[&[u8]]| {
            let mut config = base.clone();
            config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
            TlsConnector::from(Arc::new(config))
        };
        Ok(Clients { http1: offering(&[HTTP1]), either: offering(&[HTTP2, HTTP1]) })
    }
}
