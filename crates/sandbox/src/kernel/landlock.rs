//! Landlock: a second wall behind the mounts, which also covers what is reached through `/proc/self/fd`.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use pinfold_plumbing::debug;

use super::check;

/// Before this version, no file could be moved between directories.
pub const OLDEST_LANDLOCK: i64 = 2;
/// From this version, a Unix socket that was made outside is out of reach even if its path is in the view.
pub const LANDLOCK_GUARDS_SOCKETS: i64 = 9;

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_CHAR: u64 = 1 << 6;
const MAKE_BLOCK: u64 = 1 << 11;
const TRUNCATE: u64 = 1 << 14;
const RESOLVE_UNIX: u64 = 1 << 16;
/// Every right of version 2.
const FIRST_RIGHTS: u64 = (1 << 14) - 1;
const SCOPE_SIGNAL: u64 = 1 << 1;

pub const READ_TREE: u64 = EXECUTE | READ_FILE | READ_DIR;
pub const WRITE_TREE: u64 = (FIRST_RIGHTS | TRUNCATE) & !(MAKE_CHAR | MAKE_BLOCK);
pub const READ_ONE_FILE: u64 = READ_FILE;
pub const WRITE_ONE_FILE: u64 = WRITE_FILE | TRUNCATE;

/// The kernel's Landlock version, or the reason that it has none.
pub fn landlock_version() -> io::Result<i64> {
    const QUERY: u32 = 1;
    // SAFETY: with this flag the kernel requires a null pointer and reads nothing.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, QUERY) })
}

pub struct Ruleset {
    descriptor: OwnedFd,
    handled: u64,
}

impl Ruleset {
    /// Denies all that this kernel's Landlock can, until it is allowed.
    pub fn new() -> io::Result<Self> {
        let version = landlock_version()?;
        if version < OLDEST_LANDLOCK {
            return Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP));
        }
        debug!("Landlock is version {version}");
        let since = |first, right| if version >= first { right } else { 0 };
        let handled =
            FIRST_RIGHTS | since(3, TRUNCATE) | since(LANDLOCK_GUARDS_SOCKETS, RESOLVE_UNIX);
        match Self::handling(handled, since(6, SCOPE_SIGNAL)) {
            // Some RHEL 9 kernels report version 6 without this scope. The pid namespace is the first wall anyway.
            Err(error) if version >= 6 && error.raw_os_error() == Some(libc::EINVAL) => {
                debug!("going on without Landlock's signal scope, which this kernel rejects");
                Self::handling(handled, 0)
            }
            made => made,
        }
    }

    fn handling(handled: u64, scopes: u64) -> io::Result<Self> {
        let attributes: [u64; 3] = [handled, 0, scopes];
        let size = size_of_val(&attributes);
        // SAFETY: `attributes` has the layout of `landlock_ruleset_attr`, is `size` bytes and outlives the call.
        let raw = check(unsafe {
            libc::syscall(libc::SYS_landlock_create_ruleset, attributes.as_ptr(), size, 0)
        })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self { descriptor: unsafe { OwnedFd::from_raw_fd(raw as i32) }, handled })
    }

    /// Grants rights on a file, or on everything beneath a directory.
    pub fn allow(&self, place: impl AsFd, rights: u64) -> io::Result<()> {
        #[repr(C, packed)]
        struct PathBeneath(u64, i32);
        const PATH_BENEATH: u32 = 1;

        let rule = PathBeneath(rights & self.handled, place.as_fd().as_raw_fd());
        let ruleset = self.descriptor.as_raw_fd();
        // SAFETY: `rule` has the layout of `landlock_path_beneath_attr` and outlives the call.
        check(unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, ruleset, PATH_BENEATH, &raw const rule, 0)
        })
        .map(drop)
    }

    pub fn enforce(&self) -> io::Result<()> {
        // SAFETY: the call takes only integers.
        check(unsafe {
            libc::syscall(libc::SYS_landlock_restrict_self, self.descriptor.as_raw_fd(), 0)
        })
        .map(drop)
    }
}
