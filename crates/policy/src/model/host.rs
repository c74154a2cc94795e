//! Host names, read in one way by the checker and the resolver.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use pinfold_plumbing::url::Url;

use super::serde_as_text;
use crate::text::visible;

const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

/// Why some text is no host or pattern of hosts.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostError {
    #[error("`{}` is not a host name; write one like api.example.com, *.example.com or localhost:5432", visible(.0))]
    Name(String),
    #[error("`{}` is a URL; write only its host, as in api.example.com or api.example.com:8443", visible(.0))]
    Url(String),
    #[error("`{}` is not a port; write a number from 1 to 65535, or * for all", visible(.0))]
    Port(String),
}

/// A lower-case ASCII name with no trailing dot, or an IP address in its canonical form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(Box<str>);

impl Host {
    /// The name `localhost`.
    pub fn localhost() -> Self {
        Self("localhost".into())
    }

    /// Its one canonical spelling.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The address, if this host is one and not a name.
    pub fn address(&self) -> Option<IpAddr> {
        self.0.parse().ok()
    }

    /// Whether this is one of the spellings of the machine's own loopback.
    pub fn is_localhost(&self) -> bool {
        matches!(self.as_str(), "localhost" | "127.0.0.1" | "::1")
    }

    /// `host:port`, with brackets around an IPv6 address.
    pub fn with_port(&self, port: impl fmt::Display) -> String {
        if self.0.contains(':') { format!("[{self}]:{port}") } else { format!("{self}:{port}") }
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self(address.to_canonical().to_string().into())
    }
}

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Some(Ok(address)) = bracketed.map(str::parse::<Ipv6Addr>) {
            return Ok(IpAddr::V6(address).into());
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        if let Ok(address) = name.parse::<IpAddr>() {
            return Ok(address.into());
        }
        let name = name.to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=LONGEST_LABEL).contains(&label.len())
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        };
        // The C library would read `127.1` or `0x7f000001` as an address.
        let is_number = |label: &str| match label.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => label.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if name.len() > LONGEST_NAME
            || name.starts_with('-')
            || !name.split('.').all(is_label)
            || name.rsplit('.').next().is_some_and(is_number)
        {
            return Err(HostError::Name(text.to_owned()));
        }
        Ok(Self(name.into()))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(Host);

/// Where an `http` or `https` URL leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebServer {
    pub host: Host,
    pub port: u16,
    pub has_tls: bool,
}

impl WebServer {
    /// `None` for any other scheme, a bad host or port, or a URL with a user name or password.
    pub fn of(url: Url<'_>) -> Option<Self> {
        let has_tls = match url.scheme?.to_ascii_lowercase().as_str() {
            "https" => true,
            "http" => false,
            _ => return None,
        };
        if url.user_info.is_some() {
            return None;
        }
        let port = match url.port {
            None | Some("") if has_tls => 443,
            None | Some("") => 80,
            Some(port) => port.parse().ok()?,
        };
        Some(Self { host: url.host.parse().ok()?, port, has_tls })
    }
}

/// `HOST`, `*.DOMAIN` or `*`, with an optional `:PORT` or `:*`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPattern {
    names: Names,
    ports: Ports,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Names {
    Exact(Host),
    Below(Host),
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Ports {
    Unstated,
    One(u16),
    All,
}

impl HostPattern {
    /// The ports that a pattern allows when it names none.
    pub const WEB_PORTS: [u16; 2] = [80, 443];

    /// Every host, on every port.
    pub const EVERYTHING: Self = Self { names: Names::All, ports: Ports::All };

    /// The narrowest pattern for a host and port, in the shortest spelling.
    pub fn exactly(host: Host, port: u16) -> Self {
        let ports =
            if Self::WEB_PORTS.contains(&port) { Ports::Unstated } else { Ports::One(port) };
        Self { names: Names::Exact(host), ports }
    }

    /// The host, unless the pattern is a wildcard.
    pub fn exact_host(&self) -> Option<&Host> {
        match &self.names {
            Names::Exact(host) => Some(host),
            Names::Below(_) | Names::All => None,
        }
    }

    /// The one port that the pattern names.
    pub fn port(&self) -> Option<u16> {
        match self.ports {
            Ports::One(port) => Some(port),
            Ports::Unstated | Ports::All => None,
        }
    }

    /// Whether it covers the host, on any port.
    pub fn matches_host(&self, host: &Host) -> bool {
        match &self.names {
            Names::Exact(exact) => exact == host || (exact.is_localhost() && host.is_localhost()),
            Names::Below(domain) => {
                host.0.strip_suffix(domain.as_str()).is_some_and(|rest| rest.ends_with('.'))
            }
            Names::All => true,
        }
    }

    /// The match for granting something: with no port, the pattern means the web ports.
    pub fn allows(&self, host: &Host, port: u16) -> bool {
        self.covers(host, port)
            && (self.ports != Ports::Unstated || Self::WEB_PORTS.contains(&port))
    }

    /// The match for restricting something: with no port, the pattern means every port.
    pub fn covers(&self, host: &Host, port: u16) -> bool {
        self.matches_host(host) && self.port().is_none_or(|named| named == port)
    }

    /// Orders patterns from the widest to the narrowest.
    pub(crate) fn specificity(&self) -> usize {
        let names = match &self.names {
            Names::Exact(_) => LONGEST_NAME + 1,
            Names::Below(domain) => domain.0.len(),
            Names::All => 0,
        };
        names * 2 + usize::from(self.port().is_some())
    }
}

impl FromStr for HostPattern {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        if text.contains("://") {
            return Err(HostError::Url(text.to_owned()));
        }
        let text = text.trim();
        let split =
            text.rsplit_once(':').filter(|(name, _)| !name.contains(':') || name.ends_with(']'));
        let (name, ports) = match split {
            None => (text, Ports::Unstated),
            Some((name, "*")) => (name, Ports::All),
            Some((name, port)) => match port.parse() {
                Ok(port @ 1..) => (name, Ports::One(port)),
                _ => return Err(HostError::Port(port.to_owned())),
            },
        };
        let host = |name: &str| name.parse::<Host>().map_err(|_| HostError::Name(text.to_owned()));
        let names = match name.strip_prefix("*.") {
            _ if name == "*" => Names::All,
            Some(domain) => Names::Below(host(domain)?),
            None => Names::Exact(host(name)?),
        };
        Ok(Self { names, ports })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.names {
            Names::Exact(host) if host.0.contains(':') => write!(f, "[{host}]"),
            Names::Exact(host) => write!(f, "{host}"),
            Names::Below(domain) => write!(f, "*.{domain}"),
            Names::All => f.write_str("*"),
        }?;
        match self.ports {
            Ports::Unstated => Ok(()),
            Ports::One(port) => write!(f, ":{port}"),
            Ports::All => f.write_str(":*"),
        }
    }
}

serde_as_text!(HostPattern);
