//! Policy files: their keys, and reading them.

mod read;
mod schema;

pub use read::{FileError, parse_yaml, read_settings};
pub use schema::{Network, PolicyFile, SandboxSection, ToolOverride, ToolsSection, Version};
