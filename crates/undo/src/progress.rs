//! Telling the user what a wait is for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// In milliseconds.
const FIRST: u64 = 700;
const THEN_EVERY: u64 = 100;

/// Where the user reads what undo has to say.
pub trait Screen: Send + Sync {
    /// Shows how far a long job is, in place of what was shown of it before.
    fn progress(&self, line: &str, is_first: bool);
    fn end_progress(&self);
    fn notice(&self, message: &str);
}

/// For a process that has no user.
pub(crate) struct NoScreen;

impl Screen for NoScreen {
    fn progress(&self, _: &str, _: bool) {}
    fn end_progress(&self) {}
    fn notice(&self, _: &str) {}
}

/// One job, which is shown once it has taken long enough to be noticed.
pub(crate) struct Progress<'a> {
    screen: &'a dyn Screen,
    start: Instant,
    next: AtomicU64,
}

impl<'a> Progress<'a> {
    pub fn new(screen: &'a dyn Screen) -> Self {
        Self { screen, start: Instant::now(), next: FIRST.into() }
    }

    pub fn show(&self, line: impl FnOnce() -> String) {
        let now = self.start.elapsed().as_millis() as u64;
        let advance = |next| (next <= now).then_some(now + THEN_EVERY);
        if let Ok(was) = self.next.fetch_update(Relaxed, Relaxed, advance) {
            self.screen.progress(&line(), was == FIRST);
        }
    }

    /// Does a job that cannot tell how far it is.
    pub fn during<T>(self, line: &str, job: impl FnOnce() -> T) -> T {
        let (working, done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let this = &self;
            let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                let waited = done.recv_timeout(Duration::from_millis(FIRST + 1));
                if waited == Err(mpsc::RecvTimeoutError::Timeout) {
                    this.show(|| line.to_owned());
                }
            });
            let result = job();
            drop(working);
            result
        })
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        if *self.next.get_mut() != FIRST {
            self.screen.end_progress();
        }
    }
}
