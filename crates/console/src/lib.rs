//! The web console: static pages and a JSON interface, on loopback, behind a one-time link.

#![warn(missing_docs)]

mod access;
mod api;
mod http;
mod root;
mod runs;

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use pinfold_ledger::Ledger;
use pinfold_plumbing::lock;
use tokio::sync::watch;

use access::Access;
use api::Chain;
pub use http::{FILES, HEADERS, SCRIPT, make_visible};
pub use runs::overview_from;

/// Why the console cannot start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum Error {
    #[error("cannot listen on 127.0.0.1:{port}: {cause}. Leave out --port to take a free one")]
    Listen { port: u16, cause: io::Error },
    #[error("the console cannot run: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Ledger(#[from] pinfold_ledger::Error),
}

/// Gives the changes of a run as a unified diff, or the reason why there is none to show.
pub type Diffs = Box<dyn Fn(&RunAt) -> Result<String, String> + Send + Sync>;

/// A run, and where it took place.
pub struct RunAt<'a> {
    /// Its id.
    pub run: &'a str,
    /// Its workspace's path.
    pub workspace: &'a str,
}

/// The console's server, bound to a port.
pub struct Console {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    access: Access,
    ledger: Ledger,
    diffs: Diffs,
    chain: Mutex<Chain>,
    root_actions: root::RootActions,
    /// Counts changes to anything that a page shows.
    changes: watch::Sender<u64>,
}

impl Site {
    fn changed(&self) {
        self.changes.send_modify(|count| *count += 1);
    }
}

impl Console {
    /// Listens on `port` of 127.0.0.1, or on a free one if it is 0.
    pub fn bind(ledger: Ledger, diffs: Diffs, port: u16) -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|cause| Error::Listen { port, cause })?;
        let access = Access::new(listener.local_addr()?.port());
        let site = Site {
            access,
            ledger,
            diffs,
            chain: Mutex::default(),
            root_actions: Default::default(),
            changes: watch::Sender::new(1),
        };
        Ok(Self { listener, site: Arc::new(site) })
    }

    /// A new link that logs one browser in. It replaces any that has not been used.
    pub fn link(&self) -> io::Result<String> {
        self.site.access.link()
    }

    /// Serves until the ledger can no longer be followed.
    pub fn serve(&self) -> Result<(), Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = self.listener.try_clone()?;
        let site = Arc::clone(&self.site);
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let watch = self.site.ledger.watch()?;
        thread::Builder::new().spawn(move || runtime.block_on(accept(listener, site)))?;
        loop {
            match watch.wait() {
                Ok(()) | Err(pinfold_ledger::Error::Damaged { .. }) => self.site.changed(),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

async fn accept(listener: tokio::net::TcpListener, site: Arc<Site>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely, until a connection ends.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let site = Arc::clone(&site);
        let service = service_fn(move |request| http::respond(Arc::clone(&site), request));
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}
