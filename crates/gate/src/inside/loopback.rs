//! Addresses that are local inside the run: the loopback, and all of IPv6. The kernel refuses a connection there at
//! once, so the gate listens from the start where a rule says so, and otherwise learns of the attempt afterwards.

use std::collections::BTreeSet;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use pinfold_policy::{Action, Host, HostPattern, Policy, Verdict};

use super::{Inside, listeners};
use crate::outside::{admit, allows_privately, connect_request};
use crate::{SetupError, lock};

pub(super) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const MAX_NOTICED: usize = 1024;

/// The local addresses that rules lead out through.
pub(super) fn named_by(
    policy: &Policy,
    published: &[u16],
) -> Result<BTreeSet<SocketAddr>, SetupError> {
    let rules = policy.rules().map(|(rule, _)| rule);
    let rules = rules
        .filter(|rule| rule.selector.action == Action::NetConnect && rule.verdict != Verdict::Deny);
    let mut named = BTreeSet::new();
    for pattern in rules.filter_map(|rule| rule.selector.host.as_ref()) {
        let Some(host) = pattern.exact_host() else { continue };
        let addresses = match host.address() {
            _ if host.is_localhost() => LOOPBACK.to_vec(),
            Some(address) if address.is_loopback() || address.is_ipv6() => vec![address],
            _ => continue,
        };
        let is_published = |port: &u16| host.is_localhost() && published.contains(port);
        let mut ports = match pattern.port() {
            Some(port) if is_published(&port) => return Err(SetupError::PortBothWays(port)),
            Some(port) => BTreeSet::from([port]),
            None if host.is_localhost() && pattern.allows(host, u16::MAX) => ports_open_on_host(),
            None => HostPattern::WEB_PORTS.into(),
        };
        ports.retain(|port| !is_published(port));
        named.extend(
            ports
                .into_iter()
                .flat_map(|port| addresses.iter().map(move |&ip| SocketAddr::new(ip, port))),
        );
    }
    Ok(named)
}

fn ports_open_on_host() -> BTreeSet<u16> {
    const LISTENING: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| fs::read_to_string(table).unwrap_or_default());
    let port = |row: &str| {
        let mut columns = row.split_whitespace();
        let (local, state) = (columns.nth(1)?, columns.nth(1)?);
        u16::from_str_radix(local.rsplit(':').next()?, 16).ok().filter(|_| state == LISTENING)
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}

impl Inside {
    /// Most closed ports are the run's own business. One that is open on the host is worth a word, or a listener.
    pub(super) fn found_closed_on_loopback(self: &Arc<Self>, port: u16) {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        if self.published.contains(&port) || !self.notice(address) {
            return;
        }
        let (inside, unsent) = (Arc::clone(self), self.shared.unsent());
        tokio::spawn(async move {
            let _unsent = unsent;
            let open = tokio::task::spawn_blocking(ports_open_on_host)
                .await
                .is_ok_and(|ports| ports.contains(&port));
            let warden = inside.shared.warden();
            match (open, allows_privately(warden.policy(), &Host::localhost(), port)) {
                (true, true) => {
                    LOOPBACK.into_iter().for_each(|ip| inside.listen_from_now((ip, port).into()))
                }
                (true, false) => {
                    let target = Host::localhost().with_port(port);
                    let why = format!(
                        "nothing in the run listens there; --allow-host {target} reaches this machine's"
                    );
                    warden.failed(&connect_request(target), &why);
                }
                (false, true) => drop(lock(&inside.noticed).remove(&address)),
                (false, false) => {}
            }
        });
    }

    /// The attempt is decided and recorded like any other, and the next one finds a listener.
    pub(super) fn found_closed_on_ipv6(self: &Arc<Self>, address: SocketAddr) {
        if self.notice(address) {
            self.listen_from_now(address);
            let shared = Arc::clone(&self.shared);
            let unsent = shared.unsent();
            tokio::spawn(async move {
                let _ = admit(shared.warden(), &address.ip().into(), address.port()).await;
                drop(unsent);
            });
        }
    }

    fn notice(&self, address: SocketAddr) -> bool {
        let mut noticed = lock(&self.noticed);
        noticed.len() < MAX_NOTICED && noticed.insert(address)
    }

    /// Without a listener the kernel goes on refusing, which is safe.
    fn listen_from_now(self: &Arc<Self>, address: SocketAddr) {
        let _ = listeners::listen(&*self.namespace, address)
            .and_then(|listener| self.accept_always(listener));
    }
}
