//! The run's inotify instances. Pinfold holds each, and hands its events on through a socket once the masks are right.
//!
//! Otherwise the event that tells Pinfold of a save would wake a watcher inside as well, which would read first.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_plumbing::handle_path;
use pinfold_sandbox::{Reply, WatchCall};
use rustix::event::PollFlags;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType};

use super::directories::{Event, close, read_events};
use super::keeper::Keeper;
use super::mask::open_in_view;

/// Each takes two of Pinfold's descriptors. The kernel's usual limit for a user is half of this.
const MOST_INSTANCES: usize = 256;
/// Past this many, events are left in the kernel's queue, which reports its own overflow.
const MOST_QUEUED: usize = 16_384;
/// The size of `struct inotify_event`, to a multiple of which a name is padded.
const HEADER: usize = 16;

const READS: ReadFlags = ReadFlags::ACCESS.union(ReadFlags::OPEN).union(ReadFlags::CLOSE_NOWRITE);

/// A descriptor to wait for, and for what.
pub(super) type Source = (Arc<OwnedFd>, PollFlags);

#[derive(Default)]
pub(super) struct Watchers(Vec<Instance>);

struct Instance {
    /// What `/proc` calls the run's end of the socket.
    name: PathBuf,
    inotify: Arc<OwnedFd>,
    socket: Arc<OwnedFd>,
    paths: HashMap<i32, PathBuf>,
    queue: VecDeque<Event>,
}

impl Watchers {
    pub fn answer(&mut self, call: WatchCall, view: &OwnedFd) -> Reply {
        let reply = match call {
            WatchCall::Create(flags) => self.create(flags),
            WatchCall::Add { instance, path, events } => match self.named(&instance) {
                Some(instance) => instance.add(view, path, events).map(Reply::Number),
                None => Ok(Reply::Proceed),
            },
            WatchCall::Remove { instance, watch } => match self.named(&instance) {
                Some(instance) => {
                    Ok(Reply::Return(inotify::remove_watch(&instance.inotify, watch)))
                }
                None => Ok(Reply::Proceed),
            },
        };
        reply.unwrap_or_else(|error| {
            Reply::Return(Err(Errno::from_io_error(&error).unwrap_or(Errno::IO)))
        })
    }

    fn named(&mut self, name: &Path) -> Option<&mut Instance> {
        self.0.iter_mut().find(|instance| instance.name == name)
    }

    fn create(&mut self, flags: CreateFlags) -> io::Result<Reply> {
        if self.0.len() >= MOST_INSTANCES {
            return Err(Errno::MFILE.into());
        }
        let inotify = inotify::init(flags | CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        // A read of such a socket gets one whole event, as one of inotify must.
        let (ours, theirs) = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        rustix::io::ioctl_fionbio(&theirs, flags.contains(CreateFlags::NONBLOCK))?;
        self.0.push(Instance {
            name: std::fs::read_link(handle_path(&theirs))?,
            inotify: inotify.into(),
            socket: ours.into(),
            paths: HashMap::new(),
            queue: VecDeque::new(),
        });
        Ok(Reply::Descriptor { file: theirs, closes_on_exec: flags.contains(CreateFlags::CLOEXEC) })
    }

    /// Two for each instance: its socket, and then its events.
    pub fn sources(&self, is_held: bool) -> Vec<Source> {
        let mut sources = Vec::new();
        for Instance { inotify, socket, queue, .. } in &self.0 {
            let mut of_socket = PollFlags::empty();
            of_socket.set(PollFlags::OUT, !is_held && !queue.is_empty());
            let mut of_events = PollFlags::empty();
            of_events.set(PollFlags::IN, queue.len() < MOST_QUEUED);
            sources.extend([(socket.clone(), of_socket), (inotify.clone(), of_events)]);
        }
        sources
    }

    /// Takes in new events, and drops the instances that the run has closed. `ready` follows [`sources`](Self::sources).
    pub fn take_in(&mut self, ready: &[PollFlags], keeper: &mut Keeper) {
        let mut ready = ready.chunks(2);
        let closed = self.0.extract_if(.., |instance| {
            let Some([socket, events]) = ready.next() else { return false };
            if events.contains(PollFlags::IN) {
                instance.take_in(keeper);
            }
            socket.contains(PollFlags::HUP)
        });
        for instance in closed {
            close(instance.inotify);
        }
    }

    pub fn hand_on(&mut self) {
        let how = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        for Instance { socket, queue, .. } in &mut self.0 {
            let is_sent = |event: &Event| rustix::net::send(&*socket, &encode(event), how).is_ok();
            while queue.front().is_some_and(is_sent) {
                queue.pop_front();
            }
        }
    }

    pub fn close(self) {
        for instance in self.0 {
            close(instance.inotify);
        }
    }
}

impl Instance {
    fn add(&mut self, view: &OwnedFd, path: PathBuf, events: WatchFlags) -> io::Result<i32> {
        let handle = open_in_view(view, &path)?;
        if !super::has_permission(&rustix::fs::fstat(&handle)?, 0o4) {
            return Err(Errno::ACCESS.into());
        }
        let watch = inotify::add_watch(&self.inotify, handle_path(&handle), events)?;
        self.paths.insert(watch, path);
        Ok(watch)
    }

    fn take_in(&mut self, keeper: &mut Keeper) {
        let events = read_events(&self.inotify, MOST_QUEUED.saturating_sub(self.queue.len()));
        keeper.catch_up();
        for event in events {
            // The kernel tells one instance after another, so Pinfold's own may not have heard yet.
            if let Some(watched) = self.paths.get(&event.watch)
                && !event.kind.intersects(READS)
            {
                let path = event.name.as_ref().map_or(watched.clone(), |name| watched.join(name));
                keeper.look_before_run(&path, event.kind);
            }
            if event.kind.contains(ReadFlags::IGNORED) {
                self.paths.remove(&event.watch);
            }
            if self.queue.back() != Some(&event) {
                self.queue.push_back(event);
            }
        }
    }
}

fn encode(event: &Event) -> Vec<u8> {
    let name = event.name.as_deref().map_or(&[][..], OsStrExt::as_bytes);
    let padded = if name.is_empty() { 0 } else { (name.len() + 1).next_multiple_of(HEADER) };
    let fields = [event.watch as u32, event.kind.bits(), event.cookie, padded as u32];
    let mut bytes = Vec::from_iter(fields.into_iter().flat_map(u32::to_ne_bytes));
    bytes.extend(name);
    bytes.resize(HEADER + padded, 0);
    bytes
}
