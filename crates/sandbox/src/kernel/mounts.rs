//! `mount_setattr`.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use super::check;

pub const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
/// No set-user-id programs and no device files.
pub const INERT: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;

/// Adds restrictions to a mount and all beneath it.
pub fn restrict(mount: &OwnedFd, attributes: u64) -> io::Result<()> {
    set(mount, libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 })
}

/// Changes one mount, and none beneath it.
pub fn set_read_only(mount: &OwnedFd, is_read_only: bool) -> io::Result<()> {
    let (attr_set, attr_clr) = if is_read_only { (READ_ONLY, 0) } else { (0, READ_ONLY) };
    set_with(mount, libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 }, 0)
}

/// Makes a detached mount read-only, cuts it off from the host's mounts, and shows its owners through a namespace's map.
pub fn map_owners(mount: &OwnedFd, user_namespace: &OwnedFd) -> io::Result<()> {
    let attr_set = READ_ONLY | INERT | libc::MOUNT_ATTR_IDMAP;
    let userns_fd = user_namespace.as_raw_fd() as u64;
    set(mount, libc::mount_attr { attr_set, attr_clr: 0, propagation: libc::MS_PRIVATE, userns_fd })
}

fn set(mount: &OwnedFd, attributes: libc::mount_attr) -> io::Result<()> {
    set_with(mount, attributes, libc::AT_RECURSIVE)
}

fn set_with(mount: &OwnedFd, attributes: libc::mount_attr, flags: i32) -> io::Result<()> {
    let flags = flags | libc::AT_EMPTY_PATH;
    let size = size_of_val(&attributes);
    // SAFETY: the path is a terminated string, and `attributes` is `size` bytes that outlive the call.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const attributes,
            size,
        )
    })
    .map(drop)
}
