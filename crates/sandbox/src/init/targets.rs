//! Finding the place for a mount. The private home persists, so what is in it may have been planted by a run.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::{Errno, Result};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Opens a path as a handle, following no link on the way or at the end.
pub(crate) fn open_handle(base: impl AsFd, path: impl AsRef<Path>) -> Result<OwnedFd> {
    rustix::fs::openat2(base, path.as_ref(), HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub(super) fn is_directory(handle: impl AsFd) -> Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode).is_dir())
}

fn mount_id(handle: impl AsFd) -> Result<u64> {
    Ok(rustix::fs::statx(handle, c"", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id)
}

/// Whose directory an entry is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// The sandbox's root, which lasts for one run.
    Root,
    /// A directory that is the sandbox's but lasts longer.
    Private,
    Host,
}

/// A name in a directory of the view, which may not exist yet.
pub(super) struct Entry<'a> {
    pub directory: OwnedFd,
    pub name: &'a OsStr,
    pub owner: Owner,
}

pub(super) struct Targets {
    pub root: OwnedFd,
    /// A mount that is not in its place yet, and that place. Paths there are looked up in it.
    pub staged: Option<(PathBuf, OwnedFd)>,
    owners: Vec<(u64, Owner)>,
}

impl Targets {
    pub fn new(root: OwnedFd) -> Result<Self> {
        Ok(Self { owners: vec![(mount_id(&root)?, Owner::Root)], root, staged: None })
    }

    /// Lets mount points be made in this mount.
    pub fn claim(&mut self, mount: impl AsFd, owner: Owner) -> Result<()> {
        self.owners.push((mount_id(mount)?, owner));
        Ok(())
    }

    /// Something that is in the view already.
    pub fn existing(&self, path: &Path) -> Result<OwnedFd> {
        self.open(path, HANDLE)
    }

    pub fn open(&self, path: &Path, flags: OFlags) -> Result<OwnedFd> {
        let (top, base) = match &self.staged {
            Some((place, mount)) if path.starts_with(place) => (place.as_path(), mount),
            _ => (Path::new("/"), &self.root),
        };
        let relative = Path::new(".").join(path.strip_prefix(top).map_err(|_| Errno::INVAL)?);
        rustix::fs::openat2(
            base,
            relative,
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH,
        )
    }

    /// The entry for a path, with the directories above it made where that is allowed.
    pub fn entry<'a>(&self, path: &'a Path) -> Result<Entry<'a>> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Errno::INVAL);
        };
        let directory = match self.open(parent, HANDLE | OFlags::DIRECTORY) {
            Ok(found) => found,
            Err(_) => self.entry(parent)?.mount_point(true)?,
        };
        let id = mount_id(&directory)?;
        let owner = self
            .owners
            .iter()
            .find(|(owned, _)| *owned == id)
            .map_or(Owner::Host, |(_, owner)| *owner);
        Ok(Entry { directory, name, owner })
    }
}

impl Entry<'_> {
    /// A handle to mount a directory or a file on.
    pub fn mount_point(&self, for_directory: bool) -> Result<OwnedFd> {
        // The root starts empty, so looking first would mostly be wasted.
        if self.owner == Owner::Root && self.make(for_directory).is_ok() {
            return open_handle(&self.directory, self.name);
        }
        match open_handle(&self.directory, self.name) {
            Ok(found) if is_directory(&found)? == for_directory => return Ok(found),
            Ok(_) if self.owner == Owner::Private => self.move_aside()?,
            Ok(_) => return Err(if for_directory { Errno::NOTDIR } else { Errno::ISDIR }),
            Err(Errno::NOENT) if self.owner != Owner::Host => {}
            Err(errno) => return Err(errno),
        }
        match self.make(for_directory) {
            // Another run in the same workspace can get there first.
            Ok(()) | Err(Errno::EXIST) => open_handle(&self.directory, self.name),
            Err(errno) => Err(errno),
        }
    }

    fn make(&self, as_directory: bool) -> Result<()> {
        if as_directory {
            return rustix::fs::mkdirat(&self.directory, self.name, Mode::from(0o755));
        }
        rustix::fs::mknodat(&self.directory, self.name, FileType::RegularFile, Mode::from(0o644), 0)
    }

    pub fn is_free_in_root(&self) -> bool {
        self.owner == Owner::Root && open_handle(&self.directory, self.name).is_err()
    }

    fn move_aside(&self) -> Result<()> {
        let mut aside = self.name.to_owned();
        aside.push(format!(
            ".moved-{}",
            rustix::time::clock_gettime(rustix::time::ClockId::Realtime).tv_nsec
        ));
        rustix::fs::renameat(&self.directory, self.name, &self.directory, aside)
    }
}
