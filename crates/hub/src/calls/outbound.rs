//! The hub's own requests, to OAuth providers and MCP servers. Users choose the addresses, so they pass the gate's check.

use std::time::Duration;

use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, Response};
use pinfold_gate::{Client, Decision, Warden};
use pinfold_mcp::{Remote, RemoteOptions};
use pinfold_policy::{Effect, HostPattern, Policy, Request, Ruling, WebServer, decide};

use crate::store::{Store, settings};
use crate::wire::{Endpoint, client};
use crate::{Code, Result};

const LARGEST_REPLY: usize = 1 << 20;
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// A URL whose host root has allowed, with the addresses that were checked.
pub struct Outbound(Endpoint, Client);

struct AllowList(Policy);

impl Warden for AllowList {
    fn policy(&self) -> &Policy {
        &self.0
    }

    fn decide<'a>(&'a self, request: Request, effects: &'a [Effect]) -> Decision<'a> {
        Box::pin(std::future::ready(match decide(&self.0, request, effects, &[]) {
            Ruling::Allow(allowed) => Ok(allowed),
            Ruling::Ask(question) => Err(question.unanswered()),
            Ruling::Deny(refusal) => Err(refusal),
        }))
    }

    fn would_allow(&self, request: &Request, effects: &[Effect]) -> bool {
        matches!(decide(&self.0, request.clone(), effects, &[]), Ruling::Allow(_))
    }

    fn granted_hosts(&self) -> Vec<HostPattern> {
        Vec::new()
    }

    fn can_ask(&self) -> bool {
        false
    }

    /// The call that this is part of records its own failure.
    fn failed(&self, _: &Request, _: &str) {}
}

pub async fn admit(store: &Store, url: &str) -> Result<Outbound> {
    let endpoint = Endpoint::parse(url)?;
    let mut policy = Policy::default();
    policy.allow_hosts(settings::ALLOW_NETWORK, settings::allowed_hosts(store).await?);
    let WebServer { host, port, .. } = &endpoint.server;
    let admitted = pinfold_gate::admit(&AllowList(policy), host, *port).await;
    let addresses = admitted.map_err(|error| match error {
        pinfold_gate::GateError::Refused(_) => Code::Forbidden.because(format!(
            "the hub may not connect to {}; root can add it to the setting config/allow_network",
            host.with_port(port)
        )),
        other => Code::Unavailable.because(other),
    })?;
    Ok(Outbound(endpoint, client(None)?.at(addresses)))
}

impl Outbound {
    pub async fn post_form(&self, form: String) -> Result<Response<Vec<u8>>> {
        let head = hyper::Request::post(self.0.uri()?)
            .header("content-type", "application/x-www-form-urlencoded")
            .header("accept", "application/json");
        Ok(self.1.fetch(head.body(form.into())?, LARGEST_REPLY, TIMEOUT).await?)
    }

    pub fn into_mcp_server(self, token: Option<&str>) -> Result<Remote> {
        let mut headers = HeaderMap::new();
        if let Some(token) = token {
            let value = format!("Bearer {token}").parse();
            headers.insert(AUTHORIZATION, value.map_err(Code::Invalid.cannot("send the token"))?);
        }
        // An error's body is not quoted, since a part of the token in it would not be recognised.
        let options =
            RemoteOptions { largest_frame: LARGEST_REPLY, quoted_chars: 0, listens: false };
        Ok(Remote { url: self.0.uri()?, client: self.1, headers, options })
    }
}
