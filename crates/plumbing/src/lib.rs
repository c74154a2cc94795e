//! What several of Pinfold's crates need of the system, and that knows nothing of Pinfold.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::rand::{GetRandomFlags, getrandom};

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

/// Leaves the old file or the new one, whenever the process or the machine stops. With no
/// `permissions`, only this user can read it. It follows links on the way, so it is not for a place
/// that a run can write.
pub fn replace_file(path: &Path, bytes: &[u8], permissions: Option<Permissions>) -> io::Result<()> {
    let directory = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(bytes)?;
    permissions.map_or(Ok(()), |permissions| draft.as_file().set_permissions(permissions))?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    File::open(directory)?.sync_all()
}
