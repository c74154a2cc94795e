//! Keeping what the command may write read-only until the supervisor has a copy of it.
//!
//! A call that is heard waits for that copy. These mounts stop one that got past by changing its path.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, StatVfsMountFlags, StatxAttributes, StatxFlags};
use rustix::mount::UnmountFlags;

use super::targets::Targets;
use crate::kernel::mounts;

/// A guard over a file is known by this attribute, which means nothing on one.
pub(super) const GUARD: u64 = mounts::READ_ONLY | mounts::INERT | libc::MOUNT_ATTR_NOSYMFOLLOW;
const MARK_OF_GUARD: StatVfsMountFlags = StatVfsMountFlags::from_bits_retain(0x2000);

/// The writable mounts that are read-only for now.
#[derive(Default)]
pub(super) struct Frozen(Vec<(u64, OwnedFd)>);

impl Frozen {
    /// A place that is read-only already is left out, so that it is never made writable.
    pub fn new<'a>(
        targets: &Targets,
        places: impl Iterator<Item = &'a PathBuf>,
    ) -> io::Result<Self> {
        let mut frozen = Self::default();
        for place in places {
            // A later mount may have hidden it.
            let Ok(mount) = targets.existing(place) else { continue };
            let (id, is_top) = mount_of(&mount)?;
            if is_top && !flags_of(&mount)?.contains(StatVfsMountFlags::RDONLY) {
                mounts::set_read_only(&mount, true)?;
                frozen.0.push((id, mount));
            }
        }
        Ok(frozen)
    }

    /// Whether a file is writable after the thaw, and a guard over it could be told from any other mount.
    pub fn can_guard(&self, file: &OwnedFd) -> io::Result<bool> {
        let (id, is_top) = mount_of(file)?;
        let is_frozen = self.0.iter().any(|(frozen, _)| *frozen == id);
        let flags = flags_of(file)?;
        let is_writable = is_frozen || !flags.contains(StatVfsMountFlags::RDONLY);
        Ok(is_writable && !is_top && !flags.contains(MARK_OF_GUARD))
    }

    pub fn thaw(self) -> io::Result<()> {
        self.0.iter().try_for_each(|(_, mount)| mounts::set_read_only(mount, false))
    }
}

/// The id of the mount that a file is in, and whether the file is its top.
fn mount_of(file: impl AsFd) -> io::Result<(u64, bool)> {
    let found = rustix::fs::statx(file, c"", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?;
    Ok((found.stx_mnt_id, found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)))
}

fn flags_of(file: impl AsFd) -> io::Result<StatVfsMountFlags> {
    Ok(rustix::fs::fstatvfs(file)?.f_flag)
}

/// Whether the mount over a file of the view is a guard. `directory` holds the file.
pub fn is_guard(directory: impl AsFd, file: impl AsFd) -> bool {
    let is_marked =
        |flags: io::Result<StatVfsMountFlags>| flags.is_ok_and(|it| it.contains(MARK_OF_GUARD));
    is_marked(flags_of(file)) && !is_marked(flags_of(directory))
}

/// Takes the guard off a file. Any other mount stays.
pub(super) fn lift_guard(targets: &Targets, path: &Path) -> io::Result<()> {
    let file = targets.existing(path)?;
    if is_guard(targets.existing(path.parent().unwrap_or(path))?, &file) {
        unmount(&file)?;
    }
    Ok(())
}

pub(super) fn unmount(top: &OwnedFd) -> io::Result<()> {
    Ok(rustix::mount::unmount(pinfold_plumbing::handle_path(top), UnmountFlags::DETACH)?)
}
