//! The supervisor's side of a live sandbox: its workers, and calling one off.
//!
//! A worker shares the sandbox with whatever the agent runs, so nothing that it says is trusted.

use std::io::{self, IoSlice, PipeReader};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, OnceLock, mpsc};
use std::time::Duration;

use pinfold_supervisor::control::BINARY;
use pinfold_supervisor::{Live, Options, Surface};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::unix::pipe;

use crate::error::{SetupError, ToolError};
use crate::jobs::{self, Job};
use crate::lock;

const MOST_IDLE_WORKERS: usize = 8;
/// What a worker gets, beyond its job's own limit, to clean up and answer.
pub const SLACK: Duration = Duration::from_secs(30);
/// How long the surface gets to tell its clients that the sandbox is gone.
const SHUTDOWN_NOTICE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct WorkerPool {
    pub live: Live,
    root: OnceLock<Option<OwnedFd>>,
    spawner: UnixStream,
    idle: Mutex<Vec<Worker>>,
}

/// Runs `drive` on a thread beside a live sandbox, and gives it what is written to stderr in there.
/// The process must not have started a thread.
pub fn with_worker_pool<T: Send + 'static>(
    options: Options,
    tenant: Option<String>,
    drive: impl FnOnce(WorkerPool, PipeReader) -> T + Send + 'static,
) -> Result<T, SetupError> {
    let (spawner, theirs) = UnixStream::pair()?;
    let (errors, written) = io::pipe()?;
    let (finish, finished) = mpsc::channel();
    // The spawner ends when this closes, and the run would then not know that it was dismissed.
    let _held_open = spawner.try_clone()?;
    let surface = Surface {
        command: [BINARY, "worker-pool"].map(Into::into).into(),
        streams: [theirs.into(), written.try_clone()?.into(), written.into()],
        tenant,
        drive: Box::new(move |live| {
            let _ = finish.send(drive(
                WorkerPool { live, root: OnceLock::new(), spawner, idle: Mutex::default() },
                errors,
            ));
        }),
    };
    match (
        pinfold_supervisor::run_for(surface, options)?,
        finished.recv_timeout(SHUTDOWN_NOTICE_TIMEOUT),
    ) {
        (0, Ok(result)) => Ok(result),
        (status, _) => Err(SetupError::Ended(status)),
    }
}

impl WorkerPool {
    /// Starts a worker. A server that it runs will talk on `server`.
    pub fn hire(&self, server: Option<BorrowedFd<'_>>) -> Result<Worker, ToolError> {
        let hire = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_write_timeout(Some(SLACK))?;
            let sockets: Vec<_> = [theirs.as_fd()].into_iter().chain(server).collect();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
            let mut rights = SendAncillaryBuffer::new(&mut space);
            rights.push(SendAncillaryMessage::ScmRights(&sockets));
            let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
            rustix::net::sendmsg(&self.spawner, &[IoSlice::new(&[0])], &mut rights, flags)?;
            Ok(Worker(Arc::new(ours)))
        };
        hire().map_err(ToolError::NoSandbox)
    }

    /// A worker that has the job in hand. One that died while it was idle is passed over.
    pub fn assign(&self, job: &Job) -> Result<Worker, ToolError> {
        while let Some(worker) = { lock(&self.idle).pop() } {
            if worker.send(job).is_ok() {
                return Ok(worker);
            }
        }
        let worker = self.hire(None)?;
        worker.send(job).map(|()| worker)
    }

    /// Keeps a worker for another job, unless it has been hung up on.
    pub fn release(&self, worker: Worker, cancel: &Cancel) {
        let mut idle = lock(&self.idle);
        if !cancel.is_cancelled() && idle.len() < MOST_IDLE_WORKERS {
            idle.push(worker);
        }
    }

    /// Has a job done that takes no longer than `limit`.
    pub fn work<T: DeserializeOwned>(
        &self,
        job: &Job,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<T, ToolError> {
        cancel.check()?;
        self.collect(self.assign(job)?, limit, cancel)
    }

    /// The answer to a job that was [assigned](Self::assign).
    pub fn collect<T: DeserializeOwned>(
        &self,
        worker: Worker,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<T, ToolError> {
        let answer = worker.answer(Some(limit), cancel);
        if matches!(answer, Ok(_) | Err(ToolError::Failed(_))) {
            self.release(worker, cancel);
        }
        answer
    }

    /// Resolves a path with no trip to a worker, if the kernel can tell at once that it exists and has no link.
    pub fn resolve_at_once(&self, path: &str) -> Option<String> {
        let goes_up = Path::new(path).components().any(|part| part == Component::ParentDir);
        if path.is_empty() || path.starts_with('~') || goes_up {
            return None;
        }
        let whole = PathBuf::from_iter(self.live.location.directory.join(path).components());
        let root = self.root.get_or_init(|| self.live.inside.root().ok()).as_ref()?;
        let how = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS | ResolveFlags::CACHED;
        rustix::fs::openat2(root, &whole, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), how)
            .ok()?;
        whole.into_os_string().into_string().ok()
    }

    /// Resolves when the sandbox has ended.
    pub async fn ended(&self) {
        hangs_up(self.spawner.as_fd()).await;
    }
}

