//! Policy files: their keys, and reading them.

mod read;
mod schema;

pub(crate) use read::{EXTENSIONS, spellings};
pub use read::{FileError, parse_yaml, read_settings, saved_as};
pub use schema::{Network, PolicyFile, SandboxSection, ToolOverride, ToolsSection, Version};
