//! Hearing of each call that changes a file, just before the kernel carries it out.
//!
//! What is heard is evidence and not a boundary: a program can change a path after it was read.

mod activity;
mod boundary;
mod caller;
mod restarting;
mod table;
mod watching;

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{OFlags, RenameFlags};
use rustix::io::Errno;
pub(crate) use table::{When, heard};

use crate::kernel::listener::{self, Reply};
use crate::kernel::seccomp;
pub use activity::Activity;
pub use boundary::{Boundary, Crossing};
pub use caller::Caller;
pub use watching::WatchCall;

/// A signal can fail a call that nobody has received yet, so one thread is kept free, up to this many in all.
const MOST_THREADS: usize = 64;

/// A call that is about to change a file. Paths are absolute, and have their links followed as the call would.
#[derive(Debug)]
pub enum FileCall {
    /// Opens a file for writing.
    Open {
        path: PathBuf,
        how: Opening,
    },
    Truncate {
        path: PathBuf,
        length: u64,
    },
    Remove {
        path: PathBuf,
        is_directory: bool,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
        flags: RenameFlags,
    },
    Make {
        path: PathBuf,
        what: Made,
    },
    SetMode {
        path: PathBuf,
        mode: u32,
    },
    /// Sets times, the owner or an extended attribute.
    SetAttributes {
        path: PathBuf,
    },
    /// Changes nothing, but gets another answer from a read-only mount.
    AskIfWritable {
        path: PathBuf,
    },
}

#[derive(Debug)]
pub struct Opening {
    pub flags: OFlags,
    mode: u32,
    thread: i32,
}

impl Opening {
    pub fn may_create(&self) -> bool {
        self.flags.contains(OFlags::CREATE)
    }

    pub fn must_create(&self) -> bool {
        self.flags.contains(OFlags::CREATE | OFlags::EXCL)
    }

    /// What the call asks for, less the caller's umask.
    pub fn mode_of_new_file(&self) -> u32 {
        let status = std::fs::read(format!("/proc/{}/status", self.thread)).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let umask = status.lines().find_map(|line| line.strip_prefix("Umask:"));
        self.mode
            & !umask.and_then(|umask| u32::from_str_radix(umask.trim(), 8).ok()).unwrap_or(0o022)
    }
}

#[derive(Debug)]
pub enum Made {
    Directory,
    Link(OsString),
    /// Another name for this file.
    HardLink(PathBuf),
    /// A FIFO or a socket.
    Special,
}

impl FileCall {
    /// The path that it changes. Of a rename, the new one.
    pub fn path(&self) -> &std::path::Path {
        match self {
            Self::Open { path, .. }
            | Self::Truncate { path, .. }
            | Self::Remove { path, .. }
            | Self::Rename { to: path, .. }
            | Self::Make { path, .. }
            | Self::SetMode { path, .. }
            | Self::SetAttributes { path }
            | Self::AskIfWritable { path } => path,
        }
    }
}

/// Answers the calls of a run, from several threads at once.
pub trait FileCalls: Send + Sync + 'static {
    /// Where to note when calls are under way.
    fn activity(&self) -> &Arc<Activity>;
    /// The command is about to start.
    fn starting(self: Arc<Self>) -> io::Result<()>;
    /// `view` is the root from which the command sees the call's paths.
    fn answer(&self, call: FileCall, view: &OwnedFd) -> Reply;
    /// Like [`answer`](Self::answer), for a call by which the run asks to hear of changes to files.
    fn answer_watch(&self, call: WatchCall, view: &OwnedFd) -> Reply;
    /// A call that could not be read is about to be carried out.
    fn missed(&self, why: io::Error);
}

/// Whether calls can be heard on this machine, or else why not.
pub fn can_hear_file_calls() -> Result<(), &'static str> {
    let tracing = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if tracing.starts_with(b"3") {
        return Err("the sysctl kernel.yama.ptrace_scope is 3, so no path can be read from a run");
    }
    seccomp::try_listener().map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::BUSY) => {
            "the one seccomp listener that a process can have is taken, as in some containers and in WSL2's mirrored mode"
        }
        _ => "this kernel gives no seccomp listener that signals leave alone, which takes Linux 5.19",
    })
}

