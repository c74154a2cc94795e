//! Pinfold's own requests to an authorization server: finding its token endpoint, and asking that.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use hyper::{Request, Response, StatusCode};
use pinfold_vault::Url;
use serde_json::Value;

use super::login::text_at;
use crate::trusted_host::TrustedHost;

const TIMEOUT: Duration = Duration::from_secs(20);
const LARGEST_REPLY: usize = 1 << 20;
/// The pauses before each further try, unless the server names one.
const PAUSES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Where and how to ask for a token.
#[derive(Default)]
pub(super) struct Endpoint {
    pub url: String,
    pub takes_a_form: bool,
    /// Whether the client's secret goes in a header, and not among the fields.
    pub takes_basic: bool,
    /// What the token is for (RFC 8707).
    pub resource: Option<String>,
}

/// What buys a new token.
pub(super) struct Grant {
    pub refresh_token: String,
    pub client_id: String,
    pub client_secret: Option<String>,
}

impl Endpoint {
    /// An MCP server's, by RFC 9728 and RFC 8414. An `issuer` that the login names outranks the one that the server does.
    pub fn discover(
        host: &TrustedHost,
        server: &str,
        issuer: Option<&str>,
    ) -> Result<Self, String> {
        let (origin, path) = origin_and_path(server)?;
        let described = first_found(
            host,
            [
                format!("{origin}/.well-known/oauth-protected-resource{path}"),
                format!("{origin}/.well-known/oauth-protected-resource"),
            ],
        );
        let named = described.pointer("/authorization_servers/0").and_then(Value::as_str);
        let (origin, path) = origin_and_path(issuer.or(named).unwrap_or(&origin))?;
        let metadata = first_found(
            host,
            [
                format!("{origin}/.well-known/oauth-authorization-server{path}"),
                format!("{origin}/.well-known/openid-configuration{path}"),
                format!("{origin}{path}/.well-known/openid-configuration"),
            ],
        );
        let url = text_at(&metadata, "token_endpoint");
        let methods =
            metadata.get("token_endpoint_auth_methods_supported").and_then(Value::as_array);
        Ok(Self {
            url: url.ok_or_else(|| format!("{origin} names no token endpoint"))?.into(),
            takes_a_form: true,
            takes_basic: !methods.is_some_and(|all| all.contains(&"client_secret_post".into())),
            resource: Some(text_at(&described, "resource").unwrap_or(server).into()),
        })
    }

    /// Tries again while the server cannot be reached, is busy or fails.
    pub fn renew(&self, host: &TrustedHost, grant: &Grant) -> Result<Value, String> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let reply = fetch(host, self.request(grant)?);
            let is_passing = |status: StatusCode| {
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
            };
            let is_final = reply.as_ref().is_ok_and(|reply| !is_passing(reply.status()));
            let Some(pause) = pauses.next().filter(|_| !is_final) else {
                let reply = reply?;
                // The reply is not quoted, since this reaches the run.
                return json_of(&reply)
                    .ok_or_else(|| format!("{} answered {}", self.url, reply.status()));
            };
            let asked = reply
                .ok()
                .and_then(|reply| reply.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok());
            std::thread::sleep(asked.map_or(pause, Duration::from_secs).min(LONGEST_PAUSE));
        }
    }

    fn request(&self, grant: &Grant) -> Result<Request<Vec<u8>>, String> {
        origin_and_path(&self.url)?;
        let mut request = Request::post(&self.url);
        let mut fields = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", &grant.refresh_token),
            ("client_id", &grant.client_id),
        ];
        match &grant.client_secret {
            Some(secret) if self.takes_basic => {
                let login = BASE64_STANDARD.encode(format!("{}:{secret}", grant.client_id));
                request = request.header(AUTHORIZATION, format!("Basic {login}"));
            }
            Some(secret) => fields.push(("client_secret", secret)),
            None => {}
        }
        fields.extend(self.resource.as_deref().map(|resource| ("resource", resource)));
        let request = if self.takes_a_form {
            let form =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.into())
        } else {
            request
                .header(CONTENT_TYPE, "application/json")
                .body(Value::from_iter(fields).to_string().into())
        };
        request.map_err(|error| error.to_string())
    }
}

/// Refuses a URL at which a token would cross a network unencrypted.
fn origin_and_path(url: &str) -> Result<(String, String), String> {
    let is_safe = |url: &Url| {
        url.scheme == "https" || ["localhost", "127.0.0.1", "[::1]"].contains(&url.host())
    };
    let url = Url::parse(url).filter(is_safe).ok_or("its authorization server has no https URL")?;
    let path = url.rest.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    Ok((format!("{}://{}", url.scheme, url.authority), path.into()))
}

/// The JSON at the first of these URLs that has any, or null.
fn first_found(host: &TrustedHost, urls: impl IntoIterator<Item = String>) -> Value {
    let get = |url| json_of(&fetch(host, Request::get(url).body(Vec::new()).ok()?).ok()?);
    urls.into_iter().find_map(get).unwrap_or_default()
}

fn fetch(host: &TrustedHost, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, String> {
    pinfold_gate::fetch(&|name| host.variable(name), request, LARGEST_REPLY, TIMEOUT)
        .map_err(|error| error.to_string())
}

fn json_of(reply: &Response<Vec<u8>>) -> Option<Value> {
    serde_json::from_slice(reply.body()).ok().filter(|_| reply.status().is_success())
}
