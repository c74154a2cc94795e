//! A machine that has joined a hub: it takes calls, and sends its asks and its ledger.

pub mod hub_sync;
mod tools;

use std::ffi::OsString;
use std::rc::Rc;
use std::time::Duration;

use pinfold_policy::Role;
use pinfold_supervisor::say;
use tokio::task::{spawn_blocking, spawn_local};

use crate::Result;
use crate::client::Saved;
use crate::identity::capabilities;
use crate::wire::{Description, Greeting, Incoming, Peer};
use hub_sync::HubSync;
use tools::Tools;

/// How long the last events of a run may take to reach the hub. What does not is sent the next time.
const LAST_SYNC_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// The calls to offer
    #[arg(long, value_name = "CALLS", value_delimiter = ',', default_value = "fs.*,shell.exec")]
    implements: Vec<String>,
    /// Flags for the sandbox, as `pinfold mcp serve` takes them, such as --policy NAME or --allow-host HOST
    #[arg(value_name = "FLAGS", last = true)]
    flags: Vec<OsString>,
}

/// Takes calls in the current directory's workspace until the hub turns this device away.
pub async fn serve(options: Options) -> Result<()> {
    let login = Saved::Device.load()?;
    let hub_sync = HubSync::start()?;
    let offered = capabilities(&options.implements)?;
    crate::calls::table::check_known(&offered)?;
    // Before the sandbox, which is a run and starts a sync process of its own.
    hub_sync.holds_lock();
    let tools = Rc::new(Tools::start(options.flags, offered).await?);
    let greeting = Greeting {
        implements: Some(options.implements.join(" ")),
        platform: Some(format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH)),
        version: Some(env!("CARGO_PKG_VERSION").into()),
        ..Greeting::in_role(Role::Driver)
    };
    let on_call = move |hub: Rc<Peer>, Incoming { id, call, args, .. }| {
        let tools = Rc::clone(&tools);
        spawn_local(async move { hub.answer(id, tools.call(&call, args).await) });
    };
    let work = async |hub: &Peer, who: &Description| {
        say(format!("{} is online at {}", who.device.as_deref().unwrap_or_default(), login.hub));
        hub_sync.follow(hub).await
    };
    login.stay_connected(greeting, on_call, work).await
}

/// Sends what is new. With `follow`, goes on until standard input ends, as it does with the run that started this.
pub async fn sync(follow: bool) -> Result<()> {
    let login = Saved::Device.load()?;
    let hub_sync = HubSync::start()?;
    let greeting = Greeting::in_role(Role::Driver);
    let sync_once = async {
        let (hub, _) = login.connect(greeting.clone(), |_, _| {}).await?;
        hub_sync.sync_once(&hub).await
    };
    if !follow {
        return sync_once.await;
    }
    let following = async {
        // Where `device serve` or another run holds the lock, no second connection is made.
        hub_sync.wait_for_lock().await;
        login
            .stay_connected(greeting.clone(), |_, _| {}, async |hub, _| hub_sync.follow(hub).await)
            .await
    };
    tokio::select! {
        biased;
        outcome = following => outcome,
        _ = spawn_blocking(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink())) => {
            tokio::time::timeout(LAST_SYNC_TIMEOUT, sync_once).await.unwrap_or(Ok(()))
        }
    }
}
