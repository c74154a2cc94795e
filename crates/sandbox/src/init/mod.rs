//! The sandbox's init: pid 1 of its namespaces.
//!
//! It builds the view, starts the command, enforces the limits, and exits when the command ends or the supervisor is
//! gone, at which the kernel ends everything else inside. It keeps its capabilities and stays outside the command's
//! Landlock domain, so the command can neither trace nor signal it.

mod command;
mod limits;
mod memory;
mod network;
mod pty;
mod read_only;
mod streams;
mod targets;
mod view;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

pub use network::OWN_ADDRESS;
pub use read_only::is_guard;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Gid, Signal, Uid};
use rustix::thread::{CpuSet, sched_setaffinity};
pub(crate) use targets::open_handle;
pub use view::OWN_DIRECTORY;
pub(crate) use view::clone_of;

use crate::channel::Channel;
use crate::error::During;
use crate::kernel::process;
use crate::protocol::{Answer, Call, Order, Report, SocketKind};
use crate::{Cause, Ending, Event, Launch, Limits, SandboxError, Signals, Stage};
use command::{Command, Supervisor};
use limits::Watchdog;
use pty::Pty;
use view::View;

pub const HOSTNAME: &str = "pinfold";

pub(crate) fn run(
    user: (Uid, Gid),
    processors: Option<CpuSet>,
    streams: Option<[OwnedFd; 3]>,
    orders: Channel,
    calls: Channel,
) -> ! {
    let init = Arc::new(Init { orders, calls, processors });
    let reporter = init.clone();
    // Init's stderr may be gone, and unwinding would return into its copy of the supervisor.
    std::panic::set_hook(Box::new(move |panic| {
        let cause = Cause::Panic(panic.to_string().replace('\n', " "));
        let _ = reporter.orders.send(&Report::Failed(SandboxError::fatal(cause)), None);
        process::exit_at_once(1)
    }));
    let last = init
        .enter(user, streams)
        .and_then(|()| init.serve())
        .map_or_else(Report::Failed, Report::Event);
    let _ = init.orders.send(&last, None);
    process::exit_at_once(0)
}

/// Maps one user and one group of this process's new user namespace onto its own outer ones.
pub(crate) fn map_ids(inner: (u32, u32), outer: (Uid, Gid)) -> io::Result<()> {
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{} {} 1", inner.0, outer.0.as_raw()))?;
    fs::write("/proc/self/gid_map", format!("{} {} 1", inner.1, outer.1.as_raw()))
}

struct Init {
    orders: Channel,
    calls: Channel,
    /// All that the user may use. Until the launch, init keeps off the supervisor's.
    processors: Option<CpuSet>,
}

impl Init {
    fn enter(&self, user: (Uid, Gid), streams: Option<[OwnedFd; 3]>) -> Result<(), SandboxError> {
        if let Some([input, output, errors]) = streams {
            rustix::stdio::dup2_stdin(input)
                .and_then(|()| rustix::stdio::dup2_stdout(output))
                .and_then(|()| rustix::stdio::dup2_stderr(errors))
                .during(Stage::Streams, "pass the standard streams in")?;
        }
        let channels = [self.orders.as_fd(), self.calls.as_fd()];
        process::close_inherited(channels.into_iter().chain(pinfold_plumbing::log::descriptor()))
            .during(Stage::Init, "close descriptors")?;
        process::wipe_environment();
        rustix::process::setsid().during(Stage::Terminal, "leave the terminal's session")?;
        map_ids((user.0.as_raw(), user.1.as_raw()), user)
            .during(Stage::Namespaces, "map the user's ids")?;
        // Should the whole machine run short of memory before the run does, the kernel picks on the run.
        fs::write("/proc/self/oom_score_adj", "1000").during(Stage::Limits, "set the limits")?;
        rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .during(Stage::Init, "forbid tracing")?;
        process::unshare_the_rest()
            .during(Stage::Namespaces, "create the sandbox's network namespace")?;
        rustix::system::sethostname(HOSTNAME.as_bytes())
            .during(Stage::Namespaces, "set the host name")?;
        network::configure().during(Stage::Network, "set up the sandbox's loopback")?;
        command::forbid_new_privileges().during(Stage::Namespaces, "give up capabilities")
    }

    /// Returns the last event of the run.
    fn serve(&self) -> Result<Event, SandboxError> {
        let (Order::Limit(limits), _) = self.next_order()? else {
            return Err(Errno::PROTO).during(Stage::Init, "mount before the limits are set");
        };
        let mut view = View::new(limits.memory)?;
        let mut frozen = None;
        loop {
            // Orders are looked for last and followed first, so that a call sees all that was sent before it.
            if let [true, false] = wait([&self.calls, &self.orders], None)? {
                self.answer_call(&mut view)?;
                continue;
            }
            match self.next_order()? {
                (Order::Mount(mounts), _) => mounts.iter().try_for_each(|mount| view.add(mount))?,
                (Order::Attach(target), Some(mount)) => view.add_detached(&target, &mount)?,
                (Order::Sockets(kinds), _) => {
                    kinds.iter().try_for_each(|kind| self.answer(socket(*kind)))?
                }
                (Order::Listen(trees), _) => frozen = Some(trees),
                (Order::Launch(launch), _) => return self.supervise(view, &launch, limits, frozen),
                _ => {
                    return Err(Errno::PROTO)
                        .during(Stage::Init, "follow an order before the launch");
                }
            }
        }
    }

