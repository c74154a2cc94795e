//! Reading a paused call's arguments, and following its paths as the caller would.

use std::cell::{Cell, RefCell};
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use pinfold_plumbing::handle_path;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::net::{SocketType, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

use crate::kernel::listener::{Paused, read_memory};

const LONGEST_PATH: usize = libc::PATH_MAX as usize;
/// Enough for most paths, and less to copy.
const USUAL_PATH: usize = 256;
const MOST_LINKS: usize = 40;

/// Which arguments name a file.
#[derive(Clone, Copy)]
pub(super) enum At {
    /// The path at this index.
    WorkingDirectory(usize),
    /// The directory's descriptor at this index, and the path at the next.
    Directory(usize),
    Descriptor(usize),
}

/// What a call does with a link at the end of its path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Last {
    Followed,
    Itself,
}

/// The thread that made a paused call.
pub struct Caller<'a> {
    call: &'a Paused,
    view: &'a OwnedFd,
    /// What stands before the first `..` in the last path that had one.
    went_up_from: RefCell<Option<PathBuf>>,
    names_open_file: Cell<bool>,
}

impl<'a> Caller<'a> {
    pub(super) fn new(call: &'a Paused, view: &'a OwnedFd) -> Self {
        Self { call, view, went_up_from: RefCell::default(), names_open_file: Cell::new(false) }
    }

    /// The directory from which the call's path goes up with `..`, if it does.
    pub fn went_up_from(&self) -> Option<PathBuf> {
        self.went_up_from.borrow().clone()
    }

    /// Whether the call reaches a file by a descriptor, as `/dev/stdout` does. Its path may then be the host's.
    pub fn names_open_file(&self) -> bool {
        self.names_open_file.get()
    }

    /// Whether the view has anything at an absolute path.
    pub fn sees(&self, path: &Path) -> bool {
        self.read_link(path) != Err(Errno::NOENT)
    }

    /// Whether the call's first argument is a stream socket.
    pub fn has_stream_socket(&self) -> bool {
        let socket = self.copy_descriptor(self.number(0) as i32);
        socket.is_ok_and(|socket| sockopt::socket_type(socket) == Ok(SocketType::STREAM))
    }

    /// Writes a line to the caller's standard error, unless that would have to wait.
    pub fn tell(&self, line: &str) {
        let Ok(errors) = self.copy_descriptor(libc::STDERR_FILENO) else { return };
        let mut polled = [PollFd::new(&errors, PollFlags::OUT)];
        let _ = rustix::event::poll(&mut polled, Some(&Timespec::default()));
        if polled.iter().all(|polled| polled.revents() == PollFlags::OUT) {
            let _ = rustix::io::write(&errors, format!("{line}\n").as_bytes());
        }
    }

