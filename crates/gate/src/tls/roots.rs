//! The authorities that the user trusts: the system's, and a company's named in the environment.

use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::{Environment, SetupError};

/// Where Debian, Fedora, SUSE and Alpine keep their bundles.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Variables that name a whole bundle. Each is read from the user, and set inside.
pub(super) const BUNDLE_VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];

/// Variables that add to a program's built-in authorities.
pub(super) const EXTRA_VARIABLES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "DENO_CERT"];

const SYSTEM_DIRECTORIES: [&str; 3] =
    ["/etc/ssl/certs", "/etc/pki/tls/certs", "/usr/lib/ssl/certs"];
const BEGIN: &[u8] = b"-----BEGIN CERTIFICATE-----";
const END: &[u8] = b"-----END CERTIFICATE-----";

/// Certificates as PEM text. Nothing is parsed until the gate itself opens TLS to a host.
pub(crate) struct Roots {
    pub(super) system_path: Option<PathBuf>,
    pub(super) system: Vec<u8>,
    pub(super) extra: Vec<u8>,
}

impl Roots {
    pub(crate) fn read(
        environment: &Environment<'_>,
        more: &[PathBuf],
    ) -> Result<Self, SetupError> {
        let system_path = SYSTEM_BUNDLES.iter().find_map(|path| fs::canonicalize(path).ok());
        let system = system_path
            .as_deref()
            .map(|path| read("the system", path))
            .transpose()?
            .unwrap_or_default();

        let variables = BUNDLE_VARIABLES.into_iter().chain(EXTRA_VARIABLES).chain(["SSL_CERT_DIR"]);
        let mut named: Vec<(&str, PathBuf)> =
            more.iter().map(|path| ("your settings", path.clone())).collect();
        for (variable, value) in
            variables.filter_map(|variable| Some((variable, environment(variable)?)))
        {
            named.extend(std::env::split_paths(&value).map(|path| (variable, path)));
        }

        let mut seen: Vec<PathBuf> =
            SYSTEM_DIRECTORIES.iter().map(Into::into).chain(system_path.clone()).collect();
        seen.push(PathBuf::new());
        let mut extra = Vec::new();
        for (origin, path) in named {
            if seen.contains(&path) {
                continue;
            }
            if fs::canonicalize(&path).ok().is_none_or(|real| !seen.contains(&real)) {
                append_certificates(origin, &path, &mut extra)?;
            }
            seen.push(path);
        }
        Ok(Self { system_path, system, extra })
    }

    pub(super) fn store(&self) -> RootCertStore {
        let mut store = RootCertStore::empty();
        store
            .add_parsable_certificates(certificates(&self.system).chain(certificates(&self.extra)));
        store
    }
}

pub(super) fn certificates(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten()
}

fn read(origin: &str, path: &Path) -> Result<Vec<u8>, SetupError> {
    fs::read(path).map_err(|source| SetupError::UnreadableAuthority {
        origin: origin.into(),
        path: path.into(),
        source,
    })
}

fn append_certificates(origin: &str, path: &Path, pem: &mut Vec<u8>) -> Result<(), SetupError> {
    if let Ok(entries) = fs::read_dir(path) {
        let files = entries.flatten().map(|entry| entry.path()).filter(|file| file.is_file());
        files.flat_map(fs::read).for_each(|text| copy_certificates(&text, pem));
        return Ok(());
    }
    let before = pem.len();
    copy_certificates(&read(origin, path)?, pem);
    if pem.len() == before {
        return Err(SetupError::NotAnAuthority { origin: origin.into(), path: path.into() });
    }
    Ok(())
}

/// Copies certificates alone, because the same file may hold a private key.
fn copy_certificates(mut text: &[u8], pem: &mut Vec<u8>) {
    while let Some(block) =
        memmem::find(text, BEGIN).and_then(|start| text.get(start + BEGIN.len()..))
    {
        let length = memchr::memchr(b'-', block).unwrap_or(block.len());
        let (body, rest) = block.split_at(length);
        if rest.starts_with(END) {
            pem.extend_from_slice(BEGIN);
            pem.extend(body.iter().filter(|&&byte| byte == b'\n' || !byte.is_ascii_whitespace()));
            pem.extend_from_slice(END);
            pem.push(b'\n');
        }
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_are_copied() {
        let text = "\u{feff}-----BEGIN CERTIFICATE-----\r\nAAAA \r\n-----END CERTIFICATE-----\r\n\
            -----BEGIN CERTIFICATE-----\nBBBB\n\
            -----BEGIN PRIVATE KEY-----\nKKKK\n-----END PRIVATE KEY-----\n-----END CERTIFICATE-----\n";
        let mut pem = Vec::new();
        copy_certificates(text.as_bytes(), &mut pem);
        assert_eq!(pem, b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    }
}
