//! A running hub.

mod cluster;
mod console;
pub mod git;
mod http;
mod limits;
mod listener;
mod metrics;
pub mod outbound;
mod session;
mod signal;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinfold_ledger::{Bytes, Event, Ledger, Place};
use pinfold_policy::text::visible_path;
use pinfold_policy::{Allowed, Dirs, Effect, Policy, Refusal, Request};
use pinfold_supervisor::say;
use pinfold_warden::{Client, Heading, Warden};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Notify;
use tokio::task::spawn_local;

pub use cluster::{Scope, live_since};

use crate::calls::copies::{Part, Source};
use crate::calls::devices::HUB_MARK;
use crate::device::hub_sync::{self, LedgerCopy};
use crate::identity::{code_digest, new_code};
use crate::store::sealing::{self, Sealer};
use crate::store::{Store, sql};
use crate::{Code, Result};
use cluster::Cluster;
use limits::Limits;
use listener::Listener;
use metrics::Metrics;
use session::Session;
use signal::Signal;

/// How long the hub's own events gather before they are copied to the database.
const COPY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Storage {
    /// Where this hub keeps its signing key, its own ledger and, by default, the database [default: Pinfold's data directory]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// PostgreSQL, which several hubs can share [default: $PINFOLD_DATABASE, or else SQLite]
    #[arg(long, value_name = "URL")]
    database: Option<String>,
}

#[derive(clap::Args)]
pub struct Options {
    /// Any address but loopback needs TLS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7402")]
    listen: SocketAddr,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    sealing: sealing::Options,
    /// The certificate chain, as PEM; it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Take each client's address from the last entry of X-Forwarded-For
    #[arg(long)]
    behind_proxy: bool,
    /// The most that one user, device or address may make
    #[arg(long, value_name = "N", default_value = "2000")]
    calls_per_second: std::num::NonZeroU32,
}

pub struct Hub {
    /// New with each start.
    id: String,
    state: PathBuf,
    pub store: Store,
    pub sealer: Sealer,
    /// Its own decisions are signed here first, and copied to the database like any machine's.
    ledger: Arc<Ledger>,
    recorded: Notify,
    policy: Arc<Policy>,
    behind_proxy: bool,
    sessions: RefCell<HashMap<i64, Rc<Session>>>,
    /// The sessions that take calls, by device.
    devices: RefCell<HashMap<String, Rc<Session>>>,
    cluster: Cluster,
    limits: Limits,
    metrics: Metrics,
    repositories: git::Locks,
    /// Changes with the asks, and with anything that the console shows.
    pub asks: Signal,
    pub changes: Signal,
}

impl Storage {
    pub async fn open(self) -> Result<(PathBuf, Store)> {
        let state = self
            .state
            .map_or_else(|| crate::client::directory().map(|it| it.join("server")), Ok)?;
        let state = std::path::absolute(state)?;
        Dirs::create(&state)
            .map_err(Code::Unavailable.cannot(format!("make {}", visible_path(&state))))?;
        let url =
            self.database.or(std::env::var("PINFOLD_DATABASE").ok().filter(|url| !url.is_empty()));
        Ok((state.clone(), Store::open(url.as_deref(), &state).await?))
    }
}

/// Serves until the process is ended. It keeps nothing that a kill could lose, so it needs no orderly shutdown.
pub async fn serve(options: Options) -> Result<()> {
    let most_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });
    let listener = Listener::bind(options.listen, options.tls_cert.zip(options.tls_key))?;
    let (state, store) = options.storage.open().await?;
    let lock = File::create(state.join("lock"))?;
    lock.try_lock().map_err(|_| {
        Code::Conflict.because(format!(
            "another hub uses {}; give each its own --state",
            visible_path(&state)
        ))
    })?;
    let hub: &'static Hub = Box::leak(Box::new(Hub {
        id: Bytes::<8>::random()?.to_string(),
        ledger: Ledger::open(state.join("ledger"))?.into(),
        limits: Limits::new(options.calls_per_second.get()),
        sealer: Sealer::start(options.sealing, &store).await?,
        behind_proxy: options.behind_proxy,
        state,
        store,
        recorded: Notify::new(),
        policy: Arc::default(),
        sessions: RefCell::default(),
        devices: RefCell::default(),
        cluster: Cluster::default(),
        metrics: Metrics::default(),
        repositories: git::Locks::default(),
        asks: Signal::default(),
        changes: Signal::default(),
    }));
    hub.join().await?;
    spawn_local(hub.copy_own_ledger());

    let address = listener.url()?;
    let mut greeting = format!("the hub is at {address}");
    if !hub.is_set_up().await? {
        let code = new_code(4)?;
        sql!(
            hub.store,
            "INSERT INTO codes VALUES ($1, '', '', '', $2)",
            code_digest(&code),
            i64::MAX
        )?;
        greeting += &format!(
            "\nit has no account yet; make the first with: pinfold login {address} --setup {code}"
        );
    }
    say(greeting);
    listener.serve(hub).await
}

impl Hub {
    async fn is_set_up(&self) -> Result<bool> {
        Ok(!sql!(self.store, "SELECT 1 FROM users LIMIT 1")?.is_empty())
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

    async fn copy_own_ledger(&'static self) {
        let Ok(key) = self.ledger.public_key().inspect_err(|error| say(error)) else { return };
        let machine = format!("{HUB_MARK}{:.8}", key.to_string());
        let copy = Own(self, Source { machine: &machine, owner: 0 });
        loop {
            match hub_sync::copy(&self.ledger, &copy).await {
                Ok(()) => self.recorded.notified().await,
                Err(_) => tokio::time::sleep(10 * COPY_INTERVAL).await,
            }
            tokio::time::sleep(COPY_INTERVAL).await;
        }
    }
}

struct Own<'a>(&'a Hub, Source<'a>);

impl LedgerCopy for Own<'_> {
    /// Calls wait while a part is stored.
    const PART_EVENTS: usize = 64;

    async fn tip(&self) -> Result<Option<Place>> {
        self.1.tip(&self.0.store).await
    }

    async fn keep(&self, part: Part) -> Result<Place> {
        tokio::task::yield_now().await;
        self.1.keep(self.0, part).await
    }
}
