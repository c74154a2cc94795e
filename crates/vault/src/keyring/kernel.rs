//! The kernel keyring. A run cannot reach it: the sandbox denies its system calls.

use linux_keyutils::{KeyRing, KeyRingIdentifier};
use zeroize::Zeroizing;

use super::Cached;
use crate::cipher::Key;

const MOST_LINKS: usize = 4096;

fn description(id: &str) -> String {
    format!("pinfold:vault:{id}")
}

fn session() -> Option<KeyRing> {
    KeyRing::from_special_id(KeyRingIdentifier::Session, false).ok()
}

pub fn find(id: &str) -> Option<Cached> {
    let mut payload = Zeroizing::new([[0; 32]; 2]);
    let entry = session()?.search(&description(id)).ok()?;
    let length = entry.read(payload.as_flattened_mut()).ok()?;
    let [key, source] = &*payload;
    (length == size_of_val(&*payload)).then(|| Cached { key: Key::new(*key), source: *source })
}

/// A login's session links to the user's keyring, and then all logins share the key. A session
/// that was set apart, as a service's is, keeps it to itself.
pub fn store(id: &str, cached: &Cached, seconds: Option<usize>) -> Option<()> {
    let session = session()?;
    let user = KeyRing::from_special_id(KeyRingIdentifier::User, false).ok();
    let shared =
        user.filter(|user| session.get_links(MOST_LINKS).is_ok_and(|links| links.contains(user)));
    let payload = Zeroizing::new([*cached.key, cached.source]);
    let entry = shared.unwrap_or(session).add_key(&description(id), payload.as_flattened()).ok()?;
    entry.set_timeout(seconds.unwrap_or(0)).ok()
}

pub fn forget(id: &str) -> Option<()> {
    session()?.search(&description(id)).ok()?.invalidate().ok()
}

/// Programs built on the `keyring` crate keep a copy of an item here, and read it before the desktop's keyring.
pub fn replace_copies(old: &[u8], new: &[u8]) {
    let persistent = KeyRing::get_persistent(KeyRingIdentifier::Thread).ok();
    for ring in session().into_iter().chain(persistent) {
        let Ok(links) = ring.get_links(MOST_LINKS) else { continue };
        for key in links.iter().filter_map(|link| link.as_key()) {
            if key.metadata().is_ok_and(|it| it.get_description().starts_with("keyring"))
                && key.read_to_vec().is_ok_and(|copy| *Zeroizing::new(copy) == old)
                && key.update(&new).is_err()
            {
                let _ = key.invalidate();
            }
        }
    }
}
