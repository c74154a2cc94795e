//! A seccomp listener: the kernel pauses a call of the command's, and waits for an answer from outside.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;

use super::check;

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, and its `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNCHRONOUS_WAKE_UP: u64 = 1;

/// A system call that waits for its answer.
pub struct Paused {
    id: u64,
    /// As this process's pid namespace numbers it.
    pub thread: i32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

/// What becomes of a paused call.
#[derive(Debug)]
pub enum Reply {
    /// The kernel carries it out, with its arguments as they are by then.
    Proceed,
    /// It is not carried out, and returns this.
    Return(Result<(), Errno>),
    /// It is not carried out, and returns this number.
    Number(i32),
    /// It is not carried out, and returns a descriptor of this file.
    Descriptor { file: OwnedFd, closes_on_exec: bool },
}

/// Has caller and listener hand one processor to each other, which is three times as fast. It takes Linux 6.6.
pub fn wake_synchronously(listener: &OwnedFd) {
    // SAFETY: the request takes an integer.
    unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, SYNCHRONOUS_WAKE_UP) };
}

pub fn receive(listener: &OwnedFd) -> io::Result<Paused> {
    let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
    let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
    // SAFETY: the request writes one `seccomp_notif`, which `call` is.
    check(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call)
    })?;
    Ok(Paused {
        id: call.id,
        thread: call.pid as i32,
        number: call.data.nr.into(),
        arguments: call.data.args,
    })
}

pub fn check_still_paused(listener: &OwnedFd, call: &Paused) -> io::Result<()> {
    // SAFETY: the request reads one `u64`, which the id is.
    check(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const call.id)
    })
    .map(drop)
}

/// If the caller has been killed meanwhile, nothing happens.
pub fn reply(listener: &OwnedFd, call: &Paused, reply: Reply) {
    let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
    match reply {
        Reply::Proceed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        Reply::Return(Ok(())) => {}
        Reply::Number(number) => response.val = number.into(),
        Reply::Return(Err(errno)) => response.error = -errno.raw_os_error(),
        Reply::Descriptor { file, closes_on_exec } => {
            match return_descriptor(listener, call, &file, closes_on_exec) {
                Ok(()) => return,
                Err(error) => response.error = -error.raw_os_error().unwrap_or(libc::EMFILE),
            }
        }
    }
    // SAFETY: the request reads one `seccomp_notif_resp`, which `response` is.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
}

fn return_descriptor(
    listener: &OwnedFd,
    call: &Paused,
    file: &OwnedFd,
    closes_on_exec: bool,
) -> io::Result<()> {
    let mut request = libc::seccomp_notif_addfd {
        id: call.id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: file.as_raw_fd() as u32,
        newfd: 0,
        newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
    };
    // SAFETY: the request reads one `seccomp_notif_addfd`, which `request` is.
    check(unsafe {
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw mut request)
    })
    .map(drop)
}

/// Reads another process's memory, as far as it is mapped. Returns how many bytes that was.
pub fn read_memory(thread: i32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: buffer.len() };
    // SAFETY: `local` describes `buffer`, which is borrowed for the call. The kernel checks the remote address.
    let count = check(unsafe { libc::process_vm_readv(thread, &local, 1, &remote, 1, 0) } as i64)?;
    Ok(count as usize)
}
