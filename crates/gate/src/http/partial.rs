//! Which requests pass on a connection that was allowed in part. Any other has the whole host asked about.

use hyper::header::{COOKIE, LOCATION, UPGRADE};
use hyper::http::{request, response};
use pinfold_plumbing::url::Url;
use pinfold_policy::{UrlPath, Watch, WebServer};

use super::Session;
use super::judge::{is_known_post, methods};
use crate::credentials::AUTHENTICATION;
use crate::{GateError, RegistryPart, lock};

const MAX_REDIRECT_HOSTS: usize = 64;
const MAX_REDIRECT_PATHS: usize = 16_384;
const GIT_SERVICES: [&str; 2] = ["git-upload-pack", "git-receive-pack"];

impl Session {
    /// `uses_secret` says that the request carries a stand-in.
    pub(super) async fn keep_to_allowed_part(
        &self,
        head: &request::Parts,
        path: &UrlPath,
        has_body: bool,
        uses_secret: bool,
    ) -> Result<(), GateError> {
        if self.wholly_admitted.initialized() {
            return Ok(());
        }
        let known = &self.shared.config.known_hosts;
        let host = &self.route.host;
        let port = self.route.port;
        let methods = methods(head);
        let is_upgrade = head.headers.contains_key(UPGRADE);
        let is_read =
            !has_body && !is_upgrade && methods.iter().all(|it| it == "GET" || it == "HEAD");
        let part = known.registry_at(host, port);
        if is_read && (part.is_some() || self.is_redirected_to(path)) {
            known.note_download(host, port, &path.literal);
            return Ok(());
        }
        if !is_upgrade && self.is_for_own_remote(head, &methods, path) {
            return Ok(());
        }
        // An audit passes, and whatever else writes is asked about as publishing. Git there is another matter.
        let is_git = path.normal.rsplit('/').next().is_some_and(|it| GIT_SERVICES.contains(&it));
        let is_git = is_git && is_known_post(head.method.as_str(), head, path);
        if part == Some(RegistryPart::Index) && !head.method.is_safe() && !is_git && !is_upgrade {
            return Ok(());
        }
        if is_read && !uses_secret && !has_credential(head) {
            let effects = self.route.effects(None, Watch::Reads);
            if self.shared.would_allow(self.route.request(), &effects).await {
                return Ok(());
            }
        }
        let does = if known.has_remote_at(host, port) {
            "goes beyond the project's own repository at"
        } else {
            "does more than download from"
        };
        self.wholly_admitted
            .get_or_try_init(|| self.route.admit_wholly(&self.shared, does))
            .await?;
        Ok(())
    }

    /// Whether writing here is publishing.
    pub(super) fn is_registry(&self) -> bool {
        let host = &self.route.host;
        let port = self.route.port;
        self.shared.is_registry(host, port)
            || self.route.is_partial()
                && self.shared.config.known_hosts.registry_at(host, port).is_some()
    }

    /// Git's two services, and Git LFS.
    fn is_for_own_remote(&self, head: &request::Parts, methods: &[String], path: &UrlPath) -> bool {
        let sent = head.uri.path();
        // A server must find no other repository in it, however it reads a path.
        let is_plain = !path.ambiguous
            && !sent.contains("//")
            && !sent.contains([';', '\\'])
            && sent.matches('/').count() == path.normal.matches('/').count();
        let [method] = methods else { return false };
        let repository = match (method.as_str(), head.uri.query(), sent.split_once("/info/lfs/")) {
            ("GET" | "POST" | "PUT", _, Some((repository, _))) => Some(repository),
            ("GET", Some(query), None)
                if query.strip_prefix("service=").is_some_and(|it| GIT_SERVICES.contains(&it)) =>
            {
                sent.strip_suffix("/info/refs")
            }
            ("POST", None, None) => {
                GIT_SERVICES.iter().find_map(|it| sent.strip_suffix(it)?.strip_suffix('/'))
            }
            _ => None,
        };
        let known = &self.shared.config.known_hosts;
        is_plain
            && repository.is_some_and(|it| known.is_remote(&self.route.host, self.route.port, it))
    }

    fn is_redirected_to(&self, path: &UrlPath) -> bool {
        let redirects = lock(&self.shared.redirects);
        let paths = redirects.get(&(self.route.host.clone(), self.route.port));
        paths.is_some_and(|paths| paths.contains(&path.literal))
    }

    /// A registry may send a download to storage that others share, so only that very path may be read there.
    pub(super) fn note_redirect(&self, response: &response::Parts) {
        if !response.status.is_redirection() || !self.is_registry() {
            return;
        }
        let location = response.headers.get(LOCATION).and_then(|it| it.to_str().ok());
        let url = Url::split(location.unwrap_or_default());
        let path = UrlPath::of(url.path());
        let Some(WebServer { host, port, .. }) = WebServer::of(url) else { return };
        let server = (host, port);
        let mut redirects = lock(&self.shared.redirects);
        if !path.ambiguous
            && (redirects.len() < MAX_REDIRECT_HOSTS || redirects.contains_key(&server))
        {
            let paths = redirects.entry(server).or_default();
            if paths.len() >= MAX_REDIRECT_PATHS {
                paths.clear();
            }
            paths.insert(path.literal);
        }
    }
}

fn has_credential(head: &request::Parts) -> bool {
    head.headers.keys().any(|name| name == COOKIE || AUTHENTICATION.contains(&name.as_str()))
}
