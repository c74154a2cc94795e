//! What can go wrong, with the way out.

use std::io;
use std::path::{Path, PathBuf};

use pinfold_policy::text::{visible, visible_path};

use crate::disk;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the undo store is damaged; delete {} to start a new one, which forgets this workspace's earlier runs",
        visible_path(.0)
    )]
    Damaged(PathBuf),
    #[error("{} was written by a newer Pinfold; upgrade this one", visible_path(.0))]
    Newer(PathBuf),
    #[error("the disk that holds {} is full; free some space", visible_path(.0))]
    Full(PathBuf),
    #[error(
        "run {run} is not closed, since the disk that holds {} is full; free some space, and `pinfold diff` finishes it. \
         Until then the rest of its work is in {}",
        visible_path(path),
        visible_path(slot)
    )]
    Unclosed { run: String, path: PathBuf, slot: PathBuf },
    #[error("cannot use {}: {source}", visible_path(path))]
    Io { path: PathBuf, source: io::Error },
    #[error("{} has changed since it was held, and cannot be copied; move it away, then accept again", visible_path(.0))]
    CannotKeep(PathBuf),
    #[error("no run is on record in {}; `pinfold run` records one", visible_path(.0))]
    NoRuns(PathBuf),
    #[error("`{}` names no single run of this workspace; `pinfold diff --list` shows them", visible(.0))]
    UnknownRun(String),
    #[error("run {0} is still going; try again when it has ended")]
    StillRunning(String),
    #[error("--preview cannot cover {}, a single file; grant its directory instead", visible_path(.0))]
    NoPreviewOfFile(PathBuf),
    #[error("run {run} has no step {step}; `pinfold diff --list` shows its steps")]
    UnknownStep { run: String, step: usize },
    #[error(
        "step {step} of run {run} was dropped to keep the undo store within its budget; a later one, or the whole run, can be undone"
    )]
    DroppedStep { run: String, step: usize },
    #[error(
        "the undo store was pruned while the plan was shown, so nothing was undone; run it again"
    )]
    StalePlan,
    #[error("cannot take a snapshot: {0}\nor add --no-undo to run without one")]
    NoSnapshot(Box<Error>),
    #[error("the run ended before its snapshot was needed")]
    Cancelled,
    #[error(transparent)]
    Sandbox(#[from] pinfold_sandbox::SandboxError),
    #[error("no undo is on record in this workspace, so there is none to take back")]
    NothingToRedo,
    #[error("{} is not among the run's changes; `pinfold diff --summary` lists them", visible_path(.0))]
    Unchanged(PathBuf),
    #[error("{} changed while the preview ran, so nothing was applied; run it again", visible_path(.0))]
    Outdated(PathBuf),
}

impl Error {
    /// For `map_err`.
    pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Self {
        move |source| {
            let path = path.to_owned();
            let source: io::Error = source.into();
            if disk::is_out_of_room(&source) { Self::Full(path) } else { Self::Io { path, source } }
        }
    }
}
