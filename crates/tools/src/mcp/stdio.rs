//! One client, on this process's standard input and output.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Mutex;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use super::Peer;
use super::frame::{Frame, INTERNAL_ERROR, Id, LISTEN, Malformed, error};
use super::lines::{Line, Lines};
use crate::lock;

/// How long calls may go on after the input has ended, as it does at once for a script.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const FAREWELL: Duration = Duration::from_secs(3);

/// The client's requests that have no answer yet.
#[derive(Default)]
struct Open {
    ids: Mutex<HashSet<Id>>,
    emptied: Notify,
}

pub async fn serve(service: Peer, sandbox_ended: impl Future<Output = ()>) -> io::Result<()> {
    let mut input = Lines::new(input()?);
    let mut output = Output::new()?;
    let open = Open::default();
    let Peer { to, mut from } = service;
    let (complain, mut complaints) = mpsc::channel(1);
    let reading = async {
        read(&mut input, &to, &complain, &open).await;
        let answered = async {
            while !lock(&open.ids).is_empty() {
                open.emptied.notified().await;
            }
        };
        let _ = timeout(DRAIN_TIMEOUT, answered).await;
        drop(to);
        sleep(FAREWELL).await;
    };
    let writing = async {
        loop {
            let frame = tokio::select! {
                biased;
                Some(complaint) = complaints.recv() => Some(complaint),
                frame = from.recv() => frame,
            };
            let Some(frame) = frame else { return Ok(()) };
            output.write(&frame).await?;
            if let Frame::Response { id: Some(id), .. } = &frame {
                lock(&open.ids).remove(id);
                open.emptied.notify_one();
            }
        }
    };
    let written: io::Result<()> = tokio::select! {
        () = reading => Ok(()),
        () = sandbox_ended => Ok(()),
        written = writing => written,
    };
    let unanswered = std::mem::take(&mut *lock(&open.ids));
    for id in unanswered {
        let answer = Frame::answer(
            id,
            Err(error(INTERNAL_ERROR, "Pinfold's sandbox ended before the answer came")),
        );
        let _ = timeout(Duration::from_millis(100), output.write(&answer)).await;
    }
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

async fn read(
    input: &mut Lines<pipe::Receiver>,
    service: &mpsc::Sender<Frame>,
    complain: &mpsc::Sender<Frame>,
    open: &Open,
) {
    while let Some(line) = input.next().await {
        let frame = match line {
            Line::Whole(line) => Frame::parse(line),
            Line::TooLong(start) => {
                let mut oversized = Malformed::oversized(start);
                oversized.id = input.skip_rest().await.or(oversized.id);
                Err(oversized)
            }
        };
        match &frame {
            Ok(Frame::Request(request)) if request.method != LISTEN => {
                lock(&open.ids).insert(request.id.clone());
            }
            Ok(frame) => drop(frame.cancels().map(|id| lock(&open.ids).remove(&id))),
            Err(_) => {}
        }
        let _ = match frame {
            Ok(frame) => service.send(frame).await,
            Err(malformed) => complain.send(malformed.answer()).await,
        };
    }
}

/// The stream, made non-blocking, if it is a pipe or a socket. A terminal's mode is shared with the user's shell.
fn pollable(stream: impl AsFd) -> io::Result<Option<File>> {
    let file = File::from(stream.as_fd().try_clone_to_owned()?);
    let kind = file.metadata()?.file_type();
    if !kind.is_fifo() && !kind.is_socket() {
        return Ok(None);
    }
    rustix::io::ioctl_fionbio(&file, true)?;
    Ok(Some(file))
}

fn input() -> io::Result<pipe::Receiver> {
    if let Some(file) = pollable(io::stdin())? {
        return pipe::Receiver::from_file_unchecked(file);
    }
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || io::copy(&mut io::stdin(), &mut writer))?;
    pipe::Receiver::from_owned_fd(OwnedFd::from(reader))
}

struct Output(Option<pipe::Sender>);

impl Output {
    fn new() -> io::Result<Self> {
        pollable(io::stdout())?.map(pipe::Sender::from_file_unchecked).transpose().map(Self)
    }

    async fn write(&mut self, frame: &Frame) -> io::Result<()> {
        match &mut self.0 {
            Some(pipe) => pipe.write_all(&frame.line()).await,
            None => io::stdout().write_all(&frame.line()),
        }
    }
}
