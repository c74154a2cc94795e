//! The threads that serve connections. The gate's own is enough until several connections are open at once.
//!
//! Each has a runtime of its own, and a connection stays on the one where it started, so no request crosses threads.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::{Handle, Runtime};
use tokio::sync::oneshot;

use crate::lock;

/// A thread takes this many connections before another is used.
const UNHURRIED: usize = 4;
/// All of them wait for one ledger.
const MAX_THREADS: usize = 4;
/// For records that wait for the ledger, and for fetching secrets.
const MAX_BLOCKING: usize = 32;
/// How long the end of a run waits for those.
pub(crate) const BLOCKING_WORK: Duration = Duration::from_secs(1);

static MOST_THREADS: LazyLock<usize> = LazyLock::new(|| {
    std::thread::available_parallelism().map_or(1, |count| count.get().min(MAX_THREADS))
});

pub(crate) fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(MAX_BLOCKING)
        .build()
}

/// Counts a connection against its thread until it is dropped.
pub(crate) type Load = Arc<()>;

#[derive(Default)]
pub(crate) struct Threads {
    own_load: Load,
    others: Mutex<Vec<Thread>>,
}

struct Thread {
    runtime: Handle,
    load: Load,
    /// Dropping it ends the thread.
    running: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

fn connections(load: &Load) -> usize {
    Arc::strong_count(load) - 1
}

impl Threads {
    /// Where to serve a new connection. `None` is the gate's own thread.
    pub(crate) fn assign(&self) -> (Option<Handle>, Load) {
        let own = connections(&self.own_load);
        if own >= UNHURRIED {
            let mut others = lock(&self.others);
            let all_are_busy = others.iter().all(|it| connections(&it.load) >= UNHURRIED);
            if all_are_busy && others.len() + 1 < *MOST_THREADS {
                // Without it, the others are only slower.
                others.extend(Thread::start().ok());
            }
            let idlest = others.iter().min_by_key(|it| connections(&it.load));
            if let Some(thread) = idlest.filter(|it| connections(&it.load) < own) {
                return (Some(thread.runtime.clone()), Arc::clone(&thread.load));
            }
        }
        (None, Arc::clone(&self.own_load))
    }

    /// Ends the other threads, and with them their connections.
    pub(crate) fn stop(&self) {
        let others = std::mem::take(&mut *lock(&self.others));
        for Thread { running, thread, .. } in others {
            drop(running);
            let _ = thread.join();
        }
    }
}

impl Thread {
    fn start() -> io::Result<Self> {
        let (running, stopped) = oneshot::channel();
        let (started, handle) = std::sync::mpsc::channel();
        // The runtime is made over there, since one that fails to move could not be dropped in a task.
        let thread = std::thread::Builder::new().name("gate".into()).spawn(move || {
            if let Ok(runtime) = runtime() {
                let _ = started.send(runtime.handle().clone());
                let _ = runtime.block_on(stopped);
                runtime.shutdown_timeout(BLOCKING_WORK);
            }
        })?;
        let runtime = handle.recv().map_err(io::Error::other)?;
        Ok(Self { runtime, load: Load::default(), running, thread })
    }
}
