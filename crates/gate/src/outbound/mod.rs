//! The gate's side that faces the world: decide, then resolve, then dial the address that was checked.

mod address;
mod dial;
mod lookup;
mod proxy;

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use pinfold_policy::{
    Action, Allowed, Effect, Host, HostPattern, Policy, Request, Subject, Verdict, Watch,
};
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::address::is_private;
use self::lookup::{MAX_ADDRESSES, resolve};
pub use self::proxy::Proxies;
pub(crate) use self::proxy::{Proxy, Stream};
use crate::gate::Shared;
use crate::inside::Caller;
use crate::{GateError, Warden};

/// Behind a proxy, this machine's resolver may know nothing of the outside and take long to say so.
const LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);

/// A host that may be connected to. Only [`Route::admit`] makes one.
pub(crate) struct Route {
    pub(crate) host: Host,
    pub(crate) port: u16,
    /// Empty if only a proxy can find the host.
    addresses: Vec<SocketAddr>,
    allowed: Allowed,
    pub(crate) caller: Caller,
}

/// Decides on a connection and returns the addresses to which it may be made.
pub async fn admit(warden: &Warden, host: &Host, port: u16) -> Result<Vec<SocketAddr>, GateError> {
    Ok(Route::admit(warden, host, port, false).await?.addresses)
}

/// Decides on a connection that serves only git. If `is_own_remote`, it needs no question, and the caller keeps it to
/// that remote.
pub async fn admit_for_git(
    warden: &Warden,
    host: &Host,
    port: u16,
    is_own_remote: bool,
) -> Result<(), GateError> {
    Route::admit_about(warden, host, port, false, Subject::for_git(is_own_remote)).await.map(drop)
}

/// One effect for each private address, or else a single one. `about` has the program and the watch.
fn connect_effects(host: &Host, port: u16, addresses: &[IpAddr], about: &Subject) -> Vec<Effect> {
    let private = addresses.iter().copied().filter(|&address| is_private(address));
    let mut effects: Vec<_> =
        private.map(|address| Effect::connect(host.clone(), port, Some(address))).collect();
    if effects.is_empty() {
        effects.push(Effect::connect(host.clone(), port, None));
    }
    for effect in &mut effects {
        effect.subject.program.clone_from(&about.program);
        effect.subject.watch = about.watch;
    }
    effects
}

pub(crate) fn connect_request(target: String) -> Request {
    Request::new(Action::NetConnect, target)
}

/// Whether a rule allows the host whatever its address is.
pub(crate) fn allows_privately(policy: &Policy, host: &Host, port: u16) -> bool {
    foreseen(policy, host, port, Some(Ipv4Addr::LOCALHOST.into())) == Verdict::Allow
}

/// Whether the policy leaves a connection to a person.
pub(crate) fn is_asked_about(policy: &Policy, host: &Host, port: u16) -> bool {
    foreseen(policy, host, port, None) == Verdict::Ask
}

fn foreseen(policy: &Policy, host: &Host, port: u16, private: Option<IpAddr>) -> Verdict {
    let effect = Effect::connect(host.clone(), port, private);
    pinfold_policy::decide(policy, connect_request(String::new()), &[effect], &[])
        .explanation()
        .verdict
}

pub(crate) fn private_address(address: IpAddr) -> Option<IpAddr> {
    is_private(address).then_some(address)
}

pub(crate) fn is_web_port(port: u16) -> bool {
    HostPattern::WEB_PORTS.contains(&port)
}

impl Route {
    pub(crate) async fn admit(
        warden: &Warden,
        host: &Host,
        port: u16,
        proxied: bool,
    ) -> Result<Self, GateError> {
        Self::admit_about(warden, host, port, proxied, Subject::default()).await
    }

