//! Finding the real file that a call names. What the run sees at a path may be a mask or a private copy.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;

use rustix::fs::{
    self, Access, AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat, Statx, StatxAttributes,
    StatxFlags,
};

use crate::disk::{self, Dir};

/// What is mounted on the file itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mounted {
    Nothing,
    /// It is read-only: a large file until it has been kept, or a held file.
    Guard,
    /// The file itself, which can then be written but neither removed nor renamed.
    Itself,
}

/// A name in a real directory, which the run sees as it is.
pub struct Located<'a> {
    pub path: &'a Path,
    pub dir: Dir,
    pub name: &'a OsStr,
    pub stat: Option<Stat>,
    pub mounted: Mounted,
    /// The directory as the run has it.
    in_view: OwnedFd,
}

fn look(directory: &OwnedFd, name: &OsStr) -> Option<Statx> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
    fs::statx(directory, name, flags, StatxFlags::INO | StatxFlags::MNT_ID).ok()
}

pub fn is_same(seen: &Statx, real: &Stat) -> bool {
    (fs::makedev(seen.stx_dev_major, seen.stx_dev_minor), seen.stx_ino)
        == (real.st_dev, real.st_ino)
}

pub fn open_in_view(view: &OwnedFd, path: &Path) -> Option<OwnedFd> {
    let how = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(view, path, how, Mode::empty(), ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS)
        .ok()
}

/// Root may write anything, but a run that root started has no capabilities.
fn may_write(directory: impl AsFd, name: &OsStr) -> rustix::io::Result<()> {
    static IS_ROOT: LazyLock<bool> = LazyLock::new(|| rustix::process::geteuid().is_root());
    fs::accessat(&directory, name, Access::WRITE_OK, AtFlags::empty())?;
    if !*IS_ROOT {
        return Ok(());
    }
    let stat = fs::statat(&directory, name, AtFlags::empty())?;
    let needed = match (stat.st_uid, stat.st_gid) {
        (0, _) => 0o200,
        (_, 0) => 0o020,
        _ => 0o002,
    };
    if stat.st_mode & needed == 0 { Err(rustix::io::Errno::ACCESS) } else { Ok(()) }
}

/// Whether a handle is of the real file at `path`.
pub fn is_handle_of(handle: &OwnedFd, path: &Path) -> bool {
    look(handle, "".as_ref())
        .zip(disk::stat(path).ok())
        .is_some_and(|(seen, real)| is_same(&seen, &real))
}

pub fn may_write_in_view(view: &OwnedFd, path: &Path) -> rustix::io::Result<()> {
    let directory = path.parent().and_then(|parent| open_in_view(view, parent));
    may_write(directory.ok_or(rustix::io::Errno::NOENT)?, path.file_name().unwrap_or_default())
}

impl<'a> Located<'a> {
    /// A name over which a private copy is mounted.
    pub fn beneath_copy(view: &OwnedFd, path: &'a Path) -> Option<Self> {
        let in_view = open_in_view(view, path.parent()?)?;
        let (dir, name) = Dir::holding(path).ok()?;
        let stat = dir.stat(name).ok();
        Some(Self { path, dir, name, stat, mounted: Mounted::Guard, in_view })
    }

    /// `None` if the call cannot reach the real file.
    pub fn at(view: &OwnedFd, path: &'a Path) -> Option<Self> {
        let in_view = open_in_view(view, path.parent()?)?;
        let (dir, name) = Dir::holding(path).ok()?;
        let stat = dir.stat(name).ok();
        let seen = look(&in_view, name);
        let is_real = match (&seen, &stat) {
            (Some(seen), Some(real)) => is_same(seen, real),
            (None, None) => is_same(&look(&in_view, "".as_ref())?, &fs::fstat(&dir).ok()?),
            _ => false,
        };
        let is_guard = || {
            open_in_view(view, path).is_some_and(|file| pinfold_sandbox::is_guard(&in_view, file))
        };
        let mounted = match seen {
            _ if !is_real => return None,
            Some(seen) if seen.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => {
                if is_guard() { Mounted::Guard } else { Mounted::Itself }
            }
            _ => Mounted::Nothing,
        };
        Some(Self { path, dir, name, stat, mounted, in_view })
    }

    /// A file that is granted by itself, which the run has at another path.
    pub fn granted(path: &'a Path, file: &OwnedFd) -> Option<Self> {
        let (dir, name) = Dir::holding(path).ok()?;
        let stat = dir
            .stat(name)
            .ok()
            .filter(|real| look(file, "".as_ref()).is_some_and(|seen| is_same(&seen, real)))?;
        let in_view = rustix::io::dup(&dir).ok()?;
        Some(Self { path, dir, name, stat: Some(stat), mounted: Mounted::Itself, in_view })
    }

    pub fn kind(&self) -> Option<FileType> {
        self.stat.as_ref().map(disk::kind)
    }

    pub fn is_directory(&self) -> bool {
        self.kind() == Some(FileType::Directory)
    }

    /// Whether the run may add or remove the name.
    pub fn can_change_name(&self) -> bool {
        self.mounted != Mounted::Itself && may_write(&self.in_view, ".".as_ref()).is_ok()
    }

    /// Whether the run may write the file, once any guard is lifted.
    pub fn may_write(&self) -> rustix::io::Result<()> {
        match self.mounted {
            Mounted::Guard => may_write(&self.dir, self.name),
            _ => may_write(&self.in_view, self.name),
        }
    }

    /// A rename or a link works only within one mount.
    pub fn shares_mount_with(&self, other: &Self) -> bool {
        let mount = |place: &Self| look(&place.in_view, "".as_ref()).map(|seen| seen.stx_mnt_id);
        mount(self) == mount(other)
    }
}
