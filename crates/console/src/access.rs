//! Who may use the console.
//!
//! There is no cookie. A browser sends a host's cookies to all of its ports, and so would hand the
//! session to any dev server that an agent publishes on localhost. The page keeps its token in
//! storage, which is by port, and sends it in a header.

use std::{io, sync::Mutex};

use hyper::{
    HeaderMap, Method,
    header::{AUTHORIZATION, HOST, ORIGIN},
};
use pinfold_plumbing::token::{self, digest};
use pinfold_plumbing::url::{Url, is_same_origin};

use crate::lock;

/// Of each token, only the digest is kept.
pub struct Access {
    port: u16,
    link: Mutex<Option<String>>,
    sessions: Mutex<Vec<String>>,
}

fn header(headers: &HeaderMap, name: hyper::header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Access {
    pub fn new(port: u16) -> Self {
        Self { port, link: Mutex::default(), sessions: Mutex::default() }
    }

    /// The token is in the fragment, which is never sent, so fetching the link does not spend it.
    pub fn link(&self) -> io::Result<String> {
        let token = token::new::<24>()?;
        *lock(&self.link) = Some(digest(&token));
        Ok(format!("http://127.0.0.1:{}/#login={token}", self.port))
    }

    /// Trades the token of a link for that of a session, once.
    pub fn log_in(&self, token: &str) -> Option<String> {
        lock(&self.link).take_if(|link| *link == digest(token))?;
        let session = token::new::<24>().ok()?;
        lock(&self.sessions).push(digest(&session));
        Some(session)
    }

    /// Whether the request names this server, which defeats DNS rebinding, and comes from its page.
    pub fn is_own(&self, method: &Method, headers: &HeaderMap) -> bool {
        let host = header(headers, HOST).unwrap_or_default();
        let named = Url::split(host);
        let is_from_here = match header(headers, ORIGIN) {
            Some(origin) => is_same_origin(origin, host),
            None => method == Method::GET,
        };
        named.is_loopback() && named.port.unwrap_or("80") == self.port.to_string() && is_from_here
    }

    pub fn has_session(&self, headers: &HeaderMap) -> bool {
        let token = header(headers, AUTHORIZATION).and_then(token::bearer);
        token.is_some_and(|token| lock(&self.sessions).contains(&digest(token)))
    }
}
