//! The secrets that a run may use without seeing them.

mod scrub;
mod sigv4;
mod swap;

use std::sync::{Arc, Mutex};

use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_encode};
use pinfold_policy::{Host, HostPattern};
use tokio::sync::watch;
use zeroize::Zeroizing;

use self::scrub::Pattern;
pub(crate) use self::scrub::Scrubber;
pub(crate) use self::sigv4::Signature;
pub(crate) use self::swap::{carried, swap};
use crate::{GateError, lock};

pub type Value = Arc<Zeroizing<String>>;

/// Where a secret's value comes from. It may change during a run.
pub trait Source: Send + Sync {
    /// The value, if it is at hand and not stale. Called for each request to a bound host, so it must be quick.
    fn current(&self) -> Option<Value>;

    /// Fetches the value when a request needs it. It may block. The error is shown inside the run.
    fn load(&self) -> Result<Value, String>;

    /// Called for each request that carries the value.
    fn used(&self) {}
}

impl Source for Value {
    fn current(&self) -> Option<Value> {
        Some(Arc::clone(self))
    }

    fn load(&self) -> Result<Value, String> {
        Ok(Arc::clone(self))
    }
}

pub struct Credential {
    pub name: String,
    pub stand_in: String,
    /// The only hosts that the value goes to.
    pub hosts: Vec<HostPattern>,
    /// A header that may carry it, besides the usual ones for authentication.
    pub header: Option<String>,
    /// A query parameter that may carry it.
    pub query: Option<String>,
    pub source: Box<dyn Source>,
}

impl Credential {
    /// One that goes only in the usual headers for authentication.
    pub fn new(
        name: String,
        stand_in: String,
        hosts: Vec<HostPattern>,
        source: Box<dyn Source>,
    ) -> Self {
        Self { name, stand_in, hosts, header: None, query: None, source }
    }
}

/// A run's credentials. Clones share one list.
#[derive(Clone, Default)]
pub struct Credentials(watch::Sender<Vec<Arc<Lent>>>);

pub(crate) struct Lent {
    credential: Credential,
    /// `[CREDENTIAL:NAME]`, which works wherever the stand-in does.
    marker: String,
    /// Every value that it has had in this run, since a host may still echo an old one.
    known: Mutex<Known>,
}

#[derive(Clone, Default)]
struct Known {
    values: Vec<Value>,
    patterns: Vec<Arc<Pattern>>,
}

impl Credentials {
    /// Adds a credential at any time, or replaces the one of the same name.
    pub fn lend(&self, credential: Credential) {
        self.0.send_modify(|all| {
            let replaced = all
                .iter()
                .position(|lent| lent.name() == credential.name)
                .map(|index| all.remove(index));
            let known = replaced.map(|lent| lock(&lent.known).clone()).unwrap_or_default().into();
            all.push(Arc::new(Lent {
                marker: format!("[CREDENTIAL:{}]", credential.name),
                credential,
                known,
            }));
        });
    }

    /// The names of those that the gate would put into a request to this host.
    pub fn carried_by(&self, host: &Host, port: u16, request: &Parts) -> Vec<String> {
        carried(&self.bound_to(host, port), request, true)
            .iter()
            .map(|lent| lent.name().into())
            .collect()
    }

    /// A function that turns every value at hand into its stand-in, and gives `None` for clean text.
    pub fn scrubber(&self) -> impl Fn(&[u8]) -> Option<Vec<u8>> + use<> {
        let mut scrubber = Scrubber::default();
        for lent in self.0.borrow().iter() {
            lent.credential.source.current().map(|value| lent.remember(value));
            scrubber.add(lock(&lent.known).patterns.iter().cloned());
        }
        move |text| scrubber.whole(text)
    }

    pub(crate) fn bound_to(&self, host: &Host, port: u16) -> Vec<Arc<Lent>> {
        self.0.borrow().iter().filter(|lent| lent.is_bound_to(host, port)).cloned().collect()
    }

    pub(crate) fn any_bound_to(&self, host: &Host, port: u16) -> bool {
        self.0.borrow().iter().any(|lent| lent.is_bound_to(host, port))
    }

    pub(crate) async fn until_bound_to(&self, host: &Host, port: u16) {
        let _ = self
            .0
            .subscribe()
            .wait_for(|all| all.iter().any(|lent| lent.is_bound_to(host, port)))
            .await;
    }
}

impl Lent {
    pub(crate) fn name(&self) -> &str {
        &self.credential.name
    }

    pub(crate) fn stand_in(&self) -> &str {
        &self.credential.stand_in
    }

    fn is_bound_to(&self, host: &Host, port: u16) -> bool {
        self.credential.hosts.iter().any(|pattern| pattern.allows(host, port))
    }

    fn remember(&self, value: Value) -> Value {
        let mut known = lock(&self.known);
        if !known.values.contains(&value) {
            known.patterns.extend(Pattern::spellings(&value, self.stand_in()));
            known.values.push(Arc::clone(&value));
        }
        value
    }

    fn error(&self, problem: impl ToString) -> GateError {
        GateError::Secret { name: self.name().into(), problem: problem.to_string() }
    }
}

/// A credential with its value, for one request.
pub(crate) struct Loan {
    lent: Arc<Lent>,
    value: Value,
}

/// Fetches the values of the credentials that a request uses, and makes the scrubber for all that are bound to its host.
pub(crate) async fn borrow(
    bound: &[Arc<Lent>],
    used: &[Arc<Lent>],
) -> Result<(Vec<Loan>, Scrubber), GateError> {
    let mut loans = Vec::new();
    let mut scrubber = Scrubber::default();
    for lent in bound {
        let current = lent.credential.source.current().map(|value| lent.remember(value));
        if used.iter().any(|used| Arc::ptr_eq(used, lent)) {
            let value = match current {
                Some(value) => value,
                None => load(lent).await?,
            };
            lent.credential.source.used();
            loans.push(Loan { lent: Arc::clone(lent), value });
        }
        scrubber.add(lock(&lent.known).patterns.iter().cloned());
    }
    Ok((loans, scrubber))
}

async fn load(lent: &Arc<Lent>) -> Result<Value, GateError> {
    let loading = Arc::clone(lent);
    let loaded = tokio::task::spawn_blocking(move || loading.credential.source.load()).await;
    Ok(lent.remember(
        loaded.map_err(|error| lent.error(error))?.map_err(|problem| lent.error(problem))?,
    ))
}

fn url_encoded(text: &(impl AsRef<[u8]> + ?Sized)) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    percent_encode(text.as_ref(), RESERVED)
}
