//! Snapshots, diffs, restoring and held files.
//!
//! A [`Session`] stands by one run: it takes the snapshots, and keeps from the host whatever the host would
//! run. A [`Project`] is a workspace between runs, with their diffs, their undoing and the files to review.

mod clock;
pub mod disk;
mod error;
mod format;
pub mod git;
mod held;
mod project;
mod restore;
mod run;
mod show;
mod snapshot;
mod store;
#[cfg(test)]
mod testing;
mod unfinished;

use pinfold_plumbing::lock;

pub use error::{Error, Result};
pub use held::{HeldFile, Mask};
pub use project::{Limits, Project, RunSummary};
pub use restore::{Plan, Wish};
pub use run::{Cover, Mode, Mounter, Preview, Report, Session, Setup, stand_guard};
pub use show::{Diff, Form, Item, Style, write_patch};
pub use unfinished::Unfinished;
