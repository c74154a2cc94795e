//! Keeping a child's exit from failing its parent's calls.
//!
//! A signal can interrupt a paused call until the listener has received it. The kernel then tries the call again only
//! if the handler has `SA_RESTART`, and no program expects `mkdir` to fail with `EINTR`. Children exit all the time, so
//! every handler of `SIGCHLD` is given that flag. Calls that wait for a signal, such as `poll`, end all the same.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use crate::kernel::listener::{self, Paused};

/// For a paused `rt_sigaction`.
pub(super) fn add_restart_flag(listener: &OwnedFd, call: &Paused) -> io::Result<()> {
    let [_, action, ..] = call.arguments;
    // The kernel's `sigaction` starts with the handler and the flags.
    let mut words = [[0; 8]; 2];
    listener::read_memory(call.thread, action, words.as_flattened_mut())?;
    let [handler, flags] = words.map(u64::from_ne_bytes);
    let restart = libc::SA_RESTART as u64;
    if handler <= libc::SIG_IGN as u64 || flags & restart != 0 {
        return Ok(());
    }
    let memory = File::options().write(true).open(format!("/proc/{}/mem", call.thread))?;
    // If the caller had died, its id could be another process's by now.
    listener::check_still_paused(listener, call)?;
    memory.write_all_at(&(flags | restart).to_ne_bytes(), action.saturating_add(8))
}
