//! Calling the daemon.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;

use crate::{Call, Error, Reply, SOCKET};

/// Whether this machine has the daemon.
pub fn is_installed() -> bool {
    std::path::Path::new(SOCKET).exists()
}

/// Makes one call, on behalf of `run` if it comes from inside one.
pub fn call(call: &Call, run: Option<&str>) -> Result<Reply, Error> {
    let stream = UnixStream::connect(SOCKET).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NoDaemon,
        _ => Error::at(SOCKET)(error),
    })?;
    call.exchange(stream, run)
}
