//! The gate's life: bound before the command starts, asleep until the first packet, drained at the end.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use pinfold_policy::{Action, Host, HostPattern};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::{Semaphore, watch};

use crate::capacity::{Capacity, MAX_CONNECTIONS};
use crate::http::Pools;
use crate::inside::{Inside, LOOK_EVERY, Published, Sockets};
use crate::outbound::connect_request;
use crate::{Credentials, Namespace, Proxies, SetupError, Trust, Warden};

/// The bytes of request bodies that may be in memory at once, to be signed or judged.
const MAX_BUFFERED: usize = 256 << 20;
/// How long the end of a run waits for the last bytes that the command wrote.
const DRAIN: Duration = Duration::from_secs(1);

pub struct Config {
    pub warden: Arc<dyn Warden>,
    pub trust: Trust,
    pub proxies: Proxies,
    pub credentials: Credentials,
    /// Hosts where downloading passes and anything else asks.
    pub registries: Vec<HostPattern>,
}

/// The sockets that must exist before the command starts.
pub struct Gate {
    namespace: Arc<dyn Namespace>,
    sockets: Sockets,
    published: Published,
}

/// A gate on its own thread. Dropping it delivers what the command last wrote, and closes everything.
pub struct Running {
    stop: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Gate {
    /// `publish` lists the ports inside that appear on the host's loopback.
    pub fn bind(
        namespace: Arc<dyn Namespace>,
        warden: &dyn Warden,
        publish: &[u16],
    ) -> Result<Self, SetupError> {
        let sockets = Sockets::bind(&*namespace, warden, publish)?;
        Ok(Self { namespace, sockets, published: Published::bind(publish)? })
    }

    pub fn start(self, config: Config) -> Result<Running, SetupError> {
        let (stop, stopped) = UnixStream::pair()?;
        let thread = std::thread::Builder::new().name("gate".into()).spawn(move || {
            let warden = Arc::clone(&config.warden);
            if let Err(error) = self.run(config, stopped) {
                warden.failed(
                    &connect_request("any host".into()),
                    &format!("the gate stopped: {error}"),
                );
            }
        })?;
        Ok(Running { stop, thread: Some(thread) })
    }

    fn run(self, config: Config, stopped: UnixStream) -> io::Result<()> {
        if !self.wait_for_traffic(&stopped)? {
            return Ok(());
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(32)
            .build()?;
        let served = runtime.block_on(async {
            let shared = Arc::new(Shared::new(config));
            let inside = Inside::serve(self.namespace, self.sockets, &shared)?;
            self.published.serve(&inside)?;
            tokio::spawn(Pools::sweep(Arc::clone(&shared)));
            stopped.set_nonblocking(true)?;
            tokio::net::UnixStream::from_std(stopped)?.readable().await?;
            // Lets every task see what is still in its socket's queue.
            tokio::time::sleep(Duration::from_micros(1)).await;
            let _ = tokio::time::timeout(DRAIN, shared.unsent.closed()).await;
            Ok(())
        });
        runtime.shutdown_background();
        served
    }

    /// A short run that does not use the network never pays for a runtime. A longer one may have started a server.
    fn wait_for_traffic(&self, stopped: &UnixStream) -> io::Result<bool> {
        let all =
            [stopped.as_fd()].into_iter().chain(self.sockets.fds()).chain(self.published.fds());
        let mut all: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = LOOK_EVERY.try_into().ok();
        let ready = rustix::io::retry_on_intr(|| poll(&mut all, timeout.as_ref()))?;
        Ok(ready == 0 || all.iter().skip(1).any(|fd| !fd.revents().is_empty()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let (Ok(()), Some(thread)) = (self.stop.shutdown(Shutdown::Write), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

/// Held while a program inside may have written bytes that have not left yet.
pub(crate) type Unsent = watch::Receiver<()>;

/// What all connections share.
pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) pools: Pools,
    /// Those that have no response yet. HTTP/2 puts many on one connection.
    pub(crate) requests: Semaphore,
    pub(crate) buffered: Semaphore,
    pub(crate) capacity: Capacity,
    unsent: watch::Sender<()>,
}

impl Shared {
    fn new(config: Config) -> Self {
        Self {
            config,
            pools: Pools::default(),
            requests: Semaphore::new(MAX_CONNECTIONS),
            buffered: Semaphore::new(MAX_BUFFERED),
            capacity: Capacity::claim(),
            unsent: watch::Sender::new(()),
        }
    }

    pub(crate) fn warden(&self) -> &dyn Warden {
        &*self.config.warden
    }

    pub(crate) fn unsent(&self) -> Unsent {
        self.unsent.subscribe()
    }

    pub(crate) fn is_registry(&self, host: &Host, port: u16) -> bool {
        self.config.registries.iter().any(|registry| registry.allows(host, port))
    }

    pub(crate) fn has_rules(&self, action: Action, host: &Host, port: u16) -> bool {
        let mut selectors = self.warden().policy().rules().map(|(rule, _)| &rule.selector);
        selectors.any(|it| {
            it.action == action && it.host.as_ref().is_none_or(|pattern| pattern.covers(host, port))
        })
    }

    /// Whether each request to this host is judged, for which TLS must be opened.
    pub(crate) fn opens(&self, host: &Host, port: u16) -> bool {
        self.config.credentials.any_bound_to(host, port)
            || self.is_registry(host, port)
            || [Action::NetRequest, Action::GitPush]
                .into_iter()
                .any(|action| self.has_rules(action, host, port))
    }
}
