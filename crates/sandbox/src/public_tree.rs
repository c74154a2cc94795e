//! Keeping root's own secrets from a run that root started. It has no capabilities, but it still owns the files.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::OpenTreeFlags;

use crate::Mount;
use crate::kernel::{mounts, process};

/// An id that owns no file.
const NOBODYS_ID: u32 = u32::MAX - 1;

/// A mount of the tree in which no file belongs to the caller. It takes real root, and a file system that can do it.
pub(crate) fn disowned(tree: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    let mount = rustix::mount::open_tree(CWD, tree, flags)?;
    let caller = (rustix::process::geteuid(), rustix::process::getegid());
    let namespace =
        process::new_user_namespace(|| crate::init::map_ids((NOBODYS_ID, NOBODYS_ID), caller))?;
    mounts::map_owners(&mount, &namespace)?;
    Ok(mount)
}

/// The slower way to the same end: the tree, and a mask over each entry that others cannot read.
pub(crate) fn masked(tree: &Path) -> io::Result<Vec<Mount>> {
    let mut mounts = vec![Mount::read_only(tree)];
    let mut directories = vec![tree.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_type()?.is_symlink() {
                continue;
            }
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.mode() & libc::S_IROTH == 0
                || (metadata.is_dir() && metadata.mode() & libc::S_IXOTH == 0)
            {
                mounts.push(Mount::hidden(entry.path()));
            } else if metadata.is_dir() {
                directories.push(entry.path());
            }
        }
    }
    Ok(mounts)
}
