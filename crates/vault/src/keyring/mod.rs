//! Caching the vault's key, so that runs don't ask for the passphrase.
//!
//! The Secret Service keeps it across logins. The kernel keyring keeps it where there is no such
//! service, and otherwise holds a short-lived copy, since it answers in microseconds and D-Bus in
//! milliseconds. A keyring that fails is only a cache miss.

mod items;
mod kernel;
mod secret_service;

use std::fmt;

use crate::Asking;
use crate::cipher::Key;
use crate::stamp::Stamp;
pub use items::KeyringItem;
pub(crate) use kernel::find as find_in_kernel;
use secret_service::SecretService;

/// How long the kernel's copy outlives a locked or emptied Secret Service.
const COPY_SECONDS: usize = 15 * 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keyring {
    SecretService,
    Kernel,
}

impl fmt::Display for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SecretService => "the desktop's keyring",
            Self::Kernel => "the kernel keyring, until you log out or the machine restarts",
        })
    }
}

pub(crate) struct Cached {
    pub key: Key,
    /// The passphrase file that was last seen to give this key.
    pub source: Stamp,
}

pub(crate) fn find(id: &str, asking: Asking) -> Option<Cached> {
    kernel::find(id).or_else(|| {
        let key = SecretService::connect(asking)?.find(id)?;
        let cached = Cached { key, source: Stamp::default() };
        kernel::store(id, &cached, Some(COPY_SECONDS));
        Some(cached)
    })
}

pub(crate) fn store(id: &str, cached: &Cached, asking: Asking) -> Option<Keyring> {
    let service = SecretService::connect(asking).and_then(|mut it| it.store(id, &cached.key));
    let kernel = kernel::store(id, cached, service.map(|()| COPY_SECONDS));
    service.map(|()| Keyring::SecretService).or(kernel.map(|()| Keyring::Kernel))
}

pub(crate) fn holder(id: &str) -> Option<Keyring> {
    let service = SecretService::connect(Asking::Never).and_then(|mut it| it.find(id));
    service.map(|_| Keyring::SecretService).or_else(|| kernel::find(id).map(|_| Keyring::Kernel))
}

pub(crate) fn forget(id: &str) {
    kernel::forget(id);
    if let Some(mut service) = SecretService::connect(Asking::Allowed) {
        service.forget(id);
    }
}
