//! The credentials that hosts have issued in this run: tokens, cookies and signed URLs.
//!
//! Only the places where hosts hand out credentials count. Text that a host merely shows, such as a comment with
//! somebody's key in it, issues nothing.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hyper::Uri;
use hyper::header::{CONTENT_TYPE, HeaderMap, LOCATION, SET_COOKIE, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use memchr::memmem;
use pinfold_policy::Host;
use serde_json::Value as Json;

use super::Lent;
use super::foreign::{Parameter, cookie_value, decoded_parameters};
use super::swap::AUTHENTICATION;
use crate::lock;

/// When this many entries are kept, those that are older than all of them are forgotten.
const GENERATION: usize = 1 << 16;
const MAX_TOKEN_SERVICES: usize = 64;
/// The longest answers that are searched. A registry's listings, which are fetched, are many and long.
const LONGEST_FETCHED: usize = 64 << 10;
const LONGEST_ANSWER: usize = 1 << 20;
/// A stream of JSON may look finished after each of its parts.
const MAX_ATTEMPTS: usize = 8;
/// Deeper fields are content, such as the arguments that a model gives a tool.
const DEEPEST_FIELD: usize = 3;
/// Parts of the names of fields that hold a credential, without `_` and `-`.
const FIELD_PARTS: [&str; 10] = [
    "accesskey",
    "apikey",
    "authorization",
    "credential",
    "jwt",
    "password",
    "secret",
    "session",
    "ticket",
    "token",
];
const FIELD_NAMES: [&str; 4] = ["access", "key", "refresh", "sid"];

/// Where an issued value may come back.
#[derive(Clone, Copy, Hash)]
pub(super) enum Use {
    Anywhere,
    /// It was part of a URL.
    InUrl,
}

/// Hosts honour each other's credentials if they have a domain or a secret in common.
#[derive(Hash)]
enum Scope<'a> {
    Domain(&'a str),
    Secret(&'a str),
}

fn scopes<'a>(host: &'a Host, bound: &'a [Arc<Lent>]) -> impl Iterator<Item = Scope<'a>> {
    let secrets = bound.iter().map(|lent| Scope::Secret(lent.name()));
    secrets.chain([Scope::Domain(domain_of(host))])
}

/// The last two labels of a name, or a whole address.
fn domain_of(host: &Host) -> &str {
    match host.as_str().rmatch_indices('.').nth(1) {
        Some((dot, _)) if host.address().is_none() => host.as_str().split_at(dot + 1).1,
        _ => host.as_str(),
    }
}

/// It keeps keyed hashes, so its size does not depend on what hosts send.
#[derive(Default)]
pub(crate) struct Issued {
    hasher: RandomState,
    hashes: Mutex<Hashes>,
    /// Each token service that a `WWW-Authenticate` header has named, with the hosts that named it.
    token_services: Mutex<HashMap<(Host, u16), HashSet<Host>>>,
}

#[derive(Default)]
struct Hashes {
    newer: HashSet<u64>,
    older: HashSet<u64>,
}

impl Issued {
    /// Whether a host with a secret has sent its clients here for their tokens.
    pub(crate) fn is_token_service(&self, host: &Host, port: u16) -> bool {
        let services = lock(&self.token_services);
        !services.is_empty() && services.contains_key(&(host.clone(), port))
    }

    pub(super) fn has(&self, host: &Host, bound: &[Arc<Lent>], place: Use, value: &[u8]) -> bool {
        let hashes = lock(&self.hashes);
        scopes(host, bound)
            .map(|scope| self.hasher.hash_one((scope, place, value)))
            .any(|hash| hashes.newer.contains(&hash) || hashes.older.contains(&hash))
    }

    fn insert(&self, scope: Scope<'_>, place: Use, value: &[u8]) {
        let hash = self.hasher.hash_one((scope, place, value));
        let mut hashes = lock(&self.hashes);
        if hashes.newer.len() >= GENERATION {
            hashes.older = std::mem::take(&mut hashes.newer);
        }
        hashes.newer.insert(hash);
    }
}

/// Reads one response for the credentials that it issues.
pub(crate) struct Collector {
    issued: Arc<Issued>,
    host: Host,
    port: u16,
    bound: Vec<Arc<Lent>>,
    /// What the client sent. A host that echoes it has not issued it.
    url: Uri,
    sent: Bytes,
    is_fetch: bool,
    body: Vec<u8>,
    attempts: usize,
}

impl Collector {
    /// `sent` is the request's body, if that was read.
    pub(crate) fn new(
        issued: &Arc<Issued>,
        host: &Host,
        port: u16,
        bound: Vec<Arc<Lent>>,
        request: &Parts,
        sent: Bytes,
    ) -> Self {
        Self {
            issued: Arc::clone(issued),
            host: host.clone(),
            port,
            bound,
            url: request.uri.clone(),
            sent,
            is_fetch: request.method.is_safe(),
            body: Vec::new(),
            attempts: 0,
        }
    }

    pub(crate) fn read_headers(&self, headers: &HeaderMap) {
        for (name, value) in headers {
            let value = value.as_bytes();
            if name == SET_COOKIE {
                let pair = value.split(|&byte| byte == b';').next().unwrap_or_default();
                self.note(Use::Anywhere, cookie_value(pair));
            } else if name == LOCATION {
                self.note_url(&String::from_utf8_lossy(value));
            } else if name == WWW_AUTHENTICATE {
                self.note_token_service(&String::from_utf8_lossy(value));
            } else if name.as_str().ends_with("token") || AUTHENTICATION.contains(&name.as_str()) {
                self.note_login(&String::from_utf8_lossy(value));
            }
        }
    }

    /// Whether the body of a response with these headers and this length may issue something.
    pub(crate) fn wants_body(&self, headers: &HeaderMap, length: Option<u64>) -> bool {
        if length.is_some_and(|length| length > self.longest_body() as u64) {
            return false;
        }
        let Some(kind) = headers.get(CONTENT_TYPE) else { return true };
        let is = |part: &str| kind.to_str().is_ok_and(|kind| kind.contains(part));
        // A forge serves a repository's files as `raw` or as plain text.
        let is_data = (is("json") || is("xml") || is("urlencoded")) && !is(".raw");
        is_data || !self.is_fetch && is("text/plain")
    }

    fn longest_body(&self) -> usize {
        if self.is_fetch { LONGEST_FETCHED } else { LONGEST_ANSWER }
    }

    /// Takes the next part of the body. A client may act on a document before its stream has ended, so each part
    /// that may finish one is searched before the client has it.
    pub(crate) fn read_body(&mut self, part: &[u8], is_last: bool) {
        if self.attempts >= MAX_ATTEMPTS || self.body.len() + part.len() > self.longest_body() {
            self.stop();
            return;
        }
        self.body.extend_from_slice(part);
        let may_be_finished = matches!(
            self.body.trim_ascii(),
            [b'{', .., b'}'] | [b'[', .., b']'] | [b'<', .., b'>']
        );
        if !is_last && (part.is_empty() || !may_be_finished) {
            return;
        }
        self.attempts += 1;
        if let Ok(json) = serde_json::from_slice(&self.body) {
            self.note_json(&json, 0, false);
            self.stop();
        } else if let Ok(text) = str::from_utf8(self.body.trim_ascii()) {
            if text.starts_with('<') {
                self.note_xml(text);
            } else if !text.contains(char::is_whitespace) {
                self.note_form(text);
            }
        }
    }

    fn stop(&mut self) {
        self.attempts = MAX_ATTEMPTS;
        self.body = Vec::new();
    }

    fn note_json(&self, json: &Json, depth: usize, is_credential: bool) {
        match json {
            Json::String(text) if text.starts_with("http") && text.contains("://") => {
                self.note_url(text);
            }
            Json::String(text) if is_credential => self.note_login(text),
            Json::Array(items) => {
                for item in items {
                    self.note_json(item, depth + 1, is_credential);
                }
            }
            Json::Object(fields) => {
                // Git LFS gives each object's URL with the headers to send there.
                if let Some(Json::Object(headers)) = fields.get("href").and(fields.get("header")) {
                    for value in headers.values().filter_map(Json::as_str) {
                        self.note_login(value);
                    }
                }
                for (name, value) in fields {
                    let is_credential =
                        depth < DEEPEST_FIELD && (is_credential || names_a_credential(name));
                    self.note_json(value, depth + 1, is_credential);
                }
            }
            _ => {}
        }
    }

    fn note_xml(&self, xml: &str) {
        for (name, text) in xml.split('<').filter_map(|element| element.split_once('>')) {
            // In a bucket's listing, `Key` is an object's name.
            if name != "Key" && names_a_credential(name) {
                self.note(Use::Anywhere, text.trim().as_bytes());
            }
        }
    }

    fn note_form(&self, form: &str) {
        for (name, value) in decoded_parameters(form) {
            if names_a_credential(&name) {
                self.note(Use::Anywhere, &value);
            }
        }
    }

    fn note_url(&self, url: &str) {
        let Some((_, query)) = url.split_once('?') else { return };
        let query = query.split('#').next().unwrap_or_default();
        for (name, value) in decoded_parameters(query) {
            if Parameter::named(&name, &self.bound).is_some() {
                self.note(Use::InUrl, &value);
            }
        }
    }

    /// Takes a token, or a scheme and a token.
    fn note_login(&self, text: &str) {
        let token = text.split_once(' ').map_or(text, |(_, token)| token);
        if !token.contains(char::is_whitespace) {
            self.note(Use::Anywhere, token.as_bytes());
        }
    }

    fn note(&self, place: Use, value: &[u8]) {
        let url = self.url.path_and_query().map_or("", |it| it.as_str());
        let is_echo =
            [url.as_bytes(), &self.sent].iter().any(|it| memmem::find(it, value).is_some());
        if is_echo {
            return;
        }
        for scope in scopes(&self.host, &self.bound) {
            self.issued.insert(scope, place, value);
        }
        let services = lock(&self.issued.token_services);
        for host in services.get(&(self.host.clone(), self.port)).into_iter().flatten() {
            self.issued.insert(Scope::Domain(domain_of(host)), place, value);
        }
    }

    /// A container registry answers `Bearer realm="URL"`, and takes the tokens that come from there.
    fn note_token_service(&self, challenge: &str) {
        let Some(service) = realm_of(challenge).filter(|_| !self.bound.is_empty()) else { return };
        let mut services = lock(&self.issued.token_services);
        if services.len() < MAX_TOKEN_SERVICES || services.contains_key(&service) {
            services.entry(service).or_default().insert(self.host.clone());
        }
    }
}

fn realm_of(challenge: &str) -> Option<(Host, u16)> {
    let (_, rest) = challenge.split_once("realm=\"")?;
    let url: Uri = rest.split('"').next()?.parse().ok()?;
    let usual_port = match url.scheme_str()? {
        "https" => 443,
        "http" => 80,
        _ => return None,
    };
    Some((url.host()?.parse().ok()?, url.port_u16().unwrap_or(usual_port)))
}

fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    FIELD_NAMES.contains(&name.as_str()) || FIELD_PARTS.iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "t0ken-of-the-host";

    fn issues(parts: &[&str]) -> bool {
        let issued = Arc::default();
        let host = Host::localhost();
        let (request, ()) = hyper::Request::new(()).into_parts();
        let mut collector = Collector::new(&issued, &host, 80, Vec::new(), &request, Bytes::new());
        for part in parts {
            collector.read_body(part.replace('%', TOKEN).as_bytes(), !part.starts_with(['{', '"']));
        }
        issued.has(&host, &[], Use::Anywhere, TOKEN.as_bytes())
    }

    #[test]
    fn tokens_are_found_where_services_put_them() {
        for body in [
            r#"{"access_token": "%"}"#,
            r#"{"auth": {"client_token": "%"}}"#,
            r#"{"authorizationData": [{"authorizationToken": "%"}]}"#,
            r#"{"client_secret": {"value": "%"}}"#,
            r#"{"objects": [{"actions": {"upload": {"href": "x", "header": {"Authorization": "Remote %"}}}}]}"#,
            "<Credentials><AccessKeyId>%</AccessKeyId></Credentials>",
            "scope=repo&access_token=%",
        ] {
            assert!(issues(&[body]), "{body}");
        }
    }

    #[test]
    fn a_document_counts_before_its_stream_ends() {
        assert!(issues(&[r#"{"token":"#, r#""%"}"#]));
    }

    #[test]
    fn what_a_host_only_shows_is_not_issued() {
        for body in [
            r#"{"body": "%"}"#,
            r#"{"body": "{\"token\": \"%\"}"}"#,
            r#"{"body": "https://a.test/?access_token=%"}"#,
            r#"{"content": [{"input": {"token": "%"}}]}"#,
            "<Contents><Key>%</Key></Contents>",
            "use token=%",
        ] {
            assert!(!issues(&[body]), "{body}");
        }
    }
}