    /// Where a `connect` leads, if that is an address of IPv4 or IPv6.
    pub(super) fn internet_address(&self) -> Option<SocketAddr> {
        let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
        read_memory(self.call.thread, self.argument(1), &mut bytes).ok()?;
        let (family, rest) = bytes.split_first_chunk()?;
        let (port, rest) = rest.split_first_chunk()?;
        let address = match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
            libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?).to_canonical(),
            _ => return None,
        };
        Some(SocketAddr::new(address, u16::from_be_bytes(*port)))
    }

    pub(super) fn call_number(&self) -> libc::c_long {
        self.call.number
    }

    pub(super) fn thread(&self) -> i32 {
        self.call.thread
    }

    pub(super) fn argument(&self, index: usize) -> u64 {
        self.call.arguments.get(index).copied().unwrap_or(0)
    }

    pub(super) fn number(&self, index: usize) -> u32 {
        self.argument(index) as u32
    }

    pub(super) fn has(&self, index: usize, flag: i32) -> bool {
        self.number(index) & flag as u32 != 0
    }

    /// By the `AT_SYMLINK_NOFOLLOW` of the flags at this index.
    pub(super) fn last(&self, index: usize) -> Last {
        if self.has(index, libc::AT_SYMLINK_NOFOLLOW) { Last::Itself } else { Last::Followed }
    }

    /// The low half of the number that lies `offset` bytes past where an argument points.
    pub(super) fn number_at(&self, index: usize, offset: u64) -> io::Result<u32> {
        let mut bytes = [0; 8];
        read_memory(self.call.thread, self.argument(index).wrapping_add(offset), &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes) as u32)
    }

    /// The string that an argument points at.
    pub(super) fn text(&self, index: usize) -> io::Result<OsString> {
        for length in [USUAL_PATH, LONGEST_PATH] {
            let mut bytes = vec![0; length];
            let count = read_memory(self.call.thread, self.argument(index), &mut bytes)?;
            if let Some(end) = bytes.iter().take(count).position(|byte| *byte == 0) {
                bytes.truncate(end);
                return Ok(OsString::from_vec(bytes));
            }
        }
        Err(Errno::INVAL.into())
    }

    /// The path in a socket's address, if it has one.
    pub(super) fn socket_path(&self, address: usize, length: usize) -> io::Result<Option<PathBuf>> {
        let mut bytes = vec![0; size_of::<libc::sockaddr_un>().min(self.number(length) as usize)];
        read_memory(self.call.thread, self.argument(address), &mut bytes)?;
        let Some(name) = bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) else {
            return Ok(None);
        };
        match name.split(|byte| *byte == 0).next() {
            None | Some([]) => Ok(None),
            Some(name) => {
                let spelt = self.absolute(libc::AT_FDCWD, OsStr::from_bytes(name))?;
                self.resolve(spelt, Last::Itself).map(Some)
            }
        }
    }

    pub(super) fn path(&self, at: At, last: Last) -> io::Result<PathBuf> {
        let spelt = match at {
            At::WorkingDirectory(index) => self.absolute(libc::AT_FDCWD, &self.text(index)?)?,
            At::Directory(index) => {
                self.absolute(self.number(index) as i32, &self.text(index + 1)?)?
            }
            At::Descriptor(index) => {
                self.names_open_file.set(true);
                return self.descriptor(self.number(index) as i32);
            }
        };
        self.resolve(spelt, last)
    }

    fn absolute(&self, directory: i32, path: &OsStr) -> io::Result<PathBuf> {
        if path.as_bytes().starts_with(b"/") {
            return Ok(path.into());
        }
        Ok(self.descriptor(directory)?.join(path))
    }

    /// Where one of the caller's descriptors leads. That of a pipe or a socket is not absolute.
    fn descriptor(&self, number: i32) -> io::Result<PathBuf> {
        let thread = self.call.thread;
        if number == libc::AT_FDCWD {
            return std::fs::read_link(format!("/proc/{thread}/cwd"));
        }
        match std::fs::read_link(format!("/proc/{thread}/fd/{number}")) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                std::fs::read_link(handle_path(&self.copy_descriptor(number)?))
            }
            path => path,
        }
    }

    /// A process that forbids tracing shuts its `/proc/PID/fd`, but not against its namespace's owner this way.
    fn copy_descriptor(&self, number: i32) -> io::Result<OwnedFd> {
        let status = std::fs::read(format!("/proc/{}/status", self.call.thread))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:"));
        let process = process.and_then(|number| Pid::from_raw(number.trim().parse().ok()?));
        let process =
            rustix::process::pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        Ok(rustix::process::pidfd_getfd(process, number, PidfdGetfdFlags::empty())?)
    }

    fn resolve(&self, spelt: PathBuf, last: Last) -> io::Result<PathBuf> {
        if spelt.components().any(|part| part == Component::ParentDir) {
            let start = spelt.components().take_while(|part| *part != Component::ParentDir);
            self.went_up_from.replace(Some(start.collect()));
        } else {
            let mut how = OFlags::PATH | OFlags::CLOEXEC;
            how.set(OFlags::NOFOLLOW, last == Last::Itself);
            let rules = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
            match rustix::fs::openat2(self.view, &spelt, how, Mode::empty(), rules) {
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => {
                    return Ok(spelt.components().collect());
                }
                Err(Errno::LOOP) => {}
                Err(errno) if self.may_succeed_anyway(&spelt) => return Err(errno.into()),
                Err(_) => return Err(Errno::NOENT.into()),
            }
        }
        self.follow_links(spelt, last)
    }

    /// Whether a path that cannot be followed from the root can be from where the caller is.
    fn may_succeed_anyway(&self, spelt: &Path) -> bool {
        let directory = spelt.parent().unwrap_or(spelt);
        let is_too_long = spelt.as_os_str().len() >= LONGEST_PATH;
        let is_behind_locked_directory = |working: PathBuf| {
            directory.starts_with(&working)
                && self.read_link(&working).is_err_and(|error| error == Errno::ACCESS)
        };
        is_too_long || self.descriptor(libc::AT_FDCWD).is_ok_and(is_behind_locked_directory)
    }

    fn follow_links(&self, spelt: PathBuf, last: Last) -> io::Result<PathBuf> {
        let names = |path: &Path| Vec::from_iter(path.iter().rev().map(OsStr::to_owned));
        let mut waiting = names(&spelt);
        let mut resolved = PathBuf::new();
        let mut links = 0;
        while let Some(name) = waiting.pop() {
            if name == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(name);
            if waiting.is_empty() && last == Last::Itself {
                break;
            }
            if let Some(target) = self.link_at(&resolved) {
                if resolved.starts_with("/proc") && waiting.is_empty() {
                    self.names_open_file.set(true);
                }
                links += 1;
                if links > MOST_LINKS {
                    return Err(Errno::LOOP.into());
                }
                resolved.pop();
                waiting.extend(names(&target));
            }
        }
        Ok(resolved.components().collect())
    }

    fn link_at(&self, path: &Path) -> Option<PathBuf> {
        let own =
            path.strip_prefix("/proc/self").or_else(|_| path.strip_prefix("/proc/thread-self"));
        let Ok(own) = own else { return self.read_link(path).ok() };
        match own.strip_prefix("fd") {
            Ok(number) => self.descriptor(number.to_str()?.parse().ok()?).ok(),
            Err(_) if own == "cwd" => self.descriptor(libc::AT_FDCWD).ok(),
            Err(_) if own == "root" => Some("/".into()),
            Err(_) => None,
        }
    }

    fn read_link(&self, path: &Path) -> Result<PathBuf, Errno> {
        let relative = path.strip_prefix("/").map_err(|_| Errno::INVAL)?;
        let target = rustix::fs::readlinkat(self.view, relative, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }
}
