//! Starting a hub, and what reaches it: WebSockets, the console and git.

mod connection;
mod console;
mod git;
mod http;
mod listener;
mod login;
mod routes;

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use pinfold_ledger::Place;
use pinfold_policy::Dirs;
use pinfold_policy::text::visible_path;
use pinfold_supervisor::say;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::spawn_local;

use crate::calls::copies::{Part, Source};
use crate::calls::devices::HUB_MARK;
use crate::device::hub_sync::{self, LedgerCopy};
use crate::identity::{code_digest, new_code};
use crate::state::Hub;
use crate::state::limits::Limits;
use crate::store::sealing::{self, Sealer};
use crate::store::{Store, sql};
use crate::{Code, Result};
use listener::Listener;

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
    let sealer = Sealer::start(options.sealing, &store).await?;
    let limits = Limits::new(options.calls_per_second.get());
    let hub = Hub::new(state, store, sealer, limits, options.behind_proxy)?;
    let hub: &'static Hub = Box::leak(Box::new(hub));
    hub.join().await?;
    spawn_local(copy_own_ledger(hub));

    let address = listener.url()?;
    let mut greeting = format!("the hub is at {address}");
    if !hub.store.has_accounts().await? {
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

async fn copy_own_ledger(hub: &'static Hub) {
    let Ok(key) = hub.ledger.public_key().inspect_err(|error| say(error)) else { return };
    let machine = format!("{HUB_MARK}{:.8}", key.to_string());
    let copy = Own(hub, Source { machine: &machine, owner: 0 });
    loop {
        match hub_sync::copy(&hub.ledger, &copy).await {
            Ok(()) => hub.recorded.notified().await,
            Err(_) => tokio::time::sleep(10 * COPY_INTERVAL).await,
        }
        tokio::time::sleep(COPY_INTERVAL).await;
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
