//! Guarded tools for any MCP client: Pinfold's own, those of other servers, and those of WebAssembly packages.
//!
//! Every call is decided and recorded out here, in the supervisor, and carried out by a [`worker`] in a live sandbox.

#![warn(missing_docs)]

mod error;
mod gateway;
mod jobs;
mod mcp;
pub mod packages;
mod plain;
mod toolbox;
pub mod worker;
mod worker_pool;

use pinfold_plumbing::lock;

pub use error::{SetupError, ToolError};
pub use gateway::{Upstream, Wrapped, wrap};
pub use mcp::{Front, Listener, serve};
pub use toolbox::{Arguments, Definition, Image, Reply, Toolbox, with_toolbox};
pub use worker_pool::Cancel;
