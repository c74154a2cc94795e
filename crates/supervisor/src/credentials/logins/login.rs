//! One login: its secrets and hosts, and the question at its first use.

use std::sync::{Arc, Mutex};

use hyper::http::request::Parts;
use pinfold_gate::{Credential, Credentials, GateError, Source, holds_stand_in};
use pinfold_plumbing::lock;
use pinfold_policy::{Action, Allowed, Effect, Host, HostPattern, Kind, Request, Subject, Tier};
use tokio::sync::OnceCell;

use super::apis::ApiKind;
use crate::Warden;

/// How the labels begin of AWS's names for what its customers run. The login works there, but does not allow them.
const CUSTOMERS_LABELS: [&str; 8] =
    ["compute", "elb", "execute-api", "s3-website", "s3-object-lambda", "airflow", "es", "aoss"];

#[derive(Default)]
pub(super) struct Login {
    /// What rules call it, such as `aws/default`.
    pub name: String,
    /// What a person calls it, such as `your GitHub login`.
    pub title: String,
    /// The account, or where the login was found.
    pub detail: String,
    /// The only hosts that its secrets go to.
    pub hosts: Vec<HostPattern>,
    /// Those of them where its first use is looked for, so that their TLS is opened from the start.
    pub watched: Vec<HostPattern>,
    /// A host and the start of a path, which its client reads before it sends the login anywhere.
    pub discovery: Option<(HostPattern, String)>,
    pub api: Option<ApiKind>,
    pub secrets: Mutex<Vec<Secret>>,
    /// Set once the login is lent.
    pub lent: OnceCell<(Allowed, Credentials)>,
}

#[derive(Clone)]
pub(super) struct Secret {
    pub name: String,
    /// Its name in the answer to a client that asks for the login.
    pub field: &'static str,
    pub stand_in: String,
    pub source: Arc<dyn Source>,
}

impl Login {
    pub fn request(&self) -> Request {
        let hosts: Vec<_> = self.hosts.iter().map(HostPattern::to_string).collect();
        Request::new(Action::LoginUse, &self.title)
            .with("login", format!("{} ({})", self.name, self.detail))
            .with("hosts", hosts.join(", "))
    }

    pub fn effects(&self) -> [Effect; 1] {
        let subject = Subject { tool: Some(self.name.clone()), ..Subject::default() };
        let reason = format!("uses {}", self.title);
        let effect =
            Effect::new(Action::LoginUse, Kind::Traffic, Tier::Privileged, "login.use", reason);
        [effect.about(subject)]
    }

    pub fn is_for(&self, host: &Host, port: u16) -> bool {
        self.hosts.iter().any(|pattern| pattern.allows(host, port))
    }

    /// Whether a request to this host may use the login.
    pub fn watches(&self, host: &Host, port: u16) -> bool {
        if self.lent.initialized() {
            return self.is_for(host, port);
        }
        let discovery = self.discovery.iter().map(|(pattern, _)| pattern);
        self.watched.iter().chain(discovery).any(|pattern| pattern.allows(host, port))
    }

    pub fn has_secret(&self, name: &str) -> bool {
        lock(&self.secrets).iter().any(|secret| secret.name == name)
    }

    pub fn shares_a_stand_in_with(&self, other: &Self) -> bool {
        let others = lock(&other.secrets);
        lock(&self.secrets).iter().any(|own| others.iter().any(|it| it.stand_in == own.stand_in))
    }

    /// Takes the values of a newer reading of the same place.
    pub fn update(&self, newer: Self) {
        if newer.detail != self.detail || newer.hosts != self.hosts {
            return;
        }
        *lock(&self.secrets) = std::mem::take(&mut *lock(&newer.secrets));
        if let Some((_, credentials)) = self.lent.get() {
            self.lend_secrets(credentials);
        }
    }

    /// Whether a request carries one of its stand-ins. One that is lent in another way already does not count.
    pub fn is_used_by(&self, host: &Host, port: u16, head: &Parts, lent: &Credentials) -> bool {
        if let Some((pattern, path)) = &self.discovery
            && pattern.allows(host, port)
        {
            return head.uri.path().starts_with(path);
        }
        lock(&self.secrets).iter().any(|secret| {
            (self.lent.initialized() || !lent.has_stand_in(&secret.stand_in))
                && holds_stand_in(head, &secret.stand_in)
        })
    }

    /// Has the first use decided. Requests that arrive together share one question.
    pub async fn lend(&self, warden: &Warden, credentials: &Credentials) -> Result<(), GateError> {
        let decide = async || -> Result<_, GateError> {
            let allowed = warden.decide_async(self.request(), &self.effects()).await?;
            self.lend_secrets(credentials);
            let discovery = self.discovery.iter().map(|(pattern, _)| pattern);
            for pattern in self.hosts.iter().chain(discovery).filter(|it| it.exact_host().is_some())
            {
                warden.allow_host(&allowed, pattern.clone());
            }
            Ok((allowed, credentials.clone()))
        };
        self.lent.get_or_try_init(decide).await?;
        Ok(())
    }

    /// Allows one of the hosts under a wildcard, to which a request carries the login.
    pub fn allow_host(&self, warden: &Warden, host: &Host, port: u16) {
        let is_customers = self.api == Some(ApiKind::Aws)
            && host.as_str().split('.').skip(1).any(|label| {
                CUSTOMERS_LABELS.iter().any(|known| {
                    label.strip_prefix(known).is_some_and(|it| it.is_empty() || it.starts_with('-'))
                })
            });
        if let Some((allowed, _)) = self.lent.get().filter(|_| !is_customers)
            && let Ok(pattern) = host.with_port(port).parse()
        {
            warden.allow_host(allowed, pattern);
        }
    }

    /// Fetches the secrets, and returns the stand-ins of those that have a value.
    pub fn stand_ins_by_field(&self) -> Result<serde_json::Map<String, serde_json::Value>, String> {
        let secrets = lock(&self.secrets).clone();
        let mut fields = serde_json::Map::new();
        for secret in secrets {
            let value = secret.source.load();
            if !value.map_err(|why| format!("cannot use {}: {why}", self.title))?.is_empty() {
                fields.insert(secret.field.into(), secret.stand_in.into());
            }
        }
        Ok(fields)
    }

    fn lend_secrets(&self, credentials: &Credentials) {
        for secret in lock(&self.secrets).iter() {
            credentials.lend(self.credential(secret));
        }
    }

    fn credential(&self, secret: &Secret) -> Credential {
        let Secret { name, stand_in, source, .. } = secret.clone();
        let mut credential = Credential::new(name, stand_in, self.hosts.clone(), Box::new(source));
        if secret.stand_in.starts_with("AIza") {
            credential.query = Some("key".into());
        }
        credential
    }
}
