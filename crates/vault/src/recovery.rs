//! The code that opens the vault when the passphrase is lost.

use std::str::FromStr;

use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::Error;
use crate::cipher::{Key, random};

/// Crockford's base 32, which has no letters that look like digits.
const ALPHABET: &str = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const SYMBOLS: usize = 32;

/// 160 random bits. It is shown once and stored nowhere.
pub struct RecoveryCode(Zeroizing<String>);

impl RecoveryCode {
    pub(crate) fn generate() -> Result<Self, Error> {
        let bytes = Zeroizing::new(random::<SYMBOLS>()?);
        let symbols = bytes.iter().filter_map(|byte| ALPHABET.chars().nth(usize::from(byte % 32)));
        Ok(Self(Zeroizing::new(symbols.collect())))
    }

    /// The code is too random to guess, so a plain hash makes its key.
    pub(crate) fn key(&self) -> Key {
        let hash = Sha256::new_with_prefix("pinfold recovery code\0").chain_update(&*self.0);
        Key::new(hash.finalize().into())
    }

    /// The code in groups of four, to be written down.
    pub fn expose(&self) -> Zeroizing<String> {
        let groups: Vec<_> = self.0.as_bytes().chunks(4).map(String::from_utf8_lossy).collect();
        Zeroizing::new(groups.join("-"))
    }
}

impl FromStr for RecoveryCode {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let symbols = typed.chars().filter(|c| c.is_alphanumeric());
        let symbols = symbols.map(|c| match c.to_ascii_uppercase() {
            'O' => '0',
            'I' | 'L' => '1',
            other => other,
        });
        let code = Zeroizing::new(symbols.collect::<String>());
        if code.len() != SYMBOLS || !code.chars().all(|c| ALPHABET.contains(c)) {
            return Err(Error::MalformedRecoveryCode);
        }
        Ok(Self(code))
    }
}
