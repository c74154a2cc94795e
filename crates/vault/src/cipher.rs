//! Authenticated encryption: a random nonce, then XChaCha20-Poly1305.

use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use zeroize::Zeroizing;

use crate::Error;

pub(crate) const NONCE: usize = 24;

/// A key, which is wiped when it is dropped.
pub type Key = Zeroizing<[u8; 32]>;

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    pinfold_plumbing::random().map_err(Error::io("read", "getrandom"))
}

/// The result opens only together with the same `context`.
pub fn encrypt(key: &Key, plain: &[u8], context: &[u8]) -> Result<Vec<u8>, Error> {
    let nonce = random::<NONCE>()?;
    let payload = Payload { msg: plain, aad: context };
    let sealed = XChaCha20Poly1305::new((&**key).into()).encrypt(&nonce.into(), payload);
    Ok([&nonce, sealed.map_err(|_| Error::Full)?.as_slice()].concat())
}

/// `None` if the key or the context is another, or anything was changed.
pub fn decrypt(key: &Key, sealed: &[u8], context: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (nonce, msg) = sealed.split_first_chunk::<NONCE>()?;
    let cipher = XChaCha20Poly1305::new((&**key).into());
    cipher.decrypt(nonce.into(), Payload { msg, aad: context }).ok().map(Zeroizing::new)
}
