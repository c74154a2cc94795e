//! The calls that change files, and how to read each one's arguments.

use std::io;
use std::path::PathBuf;

use libc::c_long;
use rustix::fs::{OFlags, RenameFlags};

use super::caller::{At, Caller, Last};
use super::{FileCall, Made, Opening};
use crate::kernel::listener::Paused;
use crate::kernel::seccomp::SYS_FCHMODAT2;

const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
/// What programs give as the length of an IPv4 or IPv6 address.
const INTERNET_ADDRESS_LENGTHS: &[u32] = &[
    size_of::<libc::sockaddr_in>() as u32,
    size_of::<libc::sockaddr_in6>() as u32,
    size_of::<libc::sockaddr_storage>() as u32,
];

#[derive(Clone, Copy)]
pub(crate) enum When {
    Always,
    /// If the argument at this index has any of these bits.
    WithFlags(u32, u32),
    /// If the argument at this index has one of these values.
    WithArgument(u32, &'static [u32]),
}

type Decoded = io::Result<Option<FileCall>>;
type Row = (c_long, When, fn(&Caller<'_>) -> Decoded);

use At::{Descriptor, Directory, WorkingDirectory};
use When::{Always, WithFlags};

/// A read is never among them. Nor is a write to an open file, whose `open` was heard.
const HEARD: &[Row] = &[
    (libc::SYS_openat, WithFlags(2, WRITING), |c| open(c, Directory(0), c.number(2), c.number(3))),
    (libc::SYS_openat2, Always, |c| open(c, Directory(0), c.number_at(2, 0)?, c.number_at(2, 8)?)),
    (libc::SYS_truncate, Always, |c| truncate(c, WorkingDirectory(0))),
    (libc::SYS_unlinkat, Always, |c| remove(c, Directory(0), c.has(2, libc::AT_REMOVEDIR))),
    (libc::SYS_renameat2, Always, |c| rename(c, Directory(0), Directory(2), c.number(4))),
    (SYS_RENAMEAT, Always, |c| rename(c, Directory(0), Directory(2), 0)),
    (libc::SYS_mkdirat, Always, |c| make(c, Directory(0), Made::Directory)),
    (libc::SYS_mknodat, Always, |c| make(c, Directory(0), Made::Special)),
    (libc::SYS_symlinkat, Always, |c| make(c, Directory(1), Made::Link(c.text(0)?))),
    (libc::SYS_linkat, Always, |c| {
        let last = if c.has(4, libc::AT_SYMLINK_FOLLOW) { Last::Followed } else { Last::Itself };
        make(c, Directory(2), Made::HardLink(c.path(Directory(0), last)?))
    }),
    (libc::SYS_bind, Always, bind),
    (libc::SYS_fchmod, Always, |c| set_mode(c, Descriptor(0), Last::Itself, 1)),
    (libc::SYS_fchmodat, Always, |c| set_mode(c, Directory(0), Last::Followed, 2)),
    (SYS_FCHMODAT2, Always, |c| set_mode(c, Directory(0), c.last(3), 2)),
    (libc::SYS_fchownat, Always, |c| set_attributes(c, Directory(0), c.last(4))),
    // With no path it is `futimens`, on a file that is open already.
    (libc::SYS_utimensat, WithFlags(1, u32::MAX), |c| set_attributes(c, Directory(0), c.last(3))),
    (libc::SYS_setxattr, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Followed)),
    (libc::SYS_lsetxattr, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Itself)),
    (libc::SYS_removexattr, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Followed)),
    (libc::SYS_lremovexattr, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Itself)),
    (SYS_SETXATTRAT, Always, |c| set_attributes(c, Directory(0), c.last(2))),
    (SYS_REMOVEXATTRAT, Always, |c| set_attributes(c, Directory(0), c.last(2))),
    (libc::SYS_faccessat, WithFlags(2, libc::W_OK as u32), |c| ask(c, Directory(0))),
    (libc::SYS_faccessat2, WithFlags(2, libc::W_OK as u32), |c| ask(c, Directory(0))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, WithFlags(1, WRITING), |c| {
        open(c, WorkingDirectory(0), c.number(1), c.number(2))
    }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Always, |c| {
        open(
            c,
            WorkingDirectory(0),
            (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u32,
            c.number(1),
        )
    }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Always, |c| remove(c, WorkingDirectory(0), false)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, Always, |c| remove(c, WorkingDirectory(0), true)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Always, |c| rename(c, WorkingDirectory(0), WorkingDirectory(1), 0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Always, |c| make(c, WorkingDirectory(0), Made::Directory)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Always, |c| make(c, WorkingDirectory(1), Made::Link(c.text(0)?))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Always, |c| {
        make(c, WorkingDirectory(1), Made::HardLink(c.path(WorkingDirectory(0), Last::Itself)?))
    }),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, Always, |c| make(c, WorkingDirectory(0), Made::Special)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Always, |c| set_mode(c, WorkingDirectory(0), Last::Followed, 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Followed)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Itself)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Followed)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Always, |c| set_attributes(c, WorkingDirectory(0), Last::Followed)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, WithFlags(1, libc::W_OK as u32), |c| ask(c, WorkingDirectory(0))),
];

