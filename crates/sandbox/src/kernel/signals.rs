//! Signals as a descriptor that can be polled.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::pipe::PipeFlags;
use rustix::process::Signal;

use super::check;

/// The pipe that the handler writes to. It is never closed, so a late signal cannot hit a reused descriptor.
static PIPE: AtomicI32 = AtomicI32::new(-1);

/// Catches signals, on whichever thread they arrive, until it is dropped. A process has one at a time.
/// Unlike a blocked signal, a caught one does not carry over to the programs that the process starts.
#[derive(Debug)]
pub struct Signals {
    pipe: OwnedFd,
    caught: Vec<Signal>,
}

impl Signals {
    /// A signal that the process was told to ignore, as by `nohup`, stays ignored.
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let (pipe, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        PIPE.store(writer.into_raw_fd(), Ordering::Release);
        let mut caught = Vec::new();
        for &signal in signals {
            if handle(signal, note as *const () as libc::sighandler_t)? == libc::SIG_IGN
                && signal != Signal::CHILD
            {
                handle(signal, libc::SIG_IGN)?;
            } else {
                caught.push(signal);
            }
        }
        Ok(Self { pipe, caught })
    }

    /// Stops this process's job as Ctrl-Z would, and returns when it is continued.
    pub fn suspend_job(&self) -> io::Result<()> {
        Ok(handling(Signal::TSTP, libc::SIG_DFL, || {
            rustix::process::kill_current_process_group(Signal::TSTP)
        })??)
    }

    /// The signals that have arrived since the last call.
    pub fn take(&self) -> Vec<Signal> {
        let mut numbers = [0; 256];
        let count = rustix::io::read(&self.pipe, &mut numbers).unwrap_or(0);
        numbers
            .iter()
            .take(count)
            .filter_map(|number| Signal::from_named_raw((*number).into()))
            .collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for signal in &self.caught {
            drop(handle(*signal, libc::SIG_DFL));
        }
    }
}

extern "C" fn note(signal: c_int) {
    // SAFETY: the handler is installed only after PIPE is set, and that descriptor is never closed.
    let pipe = unsafe { BorrowedFd::borrow_raw(PIPE.load(Ordering::Acquire)) };
    // rustix makes the system call directly, which leaves the interrupted thread's `errno` alone.
    let _ = rustix::io::write(pipe, &[signal as u8]);
}

/// Sets what a signal does, and returns what it did.
fn handle(signal: Signal, handler: libc::sighandler_t) -> io::Result<libc::sighandler_t> {
    // SAFETY: all zeros is a valid `sigaction`: the default action, an empty mask and no flags.
    let [mut action, mut before]: [libc::sigaction; 2] = unsafe { std::mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_flags = libc::SA_RESTART;
    // SAFETY: both structures outlive the call, and the only handler used, `note`, is async-signal-safe.
    check(unsafe { libc::sigaction(signal.as_raw(), &raw const action, &raw mut before) })?;
    Ok(before.sa_sigaction)
}

/// Runs `job` with a signal ignored.
pub fn ignoring<T>(signal: Signal, job: impl FnOnce() -> T) -> io::Result<T> {
    handling(signal, libc::SIG_IGN, job)
}

fn handling<T>(
    signal: Signal,
    handler: libc::sighandler_t,
    job: impl FnOnce() -> T,
) -> io::Result<T> {
    let before = handle(signal, handler)?;
    let result = job();
    handle(signal, before).map(|_| result)
}
