//! The only way to the files that a run can write: by handle, and through no link.
//!
//! Paths here are absolute and resolved, so a link anywhere in one was put there since, and is an error.
//! A run may also take away the owner's permissions to hide something. They are lent back for as long
//! as a handle needs them.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RawDir, ResolveFlags, Stat};
use rustix::io::Errno;

use crate::handle_path;

const QUIETLY: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW);
const LIST: OFlags = QUIETLY.union(OFlags::DIRECTORY);

/// How the name of a file starts while it is being written.
const DRAFT: &str = ".pinfold-";

/// The name follows from that of the file to be, so a second try clears away what a killed one left.
pub fn draft_of(name: &OsStr) -> OsString {
    format!("{DRAFT}{:.16}", blake3::hash(name.as_bytes()).to_hex()).into()
}

/// Whether [`draft_of`] could have given this name.
pub fn is_draft(name: &OsStr) -> bool {
    let digits = name.as_bytes().strip_prefix(DRAFT.as_bytes());
    digits.is_some_and(|digits| digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit))
}

/// An open directory.
pub struct Dir {
    fd: OwnedFd,
    /// The mode to put back.
    lent: Option<Mode>,
}

impl Drop for Dir {
    fn drop(&mut self) {
        if let Some(mode) = self.lent {
            let _ = fs::fchmod(&self.fd, mode);
        }
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// What kind of file it is.
pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// About how much a copy of a file takes. Its holes take nothing.
pub fn weight(stat: &Stat) -> u64 {
    (stat.st_size as u64).min(stat.st_blocks as u64 * 512 + (256 << 10))
}

/// Whether an error says that nothing of the expected kind is at a path.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// Whether an error says that the disk or the quota is full.
pub fn is_out_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

impl Dir {
    /// Opens the directory at `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        let open = |path: &Path| {
            let fd = fs::openat2(CWD, path, LIST, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
            Self { fd, lent: None }.searchable()
        };
        // The longest start of the path that opens at once, and then a name at a time.
        for start in path.ancestors() {
            match open(start) {
                Err(Errno::ACCESS | Errno::NAMETOOLONG) => {}
                opened => {
                    let mut rest = path.iter().skip(start.iter().count());
                    return rest.try_fold(opened?, |dir, name| dir.child(name));
                }
            }
        }
        Err(Errno::ACCESS.into())
    }

    /// The directory that holds `path`, and the name in it.
    pub fn holding(path: &Path) -> io::Result<(Self, &OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok((Self::open(parent)?, name))
    }

    /// Opens a directory in this one.
    pub fn child(&self, name: &OsStr) -> io::Result<Self> {
        match fs::openat(self, name, LIST, Mode::empty()) {
            Err(Errno::ACCESS) => {
                let (fd, mode) = self.open_locked(name, LIST, Mode::RUSR | Mode::XUSR)?;
                Ok(Self { fd, lent: Some(mode) })
            }
            fd => Ok(Self { fd: fd?, lent: None }.searchable()?),
        }
    }

    fn searchable(mut self) -> Result<Self, Errno> {
        self.lend(Mode::XUSR).map(|()| self)
    }

    /// Makes entries changeable, if the directory is this user's.
    pub fn writable(mut self) -> io::Result<Self> {
        self.lend(Mode::WUSR)?;
        Ok(self)
    }

    fn lend(&mut self, needed: Mode) -> Result<(), Errno> {
        let stat = fs::fstat(&self.fd)?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        if !mode.contains(needed) && stat.st_uid != 0 && fs::fchmod(&self.fd, mode | needed).is_ok()
        {
            self.lent.get_or_insert(mode);
        }
        Ok(())
    }

    /// Opens what its owner has no permission on, and returns the mode that it had.
    fn open_locked(&self, name: &OsStr, how: OFlags, lend: Mode) -> io::Result<(OwnedFd, Mode)> {
        let (handle, stat) = self.handle(name)?;
        let mode = Mode::from_raw_mode(stat.st_mode);
        fs::chmod(handle_path(&handle), mode | lend).map_err(|_| Errno::ACCESS)?;
        let opened = fs::open(handle_path(&handle), how - OFlags::NOFOLLOW, Mode::empty());
        let opened = opened.inspect_err(|_| _ = fs::chmod(handle_path(&handle), mode));
        Ok((opened?, mode))
    }

    /// A handle on anything but a link, which gives no access.
    pub fn handle(&self, name: &OsStr) -> io::Result<(OwnedFd, Stat)> {
        let handle = fs::openat(self, name, QUIETLY | OFlags::PATH, Mode::empty())?;
        let stat = fs::fstat(&handle)?;
        if kind(&stat) == FileType::Symlink { Err(Errno::LOOP.into()) } else { Ok((handle, stat)) }
    }

    /// Of the entry itself, even if it is a link.
    pub fn stat(&self, name: &OsStr) -> io::Result<Stat> {
        Ok(fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Sorted by their bytes. Reads on from where an earlier call stopped, so call it once.
    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names: Vec<_> = self.entries()?.into_iter().map(|(name, _)| name).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Like [`names`](Self::names), in no order, and with each one's kind if the file system tells.
    pub fn entries(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut buffer = Box::<[u8]>::new_uninit_slice(32 << 10);
        let buffer: &mut [MaybeUninit<u8>] = &mut buffer;
        let mut entries = RawDir::new(self, buffer);
        let mut names = Vec::new();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            match entry.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push((OsStr::from_bytes(name).to_owned(), entry.file_type())),
            }
        }
        Ok(names)
    }

    /// Opens a regular file for reading. Anything else counts as absent, and a FIFO does not block.
    pub fn file(&self, name: &OsStr) -> io::Result<(File, Stat)> {
        let how = QUIETLY | OFlags::NONBLOCK | OFlags::NOCTTY;
        let fd = match fs::openat(self, name, how, Mode::empty()) {
            Err(Errno::ACCESS) => {
                let (fd, mode) = self.open_locked(name, how, Mode::RUSR)?;
                fs::fchmod(&fd, mode)?;
                fd
            }
            Err(Errno::NXIO) => return Err(Errno::NOENT.into()),
            fd => fd?,
        };
        let stat = fs::fstat(&fd)?;
        let is_regular = kind(&stat) == FileType::RegularFile;
        if is_regular { Ok((fd.into(), stat)) } else { Err(Errno::NOENT.into()) }
    }

    /// The whole of a regular file. One of more than `limit` bytes is an error.
    pub fn read(&self, name: &OsStr, limit: u64) -> io::Result<Vec<u8>> {
        let (file, stat) = self.file(name)?;
        if stat.st_size as u64 > limit {
            return Err(Errno::FBIG.into());
        }
        let mut bytes = Vec::with_capacity(stat.st_size as usize + 1);
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// What a link says.
    pub fn link_target(&self, name: &OsStr) -> io::Result<OsString> {
        Ok(OsString::from_vec(fs::readlinkat(self, name, Vec::new())?.into_bytes()))
    }

    /// Changes the mode of anything but a link.
    pub fn set_mode(&self, name: &OsStr, mode: u32) -> io::Result<()> {
        Ok(fs::chmod(handle_path(&self.handle(name)?.0), Mode::from_raw_mode(mode))?)
    }

    /// Puts a new file at `name` in one step, and so never writes through a link of either kind.
    /// Unlike a [`Draft`](crate::Draft), it does not wait for the disk.
    pub fn put_file(
        &self,
        name: &OsStr,
        mode: u32,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        self.put(name, |draft| {
            let how = QUIETLY | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            let mut file = File::from(fs::openat(self, draft, how, Mode::RUSR | Mode::WUSR)?);
            fill(&mut file)?;
            Ok(fs::fchmod(&file, Mode::from_raw_mode(mode))?)
        })
    }

    /// Puts a new link at `name` in one step.
    pub fn put_link(&self, name: &OsStr, target: &OsStr) -> io::Result<()> {
        self.put(name, |draft| Ok(fs::symlinkat(target, self, draft)?))
    }

    /// Has `make` create a draft, and renames that to `name`.
    pub fn put(&self, name: &OsStr, make: impl FnOnce(&OsStr) -> io::Result<()>) -> io::Result<()> {
        let draft = draft_of(name);
        let discard = || drop(self.remove(&draft));
        discard();
        let made = make(&draft);
        made.and_then(|()| Ok(fs::renameat(self, &draft, self, name)?)).inspect_err(|_| discard())
    }

    /// Removes anything but a directory that has entries. What is absent already is no error.
    pub fn remove(&self, name: &OsStr) -> io::Result<()> {
        match fs::unlinkat(self, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => Ok(fs::unlinkat(self, name, AtFlags::REMOVEDIR)?),
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// Removes a tree of any depth with a few handles, by moving each directory up to the top first.
    pub fn remove_tree(&self, name: &OsStr) -> io::Result<()> {
        let is_full = |error: &io::Error| error.kind() == io::ErrorKind::DirectoryNotEmpty;
        match self.remove(name) {
            Err(error) if is_full(&error) => {}
            removed => return removed,
        }
        let top = self.child(name)?.writable()?;
        let mut waiting = top.names()?;
        while let Some(next) = waiting.pop() {
            match top.remove(&next) {
                Err(error) if is_full(&error) => {}
                removed => {
                    removed?;
                    continue;
                }
            }
            let dir = top.child(&next)?.writable()?;
            for entry in dir.names()? {
                match dir.remove(&entry) {
                    Err(error) if is_full(&error) => {
                        let moved = format!("{DRAFT}{}", dir.stat(&entry)?.st_ino);
                        dir.set_mode(&entry, 0o700)?;
                        fs::renameat(&dir, &entry, &top, &moved)?;
                        waiting.push(moved.into());
                    }
                    removed => removed?,
                }
            }
            top.remove(&next)?;
        }
        self.remove(name)
    }
}

/// [`Dir::read`], by a path.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (dir, name) = Dir::holding(path)?;
    dir.read(name, limit)
}

/// Opens a regular file only if its permissions allow that as they are. Lending them would race with a live run.
pub fn open_as_it_is(path: &Path) -> io::Result<(File, Stat)> {
    let how = QUIETLY | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = fs::openat2(CWD, path, how, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let stat = fs::fstat(&file)?;
    if kind(&stat).is_file() { Ok((file.into(), stat)) } else { Err(Errno::NOENT.into()) }
}

/// [`Dir::remove`], by a path.
pub fn remove(path: &Path) -> io::Result<()> {
    let (dir, name) = Dir::holding(path)?;
    dir.writable()?.remove(name)
}

/// [`Dir::stat`], by a path.
pub fn stat(path: &Path) -> io::Result<Stat> {
    let (dir, name) = Dir::holding(path)?;
    dir.stat(name)
}

/// A handle that keeps an inode's number from being used again, so that [`is_pinned`] cannot be fooled.
pub fn pin(path: &Path) -> Option<OwnedFd> {
    let how = QUIETLY | OFlags::PATH;
    fs::openat2(CWD, path, how, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()
}

/// Whether `path` still leads to what was pinned.
pub fn is_pinned(pinned: Option<&OwnedFd>, path: &Path) -> bool {
    let identity = |fd: &OwnedFd| fs::fstat(fd).ok().map(|stat| (stat.st_dev, stat.st_ino));
    pinned.and_then(identity).is_some_and(|was| pin(path).as_ref().and_then(identity) == Some(was))
}

/// Makes a directory, and any that is missing above it.
pub fn make_directories(path: &Path) -> io::Result<()> {
    let start = path.ancestors().find_map(|start| Some((start, Dir::open(start).ok()?)));
    let (start, dir) = start.ok_or(Errno::NOENT)?;
    let make = |dir: Dir, name| {
        fs::mkdirat(&dir, name, Mode::from_raw_mode(0o777))?;
        dir.child(name)
    };
    path.iter().skip(start.iter().count()).try_fold(dir, make).map(drop)
}

/// [`Dir::names`], by a path.
pub fn names(path: &Path) -> io::Result<Vec<OsString>> {
    Dir::open(path)?.names()
}
