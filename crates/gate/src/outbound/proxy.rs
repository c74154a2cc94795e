//! The user's own proxy, as the usual variables name it.
//!
//! No crate keeps what the manual promises here. hyper-util's matcher reads no port in `no_proxy`, and connects directly
//! when it cannot read a proxy's address. tokio-socks refuses a login with no password, or one that is not UTF-8.

use std::io;
use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Method;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use pinfold_policy::{Host, HostPattern};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::dial_by_name;
use crate::http::whole_url;
use crate::tls::Verifier;
use crate::{Environment, GateError, SetupError};

const MAX_REPLY: usize = 16 * 1024;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// The user's proxies, and the hosts that are reached without one.
#[derive(Default)]
pub struct Proxies {
    for_tls: Option<Proxy>,
    for_plain: Option<Proxy>,
    exceptions: Vec<Exception>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Http,
    Https,
    Socks,
}

pub(crate) struct Proxy {
    variable: &'static str,
    scheme: Scheme,
    host: Host,
    port: u16,
    login: Option<(Vec<u8>, Vec<u8>)>,
}

/// An entry of `NO_PROXY`.
enum Exception {
    Hosts(HostPattern),
    Network(IpAddr, u32),
}

impl Proxies {
    /// Reads `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`, in either letter case.
    pub fn from_environment(environment: &Environment<'_>) -> Result<Self, SetupError> {
        let first = |variables: &[&'static str]| {
            let value = |name| {
                Some(environment(name)?.to_string_lossy().trim().to_owned())
                    .filter(|it| !it.is_empty())
            };
            variables.iter().find_map(|&name| Some((name, value(name)?)))
        };
        let proxy = |lower, upper| {
            let found = first(&[lower, upper, "all_proxy", "ALL_PROXY"]);
            found
                .map(|(name, url)| Proxy::parse(name, &url).ok_or(SetupError::Proxy(name)))
                .transpose()
        };
        let (_, exceptions) = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Ok(Self {
            for_tls: proxy("https_proxy", "HTTPS_PROXY")?,
            for_plain: proxy("http_proxy", "HTTP_PROXY")?,
            exceptions: exceptions.split([',', ' ']).flat_map(Exception::parse).collect(),
        })
    }

    pub(crate) fn choose(&self, host: &Host, port: u16, tls: bool) -> Option<&Proxy> {
        let direct = || {
            host.is_localhost()
                || host.address().is_some_and(|address| address.is_loopback())
                || self.exceptions.iter().any(|exception| exception.covers(host, port))
        };
        if tls { &self.for_tls } else { &self.for_plain }.as_ref().filter(|_| !direct())
    }

    /// Whether the connection may turn out to need a proxy, once its protocol is known.
    pub(crate) fn may_apply(&self, host: &Host, port: u16) -> bool {
        (port != 80 && self.choose(host, port, true).is_some())
            || (port != 443 && self.choose(host, port, false).is_some())
    }
}

impl Exception {
    /// A name stands for itself and everything below it. Like other clients, this passes over what it cannot read.
    fn parse(entry: &str) -> Vec<Self> {
        if let Some((address, bits)) = entry.split_once('/') {
            return Vec::from_iter(
                address
                    .parse()
                    .ok()
                    .zip(bits.parse().ok())
                    .map(|(ip, bits)| Self::Network(ip, bits)),
            );
        }
        let name = entry.trim_start_matches("*.").trim_start_matches('.');
        [name, &format!("*.{name}")].into_iter().flat_map(str::parse).map(Self::Hosts).collect()
    }

    fn covers(&self, host: &Host, port: u16) -> bool {
        match (self, host.address()) {
            (Self::Hosts(pattern), _) => pattern.covers(host, port),
            (Self::Network(IpAddr::V4(network), bits), Some(IpAddr::V4(address))) => {
                (network.to_bits() ^ address.to_bits()).leading_zeros() >= *bits
            }
            (Self::Network(IpAddr::V6(network), bits), Some(IpAddr::V6(address))) => {
                (network.to_bits() ^ address.to_bits()).leading_zeros() >= *bits
            }
            (Self::Network(..), _) => false,
        }
    }
}

