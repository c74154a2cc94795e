//! Opening and changing the vault.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::cipher::Key;
use crate::keyring::{self, Cached, Keyring};
use crate::sealed::{self, Header, MAX_FILE_BYTES, Sealed};
use crate::stamp::{Stamp, read, stamp};
use crate::terminal::Terminal;
use crate::{Error, Name, Passphrase, RecoveryCode, Secret, Secrets};

/// Whether a person may be asked for the passphrase, or to unlock their keyring.
#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    Allowed,
    Never,
}

/// Where the vault is. Making one of these touches nothing.
#[derive(Clone)]
pub struct Vault {
    directory: PathBuf,
    path: PathBuf,
    passphrase_file: Option<PathBuf>,
}

impl Vault {
    /// The vault among Pinfold's `data`, with the passphrase file that `$PINFOLD_PASSPHRASE_FILE` names.
    pub fn among(data: &Path) -> Self {
        let directory = data.join("vault");
        let named = std::env::var_os("PINFOLD_PASSPHRASE_FILE").filter(|path| !path.is_empty());
        Self { path: directory.join("secrets"), directory, passphrase_file: named.map(Into::into) }
    }

    pub fn exists(&self) -> bool {
        !matches!(self.path.try_exists(), Ok(false))
    }

    pub fn passphrase_file(&self) -> Option<&Path> {
        self.passphrase_file.as_deref()
    }

    /// Makes the vault, holding `secrets`.
    pub fn create(
        &self,
        secrets: &Secrets,
        passphrase: &Passphrase,
    ) -> Result<(RecoveryCode, Option<Keyring>), Error> {
        let _writer = self.lock_for_writing()?;
        if self.exists() {
            return Err(Error::AlreadyMade);
        }
        self.write_under_new_key(secrets, passphrase)
    }

    /// Opens the vault with the cached key, or else with the passphrase, and caches the key.
    pub fn unlock(&self, asking: Asking) -> Result<Unlocked, Error> {
        let (sealed, stamp) = self.read()?;
        let id = sealed.header.id();
        // A passphrase file that is named must be right, whatever is cached; once checked, it is
        // trusted until it changes.
        let source = self.passphrase_file().map(|path| fs::metadata(path).map(|m| self::stamp(&m)));
        let cached = match source {
            Some(source) => {
                keyring::find_in_kernel(&id).filter(|it| source.is_ok_and(|s| s == it.source))
            }
            None => keyring::find(&id, asking),
        };
        let opened = cached.and_then(|Cached { key, .. }| Some((sealed.open(&key)?, key)));
        let (secrets, key) = match opened {
            Some(opened) => opened,
            None => {
                let passphrase = self.passphrase(asking)?;
                let key = sealed.header.key_from_passphrase(&passphrase.bytes)?;
                let secrets = self.open(&sealed, &key)?;
                keyring::store(
                    &id,
                    &Cached { key: key.clone(), source: passphrase.source },
                    asking,
                );
                (secrets, key)
            }
        };
        Ok(Unlocked { vault: self.clone(), header: sealed.header, key, secrets, stamp })
    }

    /// Takes the key out of the keyrings, so that the passphrase is asked for again.
    pub fn lock(&self) -> Result<(), Error> {
        keyring::forget(&self.read()?.0.header.id());
        Ok(())
    }

    /// The keyring that holds the key now.
    pub fn cached_in(&self) -> Result<Option<Keyring>, Error> {
        Ok(keyring::holder(&self.read()?.0.header.id()))
    }

    /// Opens the vault with its recovery code, for [`Unlocked::rotate`] to give it a new passphrase.
    pub fn recover(&self, code: &RecoveryCode) -> Result<Unlocked, Error> {
        let (sealed, stamp) = self.read()?;
        let key = sealed.header.key_from_recovery_code(code)?;
        let secrets = self.open(&sealed, &key)?;
        Ok(Unlocked { vault: self.clone(), header: sealed.header, key, secrets, stamp })
    }

    /// Notes that a secret was sent just now. The ledger has every use; this is for `list`.
    pub fn note_use(&self, name: &Name) {
        let _ = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(self.use_marker(name));
    }

    pub fn last_use(&self, name: &Name) -> Option<SystemTime> {
        fs::metadata(self.use_marker(name)).and_then(|marker| marker.modified()).ok()
    }

    fn use_marker(&self, name: &Name) -> PathBuf {
        self.directory.join(format!("used.{name}"))
    }

