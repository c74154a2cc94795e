//! From a request to a response: the checks, the files of the page, and the headers on everything.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{CONTENT_TYPE, HeaderValue},
};
use pinfold_policy::text::visible_lines;
use serde_json::{Value, json};

use crate::{
    Site,
    api::{self, Failure},
};

const MOST_BODY_BYTES: usize = 16 * 1024;
/// Pages refresh this often even if nothing changes, for what merely expires.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

/// Sent with every response.
pub const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// The content type of a script.
pub const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Each with its path and its type.
pub const FILES: [(&str, &str, &str); 11] = [
    ("/", "text/html; charset=utf-8", include_str!("../assets/index.html")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
    ("/main.js", SCRIPT, include_str!("../assets/main.js")),
    ("/site.js", SCRIPT, include_str!("../assets/site.js")),
    ("/parts.js", SCRIPT, include_str!("../assets/parts.js")),
    ("/events.js", SCRIPT, include_str!("../assets/events.js")),
    ("/inbox.js", SCRIPT, include_str!("../assets/inbox.js")),
    ("/runs.js", SCRIPT, include_str!("../assets/runs.js")),
    ("/ledger.js", SCRIPT, include_str!("../assets/ledger.js")),
    ("/grants.js", SCRIPT, include_str!("../assets/grants.js")),
];

pub async fn respond(
    site: Arc<Site>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let is_own = site.access.is_own(request.method(), request.headers());
    let file = FILES
        .iter()
        .find(|(path, ..)| request.method() == Method::GET && *path == request.uri().path());
    let (status, kind, body) = match file {
        _ if !is_own => as_json(Err(Failure::new(StatusCode::FORBIDDEN, "wrong Host or Origin"))),
        Some((_, kind, text)) => (StatusCode::OK, *kind, Bytes::from(*text)),
        None => as_json(call(site, request).await),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

async fn call(site: Arc<Site>, request: Request<Incoming>) -> Result<Value, Failure> {
    let (head, body) = request.into_parts();
    let is_login = head.method == Method::POST && head.uri.path() == "/api/login";
    if !is_login && !site.access.has_session(&head.headers) {
        return Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "open the link that `pinfold console` printed",
        ));
    }
    let body = Limited::new(body, MOST_BODY_BYTES).collect().await;
    let body = body.map_err(|error| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error))?.to_bytes();
    let form = if head.method == Method::GET {
        head.uri.query().unwrap_or_default().as_bytes()
    } else {
        &body
    };
    let form: HashMap<_, _> = form_urlencoded::parse(form).into_owned().collect();

    if is_login {
        let session = form.get("token").and_then(|token| site.access.log_in(token));
        let spent = || Failure::new(StatusCode::UNAUTHORIZED, "this link has been used");
        return Ok(json!({ "session": session.ok_or_else(spent)? }));
    }
    if head.uri.path() == "/api/changes" {
        let seen = form.get("seen").and_then(|seen| seen.parse().ok());
        let mut changes = site.changes.subscribe();
        let _ =
            tokio::time::timeout(LONGEST_WAIT, changes.wait_for(|now| Some(*now) != seen)).await;
        return Ok(json!({ "seen": *changes.borrow() }));
    }
    let answer = move || api::answer(&site, &head.method, head.uri.path(), &api::Form(form));
    let answer = tokio::task::spawn_blocking(answer).await;
    answer.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}

fn as_json(outcome: Result<Value, Failure>) -> (StatusCode, &'static str, Bytes) {
    let (status, mut value) = match outcome {
        Ok(value) => (StatusCode::OK, value),
        Err(Failure { status, message }) => (status, json!({ "error": message })),
    };
    make_visible(&mut value);
    (status, "application/json", value.to_string().into())
}

/// Even as plain text, a bidi or invisible character could make a command read as another.
pub fn make_visible(value: &mut Value) {
    match value {
        Value::String(text) => *text = visible_lines(text).into_owned(),
        Value::Array(values) => values.iter_mut().for_each(make_visible),
        Value::Object(fields) => {
            for (name, mut value) in std::mem::take(fields) {
                make_visible(&mut value);
                fields.insert(visible_lines(&name).into_owned(), value);
            }
        }
        _ => {}
    }
}
