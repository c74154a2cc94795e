//! Getting hold of a directory of the host for a sandbox whose init can no longer see the host's files.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::MountPropagationFlags;

use crate::init::{clone_of, open_handle};
use crate::kernel::mounts::INERT;
use crate::kernel::process;

/// A mount of the directory that is attached nowhere. No link in its path is followed.
pub(crate) fn detached(directory: &Path) -> io::Result<OwnedFd> {
    process::in_new_namespaces(libc::CLONE_NEWUSER | libc::CLONE_NEWNS, || {
        let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
        rustix::mount::mount_change("/", private)?;
        clone_of(open_handle(CWD, directory)?, INERT)
    })
}
