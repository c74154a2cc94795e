use std::io;
use std::path::{Path, PathBuf};

/// Why the vault refused. No message holds a value or a passphrase.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no vault yet; store a secret with `pinfold secret set NAME --host HOST`")]
    Missing,
    #[error("another command made the vault just now; run this one again")]
    AlreadyMade,
    #[error(
        "the vault {} is damaged ({why}) and was left as it is; restore it from a backup, or move it aside and set the secrets again",
        path.display()
    )]
    Damaged { path: PathBuf, why: &'static str },
    #[error("the vault {} has format {version}, which needs a newer Pinfold", path.display())]
    Newer { path: PathBuf, version: u8 },
    #[error(
        "the vault is locked, and there is no terminal to ask on; run `pinfold secret unlock` in one, or name a file with the passphrase in $PINFOLD_PASSPHRASE_FILE"
    )]
    Locked,
    #[error(
        "there is no terminal to ask for a new passphrase on; name a file that holds it in {0}"
    )]
    NoNewPassphrase(&'static str),
    #[error("wrong passphrase; if it is lost, `pinfold secret recover` takes the recovery code")]
    WrongPassphrase,
    #[error("the passphrase is empty")]
    EmptyPassphrase,
    #[error("the two passphrases differ; nothing was changed")]
    PassphrasesDiffer,
    #[error("a recovery code is eight groups of four letters and digits")]
    MalformedRecoveryCode,
    #[error(
        "this is not the vault's recovery code; each `rotate` or `recover` ends the one before"
    )]
    WrongRecoveryCode,
    #[error(
        "the vault has no secret {0}; see `pinfold secret list`, or store it with `pinfold secret set {0} --host HOST`"
    )]
    Unknown(String),
    #[error(
        "{0:?} cannot name a secret: use up to 128 letters, digits and `_`, and no digit first"
    )]
    BadName(String),
    #[error("the value {0}")]
    BadValue(&'static str),
    #[error(
        "that secret comes from a command, which runs only for `pinfold run`; store its value with `pinfold secret set`"
    )]
    FromCommand,
    #[error("the vault would pass its limit of 16 MiB; remove secrets with `pinfold secret rm`")]
    Full,
    #[error("cannot derive the vault's key: {0}")]
    Derive(argon2::Error),
    #[error("cannot {doing} {}: {source}", path.display())]
    Io { doing: &'static str, path: PathBuf, source: io::Error },
}

impl Error {
    pub(crate) fn io<E: Into<io::Error>>(
        doing: &'static str,
        path: impl AsRef<Path>,
    ) -> impl FnOnce(E) -> Self {
        move |source| Self::Io { doing, path: path.as_ref().into(), source: source.into() }
    }
}
