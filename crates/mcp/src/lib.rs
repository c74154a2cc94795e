//! The Model Context Protocol's frames, and Pinfold's one client of it.
//!
//! A [`Client`] makes requests of a server on pipes or at a URL. A [`Remote`] carries frames to a URL, for a client or
//! for the gateway, which passes on another client's.

#![warn(missing_docs)]

mod client;
pub mod frame;
pub mod headers;
pub mod json;
pub mod lines;
mod remote;

pub use client::{Client, ClientError};
pub use remote::{Remote, RemoteOptions, SessionEnded};
