//! Standard streams that are files of the host. The command gets no more of them than they were opened for.
//!
//! A descriptor carries its mount with it, and the host's is writable. No Landlock guards a file's mode, times or
//! attributes, and before version 3 none guards its length. So such a stream is opened again on a read-only mount.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use pinfold_plumbing::{debug, handle_path};
use rustix::fs::{Access, CWD, FileType, OFlags, SeekFrom, Stat};
use rustix::io::Errno;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout, stderr, stdin, stdout};

use super::targets::open_handle;
use super::view::{DEVICES, OWN_DIRECTORY, View};
use crate::error::During;
use crate::kernel::landlock::{READ_ONE_FILE, Ruleset, WRITE_ONE_FILE};
use crate::{SandboxError, Stage};

pub(super) type Replace = fn(&OwnedFd) -> rustix::io::Result<()>;

/// Each standard stream, with its name and the way to replace it.
pub(super) const STREAMS: [(BorrowedFd<'static>, &str, Replace); 3] = [
    (stdin(), "stdin", |new| dup2_stdin(new)),
    (stdout(), "stdout", |new| dup2_stdout(new)),
    (stderr(), "stderr", |new| dup2_stderr(new)),
];

/// When it is dropped, the caller's descriptor moves to where the command left off, as if they had been one.
pub(super) struct SharedOffset {
    callers: OwnedFd,
    commands: OwnedFd,
    start: u64,
}

impl Drop for SharedOffset {
    fn drop(&mut self) {
        // If the command read nothing, the caller may have read on meanwhile.
        if let Some(end) = rustix::fs::tell(&self.commands).ok().filter(|end| *end != self.start) {
            let _ = rustix::fs::seek(&self.callers, SeekFrom::Start(end));
        }
    }
}

/// Replaces this process's streams. The host's tree must still be in reach.
pub(super) fn make_read_only(view: &View) -> Result<Vec<SharedOffset>, SandboxError> {
    let mut offsets = Vec::new();
    for (stream, name, replace) in STREAMS {
        let mut protect = || -> io::Result<()> {
            let Some(again) = open_again(stream, name, view)? else { return Ok(()) };
            if let Ok(start) = rustix::fs::tell(stream) {
                rustix::fs::seek(&again, SeekFrom::Start(start))?;
                let callers = stream.try_clone_to_owned()?;
                offsets.push(SharedOffset { callers, commands: again.try_clone()?, start });
            }
            debug!("{name} is opened again on a read-only mount");
            Ok(replace(&again)?)
        };
        protect().during(Stage::Streams, format_args!("keep the file on {name} from changes"))?;
    }
    Ok(offsets)
}

/// `None` for a stream that is the command's to change, or that nobody inside could change.
fn open_again(stream: BorrowedFd<'_>, name: &str, view: &View) -> io::Result<Option<OwnedFd>> {
    let file = rustix::fs::fstat(stream)?;
    let is_own = || file.st_uid == rustix::process::geteuid().as_raw();
    let flags = || rustix::fs::fcntl_getfl(stream);
    let inside = match FileType::from_raw_mode(file.st_mode) {
        // Root owns `/dev/null`. A terminal is replaced by the pty.
        FileType::CharacterDevice if is_own() => {
            let host = std::fs::read_link(handle_path(&stream))?;
            let Some(device) = DEVICES.iter().find(|device| host == Path::new(device)) else {
                return Ok(None);
            };
            if rustix::termios::isatty(stream) {
                return Ok(None);
            }
            PathBuf::from(device)
        }
        // With no name left, as for a here-document, it is no file of the host's.
        FileType::RegularFile | FileType::BlockDevice
            if file.st_nlink > 0 && flags()? & OFlags::ACCMODE == OFlags::RDONLY =>
        {
            let host = match find(stream, &file) {
                Ok(host) => host,
                Err(error) if is_own() || is_writable(stream) => return Err(error),
                Err(_) => return Ok(None),
            };
            if !is_own() && rustix::fs::access(handle_path(&host), Access::READ_OK).is_err() {
                return if is_writable(stream) { Err(Errno::ACCESS.into()) } else { Ok(None) };
            }
            let inside = Path::new(OWN_DIRECTORY).join(name);
            view.show_read_only(&host, &inside)?;
            inside
        }
        _ => return Ok(None),
    };
    let kept = flags()? & (OFlags::ACCMODE | OFlags::NONBLOCK | OFlags::DIRECT);
    Ok(Some(view.open(&inside, kept | OFlags::CLOEXEC)?))
}

/// The same file in this mount namespace, since only a mount of that can be cloned.
fn find(stream: BorrowedFd<'_>, file: &Stat) -> io::Result<OwnedFd> {
    let found = open_handle(CWD, std::fs::read_link(handle_path(&stream))?)?;
    let other = rustix::fs::fstat(&found)?;
    let is_same = (other.st_dev, other.st_ino) == (file.st_dev, file.st_ino);
    if is_same { Ok(found) } else { Err(Errno::STALE.into()) }
}

fn is_writable(stream: impl AsFd) -> bool {
    rustix::fs::access(handle_path(&stream), Access::WRITE_OK).is_ok()
}

/// Lets `/dev/stdout` and its kin be opened again when they are files outside, for no more than they were opened for.
pub(super) fn allow_opening_again(ruleset: &Ruleset) -> io::Result<()> {
    for stream in [stdin(), stdout(), stderr()] {
        match FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode) {
            // It would be a way into the host's tree.
            FileType::Directory => return Err(Errno::ISDIR.into()),
            FileType::Socket => continue,
            _ => {}
        }
        let rights = match rustix::fs::fcntl_getfl(stream)? & OFlags::ACCMODE {
            OFlags::RDONLY => READ_ONE_FILE,
            OFlags::WRONLY => WRITE_ONE_FILE,
            _ => READ_ONE_FILE | WRITE_ONE_FILE,
        };
        match ruleset.allow(stream, rights) {
            // A pipe has no path, and Landlock leaves it alone.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::BADFD) => {}
            allowed => allowed?,
        }
    }
    Ok(())
}
