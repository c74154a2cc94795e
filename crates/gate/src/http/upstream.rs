//! Connections to hosts, kept open between requests and shared between clients.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use hyper::body::{Body as _, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::header::{HOST, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use pinfold_policy::Host;
use tokio::io::BufReader;

use super::body::{self, Body};
use super::early_answer::EarlyAnswer;
use super::{CONNECTION_WINDOW, MAX_BUFFER, STREAM_WINDOW, Session, headers};
use crate::gate::Shared;
use crate::outbound::{Proxy, Route, Stream};
use crate::{GateError, lock};

/// Shorter than servers and routers keep an idle connection.
const IDLE: Duration = Duration::from_secs(20);
const MAX_POOLED: usize = 128;
const MAX_RESPONSE_HEADERS: usize = 256;
/// The TLS library reads 4 KiB at a time.
const READ_AHEAD: usize = 32 << 10;

#[derive(PartialEq, Eq, Hash)]
struct Origin {
    host: Host,
    port: u16,
    tls: bool,
    http2: bool,
    /// A secret that may go to a name in plain text must not meet a connection to where that name led before.
    loopback: bool,
    /// An HTTP/1 connection serves only the thread that drives it, which spares each request two wake-ups.
    thread: Option<ThreadId>,
}

#[derive(Default)]
pub(crate) struct Pools(Mutex<HashMap<Origin, Arc<Pool>>>);

#[derive(Default)]
pub(super) struct Pool {
    /// Connections with the time of their last use, the latest last. Some are still busy with a response's body.
    senders: Mutex<Vec<(Sender, Instant)>>,
    /// Held while a connection is made that may turn out to serve everyone.
    dialling: tokio::sync::Mutex<()>,
    lacks_http2: AtomicBool,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Pools {
    pub(super) fn of(&self, route: &Route, tls: bool, http2: bool) -> Arc<Pool> {
        let origin = Origin {
            host: route.host.clone(),
            port: route.port,
            tls,
            http2,
            loopback: route.is_loopback(),
            thread: (!http2).then(|| std::thread::current().id()),
        };
        Arc::clone(lock(&self.0).entry(origin).or_default())
    }

    pub(crate) async fn sweep(shared: Arc<Shared>) {
        loop {
            tokio::time::sleep(IDLE / 2).await;
            lock(&shared.pools.0).retain(|_, pool| {
                let mut senders = lock(&pool.senders);
                senders.retain(|(_, used)| used.elapsed() < IDLE);
                !senders.is_empty() || Arc::strong_count(pool) > 1
            });
        }
    }
}

impl Pool {
    fn take(&self) -> Option<Sender> {
        let mut senders = lock(&self.senders);
        let index = senders.iter().rposition(|(sender, _)| match sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => !sender.is_closed(),
        })?;
        match senders.get_mut(index)? {
            (Sender::Http2(shared), used) => {
                *used = Instant::now();
                Some(Sender::Http2(shared.clone()))
            }
            (Sender::Http1(_), _) => Some(senders.remove(index).0),
        }
    }

    fn keep(&self, sender: Sender) {
        let mut senders = lock(&self.senders);
        if senders.len() >= MAX_POOLED {
            senders.remove(0);
        }
        senders.push((sender, Instant::now()));
    }

    fn forget_http2(&self) {
        lock(&self.senders).retain(|(sender, _)| matches!(sender, Sender::Http1(_)));
    }
}

impl Session {
    pub(super) fn proxy(&self) -> Option<&Proxy> {
        self.shared.config.proxies.choose(&self.route.host, self.route.port, self.tls)
    }

    /// The proxy that is handed each request, as opposed to one that opens a tunnel.
    fn request_proxy(&self) -> Option<&Proxy> {
        self.proxy().filter(|proxy| !self.tls && !self.http2 && proxy.takes_requests())
    }

