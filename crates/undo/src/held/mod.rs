//! Held files: those that the host runs or obeys on its own. A run may write them, and the host gets the
//! change only through review.

mod baseline;
mod content;
mod guard;
mod private_config;
mod role;
mod shelf;
mod survey;
mod watch;

pub use baseline::Baseline;
pub use content::Content;
pub use guard::{Guard, Moment};
pub use private_config::{Mask, PrivateConfig};
pub use role::{Leads, Role, Suspect};
pub use shelf::{HeldFile, Shelf};
pub use survey::{Findings, Survey};
pub use watch::{Watcher, Watches, close_later};
