//! Snapshots, diffs, restoring and held files.
//!
//! A [`Session`] stands by one run: it takes the snapshots, and keeps from the host whatever the host would
//! run. A [`Project`] is a workspace between runs, with their diffs, their undoing and the files to review.

mod clock;
mod error;
mod format;
pub mod git;
mod held;
mod moved;
mod open_files;
mod progress;
mod project;
mod restore;
mod run;
mod show;
mod snapshot;
mod store;
#[cfg(test)]
mod testing;
mod track;
mod unfinished;
mod work;

use pinfold_plumbing::disk;
use pinfold_plumbing::lock;

pub use error::{Error, Result};
pub use held::{HeldFile, Kept, Listed, Mask, Network, Origin, close_later};
pub use progress::Screen;
pub use project::{Limits, Project, RunSummary};
pub use restore::{Plan, UndoRequest};
pub use run::{Interceptor, Mode, NewRoot, Preview, Report, Session, Setup, watch_as_substitute};
pub use show::{Diff, Form, GitItem, Item, Style, write_patch};
pub use track::is_being_written;
pub use unfinished::Unfinished;
