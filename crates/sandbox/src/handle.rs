//! The supervisor's side of a sandbox.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_plumbing::debug;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::Signal;
use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::channel::Channel;
use crate::error::During;
use crate::file_calls::{self, Boundary, FileCalls};
use crate::init_process::InitProcess;
use crate::kernel::process::{Forked, fork_into_namespaces};
use crate::protocol::{Order, Report, SocketKind};
use crate::{Event, Inside, Launch, Limits, Mount, SandboxError, Stage, init, public_tree};

/// A sandbox, from its namespaces' creation until its last process is gone. Dropping it ends it, and so does the
/// death of this process. It is readable when it has an [`Event`].
pub struct Sandbox {
    init: Arc<InitProcess>,
    orders: Channel,
    inside: Inside,
    file_calls: OnceCell<Arc<dyn FileCalls>>,
    boundary: OnceCell<Arc<dyn Boundary>>,
    /// Only kept while another listener may come.
    view: RefCell<Option<OwnedFd>>,
}

impl Sandbox {
    /// Forks the sandbox's init, which gets a copy of this process's memory: call it before any secret is read.
    /// It fails in a process that has started a thread.
    pub fn begin() -> Result<Self, SandboxError> {
        Self::begin_with(None)
    }

    /// Like [`begin`](Self::begin), with standard streams for the command other than this process's.
    pub fn begin_with(streams: Option<[OwnedFd; 3]>) -> Result<Self, SandboxError> {
        let (orders, inits_orders) = Channel::pair().during(Stage::Init, "create a socket pair")?;
        let (calls, inits_calls) = Channel::pair().during(Stage::Init, "create a socket pair")?;
        let user = (rustix::process::geteuid(), rustix::process::getegid());
        let processors = sched_getaffinity(None).ok();
        match fork_into_namespaces().during(Stage::Namespaces, "create the sandbox's namespaces")? {
            Forked::Child => init::run(user, processors, streams, inits_orders, inits_calls),
            Forked::Parent(init) => {
                // Left on this processor, init would wait its turn for longer than its work takes.
                if let Some(mut others) = processors {
                    others.unset(sched_getcpu());
                    let _ = sched_setaffinity(Some(init), &others);
                }
                let init = Arc::new(InitProcess::new(init));
                let inside = Inside::new(calls, init.clone());
                Ok(Self {
                    inside,
                    init,
                    orders,
                    file_calls: OnceCell::new(),
                    boundary: OnceCell::new(),
                    view: RefCell::new(None),
                })
            }
        }
    }

    pub fn inside(&self) -> Inside {
        self.inside.clone()
    }

    /// Must come before any mount.
    pub fn limit(&self, limits: Limits) -> Result<(), SandboxError> {
        self.order(&Order::Limit(limits), None)
    }

    /// Has sockets made now, so that [`Inside::socket`] need not wait for the mounts that follow.
    pub fn order_sockets(&self, kinds: &[SocketKind]) -> Result<(), SandboxError> {
        self.inside.expect(kinds, || self.order(&Order::Sockets(Cow::Borrowed(kinds)), None))
    }

    /// Adds to the view, without waiting. A failure comes back from a later call.
    pub fn mount(&self, mounts: &[Mount]) -> Result<(), SandboxError> {
        self.order(&Order::Mount(Cow::Borrowed(mounts)), None)
    }

    /// Adds a read-only tree of which the command can read only what every user can, even if it runs as root.
    pub fn mount_public(&self, tree: &Path) -> Result<(), SandboxError> {
        if !rustix::process::geteuid().is_root() {
            return self.mount(&[Mount::read_only(tree)]);
        }
        match public_tree::disowned(tree) {
            Ok(mount) => self.order(&Order::Attach(tree.to_owned()), Some(mount.as_fd())),
            Err(error) => {
                debug!("masking {} file by file: cannot map its owners: {error}", tree.display());
                let masked = public_tree::masked(tree);
                self.mount(&masked.during(Stage::Mount, format!("list {}", tree.display()))?)
            }
        }
    }

    /// Has each of the command's calls that changes a file wait for `calls` to answer it. The writable mounts in the
    /// `frozen` trees are read-only from the launch until [`Inside::thaw`].
    pub fn listen(
        &self,
        calls: Arc<dyn FileCalls>,
        frozen: &[PathBuf],
    ) -> Result<(), SandboxError> {
        let _ = self.file_calls.set(calls);
        self.order(&Order::Listen(frozen.iter().map(Into::into).collect()), None)
    }

    /// Has `boundary` see the command's calls first, if they are heard. Must come before the start.
    pub fn set_boundary(&self, boundary: Arc<dyn Boundary>) {
        let _ = self.boundary.set(boundary);
    }

