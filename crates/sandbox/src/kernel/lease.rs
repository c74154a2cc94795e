//! Asking the kernel whether a file can still be written with no further `open`.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use super::check;

/// Not in `libc` for every target.
const SET_SIGNAL: libc::c_int = 10;

/// Whether any process has a file open or mapped for writing. It must be the caller's own, and open for reading.
pub fn has_writers(file: File) -> io::Result<bool> {
    // An `open` that meets the lease is announced by a signal, and the usual one would end this process.
    // SAFETY: the command takes an integer.
    check(unsafe { libc::fcntl(file.as_raw_fd(), SET_SIGNAL, libc::SIGURG) })?;
    // SAFETY: the command takes an integer. The lease ends when `file` is closed.
    match check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) }) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        taken => taken.map(|_| false),
    }
}
