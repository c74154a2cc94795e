//! The hub's own requests, to OAuth providers and MCP servers. Users choose the addresses, so they pass the gate's check.

use std::time::Duration;

use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, Response};
use pinfold_gate::Client;
use pinfold_mcp::{Remote, RemoteOptions};
use pinfold_policy::{Policy, WebServer};
use pinfold_warden::Warden;

use crate::state::Hub;
use crate::store::settings;
use crate::wire::{Endpoint, client};
use crate::{Code, Result};

const LARGEST_REPLY: usize = 1 << 20;
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// A URL whose host root has allowed, with the addresses that were checked.
pub struct Outbound(Endpoint, Client);

pub async fn admit(hub: &Hub, url: &str) -> Result<Outbound> {
    let endpoint = Endpoint::parse(url)?;
    let mut policy = Policy::default();
    policy.allow_hosts(settings::ALLOW_NETWORK, settings::allowed_hosts(&hub.store).await?);
    let WebServer { host, port, .. } = &endpoint.server;
    // The call that this is part of has its own record.
    let unrecorded = pinfold_warden::Client { scope: String::new(), heading: None };
    let warden = Warden::for_client(policy.into(), hub.ledger.clone(), unrecorded);
    let admitted = pinfold_gate::admit(&warden, host, *port).await;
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
