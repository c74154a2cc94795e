//! Secrets in a project's files: which files to read, what in them is secret, and what a run sees in their place.

mod defaults;
mod entries;
mod format;
mod mask;
mod secrets;
mod text;

pub use format::{Format, Syntax, holds_fixtures};
pub use mask::{Hidden, Masked, mask, unmask};
pub(crate) use text::has_foreign_bytes;
pub use text::{MAX_BYTES, bytes_of, text_of};
