//! Moving bytes between two sockets without bringing them into this process.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use pinfold_sandbox::set_low_water_mark;
use rustix::buffer::spare_capacity;
use rustix::net::SendFlags;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::gate::Unsent;

const PIPE_SIZE: usize = 1 << 20;
const SPARE_PIPES: usize = 4;
/// A slow reader keeps its pipe. Once there are this many, bytes are copied instead, this many at a time.
const MAX_PIPES: usize = 32;
const COPY_SIZE: usize = 16 << 10;
/// Waking up costs more than splicing, and a host sends 16 KiB at a time. So in a fast stream, this much is waited for.
const BATCH: u32 = 1 << 20;
/// A stream that takes longer than this for a batch is not fast, or has reached its end.
const BATCH_WAIT: Duration = Duration::from_millis(2);
/// How much a stream moves before batches are tried, at first and at most.
const BEFORE_BATCHES: usize = 2 << 20;
const MOST_BEFORE_BATCHES: usize = 64 << 20;

static PIPES: Semaphore = Semaphore::const_new(MAX_PIPES);

thread_local! {
    /// A direction holds a pipe only while bytes are in it, so idle connections cost no descriptors.
    static SPARE: RefCell<Vec<Pipe>> = const { RefCell::new(Vec::new()) };
}

struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
    _counted: SemaphorePermit<'static>,
}

impl Pipe {
    fn take() -> Option<Self> {
        SPARE.with_borrow_mut(Vec::pop).or_else(|| {
            let _counted = PIPES.try_acquire().ok()?;
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).ok()?;
            // Past the user's quota a pipe keeps its default size, which is only slower.
            let _ = fcntl_setpipe_size(&writer, PIPE_SIZE);
            Some(Self { reader, writer, _counted })
        })
    }

    fn put_back_empty(self) {
        SPARE.with_borrow_mut(|spare| {
            if spare.len() < SPARE_PIPES {
                spare.push(self);
            }
        });
    }
}

/// Relays both ways until both have ended. A reset on one side becomes a reset on the other.
pub(crate) async fn both_ways(inside: &TcpStream, outbound: &TcpStream, unsent: Unsent) {
    let outward = async move {
        let _unsent = unsent;
        one_way(inside, outbound).await
    };
    if tokio::try_join!(outward, one_way(outbound, inside)).is_err() {
        reset_on_close(inside);
        reset_on_close(outbound);
    }
}

/// Makes closing the stream look like a failure, never like the end of the data.
pub(crate) fn reset_on_close(stream: &TcpStream) {
    let _ = stream.set_zero_linger();
}

/// Bytes that have left one socket, and are not yet in the other.
enum Load {
    Piped(Pipe),
    Copied(Vec<u8>),
}

const FLAGS: SpliceFlags = SpliceFlags::MOVE.union(SpliceFlags::NONBLOCK);

impl Load {
    fn from(socket: &TcpStream) -> io::Result<(Self, usize)> {
        let Some(pipe) = Pipe::take() else {
            let mut bytes = Vec::with_capacity(COPY_SIZE);
            let count = rustix::io::read(socket, spare_capacity(&mut bytes))?;
            return Ok((Self::Copied(bytes), count));
        };
        match splice(socket, None, &pipe.writer, None, PIPE_SIZE, FLAGS) {
            Ok(count) => Ok((Self::Piped(pipe), count)),
            Err(error) => {
                pipe.put_back_empty();
                Err(error.into())
            }
        }
    }

    /// Sends some of its last `waiting` bytes.
    fn send(&self, socket: &TcpStream, waiting: usize) -> io::Result<usize> {
        Ok(match self {
            Self::Piped(pipe) => splice(&pipe.reader, None, socket, None, waiting, FLAGS)?,
            Self::Copied(bytes) => {
                let rest = bytes.get(bytes.len() - waiting..).unwrap_or_default();
                rustix::net::send(socket, rest, SendFlags::NOSIGNAL)?
            }
        })
    }
}

/// A socket that is read in batches while it is fast.
struct Source<'a> {
    socket: &'a TcpStream,
    is_batching: bool,
    /// Since batching last started or stopped.
    moved: usize,
    before_batches: usize,
}

impl Source<'_> {
    async fn next(&mut self) -> io::Result<(Load, usize)> {
        let socket = self.socket;
        if !self.is_batching && self.moved >= self.before_batches {
            self.is_batching = set_low_water_mark(socket, BATCH).is_ok();
            self.moved = 0;
        }
        let mut load = std::pin::pin!(socket.async_io(Interest::READABLE, || Load::from(socket)));
        let mut loaded = None;
        if self.is_batching {
            loaded = tokio::time::timeout(BATCH_WAIT, &mut load).await.ok();
            if loaded.is_none() {
                self.stop_batching()?;
            }
        }
        let (load, count) = match loaded {
            Some(loaded) => loaded?,
            None => load.await?,
        };
        self.moved += count;
        Ok((load, count))
    }

    /// Lowering the mark wakes the reader if anything is waiting.
    fn stop_batching(&mut self) -> io::Result<()> {
        // A sender that waits for its reader pays for each try, so tries that fail get rarer.
        self.before_batches = if self.moved < BEFORE_BATCHES {
            (2 * self.before_batches).min(MOST_BEFORE_BATCHES)
        } else {
            BEFORE_BATCHES
        };
        self.is_batching = false;
        self.moved = 0;
        set_low_water_mark(self.socket, 1)
    }
}

async fn one_way(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let mut source =
        Source { socket: from, is_batching: false, moved: 0, before_batches: BEFORE_BATCHES };
    loop {
        let (load, count) = source.next().await?;
        let mut waiting = count;
        while waiting > 0 {
            match to.async_io(Interest::WRITABLE, || load.send(to, waiting)).await {
                Ok(moved) => waiting -= moved,
                // The peer has stopped reading, but its last words may still be on their way to the other side.
                Err(_) => return Ok(()),
            }
        }
        if let Load::Piped(pipe) = load {
            pipe.put_back_empty();
        }
        if count == 0 {
            return shut(to);
        }
    }
}

fn shut(stream: &TcpStream) -> io::Result<()> {
    match rustix::net::shutdown(stream, rustix::net::Shutdown::Write) {
        Ok(()) | Err(rustix::io::Errno::NOTCONN) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
