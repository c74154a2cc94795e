//! What can go wrong, each with its cause and its fix.

use std::{
    io,
    path::{Path, PathBuf},
};

use rusqlite::ErrorCode;

use crate::{ApprovalError, FORMAT, event::MAX_EVENT_BYTES, verify::Break};

/// `Clone`, because every event of a failed batch gets the same error.
#[derive(Debug, Clone, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum Error {
    #[error(
        "the ledger in {dir} is damaged: {cause}. Restore that directory from a backup, or keep it \
         as evidence and start a new ledger with: mv {dir:?} {aside:?}",
        aside = dir.with_extension("damaged")
    )]
    Damaged { dir: PathBuf, cause: String },
    #[error(
        "the disk that holds the ledger in {dir} is full, so nothing can be recorded. Free some \
         space there and try again; what was recorded is safe"
    )]
    Full { dir: PathBuf },
    #[error(
        "another process has kept the ledger in {dir} locked for 10 seconds. Resume or end it \
         (`fuser -v {dir}/ledger.db` names it) and try again"
    )]
    Busy { dir: PathBuf },
    #[error(
        "cannot use the ledger in {dir}: {cause}. Make that directory writable for this user, or \
         set PINFOLD_HOME to one that is"
    )]
    Unusable { dir: PathBuf, cause: String },
    #[error("{what} has format {found}, and this Pinfold reads format {FORMAT}. Upgrade Pinfold")]
    Newer { what: String, found: u32 },
    #[error("an event of {0} bytes is too large to record; the limit is {MAX_EVENT_BYTES}")]
    TooLarge(usize),
    #[error("this is not {expected}; `pinfold audit {command}` prints one")]
    WrongFile { expected: &'static str, command: &'static str },
    #[error("{0}")]
    Broken(#[from] Break),
    #[error(
        "the checkpoint is of event {checkpoint}, which has been pruned (the chain now starts at \
         {first}). Use a newer checkpoint, or an export made before the pruning"
    )]
    CheckpointPruned { checkpoint: u64, first: u64 },
    #[error(transparent)]
    Approval(#[from] ApprovalError),
    #[error("{0}")]
    Settings(String),
    #[error(
        "cannot follow the ledger: {0}. Close a program that watches files, or raise \
         fs.inotify.max_user_instances"
    )]
    Watch(String),
    #[error("{1}")]
    Stream(io::ErrorKind, String),
}

impl Error {
    /// Whether this shows that the chain is not intact, as opposed to leaving that open.
    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Broken(_) | Self::Damaged { .. })
    }

    /// A failure of the reader or writer that the caller gave.
    pub(crate) fn stream(error: impl Into<io::Error>) -> Self {
        let error = error.into();
        Self::Stream(error.kind(), error.to_string())
    }
}

/// A failure inside the store, which does not yet say which ledger it is about.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error(transparent)]
    Told(#[from] Error),
}

impl Fault {
    pub fn at(self, dir: &Path) -> Error {
        let dir = dir.to_owned();
        let cause = self.to_string();
        match self {
            Self::Told(error) => error,
            Self::Damaged(_) => Error::Damaged { dir, cause },
            Self::Io(error) => match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::Full { dir },
                _ => Error::Unusable { dir, cause },
            },
            Self::Sql(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => Error::Full { dir },
                Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
                    Error::Busy { dir }
                }
                // SQLite says only this when it has no room for the files beside the database.
                Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) if is_full(&dir) => {
                    Error::Full { dir }
                }
                Some(
                    ErrorCode::SystemIoFailure
                    | ErrorCode::CannotOpen
                    | ErrorCode::ReadOnly
                    | ErrorCode::PermissionDenied
                    | ErrorCode::OutOfMemory,
                ) => Error::Unusable { dir, cause },
                _ => Error::Damaged { dir, cause },
            },
        }
    }
}

fn is_full(dir: &Path) -> bool {
    let disk = dir.ancestors().find_map(|path| rustix::fs::statvfs(path).ok());
    disk.is_some_and(|disk| {
        disk.f_bavail.saturating_mul(disk.f_frsize) < 128 * 1024
            || (disk.f_files > 0 && disk.f_favail == 0)
    })
}
