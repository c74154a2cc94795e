//! What runs inside the sandbox.
//!
//! The run's command is the spawner, which does nothing but start a worker on each socket that the supervisor hands
//! it. A worker does one job at a time, so that all of its descendants belong to that job.

mod bridge;
mod capture;
mod change;
mod files;
mod process;
mod read;
mod search;
pub(crate) mod wasm;
mod web;

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use pinfold_policy::text::visible_path;
use pinfold_supervisor::control::BINARY;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{DumpableBehavior, WaitOptions};
use serde::Serialize;

use crate::jobs::{self, Job};
pub(crate) use read::whole;

/// Why a job failed, in words for the model.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot {verb} {}: {why}", visible_path(path))]
    File { verb: &'static str, path: String, why: String },
    #[error("cannot {step}: {source}")]
    System { step: &'static str, source: io::Error },
    #[error("{0}")]
    Told(String),
}

impl Failure {
    fn system<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> Self {
        move |source| Self::System { step, source: source.into() }
    }
}

/// Serves until the supervisor hangs up.
pub fn spawner() -> io::Result<()> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    loop {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut rights = RecvAncillaryBuffer::new(&mut space);
        rustix::io::retry_on_intr(|| {
            let socket = rustix::stdio::stdin();
            let flags = RecvFlags::CMSG_CLOEXEC;
            rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut rights, flags)
        })?;
        let Some(RecvAncillaryMessage::ScmRights(mut sockets)) = rights.drain().next() else {
            return Ok(());
        };
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        let mut next = || sockets.next().map_or_else(Stdio::null, Stdio::from);
        // If it cannot start, its socket closes, and the supervisor reports that.
        let _ = Command::new(BINARY)
            .args(["worker-pool", "--worker"])
            .stdin(next())
            .stdout(next())
            .spawn();
    }
}

/// Does the jobs that come on standard input, until the supervisor hangs up.
pub fn worker() -> io::Result<()> {
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut parent = process::Parent::new()?;
    while let Ok(job) = jobs::wait(&socket, None).and_then(|()| jobs::receive(&socket)) {
        match job {
            Job::Resolve { path, follow_last } => {
                answer(&socket, files::resolve(&path, follow_last))
            }
            Job::Read(job) => answer(&socket, read::read(&job)),
            Job::Load { path } => answer(&socket, read::load(&path)),
            Job::Write(job) => answer(&socket, change::write(&job)),
            Job::Edit(job) => answer(&socket, change::edit(&job)),
            Job::Delete(job) => answer(&socket, change::delete(&job)),
            Job::Grep(job) => answer(&socket, search::grep(&job)),
            Job::Find(job) => answer(&socket, search::find(&job)),
            Job::List(job) => answer(&socket, search::list(&job)),
            Job::Run { command, directory, limit } => {
                let answered = answer(&socket, parent.run(&command, directory, limit, &socket));
                if parent.stays_with_leftovers() {
                    return Ok(());
                }
                answered
            }
            Job::Fetch(job) => answer(&socket, web::fetch(&job, &socket)),
            Job::Exchange(job) => answer(&socket, web::exchange(&job, &socket)),
            Job::Wasm(job) => answer(&socket, wasm::run(job, &socket)),
            Job::Serve(command) => answer(&socket, parent.serve(&command, &socket)),
            Job::Bridge { url, headers } => {
                return answer(&socket, bridge::bridge(url, headers, &socket));
            }
        }?;
    }
    Ok(())
}

fn answer(socket: &UnixStream, done: Result<impl Serialize, Failure>) -> io::Result<()> {
    jobs::send(socket, &done.map_err(|failure| failure.to_string()))
}

/// Takes the socket on which a server talks, so that the supervisor sees its end when the server is gone.
fn take_server_socket() -> io::Result<UnixStream> {
    let socket = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(socket.into())
}
