//! Java ignores PEM files, so each JDK's own trust store is shown inside with more entries.
//!
//! `JAVA_TOOL_OPTIONS` would also work, but makes every JVM print a line that breaks scripts.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

use super::Changes;
use crate::Environment;

const SYSTEM_STORES: [&str; 3] = [
    "/etc/ssl/certs/java/cacerts",
    "/etc/pki/java/cacerts",
    "/var/lib/ca-certificates/java-cacerts",
];
/// The magic number and version of the JKS format, which every JDK reads whatever its default is.
const JKS: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
const TRUSTED_CERTIFICATE: u32 = 2;
/// The magic number, the version and the number of entries.
const HEAD_LENGTH: usize = 12;
const SEAL_LENGTH: u64 = 20;
/// The object identifier that precedes each certificate in PKCS #12.
const X509_BAG: &[u8] = b"\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";

/// The trust stores of the system, of `JAVA_HOME` and of the `java` on `PATH`, each with the changes that add `added`.
pub(super) fn stores(
    environment: &Environment<'_>,
    added: &[CertificateDer<'_>],
) -> Vec<(PathBuf, Changes)> {
    let on_path = environment("PATH")
        .and_then(|path| {
            std::env::split_paths(&path)
                .map(|directory| directory.join("java"))
                .find(|java| java.exists())
        })
        .and_then(|java| Some(fs::canonicalize(java).ok()?.parent()?.parent()?.to_owned()));
    let homes = environment("JAVA_HOME").map(PathBuf::from).into_iter().chain(on_path);
    let paths = homes.flat_map(|home| {
        ["lib/security/cacerts", "jre/lib/security/cacerts"].map(|store| home.join(store))
    });

    let mut seen = Vec::new();
    let mut stores = Vec::new();
    for path in SYSTEM_STORES.map(PathBuf::from).into_iter().chain(paths) {
        // A run may have made the link that leads here, so it must end at what is plainly a trust store.
        let Some(file) = path.metadata().ok().filter(fs::Metadata::is_file) else {
            continue;
        };
        if !seen.contains(&(file.dev(), file.ino())) {
            seen.push((file.dev(), file.ino()));
            let real = fs::canonicalize(path)
                .ok()
                .filter(|real| real.as_os_str().as_bytes().ends_with(b"cacerts"));
            stores.extend(
                real.and_then(|real| {
                    changes(&real, file.len(), added).map(|changes| (real, changes))
                }),
            );
        }
    }
    stores
}

fn changes(path: &Path, length: u64, added: &[CertificateDer<'_>]) -> Option<Changes> {
    let mut file = File::open(path).ok()?;
    let mut head = [0; HEAD_LENGTH];
    file.read_exact(&mut head).ok()?;
    let mut added: Vec<&[u8]> = added.iter().map(AsRef::as_ref).collect();
    let other_format;
    let (present, kept) = if head.starts_with(&JKS) {
        (
            u32::from_be_bytes(*head.last_chunk()?),
            length.checked_sub(HEAD_LENGTH as u64 + SEAL_LENGTH)?,
        )
    } else {
        other_format = fs::read(path).ok()?;
        // An encrypted store cannot be read, and replacing it would drop its entries.
        pkcs12_certificates(&other_format).next()?;
        added.extend(pkcs12_certificates(&other_format));
        (0, 0)
    };
    let head =
        [&JKS[..], &present.checked_add(added.len().try_into().ok()?)?.to_be_bytes()].concat();
    let mut tail = Vec::new();
    for (index, certificate) in added.into_iter().enumerate() {
        tail.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        push_text(&mut tail, &format!("pinfold-{present}-{index}"));
        tail.extend(0u64.to_be_bytes());
        push_text(&mut tail, "X.509");
        tail.extend(u32::try_from(certificate.len()).ok()?.to_be_bytes());
        tail.extend_from_slice(certificate);
    }

    // The format's integrity check, under the password that every JDK ships with.
    let password: Vec<u8> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let mut seal =
        Sha1::new().chain_update(password).chain_update("Mighty Aphrodite").chain_update(&head);
    let mut entries = file.take(kept);
    let mut piece = [0; 16 << 10];
    while let length @ 1.. = entries.read(&mut piece).ok()? {
        seal.update(piece.get(..length)?);
    }
    tail.extend(seal.chain_update(&tail).finalize());
    Some(vec![(0, head), (HEAD_LENGTH as u64 + kept, tail)])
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