#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: c_long = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;

pub(crate) fn heard() -> impl Iterator<Item = (c_long, When)> {
    let handling_children =
        (libc::SYS_rt_sigaction, When::WithArgument(0, &[libc::SIGCHLD as u32]));
    let connecting = (libc::SYS_connect, When::WithArgument(2, INTERNET_ADDRESS_LENGTHS));
    let watching = super::watching::NUMBERS.iter().map(|number| (*number, Always));
    let changing = HEARD.iter().map(|(number, when, _)| (*number, *when));
    changing.chain([handling_children, connecting]).chain(watching)
}

/// `None` if the call turns out to change no file.
pub(super) fn decode(caller: &Caller<'_>) -> Decoded {
    match HEARD.iter().find(|(number, ..)| *number == caller.call_number()) {
        Some((.., decode)) => decode(caller),
        None => Ok(None),
    }
}

/// Whether a call could give a file content, a name or a mode. Only its number tells, since its path can change.
pub(super) fn can_write(call: &Paused) -> bool {
    const HARMLESS: &[c_long] = &[
        libc::SYS_unlinkat,
        libc::SYS_mkdirat,
        libc::SYS_bind,
        libc::SYS_connect,
        libc::SYS_utimensat,
        libc::SYS_faccessat,
        libc::SYS_faccessat2,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rmdir,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_access,
    ];
    !HARMLESS.contains(&call.number)
}

fn open(caller: &Caller<'_>, at: At, flags: u32, mode: u32) -> Decoded {
    let has = |flag: i32| flags & flag as u32 != 0;
    if flags & WRITING == 0 || has(libc::O_PATH) {
        return Ok(None);
    }
    let how = Opening { flags: OFlags::from_bits_retain(flags), mode, thread: caller.thread() };
    let last =
        if how.must_create() || has(libc::O_NOFOLLOW) { Last::Itself } else { Last::Followed };
    let path = caller.path(at, last)?;
    Ok(Some(FileCall::Open { path, how }))
}

fn truncate(caller: &Caller<'_>, at: At) -> Decoded {
    Ok(Some(FileCall::Truncate {
        path: caller.path(at, Last::Followed)?,
        length: caller.argument(1),
    }))
}

fn remove(caller: &Caller<'_>, at: At, is_directory: bool) -> Decoded {
    Ok(Some(FileCall::Remove { path: caller.path(at, Last::Itself)?, is_directory }))
}

fn rename(caller: &Caller<'_>, from: At, to: At, flags: u32) -> Decoded {
    let from = caller.path(from, Last::Itself)?;
    let to = caller.path(to, Last::Itself)?;
    Ok(Some(FileCall::Rename { from, to, flags: RenameFlags::from_bits_retain(flags) }))
}

fn make(caller: &Caller<'_>, at: At, what: Made) -> Decoded {
    Ok(Some(FileCall::Make { path: caller.path(at, Last::Itself)?, what }))
}

fn bind(caller: &Caller<'_>) -> Decoded {
    let path: Option<PathBuf> = caller.socket_path(1, 2)?;
    Ok(path.map(|path| FileCall::Make { path, what: Made::Special }))
}

fn set_mode(caller: &Caller<'_>, at: At, last: Last, mode_index: usize) -> Decoded {
    let mode = caller.number(mode_index) & 0o7777;
    Ok(Some(FileCall::SetMode { path: caller.path(at, last)?, mode }))
}

fn set_attributes(caller: &Caller<'_>, at: At, last: Last) -> Decoded {
    Ok(Some(FileCall::SetAttributes { path: caller.path(at, last)? }))
}

fn ask(caller: &Caller<'_>, at: At) -> Decoded {
    Ok(Some(FileCall::AskIfWritable { path: caller.path(at, Last::Followed)? }))
}