    fn passphrase(&self, asking: Asking) -> Result<Passphrase, Error> {
        if let Some(file) = self.passphrase_file() {
            return Passphrase::from_file(file);
        }
        let terminal =
            Terminal::open().filter(|_| asking == Asking::Allowed).ok_or(Error::Locked)?;
        Passphrase::ask(&terminal, "Passphrase for the vault: ")
    }

    fn read(&self) -> Result<(Sealed, Stamp), Error> {
        let mut bytes = Vec::with_capacity(4096);
        match read(&self.path, MAX_FILE_BYTES, &mut bytes) {
            Ok(stamp) => Ok((Sealed::parse(&bytes, &self.path)?, stamp)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Missing),
            Err(error) => Err(Error::io("read", &self.path)(error)),
        }
    }

    fn open(&self, sealed: &Sealed, key: &Key) -> Result<Secrets, Error> {
        let why = "its contents were changed without the key";
        sealed.open(key).ok_or_else(|| Error::Damaged { path: self.path.clone(), why })
    }

    /// Writers take turns. Readers need no lock, since the file is only ever replaced whole.
    fn lock_for_writing(&self) -> Result<File, Error> {
        let lock = || {
            pinfold_plumbing::create_private_directory(&self.directory)?;
            let directory = File::open(&self.directory)?;
            directory.lock().map(|()| directory)
        };
        lock().map_err(Error::io("lock", &self.directory))
    }

    fn write_under_new_key(
        &self,
        secrets: &Secrets,
        passphrase: &Passphrase,
    ) -> Result<(RecoveryCode, Option<Keyring>), Error> {
        let code = RecoveryCode::generate()?;
        let (header, key) = Header::generate(&passphrase.bytes, &code)?;
        let file = sealed::seal(&header, &key, secrets)?;
        // Cached first, so that the keyring opens whichever file a crash leaves.
        let cached = Cached { key, source: passphrase.source };
        let keyring = keyring::store(&header.id(), &cached, Asking::Allowed);
        self.replace(&file).inspect_err(|_| keyring::forget(&header.id()))?;
        Ok((code, keyring))
    }

    fn replace(&self, bytes: &[u8]) -> Result<(), Error> {
        let replaced = pinfold_plumbing::replace_file(&self.path, bytes, None);
        replaced.map_err(Error::io("write", &self.path))
    }
}

/// The vault, open.
pub struct Unlocked {
    vault: Vault,
    header: Header,
    key: Key,
    secrets: Secrets,
    stamp: Stamp,
}

impl Unlocked {
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn get(&self, name: &Name) -> Result<&Secret, Error> {
        self.secrets.get(name).ok_or_else(|| Error::Unknown(name.to_string()))
    }

    /// Whether no other command has changed the vault since it was read. It costs one `stat`.
    pub fn is_current(&self) -> bool {
        fs::metadata(&self.vault.path).is_ok_and(|file| stamp(&file) == self.stamp)
    }

    /// Takes in what other commands have changed, a new key included. Nobody is asked anything.
    pub fn reload(&mut self) -> Result<(), Error> {
        let (sealed, stamp) = self.vault.read()?;
        if sealed.header == self.header {
            (self.secrets, self.stamp) = (self.vault.open(&sealed, &self.key)?, stamp);
        } else if let Some(Cached { key, .. }) = keyring::find(&sealed.header.id(), Asking::Never) {
            self.secrets = self.vault.open(&sealed, &key)?;
            (self.header, self.key, self.stamp) = (sealed.header, key, stamp);
        } else {
            *self = self.vault.unlock(Asking::Never)?;
        }
        Ok(())
    }

    /// Applies `change` to the newest secrets, and stores the result.
    pub fn update(mut self, change: impl FnOnce(&mut Secrets)) -> Result<(), Error> {
        let _writer = self.vault.lock_for_writing()?;
        self.reload()?;
        let before: Vec<_> = self.secrets.keys().cloned().collect();
        change(&mut self.secrets);
        self.vault.replace(&sealed::seal(&self.header, &self.key, &self.secrets)?)?;
        for removed in before.iter().filter(|name| !self.secrets.contains_key(name)) {
            let _ = fs::remove_file(self.vault.use_marker(removed));
        }
        Ok(())
    }

    /// Encrypts the secrets under a new key. The old key and recovery code open nothing after it.
    pub fn rotate(
        mut self,
        passphrase: &Passphrase,
    ) -> Result<(RecoveryCode, Option<Keyring>), Error> {
        let _writer = self.vault.lock_for_writing()?;
        self.reload()?;
        let made = self.vault.write_under_new_key(&self.secrets, passphrase)?;
        keyring::forget(&self.header.id());
        Ok(made)
    }
}
