//! Moving bytes between two sockets without bringing them into this process.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

use crate::gate::Unsent;

const PIPE_SIZE: usize = 1 << 20;
const SPARE_PIPES: usize = 4;

thread_local! {
    /// A direction holds a pipe only while bytes are in it, so idle connections cost no descriptors.
    static SPARE: RefCell<Vec<Pipe>> = const { RefCell::new(Vec::new()) };
}

struct Pipe {
    reader: OwnedFd,
    writer: OwnedFd,
}

impl Pipe {
    fn take() -> io::Result<Self> {
        if let Some(pipe) = SPARE.with_borrow_mut(Vec::pop) {
            return Ok(pipe);
        }
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // Past the user's quota a pipe keeps its default size, which is only slower.
        let _ = fcntl_setpipe_size(&writer, PIPE_SIZE);
        Ok(Self { reader, writer })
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
pub(crate) async fn both_ways(inside: &TcpStream, outside: &TcpStream, unsent: Unsent) {
    let outward = async move {
        let _unsent = unsent;
        one_way(inside, outside).await
    };
    if tokio::try_join!(outward, one_way(outside, inside)).is_err() {
        reset_on_close(inside);
        reset_on_close(outside);
    }
}

/// Makes closing the stream look like a failure, never like the end of the data.
pub(crate) fn reset_on_close(stream: &TcpStream) {
    let _ = stream.set_zero_linger();
}

async fn one_way(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
    loop {
        let (pipe, mut waiting) = from
            .async_io(Interest::READABLE, || {
                let pipe = Pipe::take()?;
                match splice(from, None, &pipe.writer, None, PIPE_SIZE, flags) {
                    Ok(moved) => Ok((pipe, moved)),
                    Err(error) => {
                        pipe.put_back_empty();
                        Err(error.into())
                    }
                }
            })
            .await?;
        if waiting == 0 {
            pipe.put_back_empty();
            return shut(to);
        }
        while waiting > 0 {
            let written = to.async_io(Interest::WRITABLE, || {
                Ok(splice(&pipe.reader, None, to, None, waiting, flags)?)
            });
            match written.await {
                Ok(moved) => waiting -= moved,
                // The peer has stopped reading, but its last words may still be on their way to the other side.
                Err(_) => return Ok(()),
            }
        }
        pipe.put_back_empty();
    }
}

fn shut(stream: &TcpStream) -> io::Result<()> {
    match rustix::net::shutdown(stream, rustix::net::Shutdown::Write) {
        Ok(()) | Err(rustix::io::Errno::NOTCONN) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
