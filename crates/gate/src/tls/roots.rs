//! The authorities that the user trusts: the system's, and a company's named in the environment.

use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use pinfold_policy::text::visible_path;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::Environment;

/// Where Debian, Fedora, SUSE and Alpine keep their bundles.
pub const SYSTEM_BUNDLES: [&str; 5] = [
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

const DIRECTORY_VARIABLE: &str = "SSL_CERT_DIR";
const SYSTEM_DIRECTORIES: [&str; 3] =
    ["/etc/ssl/certs", "/etc/pki/tls/certs", "/usr/lib/ssl/certs"];
const BEGIN: &[u8] = b"-----BEGIN CERTIFICATE-----";
const END: &[u8] = b"-----END CERTIFICATE-----";

/// The variables that name files or directories of authorities.
pub fn authority_variables() -> impl Iterator<Item = &'static str> {
    BUNDLE_VARIABLES.into_iter().chain(EXTRA_VARIABLES).chain([DIRECTORY_VARIABLE])
}

/// The system's bundle, and more certificates as PEM text. Nothing is parsed until the gate itself opens TLS to a host.
pub(crate) struct Roots {
    pub(super) system: Option<PathBuf>,
    pub(crate) extra: Vec<u8>,
    pub(super) notices: Vec<String>,
}

impl Roots {
    pub(crate) fn read(environment: &Environment<'_>, more: &[PathBuf]) -> Self {
        let system = SYSTEM_BUNDLES.iter().find_map(|path| fs::canonicalize(path).ok());

        let mut roots = Self { system, extra: Vec::new(), notices: Vec::new() };

        let variables = BUNDLE_VARIABLES.into_iter().chain(EXTRA_VARIABLES);
        let files = variables
            .filter_map(|variable| Some((variable, PathBuf::from(environment(variable)?))));
        let mut seen: Vec<PathBuf> = roots.system.iter().cloned().chain([PathBuf::new()]).collect();
        for (origin, path) in files.chain(more.iter().map(|path| ("your settings", path.clone()))) {
            if !seen.contains(&path)
                && !fs::canonicalize(&path).is_ok_and(|real| seen.contains(&real))
            {
                roots.add_file(origin, &path);
            }
            seen.push(path);
        }
        let directories = environment(DIRECTORY_VARIABLE).unwrap_or_default();
        let directories = std::env::split_paths(&directories)
            .filter(|path| !SYSTEM_DIRECTORIES.iter().any(|it| path == Path::new(it)));
        let files = directories
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|it| it.is_file());
        for text in files.flat_map(fs::read) {
            copy_certificates(&text, &mut roots.extra);
        }
        roots
    }

    /// A file that cannot be used only means less trust, so the run goes on.
    fn add_file(&mut self, origin: &str, path: &Path) {
        let before = self.extra.len();
        let text = if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
            Ok(Vec::new())
        } else {
            fs::read(path)
        };
        let problem = match text.map(|text| copy_certificates(&text, &mut self.extra)) {
            Ok(()) if self.extra.len() > before => return,
            Ok(()) => {
                "it holds no PEM certificate; `openssl x509 -inform der` converts a binary one"
                    .into()
            }
            Err(error) => format!("{error}; correct the path or remove the setting"),
        };
        self.notices.push(format!("ignoring {}, from {origin}: {problem}", visible_path(path)));
    }

    pub(super) fn store(&self) -> RootCertStore {
        let mut store = RootCertStore::empty();
        let system = self.system.iter().flat_map(fs::read).next().unwrap_or_default();
        store.add_parsable_certificates(certificates(&system).chain(certificates(&self.extra)));
        store
    }
}

pub(super) fn certificates(pem: &[u8]) -> impl Iterator<Item = CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten()
}

/// Copies certificates alone, because the same file may hold a private key.
pub(super) fn copy_certificates(mut text: &[u8], pem: &mut Vec<u8>) {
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
