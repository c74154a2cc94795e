//! Headers that concern one hop, and the name of the host that a request is for.

use hyper::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, COOKIE, HOST, HeaderMap, HeaderName, HeaderValue,
    PROXY_AUTHORIZATION, RANGE, TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, Uri, Version};

use super::names_host;
use crate::GateError;
use crate::outbound::Route;

/// Checks each name that the request gives its host, and leaves it with one `Host` header and a bare path.
pub(super) fn settle_host(
    request: &mut Parts,
    route: &Route,
    judged: bool,
) -> Result<(), GateError> {
    let check = |named: &[u8]| {
        let authority = Authority::try_from(named).ok().filter(|it| !it.as_str().contains('@'));
        if named == route.host.as_str().as_bytes()
            || authority.is_some_and(|it| names_host(&route.host, it.host(), judged))
        {
            return Ok(());
        }
        let named = String::from_utf8_lossy(named).chars().take(300).collect();
        Err(GateError::OtherHost { dialled: route.host.clone(), field: "request", named })
    };
    let mut hosts = request.headers.get_all(HOST).iter();
    let header = hosts.next();
    if hosts.next().is_some() {
        return Err(GateError::Unjudgeable("it has two Host headers"));
    }
    header.map_or(Ok(()), |header| check(header.as_bytes()))?;
    if request.method == Method::CONNECT {
        return Err(GateError::Unjudgeable(
            "it asks for a tunnel, and no proxy is needed in a run; connect to the host itself",
        ));
    }
    let named = match request.uri.authority() {
        Some(authority) => check(authority.as_str().as_bytes()).map(|()| authority.to_string())?,
        None if header.is_some() => return Ok(()),
        None => route.host.with_port(route.port),
    };
    request.headers.insert(
        HOST,
        named.try_into().map_err(|_| GateError::Unjudgeable("its host is malformed"))?,
    );
    request.uri = request.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    Ok(())
}

pub(crate) fn whole_url(scheme: &str, authority: &[u8], path: &Uri) -> Result<Uri, GateError> {
    let path = path.path_and_query().map_or("/", |path| path.as_str());
    let url = Uri::builder().scheme(scheme).authority(authority).path_and_query(path).build();
    url.map_err(|_| GateError::Unjudgeable("its URL is malformed"))
}

/// Removes what concerns only the client's connection. Returns whether the request asks for an upgrade that may pass:
/// never to HTTP/2, whose requests would go unseen, and only to WebSocket where requests are judged.
pub(super) fn strip_request(request: &mut Parts, judged: bool) -> bool {
    let headers = &mut request.headers;
    let may_pass = |protocol: &[u8]| {
        protocol.eq_ignore_ascii_case(b"websocket")
            || !judged
                && !protocol.contains(&b',')
                && !protocol.to_ascii_lowercase().starts_with(b"h2")
    };
    let upgrade = headers
        .remove(UPGRADE)
        .filter(|it| request.version == Version::HTTP_11 && may_pass(it.as_bytes()));
    strip_connection(headers);
    headers.remove(PROXY_AUTHORIZATION);
    // No server may read the end of the body differently, and take the rest for a request that nobody judged.
    let is_chunked = headers.contains_key(TRANSFER_ENCODING);
    if is_chunked {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let has_body = is_chunked || headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0");
    if has_body && request.method.is_safe() {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        return false;
    }
    let Some(protocol) = upgrade else { return false };
    headers.insert(UPGRADE, protocol);
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    true
}

pub(super) fn strip_connection(headers: &mut HeaderMap) {
    const HOP_BY_HOP: [HeaderName; 4] = [
        CONNECTION,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
        HeaderName::from_static("http2-settings"),
    ];
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
}

/// Asks only for encodings that the gate can search for secrets. Returns whether the client takes gzip.
pub(super) fn ask_for_readable(headers: &mut HeaderMap) -> bool {
    headers.remove("grpc-accept-encoding");
    let Some(accepted) = headers.get(ACCEPT_ENCODING) else { return false };
    let gzip = memchr::memmem::find(accepted.as_bytes(), b"gzip").is_some()
        && !headers.contains_key(RANGE);
    headers
        .insert(ACCEPT_ENCODING, HeaderValue::from_static(if gzip { "gzip" } else { "identity" }));
    gzip
}

/// HTTP/2 may split the cookies over many headers, which HTTP/1 forbids.
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let (2.., Ok(joined)) = (cookies.len(), HeaderValue::try_from(cookies.join(&b"; "[..]))) {
        headers.insert(COOKIE, joined);
    }
}
