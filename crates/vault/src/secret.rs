//! What the vault holds.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::Error;

/// Servers refuse longer headers.
pub const MAX_VALUE_BYTES: usize = 16 * 1024;

pub type Secrets = BTreeMap<Name, Secret>;

/// A credential, and where it may be sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secret {
    #[serde(flatten)]
    pub source: Source,
    pub hosts: Vec<String>,
    /// A header that may carry it, besides the authentication headers.
    pub header: Option<String>,
    /// A query parameter that may carry it.
    pub query: Option<String>,
}

/// Where a secret's value comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The vault itself.
    Value(Value),
    /// A command of the user's, which runs outside when a run needs the value.
    Command(Command),
}

/// A shell command that prints a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub text: String,
    /// How long its answer is used.
    pub lifetime: Duration,
}

impl Secret {
    /// The value, unless a command gives it.
    pub fn value(&self) -> Result<&Value, Error> {
        match &self.source {
            Source::Value(value) => Ok(value),
            Source::Command(_) => Err(Error::FromCommand),
        }
    }

    /// What a run holds in its place.
    pub fn stand_in(&self, name: &Name) -> String {
        crate::stand_in(name.as_str(), self.value().map_or("", Value::expose))
    }
}

/// A secret's name, which is also its variable inside a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        let plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if starts_well && plain && text.len() <= 128 {
            return Ok(Self(text.into()));
        }
        // Someone who typed NAME=VALUE must not see the value repeated.
        Err(Error::BadName(match text.split_once('=') {
            Some((name, _)) => format!("{name}=…"),
            None => crate::redact(text).into_owned(),
        }))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A real value: one line, wiped when dropped, and never printed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Value(Zeroizing<String>);

impl Value {
    /// Takes a value as typed, piped or saved, without the white space around it.
    pub fn new(bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > MAX_VALUE_BYTES {
            return Err(Error::BadValue("is longer than 16 KiB"));
        }
        let text = str::from_utf8(bytes).map_err(|_| Error::BadValue("is not UTF-8 text"))?;
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(Error::BadValue("is empty")),
            text if text.contains(char::is_control) => Err(Error::BadValue(
                "has several lines or a control character, so no request can carry it",
            )),
            text if crate::is_stand_in(text) => {
                Err(Error::BadValue("is a stand-in, not the real secret"))
            }
            text => Ok(Self(Zeroizing::new(text.into()))),
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The first twelve digits of the value's SHA-256.
    pub fn fingerprint(&self) -> String {
        let mut digits = hex::encode(Sha256::digest(self.expose()));
        digits.truncate(12);
        digits
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Value(..)")
    }
}
