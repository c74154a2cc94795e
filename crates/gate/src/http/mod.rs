//! HTTP through the gate, one request at a time.

mod answer;
mod api;
mod body;
mod decoder;
mod early_answer;
mod exchange;
mod first_request;
mod foreign;
mod headers;
mod judge;
mod own_connection;
mod partial;
mod push;
mod request;
mod response;
mod scrubbed;
mod upstream;
mod websocket;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use pinfold_policy::Host;
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};

use self::body::Body;
pub(crate) use self::first_request::Undecided;
pub(crate) use self::headers::whole_url;
use self::upstream::Pool;
pub(crate) use self::upstream::Pools;
use crate::GateError;
use crate::gate::Shared;
use crate::outbound::{Route, Stream};

/// Bounds a request's head, and what one connection buffers in each direction.
const MAX_BUFFER: usize = 256 * 1024;
const MAX_HTTP2_HEAD: u32 = 64 * 1024;
const MAX_STREAMS: u32 = 128;
/// HTTP/2 windows wide enough for a long, fast line.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 4 << 20;
/// A refused HTTP/2 connection ends after this, so that a later request is decided afresh.
const REFUSED_HTTP2: Duration = Duration::from_secs(3);

/// One client's connection to an admitted host.
pub(crate) struct Session {
    shared: Arc<Shared>,
    route: Route,
    tls: bool,
    http2: bool,
    pool: Arc<Pool>,
    /// A connection that was made before the client's protocol was known.
    dialled: Mutex<Option<(TcpStream, OwnedSemaphorePermit)>>,
    /// Set once a route that was allowed in part has been allowed for any request.
    wholly_admitted: OnceCell<()>,
    _slot: OwnedSemaphorePermit,
}

impl Session {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        route: Route,
        tls: bool,
        http2: bool,
        dialled: Option<(TcpStream, OwnedSemaphorePermit)>,
        slot: OwnedSemaphorePermit,
    ) -> Arc<Self> {
        let pool = shared.pools.of(&route, tls, http2);
        Arc::new(Self {
            shared: Arc::clone(shared),
            route,
            tls,
            http2,
            pool,
            dialled: dialled.into(),
            wholly_admitted: OnceCell::new(),
            _slot: slot,
        })
    }

    pub(crate) async fn serve(self: Arc<Self>, client: Box<dyn Stream>) {
        serve(client, self.http2, move |request| Arc::clone(&self).exchange(request)).await;
    }
}

/// Answers whatever the client asks with the reason why its connection goes nowhere.
pub(crate) async fn explain(client: Box<dyn Stream>, http2: bool, error: GateError) {
    let error = Arc::new(error);
    let serving = serve(client, http2, move |request| {
        let error = Arc::clone(&error);
        async move {
            let (head, body) = request.into_parts();
            body::discard(&head, body).await;
            let mut response = answer::explaining(&error);
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            response
        }
    });
    if http2 { drop(tokio::time::timeout(REFUSED_HTTP2, serving).await) } else { serving.await }
}

/// Whether `named`, from a TLS hello or a `Host` header, is the host that was dialled. A server on this machine goes
/// by any name that its user likes, unless requests to it are judged.
pub(crate) fn names_host(dialled: &Host, named: &str, judged: bool) -> bool {
    let same = |named: Host| named == *dialled || (named.is_localhost() && dialled.is_localhost());
    named == dialled.as_str()
        || (dialled.is_localhost() && !judged)
        || named.parse().is_ok_and(same)
}

async fn serve<F>(
    client: Box<dyn Stream>,
    http2: bool,
    respond: impl Fn(Request<Incoming>) -> F + Send + 'static,
) where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let client = TokioIo::new(client);
    let service = service_fn(move |request| {
        let response = respond(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    // An error here is the client's, which has been told or has gone.
    let _ = if http2 {
        let mut server = http2::Builder::new(TokioExecutor::new());
        server
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HTTP2_HEAD)
            .auto_date_header(false);
        server.serve_connection(client, service).await
    } else {
        let mut server = http1::Builder::new();
        server
            .max_buf_size(MAX_BUFFER)
            .preserve_header_case(true)
            .auto_date_header(false)
            .half_close(true);
        server.serve_connection(client, service).with_upgrades().await
    };
}
