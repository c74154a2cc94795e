//! The responses that the gate makes itself.

use hyper::ext::ReasonPhrase;
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Response, StatusCode};
use pinfold_policy::Host;

use super::body::{self, Body};
use crate::GateError;
use crate::gate::Shared;

const MAX_REASON_PHRASE: usize = 400;

pub(super) fn explaining(error: &GateError) -> Response<Body> {
    let text = error.explained();
    // Package managers show the status line and drop the body.
    let phrase: String =
        text.chars().filter(|it| matches!(it, ' '..='~')).take(MAX_REASON_PHRASE).collect();
    let mut response = with_body("text/plain; charset=utf-8", format!("{text}\n").into_bytes());
    if let Ok(phrase) = ReasonPhrase::try_from(phrase) {
        response.extensions_mut().insert(phrase);
    }
    let (status, outcome) = if error.is_refusal() {
        (StatusCode::FORBIDDEN, "refused")
    } else {
        (StatusCode::BAD_GATEWAY, "failed")
    };
    *response.status_mut() = status;
    response.headers_mut().insert("x-pinfold", HeaderValue::from_static(outcome));
    if !error.is_refusal() {
        // The next connection looks the host up again.
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Like [`explaining`], but in the form that the client shows if the host's API is a known one.
pub(super) fn explaining_to(
    shared: &Shared,
    (host, port): (&Host, u16),
    request: &Parts,
    error: &GateError,
) -> Response<Body> {
    let mut response = explaining(error);
    let status = response.status().as_u16();
    if let Some((content_type, document)) =
        shared.config.logins.error_document(host, port, request, status, &error.explained())
    {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        *response.body_mut() = body::full(document.into());
    }
    response
}

pub(super) fn with_body(content_type: &'static str, bytes: Vec<u8>) -> Response<Body> {
    let mut response = Response::new(body::full(bytes.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
