//! What the hub serves over HTTP, by path.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use http_body_util::combinators::UnsyncBoxBody;
use hyper::StatusCode;
use hyper::header::HeaderValue;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use pinfold_plumbing::url::is_same_origin;
use tokio::task::spawn_local;

use super::http::{Request, Response, caller, header, response};
use super::{connection, console, git};
use crate::calls::Args;
use crate::state::Hub;
use crate::state::limits::{Client, ConnectionSlot, TIME_BEFORE_LOGIN, network_of};
use crate::wire::{Stream, accept_key};
use crate::{Code, Failure, Result};

const TEXT: &str = "text/plain; charset=utf-8";

pub async fn serve(hub: &'static Hub, stream: Stream, from: IpAddr, slot: Option<ConnectionSlot>) {
    let slot = Rc::new(RefCell::new(slot));
    let service = service_fn(move |request: Request| {
        let forwarded = header(request.headers(), "x-forwarded-for").rsplit(',').next();
        let forwarded =
            forwarded.filter(|_| hub.behind_proxy).and_then(|last| last.trim().parse().ok());
        let from = forwarded.map_or(from, network_of);
        let slot = Rc::clone(&slot);
        // As a task of its own, it is not dropped halfway when the client hangs up.
        spawn_local(async move { route(hub, request, from, &slot).await.unwrap_or_else(refusal) })
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(TIME_BEFORE_LOGIN).max_buf_size(64 << 10);
    let _ = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}

fn refusal(why: Failure) -> Response {
    let mut response = response(why.code.status(), TEXT, format!("{why}\n"));
    if why.code == Code::BadCredentials {
        response
            .headers_mut()
            .insert("www-authenticate", HeaderValue::from_static("Basic realm=\"Pinfold\""));
    }
    response
}

async fn route(
    hub: &'static Hub,
    request: Request,
    from: IpAddr,
    slot: &RefCell<Option<ConnectionSlot>>,
) -> Result<Response> {
    hub.limits.admit(&Client::Address(from), 0)?;
    // No cookie is ever set, so this only keeps other sites from spending a visitor's login attempts.
    let origin = header(request.headers(), "origin");
    if !origin.is_empty() && !is_same_origin(origin, header(request.headers(), "host")) {
        return Err(Code::Forbidden
            .because("the Origin is not this hub; a proxy must pass the Host header on"));
    }
    match request.uri().path() {
        "/healthz" => hub.check_connected().map(|()| response(StatusCode::OK, TEXT, "ok\n")),
        "/ws" => upgrade(hub, request, from, slot.take()),
        "/metrics" => {
            let caller = caller(hub, request.headers(), from, "http")
                .await?
                .ok_or_else(Failure::bad_credentials)?;
            let text = caller.call_within_limits("sys.metrics", Args::default()).await?;
            Ok(response(
                StatusCode::OK,
                "text/plain; version=0.0.4",
                text.as_str().unwrap_or_default().to_owned(),
            ))
        }
        path if path.starts_with("/git/") => git::respond(hub, request, from).await,
        _ => Ok(console::respond(hub, request, from).await),
    }
}

fn upgrade(
    hub: &'static Hub,
    request: Request,
    from: IpAddr,
    slot: Option<ConnectionSlot>,
) -> Result<Response> {
    let headers = request.headers();
    let key = header(request.headers(), "sec-websocket-key");
    if !header(headers, "upgrade").eq_ignore_ascii_case("websocket")
        || header(headers, "sec-websocket-version") != "13"
        || key.is_empty()
    {
        return Err(Code::Invalid.because("this is a WebSocket, version 13"));
    }
    let slot = slot.map_or_else(|| hub.limits.take_slot(Client::Address(from)), Ok)?;
    let switching = hyper::Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-accept", accept_key(key.as_bytes()))
        .body(UnsyncBoxBody::default())?;
    spawn_local(async move {
        let upgraded = hyper::upgrade::on(request)
            .await
            .ok()
            .and_then(|it| it.downcast::<TokioIo<Stream>>().ok());
        // A client waits for the switch before it sends, so hyper's buffer can be let go.
        if let Some(parts) = upgraded.filter(|parts| parts.read_buf.is_empty()) {
            connection::start(hub, parts.io.into_inner(), from, slot);
        }
    });
    Ok(switching)
}
