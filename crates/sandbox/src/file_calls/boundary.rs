//! Calls that reach past what the sandbox has, at which the supervisor can still add it.

use std::net::SocketAddr;

use rustix::io::Errno;

use super::{Caller, FileCall};

/// Is asked about each call before [`FileCalls`](super::FileCalls) is. The call waits meanwhile.
pub trait Boundary: Send + Sync + 'static {
    /// For a call that is about to change a file.
    fn before_change(&self, call: &FileCall, caller: &Caller<'_>) -> Crossing;
    /// For a call that is about to connect a socket.
    fn before_connect(&self, to: SocketAddr, caller: &Caller<'_>);
}

/// What becomes of a call that a [`Boundary`] has seen.
#[derive(Clone, Copy, Debug)]
pub enum Crossing {
    /// It goes on as usual.
    Unaffected,
    /// The view has changed, so the call's paths are followed again.
    ViewChanged,
    /// It is not carried out, and returns this.
    Return(Result<(), Errno>),
}
