//! Committing from a task, whose thread has other work and must not wait for a lock.

use std::{future::poll_fn, sync::Arc, task::Poll};

use pinfold_plumbing::lock;

use super::{Ledger, Ticket};

impl Ledger {
    /// Commits what is queued, after which [`commit`](Self::commit) has this ticket's outcome at once.
    ///
    /// If the ledger is free, the commit runs right here, which costs less than waking a thread. If not, a thread
    /// waits for it.
    pub async fn commit_async(self: &Arc<Self>, ticket: &Ticket) {
        poll_fn(|context| {
            loop {
                if ticket.outcome.get().is_some() {
                    return Poll::Ready(());
                }
                let mut committing = lock(&self.committing);
                if let Some(waiting) = &mut *committing {
                    waiting.push(context.waker().clone());
                    return Poll::Pending;
                }
                *committing = Some(Vec::new());
                drop(committing);
                self.start_commit();
            }
        })
        .await
    }

    fn start_commit(self: &Arc<Self>) {
        if let Ok(mut store) = self.store.try_lock()
            && store.begin_unless_locked()
        {
            self.commit_batch(&mut store);
            drop(store);
            return self.end_commit();
        }
        let ledger = Arc::clone(self);
        let waiting = std::thread::Builder::new().spawn(move || ledger.wait_and_commit());
        if waiting.is_err() {
            self.wait_and_commit();
        }
    }

    fn wait_and_commit(&self) {
        self.commit_batch(&mut lock(&self.store));
        self.end_commit();
    }

    fn end_commit(&self) {
        let waiting = lock(&self.committing).take();
        for task in waiting.into_iter().flatten() {
            task.wake();
        }
    }
}
