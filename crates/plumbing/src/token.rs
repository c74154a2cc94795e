//! Random tokens and ids, and checking a token that is shown.

use std::io;

use sha2::{Digest, Sha256};

/// `N` random bytes, in hexadecimal.
pub fn new<const N: usize>() -> io::Result<String> {
    crate::random::<N>().map(hex::encode)
}

/// What is kept of a token. Comparing digests, or looking one up, says nothing of the token through timing.
pub fn digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// The token in the value of an `Authorization` header.
pub fn bearer(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
