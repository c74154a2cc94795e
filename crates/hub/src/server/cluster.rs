//! Several hubs on one database: knowing who lives, telling each other of changes, and passing calls on.
//!
//! A call for another hub's device is a row of `mail`. Its hub deletes the row as it reads it, and nothing is ever
//! sent again, so a call runs once or not at all.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use pinfold_supervisor::say;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Mutex, oneshot};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::Hub;
use crate::store::{Connection, now, sql};
use crate::{Code, Failure, Result};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// A hub that has been silent for this long is dead, and a letter that is this old is not acted on.
const SILENCE: i64 = 10_000;
const BEATS_A_SWEEP: u32 = 30;
const WEEK: i64 = 7 * 24 * 3600 * 1000;
/// Long enough for a question to a person and the longest command.
const LONGEST_CALL: Duration = Duration::from_secs(3600);
const ALL_HUBS: &str = "pinfold_hubs";

pub fn live_since() -> i64 {
    now() - SILENCE
}

/// Whose rights a change concerns.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Nobody,
    All,
    User(u32),
    Token(String),
    Device(String),
    Session(i64),
}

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

struct Awaited {
    hub: String,
    caller: oneshot::Sender<Result<Value>>,
}

#[derive(Default)]
pub struct Cluster {
    is_in_touch: Cell<bool>,
    has_new_events: Cell<bool>,
    rechecks: Cell<u64>,
    /// Rechecks take turns, so that an older reading never replaces a newer one.
    rechecking: Mutex<()>,
    last_id: Cell<u64>,
    awaited: RefCell<HashMap<u64, Awaited>>,
}

fn channel(hub: &str) -> String {
    format!("pinfold_{hub}")
}

async fn tell(db: &Connection<'_>, channel: &str, notice: &Notice) -> Result<()> {
    db.notify(channel, &serde_json::to_string(notice)?).await
}

impl Hub {
    /// A hub that could be missing a revocation takes no call.
    pub fn check_in_touch(&self) -> Result<()> {
        if !self.cluster.is_in_touch.get() {
            return Err(
                Code::Unavailable.because("the hub has lost its database, so the call did not run")
            );
        }
        Ok(())
    }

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

    pub fn events_arrived(&self) {
        self.cluster.has_new_events.set(true);
        self.changes.raise();
    }

    pub fn rechecks(&self) -> u64 {
        self.cluster.rechecks.get()
    }

    pub async fn recheck(&self, scope: Scope) {
        self.changes.raise();
        match scope {
            Scope::Nobody => return,
            Scope::Session(_) => {}
            _ => self.cluster.rechecks.update(|count| count + 1),
        }
        let _turn = self.cluster.rechecking.lock().await;
        let sessions: Vec<_> =
            self.sessions.borrow().values().filter(|it| it.is_in(&scope)).cloned().collect();
        for session in sessions {
            session.refresh().await;
        }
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
        self.attached(device).ok_or_else(offline)?.0.call(call, order).await
    }

    async fn forward(&self, hub: &str, device: String, call: &str, order: Value) -> Result<Value> {
        let Cluster { last_id, awaited, .. } = &self.cluster;
        last_id.update(|id| id + 1);
        let id = last_id.get();
        let (caller, answer) = oneshot::channel();
        awaited.borrow_mut().insert(id, Awaited { hub: hub.into(), caller });
        let letter =
            ClusterMessage::Call { from: self.id.clone(), id, device, call: call.into(), order };
        if let Err(why) = self.post(hub, &letter).await {
            awaited.borrow_mut().remove(&id);
            return Err(Failure::outcome_unknown(why));
        }
        answer.await.unwrap_or_else(|_| {
            Err(Failure::outcome_unknown("the way to the device's hub was lost"))
        })
    }

    async fn post(&self, hub: &str, letter: &ClusterMessage) -> Result<()> {
        let db = self.store.begin().await?;
        sql!(
            db,
            "INSERT INTO mail VALUES ($1, $2, $3)",
            hub,
            now(),
            serde_json::to_string(letter)?
        )?;
        tell(&db, &channel(hub), &Notice::Mail).await?;
        db.commit().await
    }

