//! Replacing a file in one step.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::{handle_path, token};

const LOOK: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);
const PRIVATE: u32 = 0o600;

/// A file's next content. If it is dropped before it is put in place, nothing is left of it.
pub struct Draft {
    /// Open for writing.
    pub file: File,
    directory: OwnedFd,
    /// The name that it is to get.
    target: OsString,
    /// The name that it has meanwhile.
    name: Option<OsString>,
}

fn name_beside(path: &Path) -> PathBuf {
    let own = path.file_name().unwrap_or_default().as_bytes();
    let name = [b".", own.get(..200).unwrap_or(own), b".pinfold~"].concat();
    path.with_file_name(OsStr::from_bytes(&name))
}

impl Draft {
    /// One that only this user can read. Where the file system allows, it has no name, so a kill leaves nothing of it.
    /// Links on the way to `path` are followed.
    pub fn new(path: &Path) -> io::Result<Self> {
        let (parent, target) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let directory =
            rustix::fs::open(parent, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let how = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        match rustix::fs::openat(&directory, ".", how, Mode::from_raw_mode(PRIVATE)) {
            Err(Errno::OPNOTSUPP) => Self::under_random_name(directory, target, PRIVATE),
            file => Ok(Self { file: file?.into(), directory, target: target.into(), name: None }),
        }
    }

    /// One that is called `name` until it is put in place. No link is followed, and no lock is waited for.
    pub fn named(directory: OwnedFd, target: &OsStr, name: &OsStr, mode: u32) -> io::Result<Self> {
        let how = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&directory, name, how, Mode::from_raw_mode(mode))?.into();
        Ok(Self { file, directory, target: target.into(), name: Some(name.into()) })
    }

    /// Like [`named`](Self::named), for a file that several may replace at once.
    pub fn under_random_name(directory: OwnedFd, target: &OsStr, mode: u32) -> io::Result<Self> {
        let name = format!(".pinfold-{}", token::new::<8>()?);
        Self::named(directory, target, name.as_ref(), mode)
    }

    /// Leaves the old file or the new one, whenever the process or the machine stops.
    pub fn put_in_place(self) -> io::Result<()> {
        self.put_in_place_if(RenameFlags::empty(), || Ok(()))
    }

    /// Like [`put_in_place`](Self::put_in_place), unless `check` fails, which runs just before the rename.
    pub fn put_in_place_if(
        mut self,
        flags: RenameFlags,
        check: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        self.file.sync_all()?;
        let name = match &self.name {
            Some(name) => name.clone(),
            None => self.link()?,
        };
        check()?;
        let directory = &self.directory;
        match rustix::fs::renameat_with(directory, &name, directory, &self.target, flags) {
            // NFS takes no flags.
            Err(Errno::INVAL) => rustix::fs::renameat(directory, &name, directory, &self.target)?,
            renamed => renamed?,
        }
        self.name = None;
        Ok(rustix::fs::fsync(&self.directory)?)
    }

    /// Removes what a process left beside `path` that was killed in the instant of replacing it.
    pub fn clear_away(path: &Path) -> io::Result<()> {
        let beside = name_beside(path);
        let clear = || {
            let left = File::from(rustix::fs::open(&beside, LOOK, Mode::empty())?);
            // A process that is alive holds its draft's lock until the draft has another name.
            left.lock()?;
            let is_still_there = left.metadata()?.ino() == beside.symlink_metadata()?.ino();
            if is_still_there { fs::remove_file(&beside) } else { Ok(()) }
        };
        clear().or_else(
            |error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) },
        )
    }

    /// A link cannot replace a file, so it goes by a name that the next try clears away.
    fn link(&mut self) -> io::Result<OsString> {
        let name = name_beside(self.target.as_ref()).into_os_string();
        let handle = handle_path(&self.file);
        self.file.lock()?;
        while let Err(errno) =
            rustix::fs::linkat(CWD, &handle, &self.directory, &name, AtFlags::SYMLINK_FOLLOW)
        {
            if errno != Errno::EXIST {
                return Err(errno.into());
            }
            Self::clear_away(&Path::new(&handle_path(&self.directory)).join(&self.target))?;
        }
        self.name = Some(name.clone());
        Ok(name)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = rustix::fs::unlinkat(&self.directory, name, AtFlags::empty());
        }
    }
}

/// Replaces a file by way of a [`Draft`]. With no `permissions`, only this user can read it.
pub fn replace_file(path: &Path, bytes: &[u8], permissions: Option<Permissions>) -> io::Result<()> {
    let mut draft = Draft::new(path)?;
    draft.file.write_all(bytes)?;
    permissions.map_or(Ok(()), |permissions| draft.file.set_permissions(permissions))?;
    draft.put_in_place()
}

#[test]
fn a_draft_replaces_the_file_or_leaves_nothing() {
    fn named(path: &Path) -> io::Result<Draft> {
        let directory = File::open(path.parent().unwrap())?;
        Draft::under_random_name(directory.into(), path.file_name().unwrap(), PRIVATE)
    }
    for begin in [Draft::new, named] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("x".repeat(255));
        fs::write(&path, "old").unwrap();
        for (is_put, wanted) in [(false, "old"), (true, "new")] {
            let mut draft = begin(&path).unwrap();
            draft.file.write_all(b"new").unwrap();
            if is_put {
                draft.put_in_place().unwrap()
            } else {
                drop(draft)
            }
            assert_eq!(fs::read_to_string(&path).unwrap(), wanted);
            assert_eq!(directory.path().read_dir().unwrap().count(), 1);
        }
    }
}

#[test]
fn writers_at_the_same_moment_all_succeed_and_clear_a_dead_ones_draft() {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    let path = directory.path().join("file");
    fs::write(name_beside(&path), "left by a killed process").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..500).for_each(|_| replace_file(&path, b"whole", None).unwrap()));
        }
    });
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}
