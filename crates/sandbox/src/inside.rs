//! Calling on a sandbox's init.

use std::borrow::Cow;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use pinfold_plumbing::lock;
use rustix::io::Errno;

use crate::channel::Channel;
use crate::error::During;
use crate::protocol::{Answer, Call, SocketKind};
use crate::{Mount, SandboxError, Stage};

type Answered = Result<Option<OwnedFd>, SandboxError>;

/// Does things inside the sandbox, from any thread, before or during the run.
#[derive(Clone, Debug)]
pub struct Inside(Arc<Mutex<Line>>);

#[derive(Debug)]
struct Line {
    channel: Channel,
    /// Sockets that were ordered ahead, whose answers come before any other.
    expected: Vec<SocketKind>,
    arrived: Vec<(SocketKind, Answered)>,
}

impl Inside {
    pub(crate) fn new(channel: Channel) -> Self {
        Self(Arc::new(Mutex::new(Line { channel, expected: Vec::new(), arrived: Vec::new() })))
    }

    pub(crate) fn expect<T>(&self, kinds: &[SocketKind], order: impl FnOnce() -> T) -> T {
        let mut line = lock(&self.0);
        line.expected.extend(kinds);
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

    fn call(&self, call: &Call<'_>) -> Answered {
        let Line { channel, expected, arrived } = &mut *lock(&self.0);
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
        channel.send(call, None).during(Stage::Init, "reach the sandbox's init")?;
        answer()
    }
}
