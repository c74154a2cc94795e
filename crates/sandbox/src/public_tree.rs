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
    let namespace = process::in_new_namespaces(libc::CLONE_NEWUSER, || {
        crate::init::map_ids((NOBODYS_ID, NOBODYS_ID), caller)?;
        Ok(fs::File::open("/proc/self/ns/user")?.into())
    })?;
    mounts::map_owners(&mount, &namespace)?;
    Ok(mount)
}

/// The slower way to the same end: the tree, and a mask over each entry that others cannot read.
pub(crate) fn masked(tree: &Path) -> io::Result<Vec<Mount>> {
    Ok([Mount::read_only(tree)].into_iter().chain(hide_private(tree)?).collect())
}

/// A mask over each part of a file or tree that not every user can read.
pub fn hide_private(tree: &Path) -> io::Result<Vec<Mount>> {
    let top = fs::metadata(tree)?;
    if is_private(&top) {
        return Ok(vec![Mount::hidden(tree)]);
    }
    let mut mounts = Vec::new();
    let mut directories = Vec::from_iter(top.is_dir().then(|| tree.to_owned()));
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if entry.file_type()?.is_symlink() {
                continue;
            }
            match entry.metadata() {
                Ok(found) if !is_private(&found) => {
                    directories.extend(found.is_dir().then(|| entry.path()));
                }
                // What cannot be looked at is not known to be public.
                _ => mounts.push(Mount::hidden(entry.path())),
            }
        }
    }
    Ok(mounts)
}

fn is_private(file: &fs::Metadata) -> bool {
    file.mode() & libc::S_IROTH == 0 || (file.is_dir() && file.mode() & libc::S_IXOTH == 0)
}
