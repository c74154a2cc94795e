//! The hub's own requests, to OAuth providers and MCP servers. Users choose the addresses, so they pass the gate's check.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Response;
use pinfold_gate::{Client, Decision, Warden};
use pinfold_policy::{Effect, HostPattern, Policy, Request, Ruling, decide};

use crate::wire::{Endpoint, client};
use crate::{Code, Result};

const LARGEST_REPLY: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);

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

pub async fn admit(url: &str, allowed: Vec<HostPattern>) -> Result<Outbound> {
    let endpoint = Endpoint::parse(url)?;
    let mut policy = Policy::default();
    policy.allow_hosts("config/allow_network", allowed);
    let admitted = pinfold_gate::admit(&AllowList(policy), &endpoint.host, endpoint.port).await;
    let addresses = admitted.map_err(|error| match error {
        pinfold_gate::GateError::Refused(_) => Code::Forbidden.because(format!(
            "the hub may not connect to {}; root can add it to the setting config/allow_network",
            endpoint.host.with_port(endpoint.port)
        )),
        other => Code::Unavailable.because(other),
    })?;
    Ok(Outbound(endpoint, client(None)?.at(addresses)))
}

impl Outbound {
    /// Reads the reply to its end, or until `is_whole` says that it has what is wanted.
    pub async fn post(
        &self,
        headers: &[(&str, &str)],
        body: String,
        is_whole: impl Fn(&[u8]) -> bool,
    ) -> Result<Response<Vec<u8>>> {
        let head = headers
            .iter()
            .fold(self.0.request("POST", None), |head, (name, value)| head.header(*name, *value));
        let exchange = async {
            let (head, mut body) = self.1.send(head.body(body.into())?).await?.into_parts();
            let mut bytes = Vec::new();
            while !is_whole(&bytes)
                && let Some(frame) = body.frame().await
            {
                bytes.extend(frame?.into_data().unwrap_or_default());
                if bytes.len() > LARGEST_REPLY {
                    return Err(
                        Code::TooLarge.because(format!("{} sent more than 1 MB", self.0.host))
                    );
                }
            }
            Ok(Response::from_parts(head, bytes))
        };
        let silent = Code::Unavailable.cannot(format!("hear from {}", self.0.host));
        tokio::time::timeout(TIMEOUT, exchange).await.map_err(silent)?
    }
}
