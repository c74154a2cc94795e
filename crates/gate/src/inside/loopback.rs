//! Addresses that are local inside the run: the loopback, and all of IPv6. The kernel refuses a connection there at
//! once, so the gate listens from the start where a rule or a grant says so. Elsewhere it decides while the attempt is
//! paused (`local_ports`), or, where that cannot be done, after the attempt and for the sake of the next one.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use pinfold_policy::{Action, Effect, Host, HostPattern, Verdict};
use tokio::sync::watch;
use tokio::time::sleep;

use super::ports::Ports;
use super::{Inside, listeners};
use crate::outbound::{Route, connect_request, private_address};
use crate::{SetupError, Warden, lock};

pub(super) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const MAX_NOTICED: usize = 256;
/// How often one closed port is looked for on the host.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// Time enough for a question to be stored.
const PUTTING: Duration = Duration::from_millis(500);

/// The local addresses that rules and grants lead out through.
pub(super) fn leading_out(
    warden: &Warden,
    published: &[u16],
    expected: &[HostPattern],
) -> Result<BTreeSet<SocketAddr>, SetupError> {
    let rules = warden.policy().rules().map(|(rule, _)| rule);
    let rules = rules
        .filter(|rule| rule.selector.action == Action::NetConnect && rule.verdict != Verdict::Deny);
    let ruled: Vec<_> = rules.filter_map(|rule| rule.selector.host.as_ref()).collect();
    let mut named = BTreeSet::new();
    for pattern in ruled.iter().copied().chain(&warden.granted_hosts()).chain(expected) {
        let Some(host) = pattern.exact_host() else { continue };
        let is_published = |port: &u16| host.is_localhost() && published.contains(port);
        let mut ports = match pattern.port() {
            Some(port) if is_published(&port) && ruled.contains(&pattern) => {
                return Err(SetupError::PortBothWays(port));
            }
            Some(port) => BTreeSet::from([port]),
            None if host.is_localhost() && pattern.allows(host, u16::MAX) => Ports::open_on_host(),
            None => HostPattern::WEB_PORTS.into(),
        };
        ports.retain(|port| !is_published(port));
        named.extend(ports.into_iter().flat_map(|port| local_addresses(host, port)));
    }
    Ok(named)
}

fn local_addresses(host: &Host, port: u16) -> impl Iterator<Item = SocketAddr> + use<> {
    let addresses = match host.address() {
        _ if host.is_localhost() => LOOPBACK.to_vec(),
        address => {
            Vec::from_iter(address.filter(|address| address.is_loopback() || address.is_ipv6()))
        }
    };
    addresses.into_iter().map(move |address| SocketAddr::new(address, port))
}

impl Inside {
    /// The kernel has refused a program, or is about to. Returns a channel that closes once that has been looked into.
    pub(super) fn found_closed(
        self: &Arc<Self>,
        address: SocketAddr,
    ) -> Option<watch::Receiver<()>> {
        let host = lock(&self.names).host_at(address.ip());
        let port = address.port();
        let mut noticed = lock(&self.noticed);
        if let Some(deciding) = noticed.get(&(host.clone(), port)) {
            return Some(deciding.clone());
        }
        if lock(&self.taken).contains(&port) && host.is_localhost() || noticed.len() >= MAX_NOTICED
        {
            return None;
        }
        let (undecided, deciding) = watch::channel(());
        noticed.insert((host.clone(), port), deciding.clone());
        let inside = Arc::clone(self);
        let unsent = self.shared.unsent();
        tokio::spawn(async move {
            // Most closed ports on the loopback are the run's own business.
            if host.is_localhost() && !Ports::open_on_host().contains(&port) || inside.serves(port)
            {
                drop(unsent);
                drop(undecided);
                sleep(LOOK_AGAIN).await;
                lock(&inside.noticed).remove(&(host, port));
                return;
            }
            let mut deciding = Box::pin(Route::admit(inside.shared.warden(), &host, port, false));
            // The end of the run waits for the question to be put, but not for its answer.
            let early = tokio::time::timeout(PUTTING, &mut deciding).await;
            drop(unsent);
            let admitted = match early {
                Ok(admitted) => admitted,
                Err(_) => deciding.await,
            };
            inside.lead_out(&host, address, admitted.ok(), undecided).await;
        });
        Some(deciding)
    }

    /// Whether a server in the run has the port, if only in the other address family.
    fn serves(&self, port: u16) -> bool {
        Ports::inside(&*self.namespace).is_ok_and(|ports| ports.open().contains(&port))
    }

    async fn lead_out(
        self: &Arc<Self>,
        host: &Host,
        address: SocketAddr,
        admitted: Option<Route>,
        undecided: watch::Sender<()>,
    ) {
        let port = address.port();
        match admitted {
            // A yes for once must serve a connection that can be made.
            Some(route) => drop(lock(&self.admitted).insert((host.clone(), port), route)),
            None => {
                drop(undecided);
                let private = host.is_localhost().then_some(Ipv4Addr::LOCALHOST.into());
                let effect =
                    Effect::connect(host.clone(), port, private.or(private_address(address.ip())));
                self.shared.until_allowed(&connect_request(host.with_port(port)), &[effect]).await;
            }
        }
        if host.is_localhost() {
            lock(&self.taken).insert(port);
        }
        // If a server inside has taken the port meanwhile, it keeps it.
        let listeners: Result<Vec<_>, _> = local_addresses(host, port)
            .filter_map(|address| {
                super::unless_ipv6_is_off(listeners::listen(&*self.namespace, address)).transpose()
            })
            .collect();
        for listener in listeners.unwrap_or_default() {
            let _ = self.accept_always(listener);
        }
    }
}
