//! Safe functions over the system calls that rustix does not wrap.

pub mod landlock;
pub mod lease;
pub mod listener;
pub mod mounts;
pub mod pam;
pub mod process;
pub mod seccomp;
pub mod signals;
pub mod socket;

use std::io;

/// Turns the C convention of -1 and `errno` into a result.
fn check(returned: impl Into<i64>) -> io::Result<i64> {
    match returned.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
