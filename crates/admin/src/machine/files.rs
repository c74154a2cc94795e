//! Reading and replacing small text files. Some lie in users' homes, so no link is ever followed.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::Draft;
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::Error;

const LARGEST: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub text: String,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

impl Access {
    pub const fn root(mode: u32) -> Self {
        Self { mode, uid: 0, gid: 0 }
    }

    fn give(self, file: impl AsFd) -> io::Result<()> {
        rustix::fs::fchown(&file, Some(Uid::from_raw(self.uid)), Some(Gid::from_raw(self.gid)))?;
        Ok(rustix::fs::fchmod(&file, Mode::from_raw_mode(self.mode))?)
    }
}

/// Follows the links in a path that only root can change, such as /etc/default/locale.
pub fn resolved(path: impl AsRef<Path>) -> PathBuf {
    let root = Path::new("/");
    pinfold_policy::places::resolve(path.as_ref(), root, root)
}

fn open(directory: impl AsFd, path: impl AsRef<Path>, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
    let opened = rustix::fs::openat2(
        directory,
        path.as_ref(),
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    );
    opened.map_err(|errno| match errno {
        Errno::LOOP => {
            io::Error::other("a symbolic link is in the way; replace it with the real thing")
        }
        errno => errno.into(),
    })
}

/// Works on a path's last part, from a handle of its directory.
fn beside<T>(path: &Path, work: impl FnOnce(OwnedFd, &OsStr) -> io::Result<T>) -> io::Result<T> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    work(open(CWD, parent, OFlags::DIRECTORY)?, name)
}

fn unless_absent<T>(path: &Path, result: io::Result<T>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(Error::at(path)),
    }
}

pub fn read(path: &Path) -> Result<Option<File>, Error> {
    let read = |file: fs::File| {
        let about = file.metadata()?;
        if !about.is_file() || about.nlink() > 1 || about.len() > LARGEST {
            return Err(io::Error::other("it must be a regular file of up to 1 MB, with one name"));
        }
        let mut text = String::new();
        file.take(LARGEST).read_to_string(&mut text)?;
        let access = Access { mode: about.mode() & 0o777, uid: about.uid(), gid: about.gid() };
        Ok(File { text, access })
    };
    unless_absent(path, open(CWD, path, OFlags::RDONLY).map(fs::File::from).and_then(read))
}

/// Every `.d` directory's reader skips a name like this one.
fn draft_of(name: &OsStr) -> String {
    format!(".{}.pinfold~", name.display())
}

/// Replaces a file in one step, durably.
pub fn write(path: &Path, content: &[u8], access: Access) -> Result<(), Error> {
    let replace = |directory: OwnedFd, name: &OsStr| {
        let temporary = draft_of(name);
        let _ = rustix::fs::unlinkat(&directory, &temporary, AtFlags::empty());
        let mut draft = Draft::named(directory, name, temporary.as_ref(), 0)?;
        draft.file.write_all(content)?;
        access.give(&draft.file)?;
        draft.put_in_place()
    };
    beside(path, replace).map_err(Error::at(path))
}

/// Removes what a [`write`] left that was killed.
pub fn remove_draft(path: &Path) -> Result<(), Error> {
    remove(&path.with_file_name(draft_of(path.file_name().unwrap_or_default())))
}

pub fn remove(path: &Path) -> Result<(), Error> {
    let remove =
        |directory, name: &OsStr| Ok(rustix::fs::unlinkat(directory, name, AtFlags::empty())?);
    unless_absent(path, beside(path, remove)).map(drop)
}

pub fn make_directory(path: &Path, access: Access) -> Result<(), Error> {
    let make =
        |parent: OwnedFd, name: &OsStr| match rustix::fs::mkdirat(&parent, name, Mode::empty()) {
            Err(Errno::EXIST) => Ok(()),
            made => {
                made?;
                let directory = open(&parent, name, OFlags::DIRECTORY)?;
                // The parent's owner could have swapped in another directory since.
                if rustix::fs::fstat(&directory)?.st_mode & 0o777 != 0 {
                    return Err(io::Error::other("it was replaced while being made"));
                }
                access.give(directory)
            }
        };
    beside(path, make).map_err(Error::at(path))
}

/// A directory that has come to hold something stays.
pub fn remove_empty_directory(path: &Path) -> Result<(), Error> {
    let remove = |parent, name: &OsStr| match rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)
    {
        Err(Errno::NOTEMPTY) => Ok(()),
        removed => Ok(removed?),
    };
    unless_absent(path, beside(path, remove)).map(drop)
}

/// Removes what `useradd` put in a home directory, and nothing that its user made or changed.
pub fn remove_skeleton(home: &Path) -> Result<(), Error> {
    let text = |path: &Path| read(path).ok().flatten().map(|file| file.text);
    for entry in fs::read_dir("/etc/skel").into_iter().flatten().flatten() {
        let copy = home.join(entry.file_name());
        if text(&copy).is_some_and(|copied| Some(copied) == text(&entry.path())) {
            remove(&copy)?;
        }
    }
    remove_empty_directory(home)?;
    // The next user to be made gets the same id, and must not inherit what is left.
    let lock = open(CWD, home, OFlags::DIRECTORY).and_then(|left| Access::root(0o700).give(left));
    unless_absent(home, lock).map(drop)
}

/// Whether nobody but root can change what a path names. Its end need not exist.
pub fn only_root_controls(path: &Path) -> bool {
    let real = resolved(path);
    path.ancestors().chain(real.ancestors()).all(|part| match part.symlink_metadata() {
        Ok(about) => about.uid() == 0 && (about.is_symlink() || about.mode() & 0o022 == 0),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    })
}
