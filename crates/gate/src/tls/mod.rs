//! Whom the run trusts, and whom the gate trusts.

mod authority;
mod host_tls;
mod java;
mod nss;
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
pub use self::host_tls::{HostTls, HostTlsError};
pub(crate) use self::roots::Roots;
use self::roots::{BUNDLE_VARIABLES, EXTRA_VARIABLES};
pub use self::roots::{SYSTEM_BUNDLES, authority_variables};
pub(crate) use self::verifier::Verifier;
use crate::{Environment, SetupError};

pub(crate) const HTTP1: &[u8] = b"http/1.1";
pub(crate) const HTTP2: &[u8] = b"h2";

/// The file inside that holds the gate's authority, and those that the user adds to the system's.
pub const EXTRA_INSIDE: &str = "/run/pinfold/ca-extra.pem";

/// The cryptography for all of Pinfold's TLS.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the provider that has is a large C library"
)]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The authorities that the user trusts, for a connection of Pinfold's own that is not HTTP.
pub fn authorities(environment: &Environment<'_>) -> rustls::RootCertStore {
    Roots::read(environment, &[]).store()
}

/// Bytes to write at offsets in a copy of a file, which ends with the last of them.
type Changes = Vec<(u64, Vec<u8>)>;

/// What makes programs inside trust the gate, along with everything that the user trusts.
#[derive(Debug)]
pub struct TrustFiles {
    /// Files to make, by their paths inside.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The host's own stores, which work in a cleared environment too.
    pub amended: Vec<(PathBuf, Changes)>,
    /// The `cert9.db` of an NSS database, which is where Chromium looks.
    pub nss_database: Option<Vec<u8>>,
    /// Variables to set inside.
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

    /// The certificates in `inside_only` count for programs inside, and not for the gate.
    pub fn files(&self, environment: &Environment<'_>, inside_only: &[u8]) -> TrustFiles {
        let roots = &self.verifier.roots;
        let mut extra = [self.own_pem().as_bytes(), &roots.extra].concat();
        roots::copy_certificates(inside_only, &mut extra);
        let mut amended =
            java::stores(environment, &roots::certificates(&extra).collect::<Vec<_>>());
        let bundle = match roots
            .system
            .as_ref()
            .and_then(|path| Some((path, path.metadata().ok()?.len())))
        {
            Some((path, length)) => {
                amended.push((path.clone(), vec![(length, [b"\n", extra.as_slice()].concat())]));
                path.as_os_str()
            }
            None => EXTRA_INSIDE.as_ref(),
        };
        let mut variables = Vec::from(BUNDLE_VARIABLES.map(|name| (name, bundle.into())));
        variables.extend(EXTRA_VARIABLES.map(|name| (name, EXTRA_INSIDE.into())));
        TrustFiles {
            files: vec![(EXTRA_INSIDE.into(), extra)],
            amended,
            nss_database: nss::database(self.authority.certificate()),
            variables,
            notices: roots.notices.clone(),
        }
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
