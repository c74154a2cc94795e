//! The directory that a run sees as its home. Earlier runs wrote it, so no link in it is followed.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::Dirs;
use rustix::fs::{FlockOperation, Mode};

use crate::{Location, RunError};

const LARGEST_FILE: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct PrivateHome {
    pub path: PathBuf,
}

impl PrivateHome {
    pub fn open(location: &Location) -> Result<Self, RunError> {
        let path = Self::path_for(location);
        Dirs::create(&path).map_err(RunError::state(&path))?;
        Ok(Self { path })
    }

    pub fn path_for(location: &Location) -> PathBuf {
        location.private().join("home")
    }

    /// A process may have entered the empty directory that a grant now covers. What it wrote there would be lost.
    pub fn close_mount_point(location: &Location, granted: &Path) {
        if let Ok(relative) = granted.strip_prefix(&location.dirs.home)
            && let Ok((directory, name)) = Dir::holding(&Self::path_for(location).join(relative))
        {
            let _ = directory.set_mode(name, 0o555);
        }
    }

    pub fn read(&self, relative: &Path) -> io::Result<Vec<u8>> {
        disk::read(&self.path.join(relative), LARGEST_FILE)
    }

    pub fn write(&self, relative: &Path, bytes: &[u8]) -> Result<(), RunError> {
        self.change(relative, |directory, name| {
            directory.put_file(name, 0o600, |file| file.write_all(bytes))
        })
    }

    pub fn remove(&self, relative: &Path) -> Result<(), RunError> {
        self.change(relative, |directory, name| directory.remove_tree(name))
    }

    /// Changes one entry, after making the directories above it.
    pub fn change(
        &self,
        relative: &Path,
        change: impl FnOnce(&Dir, &std::ffi::OsStr) -> io::Result<()>,
    ) -> Result<(), RunError> {
        let reach = || {
            // Runs that start together write the same files. The lock is outside what a run can reach.
            let lock = std::fs::File::open(self.path.parent().unwrap_or(&self.path))?;
            rustix::fs::flock(&lock, FlockOperation::LockExclusive)?;
            let mut directory = Dir::open(&self.path)?;
            for part in relative.parent().into_iter().flatten() {
                if let Err(error) = directory.child(part) {
                    // What is absent may be made at any moment by another run's init.
                    if error.kind() != io::ErrorKind::NotFound {
                        directory.remove(part)?;
                    }
                    let _ = rustix::fs::mkdirat(&directory, part, Mode::from(0o755));
                }
                directory = directory.child(part)?;
            }

            change(&directory, relative.file_name().unwrap_or_default())
        };
        reach().map_err(RunError::state(self.path.join(relative)))
    }
}
