//! A socket option that rustix lacks.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use super::check;

/// Sets how many bytes must be waiting before a socket wakes its reader. Its end or an error always does.
pub fn set_low_water_mark(socket: impl AsFd, bytes: u32) -> io::Result<()> {
    let socket = socket.as_fd().as_raw_fd();
    let value = (&raw const bytes).cast();
    let length = size_of::<u32>() as libc::socklen_t;
    // SAFETY: the option takes an integer, and `value` points to one of `length` bytes that outlives the call.
    check(unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, length) })?;
    Ok(())
}
