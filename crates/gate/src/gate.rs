//! The gate's life: bound before the command starts, asleep until the first packet, drained at the end.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use pinfold_policy::{Action, Effect, Host, HostPattern, Request};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::{Semaphore, watch};

use crate::capacity::{Capacity, MAX_CONNECTIONS};
use crate::credentials::Issued;
use crate::http::Pools;
use crate::inside::{Attempts, Inside, LOOK_EVERY, LocalPorts, Published, Sockets};
use crate::outbound::{Route, connect_request};
use crate::threads::{self, BLOCKING_WORK, Threads};
use crate::{
    Credentials, GateError, KnownHosts, Logins, Namespace, Proxies, SetupError, Trust, Warden, lock,
};

/// The bytes of request bodies that may be in memory at once, to be signed or judged.
const MAX_BUFFERED: usize = 256 << 20;
/// How long the end of a run waits for the last bytes that the command wrote.
const DRAIN: Duration = Duration::from_secs(1);

/// Is given a secret's name and a `host:port`. It may block.
pub type OnRealValue = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// What a gate serves with.
pub struct Config {
    /// Decides and records.
    pub warden: Warden,
    /// The run's authority, and those that hosts are checked against.
    pub trust: Trust,
    /// The user's own proxies.
    pub proxies: Proxies,
    /// The secrets that the run is lent, and those that it must not send.
    pub credentials: Credentials,
    /// Called once for each secret and host, when a real value is taken out of a request.
    pub on_real_value: OnRealValue,
    /// The user's logins, which are lent at their first use.
    pub logins: Box<dyn Logins>,
    /// Hosts where downloading passes and anything else asks.
    pub registries: Vec<HostPattern>,
    /// The hosts that no rule allows, and whose ordinary use passes all the same.
    pub known_hosts: Box<dyn KnownHosts>,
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
    local_ports: LocalPorts,
}

impl Gate {
    /// `publish` lists the ports inside that appear on the host's loopback. `expected` lists hosts that may be
    /// allowed later, with no retry: if one is on the loopback, the gate must listen for it from the start.
    pub fn bind(
        namespace: Arc<dyn Namespace>,
        warden: &Warden,
        publish: &[u16],
        expected: &[HostPattern],
    ) -> Result<Self, SetupError> {
        let sockets = Sockets::bind(&*namespace, warden, publish, expected)?;
        Ok(Self { namespace, sockets, published: Published::bind(publish)? })
    }

    /// Serves on a thread of its own until the result is dropped.
    pub fn start(self, config: Config) -> Result<Running, SetupError> {
        let (stop, stopped) = UnixStream::pair()?;
        let (local_ports, attempts) = LocalPorts::new()?;
        let thread = std::thread::Builder::new().name("gate".into()).spawn(move || {
            let warden = config.warden.clone();
            if let Err(error) = self.run(config, stopped, attempts) {
                warden.failed(
                    &connect_request("any host".into()),
                    &format!("the gate stopped: {error}"),
                );
            }
        })?;
        Ok(Running { stop, thread: Some(thread), local_ports })
    }

    fn run(self, config: Config, stopped: UnixStream, attempts: Attempts) -> io::Result<()> {
        if !self.wait_for_traffic(&stopped, &attempts)? {
            return Ok(());
        }
        let runtime = threads::runtime()?;
        let shared = Arc::new(Shared::new(config, Arc::clone(&self.namespace)));
        let served = runtime.block_on(async {
            let inside = Inside::serve(self.namespace, self.sockets, &shared)?;
            self.published.serve(&inside)?;
            tokio::spawn(Arc::clone(&inside).settle_attempts(attempts));
            tokio::spawn(Pools::sweep(Arc::clone(&shared)));
            stopped.set_nonblocking(true)?;
            tokio::net::UnixStream::from_std(stopped)?.readable().await?;
            // Lets every task see what is still in its socket's queue.
            tokio::time::sleep(Duration::from_micros(1)).await;
            let _ = tokio::time::timeout(DRAIN, shared.unsent.closed()).await;
            Ok(())
        });
        shared.threads.stop();
        runtime.shutdown_timeout(BLOCKING_WORK);
        served
    }

    /// A short run that does not use the network never pays for a runtime. A longer one may have started a server.
    fn wait_for_traffic(&self, stopped: &UnixStream, attempts: &Attempts) -> io::Result<bool> {
        let all = [stopped.as_fd(), attempts.wakeup.as_fd()]
            .into_iter()
            .chain(self.sockets.fds())
            .chain(self.published.fds());
        let mut all: Vec<_> = all.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = LOOK_EVERY.try_into().ok();
        let ready = rustix::io::retry_on_intr(|| poll(&mut all, timeout.as_ref()))?;
        Ok(ready == 0 || all.iter().skip(1).any(|fd| !fd.revents().is_empty()))
    }
}

