//! The signing key, and the domains that keep one kind of signature from passing as another.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::{
    bytes::{Bytes, Signature},
    error::{Error, Fault},
};

/// What a signature says. Within a domain every part but the last has a fixed length.
pub(crate) struct Statement(Vec<u8>);

impl Statement {
    pub fn new(domain: &str, parts: &[&[u8]]) -> Self {
        let mut bytes = [b"pinfold/1/", domain.as_bytes(), b"\0"].concat();
        bytes.extend(parts.iter().copied().flatten());
        Self(bytes)
    }
}

/// An Ed25519 key that verifies a chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKey(pub(crate) Bytes<32>);

impl PublicKey {
    /// Reads what `pinfold audit key` printed.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let bytes = text.trim_start_matches('\u{feff}').trim().parse();
        bytes.map(Self).map_err(|_| Error::WrongFile { expected: "a public key", command: "key" })
    }

    pub(crate) fn signed(&self, statement: &Statement, signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0.0)
            .is_ok_and(|key| key.verify_strict(&statement.0, &signature).is_ok())
    }

    /// Each key has a file of its own, so that one commit switches from the old to the new.
    pub(crate) fn secret_file(&self, dir: &Path) -> PathBuf {
        dir.join(format!("{:.16}.secret", self.to_string()))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) struct SecretKey(SigningKey);

impl SecretKey {
    /// Makes a key, and returns once it is on the disk.
    pub fn create(dir: &Path) -> io::Result<Self> {
        let seed = Zeroizing::new(pinfold_plumbing::random()?);
        let key = Self(SigningKey::from_bytes(&seed));
        let path = key.public().secret_file(dir);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(&*seed)?;
        file.sync_all()?;
        File::open(dir)?.sync_all()?;
        Ok(key)
    }

    pub fn load(dir: &Path, public: PublicKey) -> Result<Self, Fault> {
        let path = public.secret_file(dir);
        let damaged = |how| Fault::Damaged(format!("its signing key {} {how}", path.display()));
        let seed = Zeroizing::new(fs::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => damaged("is missing"),
            _ => error.into(),
        })?);
        let key = seed.as_slice().try_into().ok().map(|seed| Self(SigningKey::from_bytes(seed)));
        key.filter(|key| key.public() == public).ok_or_else(|| damaged("has been changed"))
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(Bytes(self.0.verifying_key().to_bytes()))
    }

    pub fn sign(&self, statement: &Statement) -> Signature {
        Bytes(self.0.sign(&statement.0).to_bytes())
    }
}
