//! The run's certificate authority. Its key exists only in this process, and only the run trusts it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::lock;

/// Many times quicker than the library's default, and every run makes a key.
const ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const CACHED_HOSTS: usize = 256;

/// Why a certificate could not be made.
#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error(transparent)]
    Signing(#[from] rcgen::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    servers: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub(crate) fn new() -> Result<Self, CertificateError> {
        let key = KeyPair::generate_for(ALGORITHM)?;
        let mut params = valid_now("Pinfold gate, for one run only", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = params.self_signed(&key)?.into();
        Ok(Self { issuer: Issuer::new(params, key), certificate, servers: Mutex::default() })
    }

    pub(crate) fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    /// What the gate needs to answer as `host`, a name or an address.
    pub(crate) fn server_for(&self, host: &str) -> Result<Arc<ServerConfig>, CertificateError> {
        let mut servers = lock(&self.servers);
        if let Some(server) = servers.get(host) {
            return Ok(Arc::clone(server));
        }
        if servers.len() >= CACHED_HOSTS {
            servers.clear();
        }
        let server = Arc::new(self.issue(host)?);
        servers.insert(host.into(), Arc::clone(&server));
        Ok(server)
    }

    fn issue(&self, host: &str) -> Result<ServerConfig, CertificateError> {
        let names = if host == "localhost" { vec![host, "127.0.0.1", "::1"] } else { vec![host] };
        let mut params = valid_now("Pinfold gate", names.into_iter().map(Into::into).collect())?;
        // Python's strict checks want each of these.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate_for(ALGORITHM)?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into()];
        let mut server = ServerConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        server.alpn_protocols = vec![super::HTTP2.into(), super::HTTP1.into()];
        Ok(server)
    }
}

fn valid_now(common_name: &str, hosts: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let now = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().unwrap_or_default();
    let mut params = CertificateParams::new(hosts)?;
    params.not_before = now - DAY;
    params.not_after = now + 365 * DAY;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}
