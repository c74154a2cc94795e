//! Work that goes on elsewhere, for callers with and without an async runtime.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::Error;

/// A result that is still to come. Await it on any executor, or wait for it on a thread. Dropping it gives it up.
#[must_use]
pub struct Waiting<T>(Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl<T: Send + 'static> Waiting<T> {
    pub(crate) fn new(work: impl Future<Output = Result<T, Error>> + Send + 'static) -> Self {
        // A thread that blocks here never yields, so tokio must not wait for it to.
        Self(Box::pin(tokio::task::coop::unconstrained(work)))
    }

    /// Blocks for at most this long, and gives the result if it has come. It is given once.
    pub fn wait_for(&mut self, timeout: Duration) -> Option<Result<T, Error>> {
        let started = Instant::now();
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            if let Poll::Ready(result) = Pin::new(&mut *self).poll(&mut Context::from_waker(&waker))
            {
                return Some(result);
            }
            thread::park_timeout(timeout.checked_sub(started.elapsed())?);
        }
    }

    pub(crate) fn wait(mut self) -> Result<T, Error> {
        loop {
            if let Some(result) = self.wait_for(Duration::from_secs(3600)) {
                return result;
            }
        }
    }
}

impl<T: Send + 'static> Future for Waiting<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let poll = self.0.as_mut().poll(context);
        if poll.is_ready() {
            self.0 = Box::pin(pending());
        }
        poll
    }
}
