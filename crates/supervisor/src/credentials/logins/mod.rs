//! The logins that the user already has. A run holds their stand-ins from the start, and its first use of one is
//! asked about. Until a yes, nothing runs outside and nothing is lent.

mod answer;
mod apis;
mod login;
mod recipes;

use std::sync::{Arc, Mutex};

use hyper::http::request::Parts;
use pinfold_gate::{Api, Credentials, GateError, Pending};
use pinfold_plumbing::lock;
use pinfold_policy::{Host, HostPattern, Policy, UrlPath};
use pinfold_vault::files::Hidden;

use super::git::{Project, block_on};
use super::relay::{self, Call, STDOUT, Served};
use super::settings::Carrier;
use crate::control::Services;
use crate::{Location, Warden};
use apis::{ApiKind, Cloud, ForeignLargeFiles, Forge};
use login::Login;
use recipes::Finder;

/// The control service by which a client inside asks for a login's stand-ins.
const SERVICE: &str = "login";

/// The logins that a run may ask for.
pub(crate) struct Logins {
    all: Mutex<Vec<Arc<Login>>>,
    credentials: Credentials,
    project: Arc<Project>,
    /// Whether this run may have logins at all.
    is_enabled: bool,
}

impl Logins {
    /// Looks for the user's logins, and puts their stand-ins where each client looks.
    pub(super) fn find(
        carrier: &mut Carrier,
        location: &Location,
        policy: &mut Policy,
        credentials: Credentials,
        project: &Arc<Project>,
    ) -> Self {
        // A yes for the project's agent must not reach a wrapped MCP server.
        let is_enabled = location.tenant.is_none() && policy.network_off.is_none();
        let mut found = Vec::new();
        if is_enabled {
            found = Finder::find_all(carrier, policy);
        }
        for login in found.iter().filter(|login| login.api.is_some_and(ApiKind::is_forge)) {
            for host in login.hosts.iter().filter_map(HostPattern::exact_host) {
                project.add_forge(host.clone());
            }
        }
        // `gcloud` looks for this host every ten minutes, whatever its settings say.
        if found.iter().any(|login| login.api == Some(ApiKind::Google)) {
            policy.refuse_quietly("your gcloud login", "metadata.google.internal".parse());
        }
        let all = Mutex::new(found.into_iter().map(Arc::new).collect());
        Self { all, credentials, project: Arc::clone(project), is_enabled }
    }

    /// Takes in what a masked file hides. The well-known keys among that can then be asked for.
    pub(super) fn add_masked(&self, file: &str, hidden: &[Hidden]) {
        if !self.is_enabled {
            return;
        }
        let mut all = lock(&self.all);
        for login in recipes::logins_of_masked(file, hidden) {
            if let Some(known) = all.iter().find(|known| known.shares_a_stand_in_with(&login)) {
                known.update(login);
            } else {
                all.push(Arc::new(login));
            }
        }
    }

    /// The hosts that a client will not try twice, so that the gate must be listening for them.
    pub fn expected_hosts(&self) -> Vec<HostPattern> {
        let all = lock(&self.all);
        let clusters = all.iter().filter(|login| login.api == Some(ApiKind::Kubernetes));
        clusters.flat_map(|login| login.hosts.clone()).collect()
    }

    pub(super) fn offer(self: &Arc<Self>, warden: &Warden, services: &mut Services) {
        let logins = Arc::clone(self);
        let warden = warden.clone();
        services.offer(SERVICE, move |stream| {
            relay::serve(&stream, |call| logins.serve(&warden, call))
        });
    }

    /// Answers as an AWS credential process does, with stand-ins.
    fn serve(&self, warden: &Warden, call: Call) -> Served {
        let login = lock(&self.all).iter().find(|it| call.arguments == [it.name.as_str()]).cloned();
        let login = login.ok_or("this run has no login of that name")?;
        block_on(login.lend(warden, &self.credentials))?
            .map_err(|error| format!("refused this: it {error}"))?;
        let mut answer =
            login.stand_ins_by_field().inspect_err(|why| warden.failed(&login.request(), why))?;
        answer.insert("Version".into(), 1.into());
        call.reply.send(STDOUT, serde_json::Value::from(answer).to_string().as_bytes())?;
        Ok(0)
    }

    fn watching(&self, host: &Host, port: u16) -> Vec<Arc<Login>> {
        lock(&self.all).iter().filter(|login| login.watches(host, port)).cloned().collect()
    }

    /// The kind of API at a host. Unless that is a forge, it is that of a login which `counts`.
    fn kind_at(&self, host: &Host, port: u16, counts: impl Fn(&Login) -> bool) -> Option<ApiKind> {
        let is_it = |login: &&Arc<Login>| {
            login.api.is_some_and(|kind| kind.is_forge() || counts(login))
                && login.is_for(host, port)
        };
        ApiKind::of_public_forge(host).or_else(|| lock(&self.all).iter().find(is_it)?.api)
    }
}

/// The logins as the gate sees them.
pub(crate) struct LoginsForGate {
    pub logins: Arc<Logins>,
    pub warden: Warden,
}

impl pinfold_gate::Logins for LoginsForGate {
    fn watches(&self, host: &Host, port: u16) -> bool {
        lock(&self.logins.all).iter().any(|login| login.watches(host, port))
    }

    fn lend_for<'a>(
        &'a self,
        host: &'a Host,
        port: u16,
        head: &'a Parts,
    ) -> Pending<'a, Result<(), GateError>> {
        Box::pin(async move {
            let credentials = &self.logins.credentials;
            for login in self.logins.watching(host, port) {
                if login.is_used_by(host, port, head, credentials) {
                    login.lend(&self.warden, credentials).await?;
                    login.allow_host(&self.warden, host, port);
                }
            }
            Ok(())
        })
    }

    fn api<'a>(
        &'a self,
        host: &'a Host,
        port: u16,
        path: &UrlPath,
        secrets: &[&str],
    ) -> Option<Box<dyn Api + 'a>> {
        // Another secret for the same hosts, such as an agent's own, is not the login's business.
        let counts = |login: &Login| {
            login.lent.initialized()
                && (secrets.is_empty() || secrets.iter().any(|name| login.has_secret(name)))
        };
        let kind = self.logins.kind_at(host, port, counts)?;
        let project = &self.logins.project;
        if !kind.is_forge() {
            Some(Box::new(Cloud { kind, host }))
        } else if let Some(forge) = Forge::at(kind, host, path, project) {
            Some(Box::new(forge))
        } else {
            Some(Box::new(ForeignLargeFiles::at(host, path, project)?))
        }
    }

    fn error_document(
        &self,
        host: &Host,
        port: u16,
        head: &Parts,
        status: u16,
        text: &str,
    ) -> Option<(&'static str, String)> {
        apis::error_document(self.logins.kind_at(host, port, |_| true)?, head, status, text)
    }

    fn is_foreign_repository(&self, host: &Host, path: &str) -> bool {
        self.logins.project.is_foreign(host, path)
    }

    fn adopt_repository(&self, host: &Host, path: &str) {
        self.logins.project.adopt(host, path);
    }
}