    async fn collect_mail(&'static self) -> Result<()> {
        for row in
            sql!(self.store, "DELETE FROM mail WHERE hub = $1 RETURNING sent_at, letter", &self.id)?
        {
            match row.parsed("letter")? {
                ClusterMessage::Answer { id, outcome } => {
                    let awaited = self.cluster.awaited.borrow_mut().remove(&id);
                    awaited.map(|awaited| awaited.caller.send(outcome));
                }
                ClusterMessage::Call { from, id, device, call, order } => {
                    drop(spawn_local(async move {
                        let outcome = match row.int("sent_at") > live_since() {
                            true => self.send(&self.id, device, &call, order).await,
                            false => Err(Code::Offline.because(
                                "the call reached the device's hub too late, so it did not run",
                            )),
                        };
                        // An answer may come twice, since its caller takes only the first.
                        let answer = ClusterMessage::Answer { id, outcome };
                        for _ in 0..5 {
                            if self.post(&from, &answer).await.is_ok() {
                                break;
                            }
                            sleep(HEARTBEAT).await;
                        }
                    }))
                }
            }
        }
        Ok(())
    }

    /// Returns once this hub takes calls, and from then on gets back in touch whenever the database has been away.
    pub(super) async fn join(&'static self) -> Result<()> {
        if !self.store.is_shared() {
            sql!(self.store, "DELETE FROM hubs")?;
        }
        let mut following = Box::pin(self.get_in_touch().await?);
        spawn_local(async move {
            loop {
                let why = following.await;
                self.cluster.is_in_touch.set(false);
                self.cluster.awaited.take();
                say(format!("{why}; no call is taken until the database is back"));
                following = loop {
                    sleep(Duration::from_millis(250)).await;
                    if let Ok(following) = self.get_in_touch().await {
                        break Box::pin(following);
                    }
                };
                say("the database is back");
            }
        });
        Ok(())
    }

    /// Gives the future that keeps in touch, and ends with the reason when that fails.
    async fn get_in_touch(&'static self) -> Result<impl Future<Output = Failure> + use<>> {
        let mut listener = self.store.listen(&[ALL_HUBS, &channel(&self.id)]).await?;
        self.beat().await?;
        let listening = async move {
            let Some(listener) = &mut listener else { return std::future::pending().await };
            while let Some(text) = listener.next().await {
                match serde_json::from_str(&text)? {
                    Notice::Recheck { by, .. } if by == self.id => {}
                    Notice::Recheck { scope, .. } => drop(spawn_local(self.recheck(scope))),
                    Notice::Asks => {
                        [&self.asks, &self.changes].into_iter().for_each(super::Signal::raise)
                    }
                    Notice::Events => self.changes.raise(),
                    Notice::Mail => self.collect_mail().await?,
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
                if let Err(why) = self.beat().await.and(swept) {
                    return why;
                }
            }
        };
        self.recheck(Scope::All).await;
        self.cluster.is_in_touch.set(true);
        self.asks.raise();
        Ok(async {
            tokio::select! {
                Err(why) = listening => why,
                why = beating => why,
            }
        })
    }

    async fn beat(&'static self) -> Result<()> {
        let earlier = self.cluster.last_id.get();
        let db = self.store.begin().await?;
        sql!(
            db,
            "INSERT INTO hubs VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET seen_at = $2",
            &self.id,
            now()
        )?;
        let live = sql!(db, "SELECT id FROM hubs WHERE seen_at > $1", live_since())?;
        if self.cluster.has_new_events.take() {
            tell(&db, ALL_HUBS, &Notice::Events).await?;
        }
        db.commit().await?;
        self.collect_mail().await?;
        let is_live = |hub: &str| live.iter().any(|row| row.text("id") == hub);
        self.cluster
            .awaited
            .borrow_mut()
            .retain(|id, it| !it.caller.is_closed() && (*id > earlier || is_live(&it.hub)));
        Ok(())
    }

    /// Removes what has passed.
    async fn sweep(&self) -> Result<()> {
        self.limits.sweep();
        for (stale, age) in [
            ("attempts WHERE expires_at", 0),
            ("codes WHERE expires_at", 0),
            ("hubs WHERE seen_at", 6 * SILENCE),
            ("mail WHERE sent_at", 6 * SILENCE),
            ("tokens WHERE COALESCE(revoked_at, expires_at)", WEEK),
            ("asks WHERE COALESCE(closed_at, expires_at)", WEEK),
        ] {
            sql!(self.store, &format!("DELETE FROM {stale} < $1"), now() - age)?;
        }
        sql!(
            self.store,
            "DELETE FROM prompts WHERE NOT EXISTS (SELECT 1 FROM asks WHERE asks.id = ask)"
        )?;
        super::git::sweep(self).await
    }
}
