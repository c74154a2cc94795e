//! What other programs keep in the desktop's keyring, such as an agent's login.

use zeroize::Zeroizing;

use super::kernel;
use super::secret_service::SecretService;
use crate::Asking;

/// One secret in the desktop's keyring.
pub struct KeyringItem {
    path: String,
    pub secret: Zeroizing<Vec<u8>>,
}

impl KeyringItem {
    /// The items that have all these attributes. The keyring may ask the user to unlock them.
    /// `None` if there is no keyring to ask.
    pub fn find(attributes: &[(&str, &str)]) -> Option<Vec<Self>> {
        let mut service = SecretService::connect(Asking::Allowed)?;
        let paths = service.items(attributes)?;
        let items = paths
            .into_iter()
            .filter_map(|path| Some(Self { secret: service.secret(&path)?, path }));
        Some(items.collect())
    }

    /// Gives the item a new secret. `None` if the keyring did not take it.
    pub fn replace(&self, secret: &[u8]) -> Option<()> {
        SecretService::connect(Asking::Allowed)?.set_secret(&self.path, secret)?;
        kernel::replace_copies(&self.secret, secret);
        Some(())
    }
}