struct Listener {
    descriptor: OwnedFd,
    view: OwnedFd,
    calls: Arc<dyn FileCalls>,
    boundary: Option<Arc<dyn Boundary>>,
    threads: AtomicUsize,
    free_threads: AtomicUsize,
}

/// Answers on threads of its own, for as long as the listener has a caller left.
pub(crate) fn serve(
    descriptor: OwnedFd,
    view: OwnedFd,
    calls: Arc<dyn FileCalls>,
    boundary: Option<Arc<dyn Boundary>>,
) -> io::Result<()> {
    listener::wake_synchronously(&descriptor);
    let threads = AtomicUsize::new(0);
    let free_threads = AtomicUsize::new(0);
    Arc::new(Listener { descriptor, view, calls, boundary, threads, free_threads }).add_thread()
}

impl Listener {
    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let this = Arc::clone(self);
        self.threads.fetch_add(1, SeqCst);
        self.free_threads.fetch_add(1, SeqCst);
        let started = std::thread::Builder::new().stack_size(8 << 20).spawn(move || this.work());
        started.map(drop).inspect_err(|_| _ = self.free_threads.fetch_sub(1, SeqCst))
    }

    fn work(self: &Arc<Self>) {
        loop {
            let paused = match listener::receive(&self.descriptor) {
                Ok(paused) => paused,
                Err(_) if self.has_callers() => continue,
                Err(_) => return,
            };
            if paused.number == libc::SYS_rt_sigaction {
                // It fails where the call only asks what the handler is.
                let _ = restarting::add_restart_flag(&self.descriptor, &paused);
                listener::reply(&self.descriptor, &paused, Reply::Proceed);
                continue;
            }
            let was_last = self.free_threads.fetch_sub(1, SeqCst) == 1;
            if was_last && self.threads.load(SeqCst) < MOST_THREADS {
                // Without another thread, further calls only wait longer.
                let _ = self.add_thread();
            }
            if let Some(call) = watching::decode(&Caller::new(&paused, &self.view)) {
                let reply = call.map_or_else(watching::failure, |call| {
                    self.calls.answer_watch(call, &self.view)
                });
                self.free_threads.fetch_add(1, SeqCst);
                listener::reply(&self.descriptor, &paused, reply);
                continue;
            }
            let activity = self.calls.activity();
            activity.heard_from(paused.thread);
            let reply = self.answer(&Caller::new(&paused, &self.view));
            self.free_threads.fetch_add(1, SeqCst);
            let may_write = matches!(reply, Reply::Proceed) && table::can_write(&paused);
            let number = may_write.then(|| activity.begin(paused.thread));
            listener::reply(&self.descriptor, &paused, reply);
            if let Some(number) = number {
                activity.answered(paused.thread, number);
            }
        }
    }

    fn answer(&self, caller: &Caller<'_>) -> Reply {
        if caller.call_number() == libc::SYS_connect {
            if let (Some(boundary), Some(to)) = (&self.boundary, caller.internet_address()) {
                boundary.before_connect(to, caller);
            }
            return Reply::Proceed;
        }
        let call = match table::decode(caller) {
            Ok(Some(call)) => call,
            Ok(None) => return Reply::Proceed,
            Err(error) if will_fail_anyway(&error) => return Reply::Proceed,
            Err(error) => {
                self.calls.missed(error);
                return Reply::Proceed;
            }
        };
        match self.boundary.as_ref().map(|boundary| boundary.before_change(&call, caller)) {
            None | Some(Crossing::Unaffected) => self.calls.answer(call, &self.view),
            Some(Crossing::ViewChanged) => self.answer(caller),
            Some(Crossing::Return(result)) => Reply::Return(result),
        }
    }

    fn has_callers(&self) -> bool {
        let mut source = [PollFd::new(&self.descriptor, PollFlags::IN)];
        let _ = rustix::event::poll(&mut source, Some(&Timespec::default()));
        !source.iter().any(|source| source.revents().contains(PollFlags::HUP))
    }
}

fn will_fail_anyway(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::FAULT | Errno::BADF | Errno::LOOP | Errno::NOENT | Errno::SRCH | Errno::INVAL)
    )
}