impl Proxy {
    fn parse(variable: &'static str, url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (scheme, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (Scheme::Http, 80),
            "https" => (Scheme::Https, 443),
            "socks" | "socks5" | "socks5h" => (Scheme::Socks, 1080),
            _ => return None,
        };
        let (login, server) =
            rest.rsplit_once('@').map_or((None, rest), |(login, server)| (Some(login), server));
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        let login = login.map(|(user, password)| {
            (percent_decode_str(user).collect(), percent_decode_str(password).collect())
        });
        let server: HostPattern = server.split('/').next()?.parse().ok()?;
        let host = server.exact_host()?.clone();
        let port = server.port().unwrap_or(default_port);
        Some(Self { variable, scheme, host, port, login })
    }

    /// Whether plain HTTP is handed to it request by request. Many such proxies open no tunnel to port 80.
    pub(crate) fn takes_requests(&self) -> bool {
        self.scheme != Scheme::Socks
    }

    /// Turns a request with a bare path into one for this proxy. It dials what the URL names, whatever `Host` says.
    pub(crate) fn address(
        &self,
        request: &mut Parts,
        host: &Host,
        port: u16,
    ) -> Result<(), GateError> {
        if request.method == Method::TRACE {
            return Err(GateError::Unjudgeable("TRACE would show the proxy's password"));
        }
        let host = host.with_port(port);
        request.uri =
            whole_url("http", host.strip_suffix(":80").unwrap_or(&host).as_bytes(), &request.uri)?;
        request.headers.extend(
            self.authorization()
                .and_then(|login| Some((PROXY_AUTHORIZATION, login.try_into().ok()?))),
        );
        Ok(())
    }

    fn authorization(&self) -> Option<String> {
        let (user, password) = self.login.as_ref()?;
        Some(format!("Basic {}", BASE64_STANDARD.encode([user, &b":"[..], password].concat())))
    }

    pub(crate) async fn connect(&self, verifier: &Verifier) -> Result<Box<dyn Stream>, GateError> {
        let connect = async {
            let stream = dial_by_name(&self.host, self.port).await?;
            Ok(match self.scheme {
                Scheme::Https => verifier.connect(&self.host, false, stream).await?.0,
                Scheme::Http | Scheme::Socks => Box::new(stream),
            })
        };
        Box::pin(connect)
            .await
            .map_err(|error: GateError| self.error(format!("cannot be reached: {error}")))
    }

    pub(crate) async fn tunnel(
        &self,
        verifier: &Verifier,
        host: &Host,
        port: u16,
    ) -> Result<Box<dyn Stream>, GateError> {
        let mut stream = self.connect(verifier).await?;
        let target = host.with_port(port);
        let opened = match self.scheme {
            Scheme::Socks => self.ask_socks(&mut stream, host, port).await,
            Scheme::Http | Scheme::Https => self.ask_http(&mut stream, &target).await,
        };
        opened
            .map(|()| stream)
            .map_err(|error| self.error(format!("opened no tunnel to {target}: {error}")))
    }

    fn error(&self, problem: String) -> GateError {
        GateError::Proxy { variable: self.variable, problem }
    }

    async fn ask_http(&self, stream: &mut impl Stream, target: &str) -> io::Result<()> {
        let login = self
            .authorization()
            .map(|it| format!("Proxy-Authorization: {it}\r\n"))
            .unwrap_or_default();
        send(
            stream,
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n").as_bytes(),
        )
        .await?;
        // Byte by byte, because what follows the reply belongs to the tunnel.
        let mut reply = Vec::new();
        while !reply.ends_with(b"\r\n\r\n") && !reply.ends_with(b"\n\n") {
            if reply.len() == MAX_REPLY {
                return Err(io::Error::other("its reply has no end"));
            }
            reply.push(stream.read_u8().await?);
        }
        match String::from_utf8_lossy(&reply)
            .split_whitespace()
            .nth(1)
            .and_then(|status| status.parse().ok())
        {
            Some(200..300) => Ok(()),
            Some(407) => Err(io::Error::other(
                "it wants a valid user:password@ in that variable (status 407)",
            )),
            Some(status @ 0..1000) => {
                Err(io::Error::other(format!("it answered with status {status}")))
            }
            _ => Err(io::Error::other("its reply is not HTTP")),
        }
    }

    /// RFC 1928 and RFC 1929.
    async fn ask_socks(&self, stream: &mut impl Stream, host: &Host, port: u16) -> io::Result<()> {
        let counted = |text: &[u8]| {
            u8::try_from(text.len())
                .map(|length| [&[length], text].concat())
                .map_err(io::Error::other)
        };
        send(stream, if self.login.is_some() { &[5, 2, 0, 2] } else { &[5, 1, 0] }).await?;
        let logged_in = match (stream.read_u16().await?, &self.login) {
            (0x0502, Some((user, password))) => {
                send(stream, &[vec![1], counted(user)?, counted(password)?].concat()).await?;
                stream.read_u16().await? & 0xff == 0
            }
            (method, _) => method == 0x0500,
        };
        if !logged_in {
            return Err(io::Error::other("it wants a valid user:password@ in that variable"));
        }
        let name = counted(host.as_str().as_bytes())?;
        send(stream, &[&[5, 1, 0, 3][..], &name, &port.to_be_bytes()].concat()).await?;
        let bound_length = match stream.read_u32().await?.to_be_bytes() {
            [5, 0, _, 1] => 4,
            [5, 0, _, 4] => 16,
            [5, 0, _, 3] => stream.read_u8().await?.into(),
            [_, code, ..] => {
                return Err(io::Error::other(format!("it answered with SOCKS error {code}")));
            }
        };
        stream.read_exact(&mut vec![0; bound_length + 2]).await.map(drop)
    }
}

