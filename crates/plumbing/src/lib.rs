//! What several of Pinfold's crates need of the system. It knows nothing of policies or runs.

#![warn(missing_docs)]

pub mod dbus;
pub mod disk;
mod draft;
pub mod escapes;
pub mod git_delta;
pub mod log;
pub mod messages;
pub mod token;
pub mod url;
mod visible;

use std::fs::DirBuilder;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use draft::{Draft, replace_file};
use rustix::rand::{GetRandomFlags, getrandom};
pub use visible::{visible, visible_lines, visible_path};

/// A panic ends the binaries, so a poisoned lock needs no handling of its own.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Bytes that are fit for a key.
pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    // The kernel fills up to 256 bytes in one call.
    const { assert!(N <= 256) };
    let mut bytes = [0; N];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(bytes)
}

/// Creates a directory, and any missing above it, that only this user can enter.
pub fn create_private_directory(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// A path by which calls that take no handle reach the very file that `fd` holds.
pub fn handle_path(fd: &impl AsFd) -> String {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd())
}
