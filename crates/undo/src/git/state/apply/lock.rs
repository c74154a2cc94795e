//! Git's locks: a file is locked by making `NAME.lock`, and replaced by renaming that.
//!
//! A lock of Pinfold's is a second name for a marker at the top of the git directory. So one that a killed undo
//! left can be told from the lock of a git that is at work.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinfold_policy::text;
use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::directory::{GitDirectory, MAX_EMPTY_DEPTH, remove_empty_directories};
use crate::disk::{self, Dir};
use crate::git::state::{Disk, loose, names, packed, reflog, reftable, staged};

const MARKER: &str = ".pinfold-lock-";
/// As long as git waits for `packed-refs`.
const TIMEOUT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(10);

/// Released when it is dropped.
pub struct Lock<'d> {
    directory: &'d GitDirectory,
    /// Holds the file and its lock.
    dir: Dir,
    name: OsString,
    lock_name: OsString,
    marker: OsString,
    pub file: File,
    is_held: bool,
}

/// Tries until `attempt` says yes, for a short while. Says whether it did.
pub fn patiently(mut attempt: impl FnMut() -> io::Result<bool>) -> io::Result<bool> {
    let start = Instant::now();
    while !attempt()? {
        if start.elapsed() > TIMEOUT {
            return Ok(false);
        }
        std::thread::sleep(PAUSE);
    }
    Ok(true)
}

fn create(dir: &Dir, name: &OsString) -> Result<File, Errno> {
    let how = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    fs::openat(dir, name, how, Mode::RUSR | Mode::WUSR).map(File::from)
}

impl<'d> Lock<'d> {
    pub fn take(directory: &'d GitDirectory, within: impl AsRef<Path>) -> io::Result<Self> {
        let within = within.as_ref();
        let (dir, name) = directory.holding(within)?;
        let mut lock_name = name.to_owned();
        lock_name.push(".lock");
        let digest = hex::encode(Sha256::digest(within.as_os_str().as_bytes()));
        let marker = OsString::from(format!("{MARKER}{digest:.16}"));
        let file = create(&directory.top, &marker)?;
        let mut lock =
            Self { directory, dir, name: name.to_owned(), lock_name, marker, file, is_held: false };
        lock.is_held = patiently(|| lock.try_to_take())?;
        if !lock.is_held {
            let path = text::visible_path(directory.path.join(within));
            let why = format!(
                "{path}.lock exists; let git finish, or remove it if no git is running, and undo again"
            );
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, why));
        }
        Ok(lock)
    }

    fn try_to_take(&mut self) -> io::Result<bool> {
        let taken = match fs::linkat(
            &self.directory.top,
            &self.marker,
            &self.dir,
            &self.lock_name,
            AtFlags::empty(),
        ) {
            // Without hard links, a lock is like git's own.
            Err(Errno::PERM | Errno::OPNOTSUPP | Errno::XDEV) => {
                create(&self.dir, &self.lock_name).map(|file| self.file = file)
            }
            linked => linked,
        };
        match taken {
            Err(Errno::EXIST) => Ok(false),
            taken => Ok(taken.map(|()| true)?),
        }
    }

    /// Writes the content that [`Self::commit`] puts in place.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mode = self.directory.inherit(&self.file, &self.dir, &self.name);
        // Not every file system has modes.
        let _ = fs::fchmod(&self.file, Mode::from_raw_mode(mode));
        self.file.write_all(bytes)
    }

    pub fn commit(mut self) -> io::Result<()> {
        // Or a power cut could leave an empty file under the name.
        self.file.sync_data()?;
        remove_empty_directories(&self.dir, &self.name, MAX_EMPTY_DEPTH);
        fs::renameat(&self.dir, &self.lock_name, &self.dir, &self.name)?;
        self.is_held = false;
        Ok(())
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        // The marker must outlast the lock.
        if !self.is_held || self.dir.remove(&self.lock_name).is_ok() {
            let _ = self.directory.top.remove(&self.marker);
        }
    }
}

/// Removes the markers in a git directory, and the locks that are other names for them.
pub fn clear_leftovers(directory: &GitDirectory) -> io::Result<()> {
    let mut markers = disk::names(&directory.path)?;
    markers.retain(|name| name.as_bytes().starts_with(MARKER.as_bytes()));
    if markers.is_empty() {
        return Ok(());
    }
    let stats = markers.iter().filter_map(|marker| directory.top.stat(marker).ok());
    let ours: HashSet<_> = stats.map(|stat| (stat.st_dev, stat.st_ino)).collect();

    let fixed = ["HEAD", staged::FILE, packed::FILE, reflog::STASH_LOG, reftable::LIST];
    let fixed = fixed.map(|name| PathBuf::from(format!("{name}.lock")));
    let of_refs =
        loose::list(&directory.path, &Disk).into_iter().filter(|name| name.ends_with(b".lock"));
    for lock in of_refs.map(|name| names::as_path(&name).to_owned()).chain(fixed) {
        if disk::stat(&directory.path.join(&lock))
            .is_ok_and(|stat| ours.contains(&(stat.st_dev, stat.st_ino)))
        {
            directory.remove(&lock)?;
        }
    }
    markers.iter().try_for_each(|marker| directory.top.remove_tree(marker))
}
