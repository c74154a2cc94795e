//! Pinfold's record: an Ed25519-signed hash chain of events on embedded SQLite.
//!
//! `chain` and `verify` hold the cryptography and do no I/O; `store` keeps the chain, and
//! `approvals` the asks and grants that are signed into it.

#![warn(missing_docs)]

mod approvals;
mod bytes;
mod chain;
mod copy;
mod error;
mod event;
mod export;
mod forward;
mod key;
mod ledger;
mod settings;
mod store;
mod time;
mod verify;
mod watch;

pub use approvals::{
    ApprovalError, Approver, Ask, Asker, Choice, Covers, Digests, EVERYWHERE, FOR_GOOD, Field,
    Grant, Pin, Preview, READING_RISK, STANDING, State, Wakeup, repository_of,
};
pub use bytes::{Bytes, Hash};
pub use chain::{Checkpoint, Head};
pub use copy::Place;
pub use error::Error;
pub use event::{Entry, Event, Kind, clipped};
pub use export::{Header, verify_export};
pub use jiff::Timestamp;
pub use key::PublicKey;
pub use ledger::{Ledger, Ticket};
pub use store::query::{Filter, Page};
pub use time::{parse_age, parse_time};
pub use verify::{Break, Intact, Trust};
pub use watch::Watch;

/// The version of a new database, of exports and of checkpoints.
const FORMAT: u32 = 1;
/// The version of a database that has held a grant for an MCP server.
const FORMAT_WITH_SERVERS: u32 = 2;
