//! Asking the system's resolver, which blocks for as long as a name's server takes.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Mutex;

use pinfold_policy::Host;
use tokio::sync::{Semaphore, watch};

use crate::{GateError, lock};

pub(super) const MAX_ADDRESSES: usize = 16;
/// Each name has a thread of its own, so that a slow one holds up no other.
const MAX_NAMES: usize = 1024;

type Found = Result<Vec<IpAddr>, String>;

static THREADS: Semaphore = Semaphore::const_new(MAX_NAMES);
/// All who want a name meanwhile share one lookup.
static UNDER_WAY: Mutex<BTreeMap<Host, watch::Receiver<Option<Found>>>> =
    Mutex::new(BTreeMap::new());

pub(super) async fn resolve(host: &Host) -> Result<Vec<IpAddr>, GateError> {
    if let Some(address) = host.address() {
        return Ok(vec![address]);
    }
    look_up(host).await.map_err(|source| GateError::Unresolved { host: host.clone(), source })
}

async fn look_up(host: &Host) -> io::Result<Vec<IpAddr>> {
    let mut answer = join_or_start(host).await?;
    let found = answer.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone();
    found.transpose().map(Option::unwrap_or_default).map_err(io::Error::other)
}

async fn join_or_start(host: &Host) -> io::Result<watch::Receiver<Option<Found>>> {
    let permit = THREADS.acquire().await.map_err(io::Error::other)?;
    let mut under_way = lock(&UNDER_WAY);
    if let Some(answer) = under_way.get(host) {
        return Ok(answer.clone());
    }
    let (sender, answer) = watch::channel(None);
    let name = host.clone();
    std::thread::Builder::new().name("lookup".into()).spawn(move || {
        let _permit = permit;
        let found = ask_the_system(&name).map_err(|error| error.to_string());
        lock(&UNDER_WAY).remove(&name);
        sender.send_replace(Some(found));
    })?;
    under_way.insert(host.clone(), answer.clone());
    Ok(answer)
}

fn ask_the_system(host: &Host) -> io::Result<Vec<IpAddr>> {
    let found = (host.as_str(), 0).to_socket_addrs()?;
    Ok(found.map(|address| address.ip().to_canonical()).take(MAX_ADDRESSES).collect())
}
