//! A git directory that is being written. What is made in it is its owner's, whoever does the undo.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FlockOperation, Gid, Mode, Stat, Uid};
use rustix::io::Errno;

use super::lock;
use crate::disk::{self, Dir};

/// How deep a tree of empty directories is cleared away.
pub const MAX_EMPTY_DEPTH: usize = 32;

pub struct GitDirectory {
    pub path: PathBuf,
    pub top: Dir,
    stat: Stat,
}

impl GitDirectory {
    /// Only one undo at a time has it open, so any lock of Pinfold's that is in it is left over.
    pub fn open(path: &Path) -> io::Result<Self> {
        let top = Dir::open(path)?.writable()?;
        let stat = fs::fstat(&top)?;
        // Some network file systems cannot lock a directory. Git's own locks still hold there.
        let is_ours = || {
            Ok(fs::flock(&top, FlockOperation::NonBlockingLockExclusive) != Err(Errno::WOULDBLOCK))
        };
        if !lock::patiently(is_ours)? {
            let why = "another undo is changing this repository; undo again when it has ended";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, why));
        }
        let directory = Self { path: path.to_owned(), top, stat };
        lock::clear_leftovers(&directory)?;
        Ok(directory)
    }

    /// The directory that holds `within`, made if it is missing, and the name in it.
    pub fn holding<'w>(&self, within: &'w Path) -> io::Result<(Dir, &'w OsStr)> {
        let (parent, name) = within.parent().zip(within.file_name()).ok_or(Errno::INVAL)?;
        let mut dir = self.top.child(".".as_ref())?;
        for part in parent {
            dir = match dir.child(part) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.make_directory(&dir.writable()?, part)?
                }
                child => child?,
            };
        }
        Ok((dir.writable()?, name))
    }

    fn make_directory(&self, parent: &Dir, name: &OsStr) -> io::Result<Dir> {
        let mode = Mode::from_raw_mode(self.stat.st_mode) | Mode::RWXU;
        match fs::mkdirat(parent, name, mode) {
            Err(Errno::EXIST) => return parent.child(name),
            made => made?,
        }
        let made = parent.child(name)?;
        give_to(&made, &self.stat);
        // Not every file system has modes.
        let _ = fs::fchmod(&made, mode);
        Ok(made)
    }

    /// Gives a new file the owner of the one that it will replace, and returns that one's mode.
    /// With none, both follow from the git directory's.
    pub fn inherit(&self, file: impl AsFd, dir: &Dir, name: &OsStr) -> u32 {
        let (owner, mode) = self.owner_and_mode(dir, name);
        give_to(file, &owner);
        mode
    }

    fn owner_and_mode(&self, dir: &Dir, name: &OsStr) -> (Stat, u32) {
        match dir.stat(name) {
            Ok(old) if disk::kind(&old).is_file() => (old, old.st_mode & 0o777 | 0o400),
            _ => (self.stat, self.stat.st_mode & 0o666 | 0o600),
        }
    }

    /// Replaces a file in one step. The caller holds the lock that covers it.
    pub fn put(&self, within: &Path, bytes: &[u8]) -> io::Result<()> {
        let (dir, name) = self.holding(within)?;
        remove_empty_directories(&dir, name, MAX_EMPTY_DEPTH);
        let (owner, mode) = self.owner_and_mode(&dir, name);
        dir.put_file(name, mode, |file| {
            give_to(&file, &owner);
            file.write_all(bytes)
        })
    }

    /// Removes a file. What is absent, or is a directory, is no error.
    pub fn remove(&self, within: &Path) -> io::Result<()> {
        let path = self.path.join(within);
        let removed = Dir::holding(&path)
            .and_then(|(dir, name)| Ok(fs::unlinkat(dir.writable()?, name, AtFlags::empty())?));
        match removed {
            Err(error)
                if disk::is_absent(&error) || error.kind() == io::ErrorKind::IsADirectory =>
            {
                Ok(())
            }
            removed => removed,
        }
    }

    /// Removes the empty directories above `within`, but not the first `kept` of its path.
    pub fn prune_above(&self, within: &Path, kept: usize) {
        for above in within.ancestors().skip(1).take_while(|above| above.iter().count() > kept) {
            if let Ok((dir, name)) = Dir::holding(&self.path.join(above)) {
                let _ = fs::unlinkat(dir, name, AtFlags::REMOVEDIR);
            }
        }
    }
}

/// Only root can give a file away, and for anybody else there is no need.
fn give_to(file: impl AsFd, owner: &Stat) {
    let _ = fs::fchown(file, Some(Uid::from_raw(owner.st_uid)), Some(Gid::from_raw(owner.st_gid)));
}

/// Git leaves the directories of deleted refs behind, where a file of their name may have to go.
pub fn remove_empty_directories(dir: &Dir, name: &OsStr, depth: usize) {
    if let Some(depth) = depth.checked_sub(1)
        && let Ok(inner) = dir.child(name)
    {
        for entry in inner.names().unwrap_or_default() {
            remove_empty_directories(&inner, &entry, depth);
        }
        let _ = fs::unlinkat(dir, name, AtFlags::REMOVEDIR);
    }
}
