//! What the hub serves over HTTP, and to whom.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::HeaderValue;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::task::spawn_local;

use super::limits::{Client, ConnectionSlot, network_of};
use super::listener::STRANGERS_TIME;
use super::{Hub, console, git, session};
use crate::calls::{Args, Caller};
use crate::identity::{Identity, TOKEN_MARK, digest, password};
use crate::wire::{Stream, accept_key};
use crate::{Code, Failure, Result};

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<UnsyncBoxBody<Bytes, std::io::Error>>;

const TEXT: &str = "text/plain; charset=utf-8";

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get_all(name)
        .iter()
        .next_back()
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

pub fn response(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response =
        Response::new(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync());
    *response.status_mut() = status;
    for (name, value) in pinfold_console::HEADERS.into_iter().chain([("content-type", kind)]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub async fn serve(hub: &'static Hub, stream: Stream, from: IpAddr, seat: Option<ConnectionSlot>) {
    let seat = Rc::new(RefCell::new(seat));
    let service = service_fn(move |request: Request| {
        let forwarded = header(request.headers(), "x-forwarded-for").rsplit(',').next();
        let forwarded =
            forwarded.filter(|_| hub.behind_proxy).and_then(|last| last.trim().parse().ok());
        let from = forwarded.map_or(from, network_of);
        let seat = Rc::clone(&seat);
        // As a task of its own, it is not dropped halfway when the client hangs up.
        spawn_local(async move { route(hub, request, from, &seat).await.unwrap_or_else(refusal) })
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(STRANGERS_TIME).max_buf_size(64 << 10);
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
    seat: &RefCell<Option<ConnectionSlot>>,
) -> Result<Response> {
    hub.limits.admit(&Client::Address(from), 0)?;
    // No cookie is ever set, so this only keeps other sites from spending a visitor's login attempts.
    let origin = header(request.headers(), "origin");
    if !origin.is_empty()
        && origin.split_once("://").map(|(_, host)| host) != Some(header(request.headers(), "host"))
    {
        return Err(Code::Forbidden
            .because("the Origin is not this hub; a proxy must pass the Host header on"));
    }
    match request.uri().path() {
        "/healthz" => hub.check_in_touch().map(|()| response(StatusCode::OK, TEXT, "ok\n")),
        "/ws" => upgrade(hub, request, from, seat.take()),
        "/metrics" => {
            let caller = caller(hub, request.headers(), from, "http")
                .await?
                .ok_or_else(Failure::bad_credentials)?;
            let text = hub.take_call(&caller, "sys.metrics", Args::default()).await?;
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

/// Whoever the Authorization header proves, if there is one: a bearer token, or Basic with a token or a password.
pub async fn caller(
    hub: &'static Hub,
    headers: &HeaderMap,
    from: IpAddr,
    via: &str,
) -> Result<Option<Caller>> {
    let by_token = async |token: &str| Identity::by_token(&hub.store, &digest(token), false).await;
    let identify = async |scheme: &str, value: &str| {
        if scheme.eq_ignore_ascii_case("bearer") {
            return by_token(value).await;
        }
        let decoded =
            BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        match decoded
            .as_deref()
            .and_then(|pair| pair.split_once(':'))
            .filter(|_| scheme.eq_ignore_ascii_case("basic"))
        {
            Some((_, token)) if token.starts_with(TOKEN_MARK) => by_token(token).await,
            Some((name, secret)) => {
                Identity::by_uid(&hub.store, password::check(hub, name, secret, Some(from)).await?)
                    .await
            }
            None => Err(Failure::bad_credentials()),
        }
    };
    let Some((scheme, value)) = header(headers, "authorization").split_once(' ') else {
        return Ok(None);
    };
    let who = hub.limits.metered(&Client::Address(from), identify(scheme, value.trim())).await?;
    Ok(Some(Caller { hub, who, via: via.into() }))
}

fn upgrade(
    hub: &'static Hub,
    request: Request,
    from: IpAddr,
    seat: Option<ConnectionSlot>,
) -> Result<Response> {
    let headers = request.headers();
    let key = header(request.headers(), "sec-websocket-key");
    if !header(headers, "upgrade").eq_ignore_ascii_case("websocket")
        || header(headers, "sec-websocket-version") != "13"
        || key.is_empty()
    {
        return Err(Code::Invalid.because("this is a WebSocket, version 13"));
    }
    let seat = seat.map_or_else(|| hub.limits.seat(Client::Address(from)), Ok)?;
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
            session::start(hub, parts.io.into_inner(), from, seat);
        }
    });
    Ok(switching)
}
