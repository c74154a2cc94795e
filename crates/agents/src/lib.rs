//! What Pinfold knows of each coding agent: its hook dialect and its settings.

mod agent;
pub mod hooks;
pub mod install;
pub mod profile;

pub use agent::Agent;
