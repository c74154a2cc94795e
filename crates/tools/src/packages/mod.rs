//! Packages: a manifest and a WebAssembly module, whose functions become tools once a person has reviewed them.

mod manifest;
mod review;
mod source;
mod store;
mod tool;

use std::io;
use std::path::PathBuf;

pub use manifest::{Grants, Limits, Manifest, ToolEntry};
use pinfold_policy::FileError;
use pinfold_policy::text::{visible, visible_path};
pub use store::{Package, PackageStore};
pub(crate) use tool::{call, definitions};

/// Why a package cannot be added, read or removed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum PackageError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Ledger(#[from] pinfold_ledger::Error),
    #[error("{} has no {}, so it is not a package", visible(.0), manifest::FILE)]
    NoManifest(String),
    #[error("{}: {why}", visible_path(path))]
    Invalid { path: PathBuf, why: String },
    #[error("there is no package `{}`; `pinfold package list` shows those that there are", visible(.0))]
    Unknown(String),
    #[error("cannot fetch {}: git says: {why}", visible(url))]
    Git { url: String, why: String },
    #[error("cannot {verb} {}: {source}", visible_path(path))]
    Disk { verb: &'static str, path: PathBuf, source: io::Error },
}

impl PackageError {
    fn disk(verb: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Disk { verb, path: path.into(), source }
    }
}
