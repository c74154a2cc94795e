//! Holding a program's connection to a local address until the gate has decided whether it leads out.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, eventfd};
use tokio::sync::{mpsc, oneshot};

use super::Inside;
use super::ports::Ports;
use crate::lock;

/// How long the list of the host's open ports is used.
const FRESH: Duration = Duration::from_millis(100);

/// A connection that is about to be made, and what lets it go on when it is dropped.
type Attempt = (SocketAddr, oneshot::Sender<()>);

/// For whoever can pause a program inside just before it connects.
#[derive(Clone)]
pub struct LocalPorts {
    attempts: mpsc::UnboundedSender<Attempt>,
    /// Wakes a gate that has had no traffic yet.
    wakeup: Arc<OwnedFd>,
    open_on_host: Arc<Mutex<Option<OpenPorts>>>,
}

struct OpenPorts {
    read: Instant,
    ports: BTreeSet<u16>,
}

/// The gate's end of [`LocalPorts`].
pub(crate) struct Attempts {
    queue: mpsc::UnboundedReceiver<Attempt>,
    pub wakeup: Arc<OwnedFd>,
}

impl LocalPorts {
    pub(crate) fn new() -> io::Result<(Self, Attempts)> {
        let (attempts, queue) = mpsc::unbounded_channel();
        let wakeup = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let ports = Self { attempts, wakeup: wakeup.clone(), open_on_host: Arc::default() };
        Ok((ports, Attempts { queue, wakeup }))
    }

    /// Whether the kernel might refuse a connection to this address that the gate would ask about. It is quick.
    pub fn may_lead_out(&self, address: SocketAddr) -> bool {
        if !address.ip().is_loopback() && !address.ip().is_unspecified() {
            return address.is_ipv6();
        }
        let mut known = lock(&self.open_on_host);
        known.take_if(|open| open.read.elapsed() > FRESH);
        let read = || OpenPorts { read: Instant::now(), ports: Ports::open_on_host() };
        known.get_or_insert_with(read).ports.contains(&address.port())
    }

    /// Returns when the gate listens at the address, or will not for now. A person may be asked meanwhile.
    pub fn settle(&self, address: SocketAddr) {
        let (release, released) = oneshot::channel();
        let _ = self.attempts.send((address, release));
        let _ = rustix::io::write(&self.wakeup, &1u64.to_ne_bytes());
        let _ = released.blocking_recv();
    }
}

impl Inside {
    pub(crate) async fn settle_attempts(self: Arc<Self>, mut attempts: Attempts) {
        while let Some((mut address, release)) = attempts.queue.recv().await {
            if address.ip().is_unspecified() {
                address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
            }
            if let Some(mut deciding) = self.found_closed(address) {
                tokio::spawn(async move {
                    let _release = release;
                    let _ = deciding.changed().await;
                });
            }
        }
    }
}
