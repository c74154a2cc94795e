//! The gate's side that faces the run: its sockets in the run's network namespace.

mod caller;
mod dns;
mod listeners;
mod local_ports;
mod loopback;
mod offer;
mod ports;
mod publish;
mod syn;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use pinfold_policy::{Host, HostPattern};
use rustix::net::{AddressFamily, Protocol, SocketType, ipproto};
use socket2::Socket;
use tokio::net::UdpSocket;
use tokio::sync::watch;

pub(crate) use self::caller::Caller;
pub use self::caller::Program;
use self::dns::Names;
pub(crate) use self::local_ports::Attempts;
pub use self::local_ports::LocalPorts;
pub(crate) use self::offer::LOOK_EVERY;
pub(crate) use self::publish::Published;
use crate::gate::Shared;
use crate::outbound::Route;
use crate::{SetupError, Warden, lock};

/// The run's network namespace.
///
/// Its loopback device has the address 198.18.0.1/32 and carries an ordinary default route for IPv4, so that other
/// addresses are delivered there but are not local. Every IPv6 address is local. Names are looked up at 127.0.0.1.
pub trait Namespace: Send + Sync {
    /// Makes a socket inside, closed on exec.
    fn socket(&self, kind: SocketKind) -> io::Result<OwnedFd>;
}

/// The arguments of `socket(2)`.
pub type SocketKind = (AddressFamily, SocketType, Option<Protocol>);

const DNS: SocketKind = (AddressFamily::INET, SocketType::DGRAM, None);
const RAW_IPV4: SocketKind = (AddressFamily::INET, SocketType::RAW, Some(ipproto::TCP));
const RAW_IPV6: SocketKind = (AddressFamily::INET6, SocketType::RAW, Some(ipproto::TCP));
/// What every gate asks its namespace for, which may have them ready.
pub const FIRST_SOCKETS: [SocketKind; 3] = [DNS, RAW_IPV4, RAW_IPV6];

const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

pub(crate) struct Sockets {
    dns: Socket,
    raw_ipv4: Socket,
    raw_ipv6: Option<Socket>,
    /// Listeners on local addresses, where the kernel would refuse a connection before the gate saw it.
    standing: Vec<Socket>,
    taken: BTreeSet<u16>,
    started: Instant,
}

impl Sockets {
    pub(crate) fn bind(
        namespace: &dyn Namespace,
        warden: &Warden,
        published: &[u16],
        expected: &[HostPattern],
    ) -> Result<Self, SetupError> {
        let dns = socket(namespace, DNS)?;
        dns.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 53)).into())?;

        let mut standing = Vec::new();
        let mut taken = BTreeSet::from_iter(published.iter().copied());
        for address in loopback::leading_out(warden, published, expected)? {
            taken.extend(address.ip().is_loopback().then_some(address.port()));
            standing.extend(unless_ipv6_is_off(listeners::listen(namespace, address))?);
        }
        let raw_ipv6 = unless_ipv6_is_off(socket(namespace, RAW_IPV6))?;
        Ok(Self {
            dns,
            raw_ipv4: socket(namespace, RAW_IPV4)?,
            raw_ipv6,
            standing,
            taken,
            started: Instant::now(),
        })
    }

    pub(crate) fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [&self.dns, &self.raw_ipv4]
            .into_iter()
            .chain(&self.raw_ipv6)
            .chain(&self.standing)
            .map(AsFd::as_fd)
    }
}

pub(crate) struct Inside {
    namespace: Arc<dyn Namespace>,
    shared: Arc<Shared>,
    names: Mutex<Names>,
    started: Instant,
    /// The loopback ports that already lead in or out, or have been offered.
    taken: Mutex<BTreeSet<u16>>,
    /// The foreign addresses that have a listener now.
    listening: Mutex<HashSet<SocketAddr>>,
    /// The closed local ports that have been looked into, each with a channel that is open until that is done.
    noticed: Mutex<HashMap<(Host, u16), watch::Receiver<()>>>,
    /// Connections that were allowed before the gate listened for them. Each serves one attempt.
    admitted: Mutex<HashMap<(Host, u16), Route>>,
}

impl Inside {
    pub(crate) fn serve(
        namespace: Arc<dyn Namespace>,
        sockets: Sockets,
        shared: &Arc<Shared>,
    ) -> io::Result<Arc<Self>> {
        let started = sockets.started;
        let taken = sockets.taken.into();
        let (names, listening, noticed, admitted) = Default::default();
        let inside = Arc::new(Self {
            namespace,
            shared: Arc::clone(shared),
            names,
            started,
            taken,
            listening,
            noticed,
            admitted,
        });
        inside.watch(sockets.raw_ipv4, sockets.raw_ipv6)?;
        for listener in sockets.standing {
            inside.accept_always(listener)?;
        }
        tokio::spawn(Arc::clone(&inside).serve_names(UdpSocket::from_std(sockets.dns.into())?));
        tokio::spawn(Arc::clone(&inside).offer_servers());
        Ok(inside)
    }

    async fn serve_names(self: Arc<Self>, socket: UdpSocket) {
        let mut query = [0; 512];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut query).await else { continue };
            let answer = query.get(..length).and_then(|query| lock(&self.names).answer(query));
            if let Some(answer) = answer {
                let _ = socket.send_to(&answer, client).await;
            }
        }
    }
}

fn socket(namespace: &dyn Namespace, kind: SocketKind) -> io::Result<Socket> {
    let socket = Socket::from(namespace.socket(kind)?);
    rustix::io::ioctl_fionbio(&socket, true)?;
    Ok(socket)
}

fn stream_socket(namespace: &dyn Namespace, address: SocketAddr) -> io::Result<Socket> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = socket(namespace, (family, SocketType::STREAM, None))?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

fn unless_ipv6_is_off<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use rustix::io::Errno;
    match result {
        Err(error)
            if matches!(
                Errno::from_io_error(&error),
                Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL)
            ) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