impl Running {
    /// Lets a first connection to a port of the host wait for the answer.
    pub fn local_ports(&self) -> LocalPorts {
        self.local_ports.clone()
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
    pub(crate) namespace: Arc<dyn Namespace>,
    /// The paths at each host and port to which a registry has sent a download.
    pub(crate) redirects: Mutex<HashMap<(Host, u16), HashSet<String>>>,
    pub(crate) pools: Pools,
    /// Those that have no response yet. HTTP/2 puts many on one connection.
    pub(crate) requests: Semaphore,
    pub(crate) buffered: Semaphore,
    pub(crate) capacity: Capacity,
    pub(crate) issued: Arc<Issued>,
    pub(crate) threads: Threads,
    /// The hosts for which some client has accepted the run's authority.
    pub(crate) trusted_for: Mutex<HashSet<Host>>,
    /// The secrets whose real values the user has heard of, each with a `host:port`.
    told: Mutex<HashSet<(String, String)>>,
    unsent: watch::Sender<()>,
}

impl Shared {
    fn new(config: Config, namespace: Arc<dyn Namespace>) -> Self {
        Self {
            config,
            namespace,
            redirects: Mutex::default(),
            pools: Pools::default(),
            requests: Semaphore::new(MAX_CONNECTIONS),
            buffered: Semaphore::new(MAX_BUFFERED),
            capacity: Capacity::claim(),
            issued: Arc::default(),
            threads: Threads::default(),
            trusted_for: Mutex::default(),
            told: Mutex::default(),
            unsent: watch::Sender::new(()),
        }
    }

    pub(crate) fn warden(&self) -> &Warden {
        &self.config.warden
    }

    pub(crate) fn unsent(&self) -> Unsent {
        self.unsent.subscribe()
    }

    /// Starts work that may wait for the ledger where it holds up no connection. The end of the run waits for it.
    pub(crate) fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        let unsent = self.unsent();
        tokio::task::spawn_blocking(move || {
            let _unsent = unsent;
            work()
        })
    }

    pub(crate) fn record_failure(
        &self,
        request: Request,
        why: String,
    ) -> tokio::task::JoinHandle<()> {
        let warden = self.config.warden.clone();
        self.off_thread(move || warden.failed(&request, &why))
    }

    /// Records an error, unless it is a refusal and so on record already.
    pub(crate) async fn report(&self, request: Request, error: &GateError) {
        if !matches!(error, GateError::Refused(_)) {
            let _ = self.record_failure(request, error.to_string()).await;
        }
    }

    /// Records an error for a caller that cannot wait.
    pub(crate) fn report_later(&self, request: Request, error: &GateError) {
        self.record_failure(request, error.to_string());
    }

    pub(crate) fn tell_of_real_value(&self, name: &str, route: &Route) {
        let name = name.to_owned();
        let target = route.host.with_port(route.port);
        if lock(&self.told).insert((name.clone(), target.clone())) {
            let tell = Arc::clone(&self.config.on_real_value);
            self.off_thread(move || tell(&name, &target));
        }
    }

    pub(crate) async fn would_allow(&self, request: &Request, effects: &[Effect]) -> bool {
        let warden = self.config.warden.clone();
        let request = request.clone();
        let effects = effects.to_vec();
        self.off_thread(move || warden.would_allow(&request, &effects)).await.unwrap_or(false)
    }

    /// Waits for the yes to a parked question that no retry would bring back to the gate.
    pub(crate) async fn until_allowed(&self, request: &Request, effects: &[Effect]) {
        while !self.would_allow(request, effects).await {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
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
        self.reason_to_open(host, port).is_some()
    }

    pub(crate) fn reason_to_open(&self, host: &Host, port: u16) -> Option<&'static str> {
        if self.config.credentials.any_bound_to(host, port) {
            Some("a secret is bound to it")
        } else if self.config.logins.watches(host, port) {
            Some("one of your logins is for it")
        } else if self.is_registry(host, port) {
            Some("it is a package registry")
        } else if self.has_rules(Action::NetRequest, host, port)
            || self.has_rules(Action::GitPush, host, port)
        {
            Some("a rule judges its requests")
        } else if self.issued.is_token_service(host, port) {
            Some("it issues tokens for a host with a secret")
        } else {
            None
        }
    }
}
