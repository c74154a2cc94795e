//! Creating processes, and clearing what they inherit.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::process::{Pid, WaitOptions};

use super::check;

/// Only the pages that are touched cost anything. `execvp` can put a pointer for each argument on the stack.
const BORROWED_STACK: usize = 4 << 20;

pub enum Forked {
    Parent(Pid),
    Child,
}

/// Forks into new user, mount and pid namespaces. The child makes the slower ones itself, off the parent's time.
pub fn fork_into_namespaces() -> io::Result<Forked> {
    // SAFETY: this flag changes nothing. It only fails if the process has another thread.
    check(unsafe { libc::unshare(libc::CLONE_THREAD) })?;
    let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::SIGCHLD;
    // SAFETY: with no other thread, no lock is held across the fork, so the child may run any code. With no stack
    // given it goes on in its copy of this one.
    let pid = check(unsafe {
        libc::syscall(libc::SYS_clone, flags as libc::c_ulong, 0usize, 0usize, 0usize, 0usize)
    })?;
    Ok(Pid::from_raw(pid as i32).map_or(Forked::Child, Forked::Parent))
}

/// Moves this process into new network, IPC, host name and cgroup namespaces.
pub fn unshare_the_rest() -> io::Result<()> {
    let flags =
        libc::CLONE_NEWNET | libc::CLONE_NEWIPC | libc::CLONE_NEWUTS | libc::CLONE_NEWCGROUP;
    // SAFETY: none of these flags touches memory or the table of descriptors.
    check(unsafe { libc::unshare(flags) }).map(drop)
}

/// Runs `job` in a child that borrows this process's memory, and returns when it has finished or executed a program.
/// That spares a fork's copying of page tables. Returns the child, and the job's result if it finished.
pub fn spawn_borrowing<T>(flags: c_int, job: impl FnOnce() -> T) -> io::Result<(Pid, Option<T>)> {
    extern "C" fn enter(job: *mut c_void) -> c_int {
        // SAFETY: the pointer is to `erased` below, whose thread is suspended and so cannot touch or drop it.
        unsafe { (*job.cast::<&mut dyn FnMut()>())() };
        0
    }

    let mut job = Some(job);
    let mut result = None;
    let mut erased: &mut dyn FnMut() = &mut || result = job.take().map(|job| job());
    let mut stack = Vec::<u128>::with_capacity(BORROWED_STACK / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = flags | libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread until the child exits or executes, so the child has this thread's
    // locals to itself, and `stack`, which is aligned and grows down from `top`, outlives its use.
    let pid = check(unsafe { libc::clone(enter, top.cast(), flags, (&raw mut erased).cast()) })?;
    Ok((Pid::from_raw(pid as i32).ok_or(io::ErrorKind::Other)?, result))
}

/// Has `open` open something from within new namespaces, which hold no process afterwards.
pub fn in_new_namespaces(
    namespaces: c_int,
    open: impl FnOnce() -> io::Result<OwnedFd>,
) -> io::Result<OwnedFd> {
    let (child, opened) = spawn_borrowing(namespaces | libc::CLONE_FILES, open)?;
    rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    opened.ok_or(io::ErrorKind::Interrupted)?
}

/// Closes every descriptor but the standard streams and `kept`.
/// Only for a forked child that will never return to the code that owns the others.
pub fn close_inherited<'a>(kept: impl Iterator<Item = BorrowedFd<'a>>) -> io::Result<()> {
    let mut kept: Vec<_> = kept.map(|descriptor| descriptor.as_raw_fd() as u32).collect();
    kept.sort_unstable();
    let firsts = [3].into_iter().chain(kept.iter().map(|kept| kept + 1));
    let lasts = kept.iter().map(|kept| kept.saturating_sub(1)).chain([u32::MAX]);
    for (first, last) in firsts.zip(lasts) {
        if first <= last {
            // SAFETY: the owners of these descriptors are in frames that this process never returns to.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) })?;
        }
    }
    Ok(())
}

/// Overwrites the host's environment, so that no copy of it exists inside. Only for a process with one thread.
pub fn wipe_environment() {
    unsafe extern "C" {
        static mut environ: *mut *mut libc::c_char;
    }
    // SAFETY: `environ` is null or a null-terminated array of writable, terminated strings, which no other thread
    // exists to read. It is emptied afterwards, so nothing sees the blanked strings.
    unsafe {
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            (*entry).write_bytes(0, libc::strlen(*entry));
            entry = entry.add(1);
        }
        libc::clearenv();
    }
}

/// Whether two processes are using the same memory, as between `vfork` and `exec`.
pub fn share_memory(one: i32, other: i32) -> bool {
    const KCMP_VM: c_int = 1;
    // SAFETY: with KCMP_VM the call takes only integers.
    unsafe { libc::syscall(libc::SYS_kcmp, one, other, KCMP_VM, 0usize, 0usize) == 0 }
}

pub fn signal_everyone_else(signal: rustix::process::Signal) {
    // SAFETY: the call takes only integers.
    unsafe { libc::kill(-1, signal.as_raw()) };
}

pub fn socket(family: c_int, kind: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the call takes only integers.
    let descriptor = check(unsafe { libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as c_int) })
}

/// Ends a forked child without running the exit handlers that it copied from its parent.
pub fn exit_at_once(status: c_int) -> ! {
    // SAFETY: the call takes only an integer, and does not return.
    unsafe { libc::_exit(status) }
}
