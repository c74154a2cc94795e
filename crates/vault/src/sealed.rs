//! The vault's file.
//!
//! ```text
//! "PINFOLD-VAULT" version │ Argon2id costs, salt │ key under passphrase │ key under recovery code
//! secrets under key, bound to all of the above │ SHA-256 of all of the above
//! ```
//!
//! Each "under" is a random nonce, then XChaCha20-Poly1305. The closing hash adds no security: it
//! tells a damaged file from a wrong passphrase.

use std::path::Path;

use argon2::{Algorithm, Argon2, Params, Version};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::cipher::{Key, NONCE, decrypt, encrypt, random};
use crate::{Error, RecoveryCode, Secrets};

const MAGIC: &[u8] = b"PINFOLD-VAULT";
/// Format 2 adds secrets that come from a command. A vault without any is written in format 1.
const VALUES_ONLY: u8 = 1;
const VERSION: u8 = 2;
const SLOT: usize = NONCE + 32 + 16;
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// Mebibytes and passes: the second recommendation of RFC 9106.
const COSTS: [u8; 2] = [64, 3];

/// The part of the file that changes only when the key does.
#[derive(Clone, PartialEq)]
pub struct Header {
    costs: [u8; 2],
    salt: [u8; 16],
    under_passphrase: Vec<u8>,
    under_recovery_code: Vec<u8>,
}

impl Header {
    /// Makes a fresh key, and the header that guards it.
    pub fn generate(passphrase: &[u8], code: &RecoveryCode) -> Result<(Self, Key), Error> {
        let key = Key::new(random()?);
        let salt = random()?;
        let under_passphrase = encrypt(&derive(passphrase, &salt, COSTS)?, &*key, MAGIC)?;
        let under_recovery_code = encrypt(&code.key(), &*key, MAGIC)?;
        Ok((Self { costs: COSTS, salt, under_passphrase, under_recovery_code }, key))
    }

    /// Names this key in a keyring, so that the key of another vault is never tried.
    pub fn id(&self) -> String {
        hex::encode(self.salt)
    }

    pub fn key_from_passphrase(&self, passphrase: &[u8]) -> Result<Key, Error> {
        let outer = derive(passphrase, &self.salt, self.costs)?;
        unwrap_key(&outer, &self.under_passphrase).ok_or(Error::WrongPassphrase)
    }

    pub fn key_from_recovery_code(&self, code: &RecoveryCode) -> Result<Key, Error> {
        unwrap_key(&code.key(), &self.under_recovery_code).ok_or(Error::WrongRecoveryCode)
    }

    fn to_bytes(&self, version: u8) -> Vec<u8> {
        let Self { costs, salt, under_passphrase, under_recovery_code } = self;
        [MAGIC, &[version], costs, salt, under_passphrase, under_recovery_code].concat()
    }
}

/// A file that is whole, but not yet opened.
pub struct Sealed {
    pub header: Header,
    version: u8,
    body: Vec<u8>,
}

impl Sealed {
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, Error> {
        let damaged = |why| Error::Damaged { path: path.into(), why };
        match bytes.strip_prefix(MAGIC).and_then(<[u8]>::first) {
            Some(&(VALUES_ONLY | VERSION)) => {}
            Some(&version) if version > VERSION => {
                return Err(Error::Newer { path: path.into(), version });
            }
            _ => return Err(damaged("it does not begin like a vault")),
        }
        let checked =
            bytes.split_last_chunk::<32>().filter(|(all, sum)| Sha256::digest(all) == **sum);
        let (checked, _) = checked.ok_or_else(|| damaged("its checksum is wrong"))?;
        Self::split(checked).ok_or_else(|| damaged("it is cut short"))
    }

    fn split(bytes: &[u8]) -> Option<Self> {
        let (&version, rest) = bytes.get(MAGIC.len()..)?.split_first()?;
        let (&costs, rest) = rest.split_first_chunk()?;
        let (&salt, rest) = rest.split_first_chunk()?;
        let (first, rest) = rest.split_at_checked(SLOT)?;
        let (second, body) = rest.split_at_checked(SLOT)?;
        let header = Header {
            costs,
            salt,
            under_passphrase: first.into(),
            under_recovery_code: second.into(),
        };
        Some(Self { header, version, body: body.into() })
    }

    /// `None` if this is not the key, or the file was tampered with.
    pub fn open(&self, key: &Key) -> Option<Secrets> {
        serde_json::from_slice(&decrypt(key, &self.body, &self.header.to_bytes(self.version))?).ok()
    }
}

/// The whole file for these secrets.
pub fn seal(header: &Header, key: &Key, secrets: &Secrets) -> Result<Vec<u8>, Error> {
    let plain =
        Zeroizing::new(serde_json::to_vec(secrets).map_err(Error::io("encode", "secrets"))?);
    let has_command = secrets.values().any(|secret| secret.value().is_err());
    let mut file = header.to_bytes(if has_command { VERSION } else { VALUES_ONLY });
    file.extend(encrypt(key, &plain, &file)?);
    file.extend(Sha256::digest(&file));
    if file.len() > MAX_FILE_BYTES { Err(Error::Full) } else { Ok(file) }
}

fn derive(passphrase: &[u8], salt: &[u8], [mebibytes, passes]: [u8; 2]) -> Result<Key, Error> {
    let params = Params::new(u32::from(mebibytes) * 1024, passes.into(), 4, None);
    let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params.map_err(Error::Derive)?);
    let mut key = Key::default();
    argon2.hash_password_into(passphrase, salt, &mut *key).map_err(Error::Derive)?;
    Ok(key)
}

fn unwrap_key(outer: &Key, slot: &[u8]) -> Option<Key> {
    decrypt(outer, slot, MAGIC)?.as_slice().try_into().ok().map(Key::new)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Secret, Source, Value};

    #[test]
    fn every_changed_or_missing_byte_is_noticed() {
        let code = RecoveryCode::generate().unwrap();
        let (header, key) = Header::generate(b"passphrase", &code).unwrap();
        let source = Source::Value(Value::new(b"hunter2-hunter2").unwrap());
        let secret = Secret { source, hosts: vec!["ok.test".into()], header: None, query: None };
        let secrets = Secrets::from([("KEY".parse().unwrap(), secret)]);
        let file = seal(&header, &key, &secrets).unwrap();
        let path = Path::new("vault");

        assert_eq!(Sealed::parse(&file, path).unwrap().open(&key), Some(secrets));
        let typed = code.expose().to_lowercase().replace('-', " ").replace('0', "o");
        assert_eq!(header.key_from_recovery_code(&typed.parse().unwrap()).unwrap(), key);

        for at in 0..file.len() {
            assert!(Sealed::parse(&file[..at], path).is_err());
            let mut changed = file.clone();
            changed[at] ^= 1;
            assert!(Sealed::parse(&changed, path).is_err());

            // Someone who also mends the checksum gets no further.
            let end = file.len() - 32;
            let sum = Sha256::digest(&changed[..end]);
            changed[end..].copy_from_slice(&sum);
            let opened = Sealed::parse(&changed, path).ok().and_then(|sealed| sealed.open(&key));
            assert_eq!(opened.is_some(), at >= end);
        }
    }
}
