//! Hosts that no rule allows, and whose ordinary use needs no question: registries, and the project's remotes.

use std::sync::Arc;

use pinfold_policy::{Effect, Host, Subject, Watch};

use crate::gate::Shared;
use crate::inside::{Caller, Program};
use crate::outbound::{Route, connect_request, is_asked_about, is_web_port};
use crate::{GateError, lock};

/// What a host does for a registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegistryPart {
    /// One of the user's tools names it.
    Index,
    /// An index names it as where its files are.
    Files,
}

/// Knows where the user's tools download from, and which repositories are the project's own.
pub trait KnownHosts: Send + Sync {
    /// As far as has been learnt. The first call may read files.
    fn registry_at(&self, host: &Host, port: u16) -> Option<RegistryPart>;

    /// Finds out whether `program` would download from this host. It may take seconds.
    fn learn(&self, host: &Host, port: u16, program: Option<&Program>);

    /// Notes a download, which may be of a page that names another host.
    fn note_download(&self, host: &Host, port: u16, path: &str);

    /// Whether one of the project's remotes is served here over HTTP.
    fn has_remote_at(&self, host: &Host, port: u16) -> bool;

    /// Whether the repository at this path is that remote.
    fn is_remote(&self, host: &Host, port: u16, path: &str) -> bool;
}

impl Shared {
    /// Decides on a connection from inside. It may be allowed in part, and must then be served request by request.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        host: &Host,
        port: u16,
        caller: Caller,
    ) -> Result<Route, GateError> {
        let mut about = Subject::default();
        if is_asked_about(self.warden().policy(), host, port) {
            let shared = Arc::clone(self);
            let host = host.clone();
            let found = self.off_thread(move || shared.look_into(&host, port, caller)).await;
            about = found.unwrap_or_default();
        }
        let is_proxied = self.config.proxies.may_apply(host, port);
        let mut route = Route::admit_about(self.warden(), host, port, is_proxied, about).await?;
        route.caller = caller;
        Ok(route)
    }

    fn look_into(&self, host: &Host, port: u16, caller: Caller) -> Subject {
        let mut program = None;
        let is_granted = || {
            let effect = Effect::connect(host.clone(), port, None);
            self.warden().would_allow(&connect_request(host.with_port(port)), &[effect])
        };
        if !matches!(self.watch_for(host, port), Watch::Known { .. }) && !is_granted() {
            program = caller.program(&*self.namespace);
            self.config.known_hosts.learn(host, port, program.as_ref());
        }
        let program = program.map(|program| program.name);
        Subject { program, watch: self.watch_for(host, port), ..Subject::default() }
    }

    fn watch_for(&self, host: &Host, port: u16) -> Watch {
        let known = &self.config.known_hosts;
        let part = known.registry_at(host, port);
        let is_redirected_to = || lock(&self.redirects).contains_key(&(host.clone(), port));
        if part == Some(RegistryPart::Index) || known.has_remote_at(host, port) {
            Watch::Known { is_users: true }
        } else if part.is_some() || is_redirected_to() {
            Watch::Known { is_users: false }
        } else if is_web_port(port) {
            Watch::Reads
        } else {
            Watch::Nothing
        }
    }

    /// What the program at the other end of a connection calls itself.
    pub(crate) async fn program_name(&self, caller: Caller) -> Option<String> {
        let namespace = Arc::clone(&self.namespace);
        Some(self.off_thread(move || caller.program(&*namespace)).await.ok()??.name)
    }
}
