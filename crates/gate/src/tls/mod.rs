//! Whom the run trusts, and whom the gate trusts.

mod authority;
mod java;
mod roots;
mod verifier;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::crypto::CryptoProvider;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, server};

use self::authority::Authority;
pub use self::authority::CertificateError;
pub(crate) use self::roots::Roots;
use self::roots::{BUNDLE_VARIABLES, EXTRA_VARIABLES};
pub(crate) use self::verifier::Verifier;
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
    /// The user's settings that had no effect.
    pub notices: Vec<String>,
}

/// The gate's two sides of TLS.
pub struct Trust {
    authority: Authority,
    pub(crate) verifier: Verifier,
}

impl Trust {
    /// Makes the run's authority, and reads the user's from the system, from `environment` and from `more_authorities`.
    pub fn new(
        environment: &Environment<'_>,
        more_authorities: &[PathBuf],
    ) -> Result<Self, SetupError> {
        let roots = Roots::read(environment, more_authorities);
        Ok(Self { authority: Authority::new()?, verifier: Verifier::new(roots) })
    }

    pub fn files(&self, environment: &Environment<'_>) -> TrustFiles {
        let roots = &self.verifier.roots;
        let extra = [self.own_pem().as_bytes(), &roots.extra].concat();
        let bundle = [&roots.system, b"\n".as_slice(), &extra].concat();
        let bundle_path = roots.system_path.clone().unwrap_or_else(|| BUNDLE_INSIDE.into());

        let mut variables =
            Vec::from(BUNDLE_VARIABLES.map(|name| (name, bundle_path.clone().into())));
        variables.extend(EXTRA_VARIABLES.map(|name| (name, EXTRA_INSIDE.into())));
        let mut files = java::stores(environment, &roots::certificates(&extra).collect::<Vec<_>>());
        files.extend([(bundle_path, bundle), (EXTRA_INSIDE.into(), extra)]);
        TrustFiles { files, variables, notices: roots.notices.clone() }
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
}
