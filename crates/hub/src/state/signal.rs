//! Waking the calls that wait for something to change.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::Result;

/// Short enough for any proxy, and the longest that a missed signal can delay anything.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct Signal(watch::Sender<u64>);

impl Signal {
    pub fn raise(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    /// The count of changes, once it is not `seen`, or after a while. It starts at one, since a form leaves zero out.
    pub async fn after(&self, seen: Option<u64>) -> u64 {
        let mut counts = self.0.subscribe();
        let _ =
            timeout_at(Instant::now() + LONGEST_WAIT, counts.wait_for(|now| Some(now + 1) != seen))
                .await;
        *counts.borrow() + 1
    }

    /// Looks after each change until something is found, or a while has passed.
    pub async fn until_some<T>(&self, look: impl AsyncFn() -> Result<Vec<T>>) -> Result<Vec<T>> {
        let mut counts = self.0.subscribe();
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            let found = look().await?;
            if !found.is_empty() || timeout_at(deadline, counts.changed()).await.is_err() {
                return Ok(found);
            }
        }
    }
}
