//! Replacing a file in one step.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use tempfile::TempPath;

const LOOK: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// A file's next content, which only this user can read. It has no name, so a killed process leaves nothing of it.
///
/// Links on the way to the file are followed, so it is not for a place that a run can write.
pub struct Draft {
    pub file: File,
    path: PathBuf,
    /// On a file system where every file has a name.
    name: Option<TempPath>,
}

fn directory_of(path: &Path) -> io::Result<&Path> {
    Ok(path.parent().ok_or(io::ErrorKind::IsADirectory)?)
}

fn name_beside(path: &Path) -> PathBuf {
    let own = path.file_name().unwrap_or_default().as_bytes();
    let name = [b".", own.get(..200).unwrap_or(own), b".pinfold~"].concat();
    path.with_file_name(OsStr::from_bytes(&name))
}

impl Draft {
    pub fn new(path: &Path) -> io::Result<Self> {
        let how = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        match rustix::fs::open(directory_of(path)?, how, Mode::RUSR | Mode::WUSR) {
            Err(Errno::OPNOTSUPP) => Self::named(path),
            file => Ok(Self { file: file?.into(), path: path.into(), name: None }),
        }
    }

    fn named(path: &Path) -> io::Result<Self> {
        let (file, name) = tempfile::NamedTempFile::new_in(directory_of(path)?)?.into_parts();
        Ok(Self { file, path: path.into(), name: Some(name) })
    }

    /// Leaves the old file or the new one, whenever the process or the machine stops.
    pub fn put_in_place(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        match self.name.take() {
            Some(name) => name.persist(&self.path)?,
            None => self.link()?,
        }
        File::open(directory_of(&self.path)?)?.sync_all()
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
    fn link(&self) -> io::Result<()> {
        let beside = name_beside(&self.path);
        let handle = crate::handle_path(&self.file);
        self.file.lock()?;
        while let Err(errno) =
            rustix::fs::linkat(CWD, &handle, CWD, &beside, AtFlags::SYMLINK_FOLLOW)
        {
            if errno != Errno::EXIST {
                return Err(errno.into());
            }
            Self::clear_away(&self.path)?;
        }
        fs::rename(&beside, &self.path).inspect_err(|_| _ = fs::remove_file(&beside))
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
    for begin in [Draft::new, Draft::named] {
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
