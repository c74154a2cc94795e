//! Secrets at rest, the keyring that caches their key, the stand-ins that replace them, and
//! recognising them in text.

pub mod cipher;
pub mod dotenv;
mod error;
pub mod files;
mod keyring;
mod passphrase;
mod recognise;
mod recovery;
mod sealed;
mod secret;
mod stamp;
mod stand_in;
pub mod terminal;
mod vault;

pub use error::Error;
pub use keyring::{Keyring, KeyringItem};
pub use passphrase::Passphrase;
pub use recognise::{
    Url, credential_parts, credentials_in, holds_private_key, is_secret_name, known_hosts,
    looks_random, mask, mask_free_text, redact, redact_named, redact_with, urls,
};
pub use recovery::RecoveryCode;
pub use secret::{Command, MAX_VALUE_BYTES, Name, Secret, Secrets, Source, Value};
pub use stand_in::{is_stand_in, stand_in};
pub use vault::{Asking, Unlocked, Vault};
