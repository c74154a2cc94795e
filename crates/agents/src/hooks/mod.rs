//! The pre-tool hooks of four agents: what each sends, what it comes to, and how each is answered.

mod payload;
mod reply;
mod request;
mod tools;

pub use payload::{LARGEST_PAYLOAD, PayloadError, ToolCall};
pub use reply::Reply;
