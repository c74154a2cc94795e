//! Root without a root shell: a catalogue of typed actions, and the daemon that runs them.
//!
//! An [`Invocation`] is an action with checked parameters. The daemon looks at the machine and turns it into a
//! plan: the steps, and the steps that take them back. A person approves that plan's [`Preview`]. To execute, the
//! daemon plans again, so a receipt fits only while the machine is as the person saw it.

#![warn(missing_docs)]

pub mod catalogue;
pub mod client;
pub mod daemon;
mod error;
mod job;
mod locks;
mod machine;
mod plan;
mod protocol;
mod reference;
mod role;
mod show;

pub use catalogue::Invocation;
pub use error::Error;
pub use job::{Report, Status};
pub use plan::Fact;
pub use protocol::{Call, History, Pending, Preview, Reply};
pub use reference::reference;
pub use role::{Risk, Role};

/// The daemon's ledger and jobs. As `$PINFOLD_HOME`, it lets root use `pinfold log` and `pinfold audit` on them.
const STATE: &str = "/var/lib/pinfold-admin";
const SOCKET: &str = "/run/pinfold-admin/socket";