    /// Sends a request that has a `Host` header and a bare path.
    pub(super) async fn send(
        &self,
        mut head: Parts,
        mut body: Body,
    ) -> Result<Response<Incoming>, GateError> {
        if let Some(sender) = self.pool.take() {
            // The host may be closing the connection just now. What is harmless to send twice gets a second try.
            let again = (head.method.is_safe() && body.is_end_stream()).then(|| head.clone());
            let mut error = match self.send_on(sender, head, body).await? {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            self.pool.forget_http2();
            (head, body) = match (again, error.take_message()) {
                (Some(head), _) => (head, body::full(bytes::Bytes::new())),
                (None, Some(unsent)) => {
                    let (mut head, body) = unsent.into_parts();
                    headers::settle_host(&mut head, &self.route, false)?;
                    (head, body)
                }
                (None, None) => return Err(error.into_error().into()),
            };
        }
        let sender = Box::pin(self.connect()).await?;
        self.send_on(sender, head, body).await?.map_err(|error| error.into_error().into())
    }

    async fn send_on(
        &self,
        sender: Sender,
        mut head: Parts,
        body: Body,
    ) -> Result<Result<Response<Incoming>, TrySendError<Request<Body>>>, GateError> {
        match sender {
            Sender::Http2(mut sender) => {
                let host = head.headers.remove(HOST);
                let host = host.as_ref().map(HeaderValue::as_bytes).unwrap_or_default();
                head.uri =
                    headers::whole_url(if self.tls { "https" } else { "http" }, host, &head.uri)?;
                head.version = Version::HTTP_2;
                Ok(sender.try_send_request(Request::from_parts(head, body)).await)
            }
            Sender::Http1(mut sender) => {
                head.version = Version::HTTP_11;
                if self.http2 {
                    headers::join_cookies(&mut head.headers);
                }
                if let Some(proxy) = self.request_proxy() {
                    proxy.address(&mut head, &self.route.host, self.route.port)?;
                }
                let sent = sender.try_send_request(Request::from_parts(head, body)).await;
                if sent.is_ok() && !sender.is_closed() {
                    self.pool.keep(Sender::Http1(sender));
                }
                Ok(sent)
            }
        }
    }

    async fn connect(&self) -> Result<Sender, GateError> {
        let may_share = self.http2 && !self.pool.lacks_http2.load(Ordering::Relaxed);
        let mut dialling = if may_share { Some(self.pool.dialling.lock().await) } else { None };
        if let Some(shared) = dialling.as_ref().and_then(|_| self.pool.take()) {
            return Ok(shared);
        }
        dialling.take_if(|_| self.pool.lacks_http2.load(Ordering::Relaxed));

        let slot = self.shared.capacity.take(1)?;
        let (stream, http2) = self.open_stream().await?;
        if http2 {
            let mut client = http2::Builder::new(TokioExecutor::new());
            client
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW);
            let (sender, connection) = client
                .max_header_list_size(MAX_BUFFER as u32)
                .handshake(TokioIo::new(stream))
                .await?;
            tokio::spawn(async { (connection.await, slot) });
            self.pool.keep(Sender::Http2(sender.clone()));
            return Ok(Sender::Http2(sender));
        }
        self.pool.lacks_http2.store(true, Ordering::Relaxed);
        let mut client = http1::Builder::new();
        client
            .max_buf_size(MAX_BUFFER)
            .max_headers(MAX_RESPONSE_HEADERS)
            .preserve_header_case(true);
        client
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true);
        let (sender, connection) = client.handshake(TokioIo::new(EarlyAnswer::new(stream))).await?;
        tokio::spawn(async { (connection.with_upgrades().await, slot) });
        Ok(Sender::Http1(sender))
    }

    /// Returns the stream, and whether HTTP/2 runs on it.
    async fn open_stream(&self) -> Result<(Box<dyn Stream>, bool), GateError> {
        let verifier = &self.shared.config.trust.verifier;
        let host = &self.route.host;
        let dialled = lock(&self.dialled).take().map(|(stream, _)| stream).filter(is_still_open);
        let stream: Box<dyn Stream> = match (self.request_proxy(), self.proxy(), dialled) {
            (Some(proxy), ..) => proxy.connect(verifier).await?,
            (None, Some(proxy), _) => proxy.tunnel(verifier, host, self.route.port).await?,
            (None, None, Some(dialled)) => Box::new(dialled),
            (None, None, None) => Box::new(self.route.dial().await?),
        };
        if !self.tls {
            return Ok((stream, self.http2));
        }
        verifier.connect(host, self.http2, BufReader::with_capacity(READ_AHEAD, stream)).await
    }
}

fn is_still_open(stream: &tokio::net::TcpStream) -> bool {
    use rustix::net::{RecvFlags, recv};
    matches!(recv(stream, &mut [0], RecvFlags::PEEK), Ok((1, _)) | Err(rustix::io::Errno::AGAIN))
}
