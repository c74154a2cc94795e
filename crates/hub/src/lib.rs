//! The hub: people, devices and chat approvals across many machines.
//!
//! `server` takes connections, `calls` is what can be asked of it, `state` is what a running hub holds, `identity`
//! says who asks and `store` is the database. Each uses only those after it.
//!
//! `device`, `telegram` and `cli` are its clients, through `client` and `wire`.
//!
//! Everything runs on one thread. More cores are used by more hubs on one PostgreSQL.

#![warn(missing_docs)]

mod calls;
mod cli;
mod client;
mod device;
mod failure;
mod identity;
mod private_file;
mod server;
mod state;
mod store;
mod telegram;
mod wire;

pub use cli::{command, main};
pub use failure::{Code, Failure, Result};
// For programs that speak to a hub themselves, as the benchmark does.
pub use client::{Login, run};
pub use wire::{Description, Greeting, Incoming, Peer};