async fn send(stream: &mut impl Stream, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(variables: &[(&str, &str)]) -> Result<Proxies, SetupError> {
        Proxies::from_environment(&|name| {
            variables.iter().find(|(it, _)| *it == name).map(|(_, value)| value.into())
        })
    }

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for url in [
            "http://proxy.test:3128",
            "proxy.test:3128",
            " HTTP://a:b@Proxy.test:3128/ ",
            "socks5h://proxy.test:3128",
        ] {
            let proxy =
                proxies(&[("https_proxy", ""), ("ALL_PROXY", url)]).unwrap().for_tls.unwrap();
            assert_eq!(proxy.host.with_port(proxy.port), "proxy.test:3128", "{url}");
        }
        let proxy = Proxy::parse("x", "http://corp%5Cme:p@ss/w%3A@[::1]:8").unwrap();
        assert_eq!(proxy.login, Some((b"corp\\me".to_vec(), b"p@ss/w:".to_vec())));
    }

    #[test]
    fn a_bad_address_is_named_but_not_shown() {
        let error =
            proxies(&[("HTTP_PROXY", "ftp://me:hunter2@proxy.test")]).err().unwrap().to_string();
        assert!(error.contains("$HTTP_PROXY") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn exceptions_match_whole_labels_and_networks() {
        let proxies = proxies(&[
            ("https_proxy", "p.test"),
            ("NO_PROXY", ".a.test, b.test:8443,10.0.0.0/8,<local>"),
        ])
        .unwrap();
        let direct =
            |host: &str, port| proxies.choose(&host.parse().unwrap(), port, true).is_none();
        assert!(
            ["a.test", "x.a.test", "10.9.9.9", "localhost"].iter().all(|host| direct(host, 443))
        );
        assert!(["xa.test", "b.test", "11.0.0.1"].iter().all(|host| !direct(host, 443)));
        assert!(direct("b.test", 8443));
    }
}
