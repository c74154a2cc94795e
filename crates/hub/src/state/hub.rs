//! One running hub.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use pinfold_ledger::{Event, Ledger};
use pinfold_policy::{Allowed, Effect, Policy, Refusal, Request};
use pinfold_warden::{Client, Heading, Warden};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, oneshot};

use super::device::Device;
use super::limits::Limits;
use super::metrics::Metrics;
use super::sessions::{Scope, Sessions};
use super::signal::Signal;
use crate::identity::password;
use crate::store::Store;
use crate::store::sealing::Sealer;
use crate::{Code, Result};

pub struct Hub {
    /// New with each start.
    pub id: String,
    /// Its own directory.
    pub directory: PathBuf,
    pub store: Store,
    pub sealer: Sealer,
    /// Its own decisions are signed here first, and copied to the database like any machine's.
    pub ledger: Arc<Ledger>,
    pub recorded: Notify,
    policy: Arc<Policy>,
    pub behind_proxy: bool,
    pub sessions: Sessions,
    pub limits: Limits,
    pub metrics: Metrics,
    /// Raised when the asks change.
    pub asks: Signal,
    /// Raised when anything changes that the console shows.
    pub changes: Signal,
    pub(super) cluster: Cluster,
    /// A lock for each repository that is in use, by its path.
    pub(super) repositories: RefCell<HashMap<String, Arc<Mutex<()>>>>,
}

/// What this hub knows of the others.
#[derive(Default)]
pub(super) struct Cluster {
    pub is_connected: Cell<bool>,
    pub has_new_events: Cell<bool>,
    pub last_id: Cell<u64>,
    pub awaited: RefCell<HashMap<u64, Awaited>>,
}

/// A call that was passed to another hub.
pub(super) struct Awaited {
    pub hub: String,
    pub caller: oneshot::Sender<Result<Value>>,
}

impl Hub {
    pub fn new(
        directory: PathBuf,
        store: Store,
        sealer: Sealer,
        limits: Limits,
        behind_proxy: bool,
    ) -> Result<Self> {
        Ok(Self {
            id: pinfold_plumbing::token::new::<8>()?,
            ledger: Ledger::open(directory.join("ledger"))?.into(),
            directory,
            store,
            sealer,
            limits,
            behind_proxy,
            recorded: Notify::new(),
            policy: Arc::default(),
            sessions: Sessions::default(),
            metrics: Metrics::default(),
            asks: Signal::default(),
            changes: Signal::default(),
            cluster: Cluster::default(),
            repositories: RefCell::default(),
        })
    }

    /// Decides a call, and records it if it has a heading.
    pub async fn decide(
        &self,
        request: Request,
        effect: Effect,
        heading: Option<Heading>,
    ) -> std::result::Result<Allowed, Refusal> {
        let is_recorded = heading.is_some();
        let client = Client { scope: String::new(), heading };
        let warden = Warden::for_client(self.policy.clone(), self.ledger.clone(), client);
        let decided = warden.decide_async(request, &[effect]).await;
        if is_recorded {
            self.recorded.notify_one();
        }
        decided
    }

    /// Returns once the event is signed and written. One commit takes the events of every task that is ready.
    pub async fn record(&self, event: Event) -> Result<()> {
        let ticket = self.ledger.enqueue(event)?;
        tokio::task::yield_now().await;
        self.ledger.commit(ticket)?;
        self.recorded.notify_one();
        Ok(())
    }

    /// A hub that could be missing a revocation takes no call.
    pub fn check_connected(&self) -> Result<()> {
        if !self.cluster.is_connected.get() {
            return Err(
                Code::Unavailable.because("the hub has lost its database, so the call did not run")
            );
        }
        Ok(())
    }

    pub fn events_arrived(&self) {
        self.cluster.has_new_events.set(true);
        self.changes.raise();
    }

    pub async fn recheck(&self, scope: Scope) {
        self.changes.raise();
        self.sessions.recheck(&self.store, scope).await;
    }

    /// The uid of the user with this name and password. The attempt is recorded.
    pub async fn check_password(
        &self,
        name: &str,
        password: &str,
        from: Option<IpAddr>,
    ) -> Result<u32> {
        password::check(&self.store, name, password, from, async |event| self.record(event).await)
            .await
    }

    /// A device that is attached here is known without asking the database.
    pub async fn device(&self, name: &str) -> Result<Option<Rc<Device>>> {
        match self.sessions.attached(name) {
            Some((_, device)) => Ok(Some(device)),
            None => Box::pin(Device::load(&self.store, name)).await,
        }
    }
}
