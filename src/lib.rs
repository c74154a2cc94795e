//! Pinfold for people who write their own agents: the same policy, decision, sandbox, vault and approvals as the
//! `pinfold` command, which is built on this library.
//!
//! ```no_run
//! use pinfold::{Call, Guard, Layers, Sandbox};
//!
//! let layers = Layers::default().overlay(serde_json::json!({ "sandbox": { "max_memory_mb": 512 } }));
//! let guard = Guard::open(&layers)?;
//! guard.request_approval(&Call::Shell("cargo test".into()))?;
//! let output = Sandbox::new(layers).command(["cargo", "test"]).output()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Everything here can be used from any thread. A sandbox is a child `pinfold` process, so that binary must be
//! installed. The workspace follows from the current directory.

#![warn(missing_docs)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod error;
mod guard;
mod hub_sync;
mod keeper;
mod layers;
mod live;
mod sandbox;
mod waiting;

pub use error::Error;
pub use guard::{Checker, Guard};
pub use keeper::{Keeper, binding};
pub use layers::Layers;
pub use live::{LiveSandbox, Reply};
pub use pinfold_policy::{Allowed, Explanation, Policy, Refusal, Ruling, Tier, Verdict};
pub use pinfold_vault::{Keyring, RecoveryCode};
pub use pinfold_warden::Call;
pub use sandbox::Sandbox;
pub use waiting::Waiting;

/// Found on `PATH`, unless a caller names another.
const PROGRAM: &str = "pinfold";
