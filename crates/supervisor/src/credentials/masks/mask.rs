//! One masked file, and the copy in the sandbox's memory that the run sees in its place.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::{self, Dir};
use pinfold_plumbing::handle_path;
use pinfold_sandbox::{Content, Mount};
use pinfold_vault::files::{self, Format};
use rustix::fs::{Mode, OFlags, ResolveFlags, Stat};
use zeroize::Zeroizing;

use super::cover::Cover;

/// Where the copies are inside, each named by its number.
pub(super) const COPIES: &str = "/run/pinfold/masks";

/// Tells one state of a regular file's contents from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Version {
    pub file: (u64, u64),
    modified: (i64, u64),
    size: i64,
}

impl Version {
    pub fn of(directory: &Dir, name: &OsStr) -> Option<Self> {
        Self::of_stat(&directory.stat(name).ok()?)
    }

    pub fn of_stat(stat: &Stat) -> Option<Self> {
        disk::kind(stat).is_file().then_some(Self {
            file: (stat.st_dev, stat.st_ino),
            modified: (stat.st_mtime, stat.st_mtime_nsec),
            size: stat.st_size,
        })
    }
}

pub(super) struct Mask {
    /// The run may rename a directory above the file, so the directory is held, and not its path.
    pub directory: Dir,
    pub name: OsString,
    /// Where the file was when it was found.
    pub first_path: PathBuf,
    pub format: Format,
    /// Of the file as the user last saved it.
    pub cover: Cover,
    /// Of the real file, when it was last read or written.
    pub version: Option<Version>,
    /// The last edit of the run's that has reached the real file since.
    pub carried: Option<Carried>,
    /// Names the copy.
    pub number: usize,
    /// The mode that the copy was given.
    pub mode: u32,
    /// The watch on `directory`.
    pub watch: Option<i32>,
}

pub(super) struct Carried {
    pub edited: Zeroizing<String>,
    pub real: Zeroizing<String>,
}

/// A handle on what the run sees at a path.
pub(super) fn open_in_view(view: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    let how = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let rules = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(view, path, how, Mode::empty(), rules)?)
}

impl Mask {
    pub fn new(
        directory: Dir,
        path: &Path,
        format: Format,
        cover: Cover,
        version: Option<Version>,
    ) -> Self {
        Self {
            directory,
            name: path.file_name().unwrap_or_default().into(),
            first_path: path.into(),
            format,
            cover,
            version,
            carried: None,
            number: 0,
            mode: 0,
            watch: None,
        }
    }

    pub fn path(&self) -> PathBuf {
        let directory = fs::read_link(handle_path(&self.directory));
        directory.map_or_else(|_| self.first_path.clone(), |directory| directory.join(&self.name))
    }

    pub fn is_at(&self, path: &Path) -> bool {
        path.file_name() == Some(&self.name) && self.path() == path
    }

    /// `None` if there is no longer a file.
    pub fn version_now(&self) -> Option<Version> {
        Version::of(&self.directory, &self.name)
    }

    /// What the real file holds, unless the user has saved it since.
    pub fn real(&self) -> Option<&str> {
        match (&self.carried, &self.cover) {
            (Some(Carried { real, .. }), _) | (None, Cover::Masked { real, .. }) => Some(real),
            (None, Cover::Whole(_)) => None,
        }
    }

    pub fn read_real(&self) -> io::Result<Zeroizing<String>> {
        files::text_of(self.directory.file(&self.name)?.0)
    }

    fn copy_path(&self) -> PathBuf {
        Path::new(COPIES).join(self.number.to_string())
    }

    fn set_mode(&mut self, is_editable: bool) {
        let real = self.directory.stat(&self.name).map_or(0o600, |stat| stat.st_mode & 0o777);
        self.mode = match self.cover {
            Cover::Whole(_) => 0,
            Cover::Masked { .. } if is_editable => real,
            Cover::Masked { .. } => (real | 0o400) & 0o555,
        };
    }

    /// The step that makes the copy.
    pub fn make_copy(&mut self, number: usize, is_editable: bool) -> Mount {
        self.number = number;
        self.set_mode(is_editable);
        let bytes = files::bytes_of(self.cover.text()).to_vec();
        Mount::new(self.copy_path(), Content::File { bytes, mode: self.mode })
    }

    /// The step that puts the copy over the file.
    pub fn mount(&self, path: &Path) -> Mount {
        Mount::new(path, Content::Again(self.copy_path()))
    }

    /// Whether the run sees the copy at a path.
    pub fn is_shown(&self, view: &OwnedFd, path: &Path) -> bool {
        let file_at = |path: &Path| {
            let stat = rustix::fs::fstat(open_in_view(view, path).ok()?).ok()?;
            Some((stat.st_dev, stat.st_ino))
        };
        file_at(path).is_some_and(|seen| file_at(&self.copy_path()) == Some(seen))
    }

    /// Opens the copy for reading and writing, whatever its mode, and returns that too.
    fn open_copy(&self, view: &OwnedFd, how: OFlags) -> io::Result<(File, u32)> {
        let handle = open_in_view(view, &self.copy_path())?;
        let mode = rustix::fs::fstat(&handle)?.st_mode & 0o777;
        let open = || rustix::fs::open(handle_path(&handle), how | OFlags::CLOEXEC, Mode::empty());
        let file = open().or_else(|_| {
            rustix::fs::chmod(handle_path(&handle), Mode::RUSR | Mode::WUSR)?;
            let file = open();
            rustix::fs::chmod(handle_path(&handle), Mode::from_raw_mode(mode))?;
            file
        })?;
        Ok((file.into(), mode))
    }

    /// The run's edit, if there is one that has not reached the real file, and the copy's mode.
    pub fn edit(&self, view: &OwnedFd) -> io::Result<(Option<Vec<u8>>, u32)> {
        let (copy, mode) = self.open_copy(view, OFlags::RDONLY)?;
        let bytes = read_most(copy)?;
        let known = self.carried.as_ref().map_or(self.cover.text(), |carried| &carried.edited);
        let is_edited = self.real().is_some() && bytes != *files::bytes_of(known);
        Ok((is_edited.then_some(bytes), mode))
    }

    /// In place, so that a program that watches the file hears of it.
    pub fn write_copy(&self, view: &OwnedFd, bytes: &[u8], mode: u32) -> io::Result<()> {
        let (copy, old_mode) = self.open_copy(view, OFlags::WRONLY)?;
        copy.write_all_at(bytes, 0)?;
        copy.set_len(bytes.len() as u64)?;
        if mode != old_mode {
            rustix::fs::fchmod(&copy, Mode::from_raw_mode(mode))?;
        }
        Ok(())
    }

    /// Has the copy show the cover anew.
    pub fn reset_copy(&mut self, view: &OwnedFd, is_editable: bool) -> io::Result<()> {
        self.carried = None;
        self.set_mode(is_editable);
        self.write_copy(view, &files::bytes_of(self.cover.text()), self.mode)
    }
}

/// Reads as much as any settings file has, and enough to tell a larger one.
pub(super) fn read_most(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(file, files::MAX_BYTES + 1), &mut bytes)?;
    Ok(bytes)
}
