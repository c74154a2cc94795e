//! Requests and responses, and who a request is from.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::HeaderValue;
use hyper::{HeaderMap, StatusCode};
use pinfold_plumbing::token::digest;

use crate::calls::Caller;
use crate::identity::{Identity, TOKEN_MARK};
use crate::state::Hub;
use crate::state::limits::Client;
use crate::{Failure, Result};

pub type Request = hyper::Request<Incoming>;
pub type Response = hyper::Response<UnsyncBoxBody<Bytes, std::io::Error>>;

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
                Identity::by_uid(&hub.store, hub.check_password(name, secret, Some(from)).await?)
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