/// For a socket on which nothing more is to be said.
pub async fn hangs_up(socket: BorrowedFd<'_>) {
    match socket.try_clone_to_owned().and_then(pipe::Receiver::from_owned_fd_unchecked) {
        Ok(socket) => drop(socket.readable().await),
        Err(_) => std::future::pending().await,
    }
}

/// Dropping it hangs up, at which the worker ends what it is running.
pub struct Worker(Arc<UnixStream>);

impl Worker {
    pub fn send(&self, message: &impl Serialize) -> Result<(), ToolError> {
        jobs::send(&self.0, message).map_err(ToolError::WorkerLost)
    }

    /// Whether its whole answer comes within `timeout`.
    pub fn answers_within(&self, timeout: Duration) -> bool {
        jobs::arrives_within(&self.0, timeout).unwrap_or(false)
    }

    /// After a cancellation it still waits, to learn what really happened.
    pub fn answer<T: DeserializeOwned>(
        &self,
        limit: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<T, ToolError> {
        self.0.set_read_timeout(limit.map(|limit| limit + SLACK)).map_err(ToolError::WorkerLost)?;
        cancel.watch(Some(self.0.clone()));
        let answer = jobs::receive::<Result<T, String>>(&self.0);
        cancel.watch(None);
        answer.map_err(ToolError::WorkerLost)?.map_err(ToolError::Failed)
    }
}

/// Calls off one call, from any thread.
#[derive(Clone, Default)]
pub struct Cancel(Arc<(Mutex<Watched>, Condvar)>);

#[derive(Default)]
struct Watched {
    is_cancelled: bool,
    worker: Option<Arc<UnixStream>>,
}

impl Cancel {
    /// Calls the work off, and hangs up on its worker.
    pub fn cancel(&self) {
        let mut watched = lock(&self.0.0);
        watched.is_cancelled = true;
        watched.hang_up_if_cancelled();
        self.0.1.notify_all();
    }

    /// Whether the work has been called off.
    pub fn is_cancelled(&self) -> bool {
        lock(&self.0.0).is_cancelled
    }

    /// Fails if the work has been called off.
    pub fn check(&self) -> Result<(), ToolError> {
        if self.is_cancelled() { Err(ToolError::Cancelled) } else { Ok(()) }
    }

    /// Waits, and fails as soon as the work is called off.
    pub fn sleep(&self, time: Duration) -> Result<(), ToolError> {
        drop(self.0.1.wait_timeout_while(lock(&self.0.0), time, |watched| !watched.is_cancelled));
        self.check()
    }

    fn watch(&self, worker: Option<Arc<UnixStream>>) {
        let mut watched = lock(&self.0.0);
        watched.worker = worker;
        watched.hang_up_if_cancelled();
    }
}

impl Watched {
    fn hang_up_if_cancelled(&self) {
        if let Some(worker) = self.worker.as_ref().filter(|_| self.is_cancelled) {
            let _ = worker.shutdown(Shutdown::Write);
        }
    }
}
