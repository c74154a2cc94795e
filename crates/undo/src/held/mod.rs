//! Held files: those that the host runs or obeys on its own. A run may write them, and the host gets the
//! change only through review.

mod baseline;
mod change_checker;
mod content;
mod direnv;
mod held_file;
mod held_store;
mod keys;
mod marks;
mod merge;
mod private_config;
mod purpose;
mod remotes;
mod role;
mod survey;
mod treatment;
mod watch;

pub use baseline::Baseline;
pub use change_checker::{ChangeChecker, Moment};
pub use content::Content;
pub use held_file::{HeldFile, Origin};
pub use held_store::{HeldStore, Kept};
pub use marks::{is_staged, unmark, vouch_for_copy};
pub use private_config::{Mask, PrivateConfig};
pub use remotes::Network;
pub use role::{Leads, Role, Suspect};
pub use survey::{Findings, Listed, Pick, Survey};
pub use treatment::Treatment;
pub use watch::{Watcher, Watches, close_later};
