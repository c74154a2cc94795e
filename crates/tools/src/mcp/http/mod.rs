//! Streamable HTTP on the loopback, for any number of clients that hold the token.

mod endpoint;
mod reply;
mod session;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use endpoint::Endpoint;
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{StatusCode, http};
use hyper_util::rt::{TokioIo, TokioTimer};
use pinfold_plumbing::token;
use pinfold_plumbing::url::Url;
use pinfold_supervisor::say;

use super::Peer;
use crate::error::SetupError;

const PATH: &str = "/mcp";
const TOKEN_VARIABLE: &str = "PINFOLD_MCP_TOKEN";
const SHORTEST_TOKEN: usize = 16;

type Connect = Box<dyn Fn() -> Peer + Send + Sync>;

/// A port on the loopback, on which clients are served over HTTP.
pub struct Listener {
    socket: TcpListener,
}

impl Listener {
    /// Listens on `port` of 127.0.0.1, or on a free one if it is 0.
    pub fn bind(port: u16) -> Result<Self, SetupError> {
        let is_fit = |token: &str| {
            token.len() >= SHORTEST_TOKEN
                && token.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
        };
        if std::env::var_os(TOKEN_VARIABLE).is_some_and(|token| !token.to_str().is_some_and(is_fit))
        {
            return Err(SetupError::Token);
        }
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        Ok(Self { socket: socket.map_err(|source| SetupError::Listen { port, source })? })
    }

    pub(super) async fn serve(
        self,
        connect: Connect,
        sandbox_ended: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let url = format!("http://{}{PATH}", self.socket.local_addr()?);
        let token = std::env::var(TOKEN_VARIABLE).inspect(|_| say(format!("serving {url}")));
        let token = token.or_else(|_| {
            let token = token::new::<24>()?;
            say(format!("serving {url}/{token}"));
            io::Result::Ok(token)
        })?;
        let digest: Arc<str> = token::digest(&token).into();
        let endpoint = Arc::new(Endpoint::new(connect));
        self.socket.set_nonblocking(true)?;
        let socket = tokio::net::TcpListener::from_std(self.socket)?;
        tokio::spawn(async move {
            loop {
                let Ok((stream, _)) = socket.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let endpoint = endpoint.clone();
                let digest = digest.clone();
                let service = service_fn(move |request: http::Request<_>| {
                    let endpoint = endpoint.clone();
                    let (head, body) = request.into_parts();
                    let objection = objection(&head, &digest);
                    async move {
                        http::Result::Ok(match objection {
                            Some((status, why)) => reply::refusal(status, why),
                            None => endpoint.respond(head, body).await,
                        })
                    }
                });
                tokio::spawn(
                    http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        sandbox_ended.await;
        Ok(())
    }
}

/// A web page can reach the loopback, but not under one of these names unless it is served from there.
fn objection(head: &Parts, digest: &str) -> Option<(StatusCode, &'static str)> {
    let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_loopback = |address: &str| Url::split(address).is_loopback();
    // Some clients can be given nothing but a URL.
    let in_path = head.uri.path().strip_prefix(PATH).map(|rest| rest.trim_matches('/'));
    let shown = header(AUTHORIZATION).and_then(token::bearer);
    if !header(HOST).is_some_and(is_loopback) || !header(ORIGIN).is_none_or(is_loopback) {
        Some((StatusCode::FORBIDDEN, "Host and Origin must name this machine's loopback"))
    } else if in_path.is_none() {
        Some((StatusCode::NOT_FOUND, "the endpoint is /mcp"))
    } else if shown.or(in_path).is_none_or(|shown| token::digest(shown) != digest) {
        Some((
            StatusCode::UNAUTHORIZED,
            "send the token as `Authorization: Bearer TOKEN`, or use /mcp/TOKEN",
        ))
    } else {
        None
    }
}