    fn supervise(
        &self,
        mut view: View,
        launch: &Launch,
        limits: Limits,
        frozen: Option<Vec<OsString>>,
    ) -> Result<Event, SandboxError> {
        let children =
            Signals::catch(&[Signal::CHILD]).during(Stage::Init, "watch for ended processes")?;
        let mut watchdog = Watchdog::new(limits, view.proc());
        let _offsets = streams::make_read_only(&view)?;
        view.enter()?;
        if let Some(trees) = &frozen {
            view.freeze(trees).during(Stage::Mount, "keep the workspace read-only")?;
            self.report(&Report::View, Some(view.root().during(Stage::Mount, "open the root")?))?;
        }
        let mut supervisor =
            Supervisor { channel: &self.orders, listens: frozen.is_some(), will_say_start: true };
        if let Some(all) = &self.processors {
            sched_setaffinity(None, all).during(Stage::Init, "use every processor")?;
        }
        let (pty, master) =
            Pty::open(launch.terminal).during(Stage::Terminal, "open a terminal")?.unzip();
        let mut command = Command::spawn(launch, &limits, view.ruleset(), pty, supervisor)?;
        supervisor.will_say_start = false;
        let mut revives = launch.revives;
        if !revives {
            let_go_of_streams();
        }
        self.report(&Report::Started, master)?;
        if !view.missing_overlays.is_empty() {
            let missing = std::mem::take(&mut view.missing_overlays);
            self.report(&Report::Event(Event::NoOverlays(missing)), None)?;
        }
        loop {
            let [ordered, called, child_changed] =
                wait([&self.orders, &self.calls, &children], Some(watchdog.until_next_check()))?;
            let mut events = watchdog.check()?;
            if child_changed {
                children.take();
                events.extend(command.reap());
            }
            for event in events {
                match event {
                    Event::Ended(ending)
                        if revives && matches!(watchdog.explain(ending), Ending::Signalled(_)) =>
                    {
                        command =
                            Command::spawn(launch, &limits, view.ruleset(), None, supervisor)?;
                    }
                    Event::Ended(ending) => {
                        command.finish();
                        return Ok(Event::Ended(watchdog.explain(ending)));
                    }
                    _ => self.report(&Report::Event(event), None)?,
                }
            }
            match ordered.then(|| self.next_order()).transpose()? {
                Some((Order::Signal(signal), _)) => {
                    revives &= [Signal::WINCH, Signal::TSTP].map(Signal::as_raw).contains(&signal);
                    command.signal(signal);
                }
                Some((Order::SignalAll(signal), _)) => {
                    if let Some(signal) = Signal::from_named_raw(signal) {
                        process::signal_everyone_else(signal);
                    }
                }
                _ => {}
            }
            if called {
                self.answer_call(&mut view)?;
            }
        }
    }

    fn next_order(&self) -> Result<(Order<'static>, Option<OwnedFd>), SandboxError> {
        self.orders.receive().during(Stage::Init, "hear from the supervisor")
    }

    fn report(&self, report: &Report, descriptor: Option<OwnedFd>) -> Result<(), SandboxError> {
        self.orders
            .send(report, descriptor.as_ref().map(AsFd::as_fd))
            .during(Stage::Init, "reach the supervisor")
    }

    fn answer_call(&self, view: &mut View) -> Result<(), SandboxError> {
        let (call, descriptor) =
            self.calls.receive().during(Stage::Init, "hear from the supervisor")?;
        self.answer(match call {
            Call::Stage(target) => descriptor
                .ok_or(Errno::MFILE.into())
                .and_then(|mount| view.stage(&target, mount))
                .during(Stage::Mount, format_args!("put {} in the sandbox", target.display()))
                .map(|()| None),
            Call::Reveal => {
                view.reveal().during(Stage::Mount, "show a new directory").map(|()| None)
            }
            Call::Unstage => {
                view.unstage().during(Stage::Mount, "drop a new directory").map(|()| None)
            }
            Call::Mount(mount) => view.add(&mount).map(|()| None),
            Call::Root => view.root().during(Stage::Mount, "open the root").map(Some),
            Call::Socket(kind) => socket(kind),
            Call::Thaw(guarded) => view
                .thaw(&guarded)
                .during(Stage::Mount, "make the workspace writable")
                .map(|()| None),
            Call::Unmount(path) => view
                .unmount(&path)
                .during(Stage::Mount, format_args!("unmount {}", path.display()))
                .map(|()| None),
            Call::LiftGuard(file) => view
                .lift_guard(&file)
                .during(Stage::Mount, format_args!("make {} writable", file.display()))
                .map(|()| None),
        })
    }

    fn answer(&self, done: Result<Option<OwnedFd>, SandboxError>) -> Result<(), SandboxError> {
        let answer: Answer = done.as_ref().map(drop).map_err(Clone::clone);
        let descriptor = done.ok().flatten();
        self.calls
            .send(&answer, descriptor.as_ref().map(AsFd::as_fd))
            .during(Stage::Init, "reach the supervisor")
    }
}

/// Otherwise a reader of the command's output would wait for init too.
fn let_go_of_streams() {
    if let Ok(null) = fs::File::open("/dev/null") {
        let _ = (
            rustix::stdio::dup2_stdin(&null),
            rustix::stdio::dup2_stdout(&null),
            rustix::stdio::dup2_stderr(&null),
        );
    }
}

fn socket((family, kind, protocol): SocketKind) -> Result<Option<OwnedFd>, SandboxError> {
    process::socket(family, kind, protocol).during(Stage::Network, "make a socket").map(Some)
}

/// Which of the sources have something to read.
fn wait<const N: usize>(
    sources: [&dyn AsFd; N],
    timeout: Option<Duration>,
) -> Result<[bool; N], SandboxError> {
    let mut polled = sources.map(|source| PollFd::from_borrowed_fd(source.as_fd(), PollFlags::IN));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, timeout.as_ref()))
        .during(Stage::Init, "wait")?;
    Ok(polled.map(|source| !source.revents().is_empty()))
}
