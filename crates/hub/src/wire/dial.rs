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
use pinfold_policy::Host;
use tokio::time::timeout;

use super::{Line, Peer, Side};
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
    uri: Uri,
    pub host: Host,
    pub port: u16,
    is_secure: bool,
}

impl Endpoint {
    /// With no scheme, it is `http` on this machine and `https` elsewhere.
    pub fn parse(url: &str) -> Result<Self> {
        let wrong = || Code::Invalid.because("write an address such as https://hub.example.com");
        let uri: Uri = url.trim().parse().map_err(|_| wrong())?;
        let authority =
            uri.authority().filter(|it| !it.as_str().contains('@')).ok_or_else(wrong)?;
        let host: Host = authority.host().parse()?;
        let is_secure = match uri.scheme_str() {
            None => !is_local(&host),
            Some("https") => true,
            Some("http") if is_local(&host) => false,
            Some("http") => {
                let why = format!("{host} is another machine, so cleartext is refused; use https");
                return Err(Code::Invalid.because(why));
            }
            Some(_) => return Err(wrong()),
        };
        let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        Ok(Self { uri, host, port, is_secure })
    }

    /// A request for the URL itself, or for something beneath it.
    pub fn request(&self, method: &str, beneath: Option<&str>) -> Builder {
        let own = self.uri.path_and_query().map_or("/", |whole| whole.as_str());
        let url = beneath
            .map_or_else(|| format!("{}{own}", self.origin()), |path| format!("{self}{path}"));
        Request::builder().method(method).uri(url)
    }

    fn origin(&self) -> String {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        format!("{}://{authority}", if self.is_secure { "https" } else { "http" })
    }

    pub async fn websocket(&self, client: &Client) -> Result<(Rc<Peer>, Line)> {
        let key = BASE64_STANDARD.encode(pinfold_ledger::Bytes::<16>::random()?.0);
        let head = (self.request("GET", Some("/ws")))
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

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.uri.path().trim_end_matches('/'))
    }
}
