//! Reaching a server: HTTP and WebSocket, over verified TLS unless it is on this machine.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::Full;
use hyper::http::request::Builder;
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use pinfold_gate::Client;
use pinfold_plumbing::url::Url;
use pinfold_policy::{Host, WebServer};
use tokio::time::timeout;

use super::{Driver, Peer, Side};
use crate::{Code, Result};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Goes through the user's proxy, and trusts their authorities and any given as PEM text.
pub fn client(authorities: Option<&str>) -> Result<Client> {
    Ok(Client::trusting(&|name| std::env::var_os(name), authorities.unwrap_or_default())?)
}

pub fn is_local(host: &Host) -> bool {
    *host == Host::localhost() || host.address().is_some_and(|address| address.is_loopback())
}

/// A URL that is safe to send a credential to.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The scheme, the host and the port.
    origin: String,
    /// The path and the query.
    rest: String,
    pub server: WebServer,
}

impl Endpoint {
    /// With no scheme, it is `http` on this machine and `https` elsewhere.
    pub fn parse(text: &str) -> Result<Self> {
        let wrong = || Code::Invalid.because("write an address such as https://hub.example.com");
        let text = text.trim();
        let mut url = Url::split(text);
        let is_here = url.host.parse().is_ok_and(|host| is_local(&host));
        url.scheme.get_or_insert(if is_here { "http" } else { "https" });
        let server = WebServer::of(url).ok_or_else(wrong)?;
        if !server.has_tls && !is_here {
            return Err(Code::Invalid.because(format!(
                "{} is another machine, so cleartext is refused; use https",
                server.host
            )));
        }
        let origin = format!("{}://{}", if server.has_tls { "https" } else { "http" }, url.address);
        let endpoint = Self { origin, rest: url.rest.into(), server };
        endpoint.uri().map_err(|_| wrong())?;
        Ok(endpoint)
    }

    pub fn uri(&self) -> Result<Uri> {
        let whole = format!("{}{}", self.origin, self.rest);
        whole.parse().map_err(Code::Invalid.cannot("read the address"))
    }

    /// A request for a path beneath the URL.
    pub fn request(&self, method: &str, path: &str) -> Builder {
        Request::builder().method(method).uri(format!("{self}{path}"))
    }

    pub async fn websocket(&self, client: &Client) -> Result<(Rc<Peer>, Driver)> {
        let key = BASE64_STANDARD.encode(pinfold_plumbing::random::<16>()?);
        let head = self
            .request("GET", "/ws")
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", key);
        let unreachable =
            |why: String| Code::Offline.because(format!("cannot reach the hub at {self}: {why}"));
        let response = timeout(TIMEOUT, client.send(head.body(Full::default())?)).await;
        let response = response.map_err(|_| unreachable("it does not answer".into()))?;
        let response = response.map_err(|why| unreachable(why.to_string()))?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Code::Offline.because(format!(
                "{self} answered {}; it must be a hub, and a proxy must pass WebSocket upgrades",
                response.status()
            )));
        }
        let stream = TokioIo::new(hyper::upgrade::on(response).await?);
        Ok(Peer::new(Box::new(stream), Side::Client))
    }
}

/// Without its query, which may hold a key.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, Url::split(&self.rest).path().trim_end_matches('/'))
    }
}
