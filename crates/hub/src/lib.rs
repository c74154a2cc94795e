//! The hub: people, devices and chat approvals across many machines.
//!
//! `server` holds connections and routes between them, `calls` is what can be asked of it, `identity` says who asks
//! and `store` keeps it all. `device`, `telegram` and `cli` are its clients, through `client` and `wire`.
//!
//! Everything runs on one thread. More cores are used by more hubs on one PostgreSQL.

mod calls;
mod cli;
mod client;
mod device;
mod failure;
mod identity;
mod server;
mod store;
mod telegram;
mod wire;

pub use cli::{command, main};
pub use failure::{Code, Failure, Result};
// For programs that speak to a hub themselves, as the benchmark does.
pub use client::{Login, run};
pub use wire::{Incoming, Peer};
