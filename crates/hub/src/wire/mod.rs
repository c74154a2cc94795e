//! How the hub and its clients talk: JSON calls in both directions over one WebSocket.

mod dial;
mod login;
mod message;
mod peer;
mod socket;

pub use dial::{Endpoint, client, is_local};
pub use login::{Description, Greeting};
pub use message::{BYTES_BEFORE_LOGIN, MESSAGE_BYTES, PROTOCOL, parse};
pub use peer::{Driver, Incoming, Peer};
pub use socket::{Side, accept_key};

use tokio::io::{AsyncRead, AsyncWrite};

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

/// A connection, with or without TLS.
pub type Stream = Box<dyn Io>;