    pub(crate) async fn admit_about(
        warden: &Warden,
        host: &Host,
        port: u16,
        proxied: bool,
        about: Subject,
    ) -> Result<Self, GateError> {
        let decide = async |addresses: &[IpAddr]| {
            let effects = connect_effects(host, port, addresses, &about);
            warden.decide_async(connect_request(host.with_port(port)), &effects).await
        };
        let route = |addresses: Vec<IpAddr>, allowed| {
            let addresses =
                addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect();
            Ok(Self { host: host.clone(), port, addresses, allowed, caller: Caller::default() })
        };
        let known = match host.address() {
            _ if host.is_localhost() => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            Some(address) => vec![address],
            // One question that shows the address is better than two.
            None if is_asked_about(warden.policy(), host, port) => in_hosts_file(host),
            None => Vec::new(),
        };
        let allowed = decide(&known).await?;
        if !known.is_empty() {
            return route(known, allowed);
        }

        let named_exactly = || allows_privately(warden.policy(), host, port);
        let addresses = if !proxied {
            resolve(host).await?
        } else if is_web_port(port) && named_exactly() {
            Vec::new()
        } else {
            timeout(LOOKUP_BEHIND_PROXY, resolve(host))
                .await
                .ok()
                .and_then(Result::ok)
                .unwrap_or_default()
        };
        let public: Vec<IpAddr> =
            addresses.iter().copied().filter(|&address| !is_private(address)).collect();
        if public.len() == addresses.len() || named_exactly() {
            route(addresses, allowed)
        } else if !public.is_empty() && !proxied {
            route(public, allowed)
        } else {
            let allowed = decide(&addresses).await?;
            route(addresses, allowed)
        }
    }

    /// Whether only some requests may pass.
    pub(crate) fn is_partial(&self) -> bool {
        self.allowed.is_partial()
    }

    /// What connecting does, at the addresses that were found.
    pub(crate) fn effects(&self, program: Option<String>, watch: Watch) -> Vec<Effect> {
        let addresses: Vec<_> = self.addresses.iter().map(SocketAddr::ip).collect();
        let about = Subject { program, watch, ..Subject::default() };
        connect_effects(&self.host, self.port, &addresses, &about)
    }

    /// Decides on the rest of a connection that was allowed in part. `does` is followed by the host.
    pub(crate) async fn admit_wholly(&self, shared: &Shared, does: &str) -> Result<(), GateError> {
        let mut effects = self.effects(shared.program_name(self.caller).await, Watch::Nothing);
        for effect in &mut effects {
            effect.reason = format!("{does} {}", self.host.with_port(self.port)).into();
        }
        shared.warden().decide_async(self.request().clone(), &effects).await?;
        Ok(())
    }

    pub(crate) fn request(&self) -> &Request {
        self.allowed.request()
    }

    pub(crate) fn has_addresses(&self) -> bool {
        !self.addresses.is_empty()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.has_addresses() && self.addresses.iter().all(|address| address.ip().is_loopback())
    }

    /// Connects without a proxy.
    pub(crate) async fn dial(&self) -> Result<TcpStream, GateError> {
        dial(&self.host, self.port, &self.addresses).await
    }
}

/// Connects to one of Pinfold's own hosts, such as the user's proxy, about which there is nothing to decide.
pub(crate) async fn dial_by_name(host: &Host, port: u16) -> Result<TcpStream, GateError> {
    let addresses: Vec<_> =
        resolve(host).await?.into_iter().map(|address| SocketAddr::new(address, port)).collect();
    dial(host, port, &addresses).await
}

async fn dial(host: &Host, port: u16, addresses: &[SocketAddr]) -> Result<TcpStream, GateError> {
    dial::first_to_answer(addresses)
        .await
        .map_err(|source| GateError::Unreachable { target: host.with_port(port), source })
}

/// The one lookup that may come before a decision, because it tells nobody.
fn in_hosts_file(host: &Host) -> Vec<IpAddr> {
    let file = fs::read_to_string("/etc/hosts").unwrap_or_default();
    let address = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address =
            words.next().filter(|_| words.any(|name| name.eq_ignore_ascii_case(host.as_str())));
        address?.parse().ok().map(|address: IpAddr| address.to_canonical())
    };
    file.lines().filter_map(address).take(MAX_ADDRESSES).collect()
}
