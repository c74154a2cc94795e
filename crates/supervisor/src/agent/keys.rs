//! An agent's API keys and other variables.

use std::sync::Arc;

use pinfold_agents::profile::{HostTemplate, Keys};
use pinfold_gate::{Credential, Value};
use pinfold_policy::HostPattern;
use pinfold_vault::{Url, credential_parts, mask, stand_in};

use super::services::Service;
use super::{AgentError, ProfileSetup};
use crate::RunError;

/// Claude Code remembers a key that the user accepted by this many of its last characters.
const TAIL: usize = 20;

/// The host and port that a URL leads to.
pub(super) fn host_of(url: &str) -> Option<HostPattern> {
    Url::parse(url)?.authority.parse().ok().filter(|host: &HostPattern| host.exact_host().is_some())
}

/// A credential whose value is known now and does not change.
pub(super) fn fixed(name: &str, value: &str, hosts: Vec<HostPattern>) -> Credential {
    let source: Value = Arc::new(value.to_owned().into());
    Credential::new(name.into(), stand_in(name, value), hosts, Box::new(source))
}

impl ProfileSetup<'_> {
    pub(super) fn pass_variables(&mut self) {
        let is_passed =
            |name: &str| self.profile.passed.iter().any(|pattern| pattern.matches(name));
        let passed = self.variables.all().filter(|(name, value)| {
            is_passed(name)
                && !name.ends_with("HEADERS")
                && credential_parts(name, value).is_empty()
        });
        let passed: Vec<_> = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        for (name, value) in passed.iter() {
            self.set(name, value);
        }
    }

    pub(super) fn lend_keys(&mut self, keys: &Keys) -> Result<(), RunError> {
        let hosts = self.destination(&keys.hosts, &keys.base_url)?;
        for name in &keys.variables {
            let from_the_vault = self.run.policy.secrets.iter().any(|secret| secret.value == *name);
            let Some(value) = self.variables.get(name).filter(|_| !from_the_vault) else {
                continue;
            };
            let credential = fixed(name, value.trim(), hosts.clone());
            let stand_in = credential.stand_in.clone();
            self.lend(credential);
            self.set(name, &stand_in);
            self.has_credential = true;
            let tail =
                stand_in.get(stand_in.len().saturating_sub(TAIL)..).unwrap_or_default().to_owned();
            self.names.entry("KEY_TAIL".into()).or_insert(tail);
            self.names.entry("KEY".into()).or_insert(stand_in);
        }
        for (variable, separator) in &keys.headers {
            self.lend_headers(variable, *separator, &hosts);
        }
        Ok(())
    }

    /// Passes in a variable that lists headers. A secret among them is a stand-in that works in its own header.
    fn lend_headers(&mut self, variable: &str, separator: char, hosts: &[HostPattern]) {
        let Some(text) = self.variables.get(variable) else { return };
        let mut headers = Vec::new();
        let mut name = "";
        for (number, piece) in text.split(separator).enumerate() {
            // A piece with no name goes on with the value before it.
            let value = piece.split_once(':').map_or(piece, |(_, value)| value).trim();
            name = piece.split_once(':').map_or(name, |(name, _)| name.trim());
            let mut masked = value.to_owned();
            for credential in
                Service::of_header(&format!("{variable} {number}"), name, &mut masked).credentials
            {
                self.lend(Credential { hosts: hosts.to_vec(), ..credential });
            }
            let start = piece.trim_end().strip_suffix(value).unwrap_or_default();
            headers.push(format!("{start}{masked}"));
        }
        self.set(variable, &headers.join(&separator.to_string()));
    }

    pub(super) fn hosts(&self, templates: &[HostTemplate]) -> Vec<HostPattern> {
        templates.iter().filter_map(|host| host.fill(&|name| self.variables.get(name))).collect()
    }

    /// Where a credential goes: to the user's base URL alone if they have set one, which is then allowed.
    pub(super) fn destination(
        &mut self,
        usual: &[HostTemplate],
        variables: &[String],
    ) -> Result<Vec<HostPattern>, AgentError> {
        let mut hosts = Vec::new();
        for (variable, url) in variables
            .iter()
            .filter_map(|name| Some((name, self.variables.get(name)?)))
            .collect::<Vec<_>>()
        {
            let host = host_of(&url).filter(|_| url.starts_with("http"));
            hosts.push(host.ok_or_else(|| AgentError::BaseUrl { variable: variable.clone() })?);
            self.set(variable, &mask(variable, &url).filter(|_| url.contains('@')).unwrap_or(url));
            // A model on the user's own machine may need no key.
            self.has_credential = true;
        }
        self.allow(hosts.clone());
        Ok(if hosts.is_empty() { self.hosts(usual) } else { hosts })
    }

    pub(super) fn lend(&mut self, credential: Credential) {
        self.allow(credential.hosts.iter().filter(|host| host.exact_host().is_some()).cloned());
        self.run.credentials.lend(credential);
    }
}
