//! What the supervisor and the sandbox's init say to each other.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::mount::raw_path;
use crate::{Mount, SandboxError};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub runtime: Option<Duration>,
    /// In bytes, for all processes and the files that they keep in memory.
    pub memory: u64,
    /// Processes and threads.
    pub processes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<OsString>,
    /// The whole environment. A later entry replaces an earlier one.
    pub env: Vec<(OsString, OsString)>,
    #[serde(with = "raw_path")]
    pub directory: PathBuf,
    pub terminal: Terminal,
    /// Whether to start it again if a signal that the supervisor did not send ends it. It then gets no terminal.
    pub revives: bool,
}

/// When the command gets the keyboard. Each standard stream that is a terminal is replaced by the sandbox's pty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Terminal {
    AtOnce,
    /// When it first reads from or configures its terminal, as befits a pipeline or a background job.
    OnDemand,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The command was stopped, as by Ctrl-Z.
    Suspended,
    /// The command needs the keyboard. See [`Terminal::OnDemand`].
    WantsTerminal,
    /// The run passed its memory limit, and its largest process was killed.
    OutOfMemory { process: String, bytes: u64 },
    /// The run is at its process limit, so that new processes fail to start.
    OutOfProcesses,
    /// These optional overlays could not be mounted. It comes just after the start.
    NoOverlays(Vec<SandboxError>),
    /// Every process inside is gone.
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Signalled(u8),
    TimedOut,
}

/// The arguments of `socket(2)`.
pub type SocketKind = (i32, i32, i32);

/// Orders get no answer of their own. A failure ends init, and is its last report.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order<'a> {
    Limit(Limits),
    Mount(Cow<'a, [Mount]>),
    /// Attach the mount that comes with this message.
    Attach(#[serde(with = "raw_path")] PathBuf),
    /// Answer as if each had been called for.
    Sockets(Cow<'a, [SocketKind]>),
    /// Report the command's calls that change files, and keep these trees read-only until [`Call::Thaw`].
    Listen(Vec<OsString>),
    /// Confine a process for the command, which waits for [`Order::Start`].
    Launch(Cow<'a, Launch>),
    Start,
    Signal(i32),
    SignalAll(i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// Comes with the pty's master side, if there is one.
    Started,
    /// Comes with a handle of the view's root, before the first listener.
    View,
    /// Comes with the seccomp listener of a command that is about to start.
    Listener,
    Event(Event),
    Failed(SandboxError),
}

/// Calls have a channel of their own, so that any thread can make one and wait for its [`Answer`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Call<'a> {
    Socket(SocketKind),
    Mount(Cow<'a, Mount>),
    /// A handle of the view's root.
    Root,
    /// Make the trees of [`Order::Listen`] writable if they are not yet, and put a guard over each of these files.
    Thaw(Vec<OsString>),
    LiftGuard(#[serde(with = "raw_path")] PathBuf),
    /// Put the mount that comes with this message where the command cannot reach it. Until [`Call::Reveal`],
    /// other calls find it at this path.
    Stage(#[serde(with = "raw_path")] PathBuf),
    /// Move the staged mount to its path, read-only until [`Call::Thaw`].
    Reveal,
    /// Drop the staged mount.
    Unstage,
    /// Take away the topmost mount at this path.
    Unmount(#[serde(with = "raw_path")] PathBuf),
}

pub(crate) type Answer = Result<(), SandboxError>;
