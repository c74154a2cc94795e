//! The one path from a call to its record.
//!
//! A surface turns what it is asked into a [`Call`]. [`Call::describe`] works out its request and effects. A [`Warden`]
//! has the policy decide them, puts a question to a person, and records the verdict. Only then is there a [`Permit`],
//! which holds the job that may be done.

mod asking;
mod call;
mod client;
mod describe;
mod dialogue;
mod events;
mod hints;
mod notify;
mod own_tips;
mod permit;
pub mod recent;
pub mod screen;
pub mod suggest;
mod summary;
#[cfg(test)]
mod tests;
mod traffic;
mod waiting;
mod warden;

pub use call::{Call, Via};
pub use client::{Client, Heading};
pub use describe::Description;
pub use own_tips::OwnTip;
pub use permit::Permit;
pub use summary::{Summary, brief};
pub use warden::{Ask, Prompt, Warden, WardenOptions};
