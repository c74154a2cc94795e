//! Pinfold's own HTTP calls, through the user's proxy and under the user's authorities. No policy applies, and no
//! redirect is followed.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue, USER_AGENT};
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use pinfold_policy::Host;
use pinfold_policy::text::size;
use tokio::net::TcpStream;

use crate::outbound::{Stream, dial_by_name};
use crate::tls::{Roots, Verifier};
use crate::{Environment, GateError, Proxies, SetupError};

/// Why one of Pinfold's own calls failed. No message shows a URL's path or query, which may hold a token.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what it is")]
pub enum FetchError {
    #[error("the URL must start with https:// or http:// and name a host, with no user:password@")]
    Url,
    #[error("{0} would be sent to in plain text; use https://")]
    Cleartext(Host),
    #[error("{host} answered with more than {}", size(*limit as u64))]
    TooLarge { host: Host, limit: usize },
    #[error("{host} did not answer within {timeout:?}")]
    TimedOut { host: Host, timeout: Duration },
    #[error("the answer from {host} broke off: {source}")]
    Broken { host: Host, source: Box<dyn std::error::Error + Send + Sync> },
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Connection(#[from] GateError),
    #[error("cannot start a request: {0}")]
    Runtime(#[from] io::Error),
}

/// Makes Pinfold's own HTTP calls.
pub struct Client {
    verifier: Verifier,
    proxies: Proxies,
    /// Where to dial, if the host has been resolved and checked already.
    addresses: Vec<SocketAddr>,
}

struct Target {
    host: Host,
    port: u16,
    tls: bool,
}

impl Target {
    fn of(url: &Uri) -> Result<Self, FetchError> {
        let tls = match url.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(FetchError::Url),
        };
        let authority = url.authority().filter(|it| !it.as_str().contains('@'));
        let host = authority.and_then(|it| it.host().parse().ok()).ok_or(FetchError::Url)?;
        Ok(Self { host, port: url.port_u16().unwrap_or(if tls { 443 } else { 80 }), tls })
    }
}

impl Client {
    /// Reads the user's proxies and authorities from their variables.
    pub fn new(environment: &Environment<'_>) -> Result<Self, SetupError> {
        Self::trusting(environment, "")
    }

    /// Also trusts the authorities in this PEM text.
    pub fn trusting(environment: &Environment<'_>, pem: &str) -> Result<Self, SetupError> {
        let mut roots = Roots::read(environment, &[]);
        roots.extra.extend(pem.as_bytes());
        let proxies = Proxies::from_environment(environment)?;
        Ok(Self { verifier: Verifier::new(roots), proxies, addresses: Vec::new() })
    }

    /// Dials only these addresses, which [`admit`](crate::admit) gave, and does not resolve the host again.
    #[must_use]
    pub fn at(self, addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, ..self }
    }

    /// Sends a request with a whole URL on a connection of its own, in plain text if the URL says so.
    /// The response streams, and may be upgraded.
    pub async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, FetchError> {
        let (mut head, body) = request.into_parts();
        let Target { host, port, tls } = Target::of(&head.uri)?;
        let named = head
            .uri
            .authority()
            .and_then(|it| it.as_str().try_into().ok())
            .ok_or(FetchError::Url)?;
        head.headers.entry(HOST).or_insert(named);
        head.headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(concat!("pinfold/", env!("CARGO_PKG_VERSION"))));
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();

        let mut stream: Box<dyn Stream> = match self.proxies.choose(&host, port, tls) {
            Some(proxy) if !tls && proxy.takes_requests() => {
                proxy.address(&mut head, &host, port)?;
                proxy.connect(&self.verifier).await?
            }
            Some(proxy) => proxy.tunnel(&self.verifier, &host, port).await?,
            None if self.addresses.is_empty() => Box::new(dial_by_name(&host, port).await?),
            None => Box::new(TcpStream::connect(&*self.addresses).await.map_err(|source| {
                GateError::Unreachable { target: host.with_port(port), source }
            })?),
        };
        if tls {
            stream = self.verifier.connect(&host, false, stream).await?.0;
        }
        let (mut sender, connection) =
            http1::handshake(TokioIo::new(stream)).await.map_err(GateError::from)?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(Request::from_parts(head, body)).await.map_err(GateError::from)?)
    }

    /// Sends a request over TLS or to the loopback, and reads a body of at most `limit` bytes.
    pub async fn fetch(
        &self,
        request: Request<Vec<u8>>,
        limit: usize,
        timeout: Duration,
    ) -> Result<Response<Vec<u8>>, FetchError> {
        let Target { host, tls, .. } = Target::of(request.uri())?;
        if !tls && !host.is_localhost() {
            return Err(FetchError::Cleartext(host));
        }
        let exchange = async {
            let (head, body) = self.send(request.map(Full::from)).await?.into_parts();
            match Limited::new(body, limit).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes().into())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(FetchError::TooLarge { host: host.clone(), limit })
                }
                Err(source) => Err(FetchError::Broken { host: host.clone(), source }),
            }
        };
        tokio::time::timeout(timeout, exchange)
            .await
            .unwrap_or(Err(FetchError::TimedOut { host, timeout }))
    }
}

/// [`Client::fetch`], blocking, so it is not for an async task.
pub fn fetch(
    environment: &Environment<'_>,
    request: Request<Vec<u8>>,
    limit: usize,
    timeout: Duration,
) -> Result<Response<Vec<u8>>, FetchError> {
    let client = Client::new(environment)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(client.fetch(request, limit, timeout))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    async fn get(url: &str, limit: usize) -> Result<Response<Vec<u8>>, FetchError> {
        let request = Request::get(url).body(Vec::new()).unwrap();
        Client::new(&|_| None).unwrap().fetch(request, limit, Duration::from_secs(60)).await
    }

    #[tokio::test]
    async fn a_redirect_is_handed_back_and_a_long_body_refused() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/path", server.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in server.incoming().take(2).flatten() {
                assert!(client.read(&mut [0; 1024]).unwrap() > 0);
                client
                    .write_all(
                        b"HTTP/1.1 302 Go\r\nLocation: /on\r\nContent-Length: 5\r\n\r\nmoved",
                    )
                    .unwrap();
            }
        });
        let response = get(&url, 5).await.unwrap();
        assert_eq!((response.status().as_u16(), response.body().as_slice()), (302, &b"moved"[..]));
        assert!(matches!(get(&url, 4).await, Err(FetchError::TooLarge { .. })));
    }

    #[tokio::test]
    async fn plain_text_and_odd_urls_are_refused_unsent() {
        assert!(matches!(get("http://far.test/", 1).await, Err(FetchError::Cleartext(_))));
        for url in ["ftp://far.test/", "/path", "https://me:pw@far.test/"] {
            assert!(matches!(get(url, 1).await, Err(FetchError::Url)), "{url}");
        }
    }
}
