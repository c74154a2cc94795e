//! TLS settings that come with a login, as a Kubernetes cluster's do. They count only for requests that carry it.

use std::sync::Arc;

use pinfold_policy::Host;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use super::{Roots, Verifier, provider, roots};
use crate::Environment;

/// Why a login's TLS settings cannot be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what it is")]
pub enum HostTlsError {
    #[error("its authority holds no PEM certificate")]
    Authority,
    #[error("its client certificate is not in PEM")]
    Certificate,
    #[error("its client key is not an unencrypted RSA, ECDSA or Ed25519 key in PEM")]
    Key,
}

/// How to check one host, and what to show it.
pub struct HostTls {
    pub(crate) verifier: Verifier,
    /// The name that the host's certificate must have.
    pub(crate) name: Host,
}

impl HostTls {
    /// Trusts the certificates in `authority` alone, or without it, those that the user trusts.
    pub fn new(
        name: Host,
        authority: Option<&[u8]>,
        environment: &Environment<'_>,
    ) -> Result<Self, HostTlsError> {
        let roots = match authority {
            Some(pem) if roots::certificates(pem).next().is_none() => {
                return Err(HostTlsError::Authority);
            }
            Some(pem) => Roots { system: None, extra: pem.into(), notices: Vec::new() },
            None => Roots::read(environment, &[]),
        };
        Ok(Self { verifier: Verifier::new(roots), name })
    }

    /// Logs in with a client certificate. Both texts are PEM.
    pub fn with_identity(mut self, certificate: &[u8], key: &[u8]) -> Result<Self, HostTlsError> {
        let chain: Vec<_> = roots::certificates(certificate).collect();
        if chain.is_empty() {
            return Err(HostTlsError::Certificate);
        }
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| HostTlsError::Key)?;
        let key = provider().key_provider.load_private_key(key).map_err(|_| HostTlsError::Key)?;
        // The checked constructor refuses version 1 certificates, which `openssl x509 -req` makes and clusters take.
        self.verifier.identity = Some(Arc::new(CertifiedKey::new(chain, key)));
        Ok(self)
    }
}
