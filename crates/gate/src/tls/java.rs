//! Java ignores PEM files, so each JDK's own trust store is shown inside with more entries.
//!
//! `JAVA_TOOL_OPTIONS` would also work, but makes every JVM print a line that breaks scripts.

use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

use crate::Environment;

const SYSTEM_STORES: [&str; 3] = [
    "/etc/ssl/certs/java/cacerts",
    "/etc/pki/java/cacerts",
    "/var/lib/ca-certificates/java-cacerts",
];
/// The magic number and version of the JKS format, which every JDK reads whatever its default is.
const JKS: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
const TRUSTED_CERTIFICATE: u32 = 2;
const SEAL_LENGTH: usize = 20;
/// The object identifier that precedes each certificate in PKCS #12.
const X509_BAG: &[u8] = b"\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";

/// The trust stores of the system, of `JAVA_HOME` and of the `java` on `PATH`, each with `added` in it.
pub(super) fn stores(
    environment: &Environment<'_>,
    added: &[CertificateDer<'_>],
) -> Vec<(PathBuf, Vec<u8>)> {
    let on_path = environment("PATH")
        .and_then(|path| {
            std::env::split_paths(&path)
                .map(|directory| directory.join("java"))
                .find(|java| java.exists())
        })
        .and_then(|java| Some(fs::canonicalize(java).ok()?.parent()?.parent()?.to_owned()));
    let homes = environment("JAVA_HOME").map(PathBuf::from).into_iter().chain(on_path);
    let mut paths: Vec<PathBuf> = homes
        .flat_map(|home| {
            ["lib/security/cacerts", "jre/lib/security/cacerts"].map(|store| home.join(store))
        })
        .chain(SYSTEM_STORES.map(Into::into))
        .filter(|path| path.exists())
        .flat_map(fs::canonicalize)
        .collect();
    paths.sort();
    paths.dedup();
    paths.into_iter().filter_map(|path| extended(&path, added).map(|store| (path, store))).collect()
}

fn extended(path: &Path, added: &[CertificateDer<'_>]) -> Option<Vec<u8>> {
    let mut store = fs::read(path).ok()?;
    let mut added: Vec<&[u8]> = added.iter().map(AsRef::as_ref).collect();
    let original;
    if store.starts_with(&JKS) {
        store.truncate(store.len().checked_sub(SEAL_LENGTH)?);
    } else {
        original = std::mem::replace(&mut store, [&JKS[..], &[0; 4]].concat());
        let own = added.len();
        added.extend(pkcs12_certificates(&original));
        // An encrypted store cannot be read, and replacing it would drop its entries.
        if added.len() == own {
            return None;
        }
    }
    let count = store.get_mut(JKS.len()..)?.first_chunk_mut::<4>()?;
    let present = u32::from_be_bytes(*count);
    *count = present.checked_add(added.len().try_into().ok()?)?.to_be_bytes();
    for (index, certificate) in added.into_iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        push_text(&mut store, &format!("pinfold-{present}-{index}"));
        store.extend(0u64.to_be_bytes());
        push_text(&mut store, "X.509");
        store.extend(u32::try_from(certificate.len()).ok()?.to_be_bytes());
        store.extend_from_slice(certificate);
    }
    // The format's integrity check, under the password that every JDK ships with.
    let password: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let seal = Sha1::new()
        .chain_update(password)
        .chain_update("Mighty Aphrodite")
        .chain_update(&store)
        .finalize();
    store.extend(seal);
    Some(store)
}

fn push_text(store: &mut Vec<u8>, text: &str) {
    store.extend((text.len() as u16).to_be_bytes());
    store.extend_from_slice(text.as_bytes());
}

/// The certificates of a store without a password, which JDKs ship since version 18.
fn pkcs12_certificates(store: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(store, X509_BAG).filter_map(|start| {
        match store.get(start + X509_BAG.len()..)? {
            [0xa0, 0x82, _, _, 0x04, 0x82, high, low, rest @ ..] => {
                rest.get(..u16::from_be_bytes([*high, *low]).into())
            }
            _ => None,
        }
    })
}
