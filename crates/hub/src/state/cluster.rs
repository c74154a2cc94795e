//! Several hubs on one database: knowing who lives, telling each other of changes, and passing calls on.
//!
//! A call for another hub's device is a row of `mail`. Its hub deletes the row as it reads it, and nothing is ever
//! sent again, so a call runs once or not at all.

use std::time::{Duration, Instant};

use pinfold_supervisor::say;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::hub::{Awaited, Hub};
use super::repository;
use super::sessions::Scope;
use crate::store::tables::{HUB_TIMEOUT, live_since};
use crate::store::{Connection, Json, now, sql};
use crate::{Code, Failure, Result};

const HEARTBEAT: Duration = Duration::from_secs(2);
const BEATS_A_SWEEP: u32 = 30;
const WEEK: i64 = 7 * 24 * 3600 * 1000;
/// Long enough for a question to a person and the longest command.
const LONGEST_CALL: Duration = Duration::from_secs(3600);
const ALL_HUBS: &str = "pinfold_hubs";

#[derive(Serialize, Deserialize)]
enum Notice {
    Recheck { by: String, scope: Scope },
    Asks,
    Events,
    Mail,
}

#[derive(Serialize, Deserialize)]
enum ClusterMessage {
    Call { from: String, id: u64, device: String, call: String, order: Value },
    Answer { id: u64, outcome: Result<Value> },
}

/// A row of `mail`.
#[derive(Deserialize)]
struct Queued {
    sent_at: i64,
    message: Json<ClusterMessage>,
}

fn channel(hub: &str) -> String {
    format!("pinfold_{hub}")
}

async fn tell(db: &Connection<'_>, channel: &str, notice: &Notice) -> Result<()> {
    db.notify(channel, &serde_json::to_string(notice)?).await
}

impl Hub {
    /// Commits a change of rights. It holds here on return, and on the other hubs a moment later.
    pub async fn commit(&self, db: Connection<'_>, scope: Scope) -> Result<()> {
        if scope != Scope::Nobody {
            tell(&db, ALL_HUBS, &Notice::Recheck { by: self.id.clone(), scope: scope.clone() })
                .await?;
        }
        db.commit().await?;
        self.recheck(scope).await;
        Ok(())
    }

    pub async fn commit_asks(&self, db: Connection<'_>) -> Result<()> {
        tell(&db, ALL_HUBS, &Notice::Asks).await?;
        db.commit().await?;
        self.asks.raise();
        self.changes.raise();
        Ok(())
    }

    /// Hands a call to the device, here or through the hub that it is attached to.
    pub async fn send(&self, hub: &str, device: String, call: &str, order: Value) -> Result<Value> {
        let started = Instant::now();
        let sent = async {
            if hub == self.id {
                self.deliver(&device, call, order).await
            } else {
                Box::pin(self.forward(hub, device, call, order)).await
            }
        };
        let outcome = timeout(LONGEST_CALL, sent).await;
        self.metrics.routed(started.elapsed());
        outcome.unwrap_or_else(|_| {
            Err(Failure::outcome_unknown("the device did not answer within an hour"))
        })
    }

    async fn deliver(&self, device: &str, call: &str, order: Value) -> Result<Value> {
        let offline =
            || Code::Offline.because(format!("{device} is offline, so the call did not run"));
        self.sessions.attached(device).ok_or_else(offline)?.0.call(call, order).await
    }

    async fn forward(&self, hub: &str, device: String, call: &str, order: Value) -> Result<Value> {
        let last_id = &self.cluster.last_id;
        let awaited = &self.cluster.awaited;
        last_id.update(|id| id + 1);
        let id = last_id.get();
        let (caller, answer) = oneshot::channel();
        awaited.borrow_mut().insert(id, Awaited { hub: hub.into(), caller });
        let message =
            ClusterMessage::Call { from: self.id.clone(), id, device, call: call.into(), order };
        if let Err(why) = self.enqueue(hub, &message).await {
            awaited.borrow_mut().remove(&id);
            return Err(Failure::outcome_unknown(why));
        }
        answer.await.unwrap_or_else(|_| {
            Err(Failure::outcome_unknown("the way to the device's hub was lost"))
        })
    }

    async fn enqueue(&self, hub: &str, message: &ClusterMessage) -> Result<()> {
        let db = self.store.begin().await?;
        sql!(
            db,
            "INSERT INTO mail VALUES ($1, $2, $3)",
            hub,
            now(),
            serde_json::to_string(message)?
        )?;
        tell(&db, &channel(hub), &Notice::Mail).await?;
        db.commit().await
    }

