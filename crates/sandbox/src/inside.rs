//! Calling on a sandbox's init.

use std::borrow::Cow;
use std::fmt::Display;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pinfold_plumbing::lock;
use rustix::io::Errno;

use crate::channel::Channel;
use crate::error::During;
use crate::init_process::InitProcess;
use crate::protocol::{Answer, Call, SocketKind};
use crate::{Mount, SandboxError, Stage};

type Answered = Result<Option<OwnedFd>, SandboxError>;

/// Does things inside the sandbox, from any thread, before or during the run.
#[derive(Clone, Debug)]
pub struct Inside {
    line: Arc<Mutex<Line>>,
    init: Arc<InitProcess>,
}

#[derive(Debug)]
struct Line {
    channel: Channel,
    /// Sockets that were ordered ahead, whose answers come before any other.
    expected: Vec<SocketKind>,
    arrived: Vec<(SocketKind, Answered)>,
    is_cut_off: bool,
}

impl Inside {
    pub(crate) fn new(channel: Channel, init: Arc<InitProcess>) -> Self {
        let line = Line { channel, expected: Vec::new(), arrived: Vec::new(), is_cut_off: false };
        Self { line: Arc::new(Mutex::new(line)), init }
    }

    /// Kills every process of the run at once. The [`Sandbox`](crate::Sandbox) then fails with this reason.
    pub fn stop(&self, reason: impl Display) {
        self.init.cut(reason.to_string());
    }

    /// Adds a mount that the run must not go on without, and stops the run if it cannot. `why` says why it is needed.
    pub fn mount_or_stop(&self, mount: &Mount, why: impl Display) -> bool {
        let failure = self.mount(mount).err();
        // At any other stage it failed because the sandbox has ended.
        if let Some(error) = failure.as_ref().filter(|error| error.stage == Stage::Mount) {
            self.stop(format_args!("{why}, and Pinfold {error}; start the run again"));
        }
        failure.is_none()
    }

    /// Whether a call has found init gone.
    pub(crate) fn is_cut_off(&self) -> bool {
        lock(&self.line).is_cut_off
    }

    pub(crate) fn expect<T>(&self, kinds: &[SocketKind], order: impl FnOnce() -> T) -> T {
        // Not under the lock, which an order that fails takes to find out why.
        lock(&self.line).expected.extend(kinds);
        order()
    }

    /// Makes a socket in the sandbox's network namespace.
    pub fn socket(&self, kind: SocketKind) -> io::Result<OwnedFd> {
        self.call(&Call::Socket(kind))?.ok_or(Errno::MFILE.into())
    }

    /// A handle from which paths can be looked up as the command sees them.
    pub fn root(&self) -> io::Result<OwnedFd> {
        self.call(&Call::Root)?.ok_or(Errno::MFILE.into())
    }

    /// Adds to the view and waits until it is done, after all that was sent with [`Sandbox::mount`](crate::Sandbox::mount).
    pub fn mount(&self, mount: &Mount) -> Result<(), SandboxError> {
        self.call(&Call::Mount(Cow::Borrowed(mount))).map(drop)
    }

    /// Makes the trees that were given to [`Sandbox::listen`](crate::Sandbox::listen) writable, if they are not yet.
    /// Each of the `guarded` files is read-only from then on, and the command cannot remove or rename it.
    pub fn thaw(&self, guarded: Vec<PathBuf>) -> Result<(), SandboxError> {
        self.call(&Call::Thaw(guarded.into_iter().map(Into::into).collect())).map(drop)
    }

    pub fn lift_guard(&self, file: &Path) -> Result<(), SandboxError> {
        self.call(&Call::LiftGuard(file.to_owned())).map(drop)
    }

    /// Begins to add a writable directory of the host to a view that is in use. The command sees nothing of it yet,
    /// but mounts can be made in it. Only beneath the home directory or a [`Content::Frame`](crate::Content::Frame)
    /// does Landlock let the command write it.
    pub fn stage(&self, directory: &Path) -> Result<(), SandboxError> {
        let mount = crate::host_tree::detached(directory)
            .during(Stage::Mount, format_args!("open {}", directory.display()))?;
        self.call_with(&Call::Stage(directory.to_owned()), Some(mount.as_fd())).map(drop)
    }

    /// Shows the staged directory to the command. It is read-only until [`thaw`](Self::thaw).
    pub fn reveal(&self) -> Result<(), SandboxError> {
        self.call(&Call::Reveal).map(drop)
    }

    /// Drops the staged directory, if there is one.
    pub fn unstage(&self) {
        let _ = self.call(&Call::Unstage);
    }

    /// Takes away the topmost mount at a path.
    pub fn unmount(&self, path: &Path) -> Result<(), SandboxError> {
        self.call(&Call::Unmount(path.to_owned())).map(drop)
    }

    fn call(&self, call: &Call<'_>) -> Answered {
        self.call_with(call, None)
    }

    fn call_with(&self, call: &Call<'_>, descriptor: Option<BorrowedFd<'_>>) -> Answered {
        let mut line = lock(&self.line);
        let answered = line.call(call, descriptor);
        line.is_cut_off |= answered.as_ref().is_err_and(|error| error.stage == Stage::Init);
        answered
    }
}

impl Line {
    fn call(&mut self, call: &Call<'_>, descriptor: Option<BorrowedFd<'_>>) -> Answered {
        let Self { channel, expected, arrived, .. } = self;
        let answer = || {
            let received = channel.receive::<Answer>();
            let (answer, descriptor) = received.during(Stage::Init, "reach the sandbox's init")?;
            answer.map(|()| descriptor)
        };
        arrived.extend(expected.drain(..).map(|kind| (kind, answer())));
        if let Call::Socket(wanted) = call
            && let Some(place) = arrived.iter().position(|(kind, _)| kind == wanted)
        {
            return arrived.swap_remove(place).1;
        }
        channel.send(call, descriptor).during(Stage::Init, "reach the sandbox's init")?;
        answer()
    }
}
