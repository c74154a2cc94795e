//! The framing of Pinfold's small binary files: a version, a length, a checksum and the value.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

const MAGIC: &[u8] = b"pinfold";
/// Of a slot's state.
pub const VERSION: u8 = 1;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Only a sequence of unknown length fails to encode, and there is none.
    postcard::to_allocvec(value).unwrap_or_default()
}

pub fn frame(version: u8, value: &impl Serialize) -> Vec<u8> {
    let body = encode(value);
    let length = (body.len() as u64).to_le_bytes();
    [MAGIC, &[version], &length, blake3::hash(&body).as_bytes(), &body].concat()
}

/// `None` if the bytes are not a whole frame. What follows a frame is ignored, so that a file can be
/// rewritten without being cut first. Every version up to `newest` must read as a `T`.
pub fn unframe<T: DeserializeOwned>(newest: u8, bytes: &[u8], file: &Path) -> Result<Option<T>> {
    let Some((&version, rest)) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first) else {
        return Ok(None);
    };
    if version > newest {
        return Err(Error::Newer(file.to_owned()));
    }
    Ok(rest.split_first_chunk().and_then(|(length, rest)| {
        let (hash, rest) = rest.split_first_chunk::<32>()?;
        let body = rest.get(..u64::from_le_bytes(*length) as usize)?;
        (blake3::hash(body) == *hash).then(|| postcard::from_bytes(body).ok())?
    }))
}

/// A path that is stored whatever its bytes, where serde would insist on UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(from = "std::ffi::OsString", into = "std::ffi::OsString")]
pub struct AnyPath(pub std::path::PathBuf);

impl<P: AsRef<Path> + ?Sized> From<&P> for AnyPath {
    fn from(path: &P) -> Self {
        Self(path.as_ref().to_owned())
    }
}

impl From<std::ffi::OsString> for AnyPath {
    fn from(path: std::ffi::OsString) -> Self {
        Self(path.into())
    }
}

impl From<AnyPath> for std::ffi::OsString {
    fn from(path: AnyPath) -> Self {
        path.0.into()
    }
}

impl std::ops::Deref for AnyPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl std::borrow::Borrow<Path> for AnyPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}