    async fn read_queue(&'static self) -> Result<()> {
        let take = "DELETE FROM mail WHERE hub = $1 RETURNING sent_at, letter AS message";
        for Queued { sent_at, message } in sql!(self.store, take, &self.id)?.all()? {
            match message.0 {
                ClusterMessage::Answer { id, outcome } => {
                    if let Some(awaited) = self.cluster.awaited.borrow_mut().remove(&id) {
                        let _ = awaited.caller.send(outcome);
                    }
                }
                ClusterMessage::Call { from, id, device, call, order } => {
                    spawn_local(async move {
                        let outcome = if sent_at > live_since() {
                            self.send(&self.id, device, &call, order).await
                        } else {
                            Err(Code::Offline.because(
                                "the call reached the device's hub too late, so it did not run",
                            ))
                        };
                        self.answer(&from, id, outcome).await;
                    });
                }
            }
        }
        Ok(())
    }

    /// An answer may come twice, since its caller takes only the first.
    async fn answer(&self, hub: &str, id: u64, outcome: Result<Value>) {
        let answer = ClusterMessage::Answer { id, outcome };
        for _ in 0..5 {
            if self.enqueue(hub, &answer).await.is_ok() {
                break;
            }
            sleep(HEARTBEAT).await;
        }
    }

    /// Returns once this hub takes calls, and from then on connects again whenever the database has been away.
    pub async fn join(&'static self) -> Result<()> {
        if !self.store.is_shared() {
            sql!(self.store, "DELETE FROM hubs")?;
        }
        let mut following = Box::pin(self.connect().await?);
        spawn_local(async move {
            loop {
                let why = following.await;
                self.cluster.is_connected.set(false);
                self.cluster.awaited.take();
                say(format!("{why}; no call is taken until the database is back"));
                following = loop {
                    sleep(Duration::from_millis(250)).await;
                    if let Ok(following) = self.connect().await {
                        break Box::pin(following);
                    }
                };
                say("the database is back");
            }
        });
        Ok(())
    }

    /// Gives the future that follows the other hubs, and ends with the reason when that fails.
    async fn connect(&'static self) -> Result<impl Future<Output = Failure> + use<>> {
        let mut listener = self.store.listen(&[ALL_HUBS, &channel(&self.id)]).await?;
        self.heartbeat().await?;
        let listening = async move {
            let Some(listener) = &mut listener else { return std::future::pending().await };
            while let Some(text) = listener.next().await {
                match serde_json::from_str(&text)? {
                    Notice::Recheck { by, .. } if by == self.id => {}
                    Notice::Recheck { scope, .. } => drop(spawn_local(self.recheck(scope))),
                    Notice::Asks => {
                        self.asks.raise();
                        self.changes.raise();
                    }
                    Notice::Events => self.changes.raise(),
                    Notice::Mail => self.read_queue().await?,
                }
            }
            Err::<std::convert::Infallible, _>(
                Code::Unavailable.because("the connection to PostgreSQL was lost"),
            )
        };
        let beating = async {
            let mut beats = 0u32;
            loop {
                sleep(HEARTBEAT).await;
                beats = beats.wrapping_add(1);
                let swept =
                    if beats.is_multiple_of(BEATS_A_SWEEP) { self.sweep().await } else { Ok(()) };
                if let Err(why) = self.heartbeat().await.and(swept) {
                    return why;
                }
            }
        };
        self.recheck(Scope::All).await;
        self.cluster.is_connected.set(true);
        self.asks.raise();
        Ok(async {
            tokio::select! {
                Err(why) = listening => why,
                why = beating => why,
            }
        })
    }

    async fn heartbeat(&'static self) -> Result<()> {
        let earlier = self.cluster.last_id.get();
        let db = self.store.begin().await?;
        sql!(
            db,
            "INSERT INTO hubs VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET seen_at = $2",
            &self.id,
            now()
        )?;
        let live: Vec<String> =
            sql!(db, "SELECT id FROM hubs WHERE seen_at > $1", live_since())?.values()?;
        if self.cluster.has_new_events.take() {
            tell(&db, ALL_HUBS, &Notice::Events).await?;
        }
        db.commit().await?;
        self.read_queue().await?;
        self.cluster
            .awaited
            .borrow_mut()
            .retain(|id, it| !it.caller.is_closed() && (*id > earlier || live.contains(&it.hub)));
        Ok(())
    }

    /// Removes what has passed.
    async fn sweep(&self) -> Result<()> {
        self.limits.sweep();
        for (stale, age) in [
            ("attempts WHERE expires_at", 0),
            ("codes WHERE expires_at", 0),
            ("hubs WHERE seen_at", 6 * HUB_TIMEOUT),
            ("mail WHERE sent_at", 6 * HUB_TIMEOUT),
            ("tokens WHERE COALESCE(revoked_at, expires_at)", WEEK),
            ("asks WHERE COALESCE(closed_at, expires_at)", WEEK),
        ] {
            sql!(self.store, &format!("DELETE FROM {stale} < $1"), now() - age)?;
        }
        sql!(
            self.store,
            "DELETE FROM prompts WHERE NOT EXISTS (SELECT 1 FROM asks WHERE asks.id = ask)"
        )?;
        repository::sweep(self).await
    }
}
