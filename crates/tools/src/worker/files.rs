//! Reaching the very file that was judged, and saying why when that fails.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use pinfold_policy::places;
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

use super::Failure;

pub fn resolve(path: &str, follow_last: bool) -> Result<String, Failure> {
    let here = std::env::current_dir().map_err(Failure::system("find the current directory"))?;
    let home = std::env::var_os("HOME").map(PathBuf::from).unwrap_or_default();
    let path = Path::new(path);
    let resolved = match path.parent().zip(path.file_name()) {
        Some((parent, name)) if !follow_last && path != "~" => {
            places::resolve(parent, &here, &home).join(name)
        }
        _ => places::resolve(path, &here, &home),
    };
    Ok(resolved.to_string_lossy().into_owned())
}

/// A resolved path has no link in it, so one that is met here dangles or was put there since.
pub fn open(directory: impl AsFd, path: impl AsRef<Path>, how: OFlags) -> io::Result<OwnedFd> {
    let how = how | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    Ok(rustix::fs::openat2(
        directory,
        path.as_ref(),
        how,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?)
}

pub fn open_regular(directory: impl AsFd, path: impl AsRef<Path>) -> io::Result<(File, Stat)> {
    let file = open(directory, path, OFlags::RDONLY)?;
    let stat = rustix::fs::fstat(&file)?;
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Ok((file.into(), stat)),
        FileType::Directory => Err(Errno::ISDIR.into()),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// The directory that holds a path, and the name in it.
pub fn holder(path: &Path, create: bool) -> io::Result<(OwnedFd, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
    match open(CWD, parent, OFlags::DIRECTORY) {
        Err(error) if create && error.kind() == io::ErrorKind::NotFound => {
            let (above, missing) = holder(parent, true)?;
            match rustix::fs::mkdirat(&above, missing, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => rustix::fs::fsync(&above)?,
                Err(errno) => return Err(errno.into()),
            }
            Ok((open(&above, missing, OFlags::DIRECTORY)?, name))
        }
        opened => Ok((opened?, name)),
    }
}

/// A path as the model would write it: from the current directory, if it lies there.
pub fn short(path: &Path) -> &Path {
    let inner = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    inner.map_or(path, |inner| if inner == "" { Path::new(".") } else { inner })
}

/// Turns an error into its cause and the way on.
pub fn cannot(verb: &'static str, path: &str) -> impl Fn(io::Error) -> Failure {
    move |error| {
        let why = match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => "there is no such file or directory in the sandbox",
            Some(Errno::LOOP) => "a symbolic link on that path leads nowhere in the sandbox",
            Some(Errno::ISDIR) => "it is a directory",
            Some(Errno::NOTDIR) => "a file stands where that path needs a directory",
            Some(Errno::NOTEMPTY) => "the directory is not empty; set `recursive` to delete it all",
            Some(Errno::ROFS) => {
                "it is read-only in the sandbox; the user can grant it with --write"
            }
            Some(Errno::BUSY) => "the sandbox holds it in place, so it cannot be removed",
            _ => &error.to_string(),
        };
        let path = short(Path::new(path)).to_string_lossy().into_owned();
        Failure::File { verb, path, why: why.into() }
    }
}
