//! Single files in the home directory that a run may write.
//!
//! Programs save such a file by renaming another over it, which fails on a mount point. So the private home gets a
//! link to the mounted file. Writes go through the link; if it is replaced, the new file is copied out at the end.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use pinfold_sandbox::{Content, Mount, OWN_DIRECTORY};
use rustix::fs::{AtFlags, Mode, OFlags};

use crate::RunError;

pub(crate) struct FileGrants {
    home: PathBuf,
    private_home: PathBuf,
    /// Each real file, and the directory of its link.
    linked: Vec<(PathBuf, OwnedFd)>,
}

impl FileGrants {
    pub(super) fn new(home: &Path, private_home: PathBuf) -> Self {
        Self { home: home.to_owned(), private_home, linked: Vec::new() }
    }

    pub(super) fn add(&mut self, file: &Path) -> Result<Mount, RunError> {
        let relative = file.strip_prefix(&self.home).unwrap_or(file);
        let mounted = Path::new(OWN_DIRECTORY).join("granted").join(relative);
        let directory = self
            .link(relative, &mounted)
            .map_err(RunError::state(self.private_home.join(relative)))?;
        self.linked.push((file.to_owned(), directory));
        Ok(Mount::new(mounted, Content::Host { source: file.to_owned(), writable: true }))
    }

    fn link(&self, relative: &Path, to: &Path) -> io::Result<OwnedFd> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut directory = rustix::fs::open(&self.private_home, flags, Mode::empty())?;
        for part in relative.parent().into_iter().flatten() {
            let _ = rustix::fs::mkdirat(&directory, part, Mode::from(0o755));
            directory = rustix::fs::openat(&directory, part, flags, Mode::empty())?;
        }
        let name = relative.file_name().unwrap_or_default();
        let _ = rustix::fs::unlinkat(&directory, name, AtFlags::empty());
        rustix::fs::symlinkat(to, &directory, name)?;
        Ok(directory)
    }

    /// Once no process is left inside, copies out each file that replaced its link.
    pub fn carry_back(&self) -> io::Result<()> {
        for (file, directory) in &self.linked {
            let name = file.file_name().unwrap_or_default();
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            if let Ok(mut saved) =
                rustix::fs::openat(directory, name, flags, Mode::empty()).map(File::from)
                && saved.metadata()?.is_file()
            {
                io::copy(
                    &mut saved,
                    &mut OpenOptions::new().write(true).truncate(true).open(file)?,
                )?;
            }
            // The next run may not have this grant.
            let _ = rustix::fs::unlinkat(directory, name, AtFlags::empty());
        }
        Ok(())
    }
}
