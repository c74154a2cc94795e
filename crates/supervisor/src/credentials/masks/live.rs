//! The thread that keeps a run's masks up, and what it shares with the threads that answer the run's calls.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_plumbing::lock;
use pinfold_sandbox::{FileCall, Reply, WatchCall};
use pinfold_undo::Interceptor;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

use super::directories::close;
use super::keeper::Keeper;
use super::watchers::{Source, Watchers};

const BEAT: Duration = Duration::from_millis(250);
/// The search that is not urgent leaves the processors to a run that is starting, and then takes turns with it.
const BEFORE_SEARCH: Duration = Duration::from_millis(15);
const SEARCH_TURN: Duration = Duration::from_micros(250);
const SEARCH_PAUSE: Duration = Duration::from_micros(750);

pub(super) struct Live {
    /// `None` once the run is over.
    state: Mutex<Option<(Keeper, Watchers)>>,
    wake: Arc<OwnedFd>,
    is_stopped: AtomicBool,
}

impl Live {
    pub fn new(keeper: Keeper) -> io::Result<Self> {
        Ok(Self {
            state: Some((keeper, Watchers::default())).into(),
            wake: rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into(),
            is_stopped: false.into(),
        })
    }

    fn wake(&self) {
        let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
    }

    /// Makes [`run`](Self::run) return.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        self.wake();
    }

    /// `None` once the run is over.
    pub fn with_keeper<T>(&self, job: impl FnOnce(&mut Keeper) -> T) -> Option<T> {
        let done = lock(&self.state).as_mut().map(|(keeper, _)| job(keeper));
        self.wake();
        done
    }

    /// Call it once the thread has ended.
    pub fn take_keeper(&self) -> Option<Keeper> {
        let (mut keeper, watchers) = lock(&self.state).take()?;
        watchers.close();
        if let Some(inotify) = keeper.directories.inotify.take() {
            close(inotify);
        }
        Some(keeper)
    }

    pub fn run(&self) {
        let mut ready = Vec::new();
        let mut next_beat = Instant::now() + BEAT;
        let mut next_search = Instant::now() + BEFORE_SEARCH;
        while !self.is_stopped.load(Relaxed) {
            let mut state = lock(&self.state);
            let Some((keeper, watchers)) = &mut *state else { return };
            keeper.catch_up();
            watchers.take_in(&ready, keeper);
            if Instant::now() >= next_beat {
                keeper.beat();
                next_beat = Instant::now() + BEAT;
            }
            let now = Instant::now();
            let mut until_search = next_search.checked_duration_since(now);
            while until_search.is_none() && keeper.search_on() {
                if now.elapsed() > SEARCH_TURN {
                    next_search = Instant::now() + SEARCH_PAUSE;
                    until_search = Some(SEARCH_PAUSE);
                }
            }
            if keeper.hold.remaining().is_none() && !keeper.unreviewed.is_empty() {
                keeper.review();
                // That took time, in which another save may have begun.
                keeper.catch_up();
            }
            let held = keeper.hold.remaining();
            if held.is_none() {
                watchers.hand_on();
            }

            let mut sources = watchers.sources(held.is_some());
            let count = sources.len();
            let own = keeper.directories.inotify.iter().chain([&self.wake]);
            sources.extend(own.map(|source| (source.clone(), PollFlags::IN)));
            drop(state);
            ready = wait(&sources, until_search.into_iter().chain(held).min().unwrap_or(BEAT));
            if ready.last().is_some_and(|woken| !woken.is_empty()) {
                let _ = rustix::io::read(&self.wake, &mut [0; 8]);
            }
            ready.truncate(count);
        }
    }
}

/// What each source is ready for.
fn wait(sources: &[Source], timeout: Duration) -> Vec<PollFlags> {
    let mut polled =
        Vec::from_iter(sources.iter().map(|(source, flags)| PollFd::new(source, *flags)));
    let _ = rustix::event::poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
    polled.iter().map(PollFd::revents).collect()
}

impl Interceptor for Live {
    fn answer(&self, call: &FileCall) -> Option<Reply> {
        let mut state = lock(&self.state);
        let (keeper, _) = state.as_mut()?;
        keeper.answer(call)
    }

    fn answer_watch(&self, call: WatchCall, view: &OwnedFd) -> Reply {
        let is_new = matches!(call, WatchCall::Create(_));
        let mut state = lock(&self.state);
        let Some((_, watchers)) = &mut *state else { return Reply::Proceed };
        let reply = watchers.answer(call, view);
        if is_new {
            self.wake();
        }
        reply
    }
}