    /// Has init confine a process for the command, while the caller gets on with its own work.
    /// Calls on [`Inside`] wait until the result is started.
    pub fn launch(&self, launch: &Launch) -> Result<Launched<'_>, SandboxError> {
        self.order(&Order::Launch(Cow::Borrowed(launch)), None)?;
        Ok(Launched { sandbox: self, revives: launch.revives, is_started: false })
    }

    /// `None` if init's report was no event.
    pub fn next_event(&self) -> Result<Option<Event>, SandboxError> {
        match self.report()? {
            (Report::Event(event), _) => Ok(Some(event)),
            _ => Ok(None),
        }
    }

    /// Signals the command's process group. If the command has just ended, nothing happens.
    pub fn signal(&self, signal: Signal) {
        let _ = self.orders.send(&Order::Signal(signal.as_raw()), None);
    }

    /// Signals every process inside.
    pub fn signal_all(&self, signal: Signal) {
        let _ = self.orders.send(&Order::SignalAll(signal.as_raw()), None);
    }

    /// Ends whatever still runs inside, and waits until that and the mounts are gone.
    pub fn end(&self) {
        self.orders.hang_up();
        self.init.wait();
    }

    /// Why the run was stopped, or why init gave up or died, if that has not been heard yet.
    pub fn failure(&self) -> Option<SandboxError> {
        while self.inside.is_cut_off() || self.has_report() {
            match self.orders.receive() {
                Ok((Report::Failed(error), _)) => return self.init.stopped().or(Some(error)),
                Ok(_) => {}
                Err(_) => return self.death(),
            }
        }
        self.init.stopped()
    }

    fn has_report(&self) -> bool {
        let mut orders = [PollFd::new(&self.orders, PollFlags::IN)];
        rustix::event::poll(&mut orders, Some(&Timespec::default())) == Ok(1)
    }

    /// Why init can no longer be heard, unless it ended in good order.
    fn death(&self) -> Option<SandboxError> {
        self.orders.hang_up();
        let killed = self.init.wait();
        self.init.stopped().or(killed)
    }

    fn order(
        &self,
        order: &Order<'_>,
        descriptor: Option<BorrowedFd<'_>>,
    ) -> Result<(), SandboxError> {
        let sent =
            self.orders.send(order, descriptor).during(Stage::Init, "reach the sandbox's init");
        sent.map_err(|error| self.failure().unwrap_or(error))
    }

    fn report(&self) -> Result<(Report, Option<OwnedFd>), SandboxError> {
        let heard = self.orders.receive().during(Stage::Init, "hear from the sandbox's init");
        match (heard.map_err(|error| self.death().unwrap_or(error))?, self.init.stopped()) {
            (_, Some(error)) | ((Report::Failed(error), _), None) => Err(error),
            ((Report::View, Some(view)), None) => {
                self.view.replace(Some(view));
                if let Some(calls) = self.file_calls.get() {
                    calls.clone().starting().during(Stage::Limits, "start a thread")?;
                }
                Ok((Report::View, None))
            }
            ((Report::Listener, listener), None) => {
                self.serve(listener).during(Stage::Seccomp, "listen to the command's calls")?;
                Ok((Report::Listener, None))
            }
            (report, None) => Ok(report),
        }
    }

    fn serve(&self, listener: Option<OwnedFd>) -> std::io::Result<()> {
        match (listener, self.view.borrow().as_ref(), self.file_calls.get()) {
            (Some(listener), Some(view), Some(calls)) => {
                let boundary = self.boundary.get().cloned();
                file_calls::serve(listener, view.try_clone()?, calls.clone(), boundary)
            }
            _ => Err(rustix::io::Errno::MFILE.into()),
        }
    }
}

/// A command that is confined, and runs nothing until it is started. Dropping it unstarted ends the sandbox.
#[must_use]
pub struct Launched<'a> {
    sandbox: &'a Sandbox,
    revives: bool,
    is_started: bool,
}

impl Launched<'_> {
    /// Returns the master side of the command's pty, if it has one.
    pub fn start(mut self) -> Result<Option<OwnedFd>, SandboxError> {
        self.is_started = true;
        self.sandbox.order(&Order::Start, None)?;
        loop {
            if let (Report::Started, master) = self.sandbox.report()? {
                if !self.revives {
                    // Whoever holds the view last takes it down, and init can do that on another processor.
                    self.sandbox.view.take();
                }
                return Ok(master);
            }
        }
    }
}

impl Drop for Launched<'_> {
    fn drop(&mut self) {
        if !self.is_started {
            self.sandbox.end();
        }
    }
}

impl AsFd for Sandbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.orders.as_fd()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.end();
    }
}
