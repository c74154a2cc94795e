//! The calls by which a program asks to hear of changes to files: those of inotify.

use std::io;
use std::path::PathBuf;

use libc::c_long;
use rustix::fs::inotify::{CreateFlags, WatchFlags};
use rustix::io::Errno;

use super::caller::{At, Caller, Last};
use crate::kernel::listener::Reply;

pub(super) const NUMBERS: &[c_long] = &[
    libc::SYS_inotify_init1,
    libc::SYS_inotify_add_watch,
    libc::SYS_inotify_rm_watch,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_inotify_init,
];

/// A call to inotify. An `instance` is what `/proc` calls the descriptor, such as `socket:[123]`.
#[derive(Debug)]
pub enum WatchCall {
    Create(CreateFlags),
    /// The path is absolute, and has its links followed as the call would.
    Add {
        instance: PathBuf,
        path: PathBuf,
        events: WatchFlags,
    },
    Remove {
        instance: PathBuf,
        watch: i32,
    },
}

/// `None` for any other call.
pub(super) fn decode(caller: &Caller<'_>) -> Option<io::Result<WatchCall>> {
    let instance = || caller.path(At::Descriptor(0), Last::Itself).or(Err(Errno::BADF));
    let add = || {
        let instance = instance()?;
        let last =
            if caller.has(2, libc::IN_DONT_FOLLOW as i32) { Last::Itself } else { Last::Followed };
        let path = caller.path(At::WorkingDirectory(1), last)?;
        if caller.text(1)?.is_empty() {
            return Err(Errno::NOENT.into());
        }
        let events = WatchFlags::from_bits_retain(caller.number(2)) - WatchFlags::DONT_FOLLOW;
        Ok(WatchCall::Add { instance, path, events })
    };
    let remove = || Ok(WatchCall::Remove { instance: instance()?, watch: caller.number(1) as i32 });
    Some(match caller.call_number() {
        libc::SYS_inotify_init1 => {
            Ok(WatchCall::Create(CreateFlags::from_bits_retain(caller.number(0))))
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_inotify_init => Ok(WatchCall::Create(CreateFlags::empty())),
        libc::SYS_inotify_add_watch => add(),
        libc::SYS_inotify_rm_watch => remove(),
        _ => return None,
    })
}

/// What a call is told whose arguments lead nowhere.
pub(super) fn failure(error: io::Error) -> Reply {
    Reply::Return(Err(Errno::from_io_error(&error).unwrap_or(Errno::INVAL)))
}
