//! How the hub and its clients talk: JSON calls in both directions over one WebSocket.

mod dial;
mod peer;
mod socket;

pub use dial::{Endpoint, client, is_local};
pub use peer::{Incoming, Line, Peer};
pub use socket::{Side, accept_key};

use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Code, Result};

pub const PROTOCOL: u64 = 1;
/// The largest message before a login, and after it.
pub const STRANGERS_BYTES: usize = 16 << 10;
pub const MESSAGE_BYTES: usize = 16 << 20;
const MOST_VALUES: usize = 100_000;

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

/// A connection, with or without TLS.
pub type Stream = Box<dyn Io>;

/// Reads JSON from the other side. Each value takes far more memory than its text, so they are counted first.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let mut values = 0;
    let mut quoted = false;
    let mut escaped = false;
    for byte in json.iter().take_while(|_| json.len() > MOST_VALUES) {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b',' | b'[' | b'{' if !quoted => values += 1,
            _ => {}
        }
        if values > MOST_VALUES {
            return Err(
                Code::TooLarge.because(format!("a message holds over {MOST_VALUES} values"))
            );
        }
    }
    serde_json::from_slice(json).map_err(Code::Invalid.cannot("read the message"))
}
