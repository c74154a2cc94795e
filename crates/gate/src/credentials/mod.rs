//! The secrets that a run may use without seeing them.

mod foreign;
mod issued;
mod known;
mod scrub;
mod sigv4;
mod swap;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_encode};
use pinfold_policy::{Host, HostPattern};
use tokio::sync::watch;
use zeroize::Zeroizing;

pub(crate) use self::foreign::OwnCredentials;
pub(crate) use self::issued::{Collector, Issued};
use self::known::KnownValues;
use self::scrub::{Pattern, Patterns};
pub(crate) use self::scrub::{Scrubber, Witness};
pub(crate) use self::sigv4::Signature;
pub use self::swap::holds_stand_in;
pub(crate) use self::swap::{AUTHENTICATION, basic, carried, swap};
use crate::{GateError, HostTls, lock};

/// A secret's real value, which is wiped from memory with its last holder.
pub type Value = Arc<Zeroizing<String>>;

/// Where a secret's value comes from. It may change during a run.
pub trait Source: Send + Sync {
    /// The value, if it is at hand and not stale. Called for each request to a bound host, so it must be quick.
    fn current(&self) -> Option<Value>;

    /// Fetches the value when a request needs it. It may block. The error is shown inside the run.
    fn load(&self) -> Result<Value, String>;

    /// Called for each request that carries the value.
    fn used(&self) {}

    /// Whether the value only signs requests, as an AWS secret key does, and is never sent.
    fn only_signs(&self) -> bool {
        false
    }

    /// The TLS settings that go with the value. If they log in by themselves, the value is empty.
    fn tls(&self) -> Option<Arc<HostTls>> {
        None
    }
}

impl Source for Value {
    fn current(&self) -> Option<Value> {
        Some(Arc::clone(self))
    }

    fn load(&self) -> Result<Value, String> {
        Ok(Arc::clone(self))
    }
}

impl Source for Arc<dyn Source> {
    fn current(&self) -> Option<Value> {
        (**self).current()
    }

    fn load(&self) -> Result<Value, String> {
        (**self).load()
    }

    fn used(&self) {
        (**self).used();
    }

    fn only_signs(&self) -> bool {
        (**self).only_signs()
    }

    fn tls(&self) -> Option<Arc<HostTls>> {
        (**self).tls()
    }
}

/// A secret that a run is lent.
pub struct Credential {
    /// What the ledger and messages call it.
    pub name: String,
    /// What the run holds in place of the value.
    pub stand_in: String,
    /// The only hosts that the value goes to.
    pub hosts: Vec<HostPattern>,
    /// A header that may carry it, besides the usual ones for authentication.
    pub header: Option<String>,
    /// A query parameter that may carry it.
    pub query: Option<String>,
    /// Where the value comes from.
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
pub struct Credentials {
    lent: watch::Sender<Vec<Arc<Lent>>>,
    known: Arc<KnownValues>,
}

pub(crate) struct Lent {
    credential: Credential,
    /// `[CREDENTIAL:NAME]`, which works wherever the stand-in does.
    marker: String,
    /// Every value that it has had in this run, since a host may still echo an old one.
    history: Mutex<History>,
    known: Arc<KnownValues>,
    /// What the source last called current, and when it was asked.
    last_look: Mutex<Option<(Value, Instant)>>,
    /// Held while the value is fetched, so that a slow source takes one thread however many requests wait for it.
    loading: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct History {
    values: Vec<Value>,
    patterns: Arc<Patterns>,
}

impl Credentials {
    /// Adds a credential at any time, or replaces the one of the same name.
    pub fn lend(&self, credential: Credential) {
        self.known.add(&credential.name, &credential.stand_in, None);
        self.lent.send_modify(|all| {
            let replaced = all
                .iter()
                .position(|lent| lent.name() == credential.name)
                .map(|index| all.remove(index));
            let history = replaced.map(|lent| lock(&lent.history).clone()).unwrap_or_default();
            all.push(Arc::new(Lent {
                marker: marker(&credential.name),
                credential,
                history: history.into(),
                known: Arc::clone(&self.known),
                last_look: Mutex::default(),
                loading: tokio::sync::Mutex::default(),
            }));
        });
    }

    /// Tells the gate of a secret that is not lent, such as one in a masked file. Should the run get hold of the value,
    /// its requests carry the stand-in instead.
    pub fn withhold(&self, name: &str, value: &str, stand_in: &str) {
        self.known.add(name, stand_in, Some(Arc::new(value.to_owned().into())));
    }

    /// Tells the gate of a value that the user gave the run as it is. It passes unchanged, and counts as the user's own.
    pub fn accept(&self, value: &[u8]) {
        if !value.is_empty() {
            self.known.add_given(value);
        }
    }

    /// Whether a credential with this stand-in has been lent.
    pub fn has_stand_in(&self, stand_in: &str) -> bool {
        self.lent.borrow().iter().any(|lent| lent.stand_in() == stand_in)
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
        for lent in self.lent.borrow().iter() {
            lent.current(Instant::now());
            scrubber.add(lent.patterns());
        }
        move |text| scrubber.whole(text)
    }

    /// Turns every known value into its stand-in.
    pub(crate) fn request_scrubber(&self, witness: Witness) -> Scrubber {
        let patterns = self.known.current_patterns().unwrap_or_else(|| {
            for lent in self.lent.borrow().iter() {
                lent.current(Instant::now());
            }
            self.known.make_patterns()
        });
        Scrubber::for_requests(patterns, witness)
    }

    pub(crate) fn bound_to(&self, host: &Host, port: u16) -> Vec<Arc<Lent>> {
        self.lent.borrow().iter().filter(|lent| lent.is_bound_to(host, port)).cloned().collect()
    }

    pub(crate) fn any_bound_to(&self, host: &Host, port: u16) -> bool {
        self.lent.borrow().iter().any(|lent| lent.is_bound_to(host, port))
    }

    pub(crate) async fn until_bound_to(&self, host: &Host, port: u16) {
        let _ = self
            .lent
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

    /// The value, if the source has it at hand. One look serves all the requests that had `arrived` before it.
    fn current(&self, arrived: Instant) -> Option<Value> {
        let mut last_look = lock(&self.last_look);
        if last_look.as_ref().is_none_or(|(_, at)| *at <= arrived) {
            let now = Instant::now();
            *last_look = self.credential.source.current().map(|value| (self.remember(value), now));
        }
        last_look.as_ref().map(|(value, _)| Arc::clone(value))
    }

    fn patterns(&self) -> Arc<Patterns> {
        Arc::clone(&lock(&self.history).patterns)
    }

    fn remember(&self, value: Value) -> Value {
        let mut history = lock(&self.history);
        if !history.values.contains(&value) {
            let mut all = history.patterns.all().to_vec();
            all.extend(Pattern::spellings(self.name(), &value, self.stand_in()));
            history.patterns = Patterns::indexed(all);
            history.values.push(Arc::clone(&value));
            self.known.add(self.name(), self.stand_in(), Some(Arc::clone(&value)));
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

/// The TLS settings that a request's login comes with. Where they stand for a token, its header is taken out.
pub(crate) fn tls_of(loans: &[Loan], request: &mut Parts) -> Option<Arc<HostTls>> {
    let (loan, tls) =
        loans.iter().find_map(|loan| Some((loan, loan.lent.credential.source.tls()?)))?;
    if loan.value.is_empty() {
        request.headers.remove(AUTHORIZATION);
    }
    Some(tls)
}

/// Fetches the values of the credentials that a request uses, and makes the scrubber for all that are bound to its host.
pub(crate) async fn borrow(
    bound: &[Arc<Lent>],
    used: &[Arc<Lent>],
    arrived: Instant,
) -> Result<(Vec<Loan>, Scrubber), GateError> {
    let mut loans = Vec::new();
    let mut scrubber = Scrubber::default();
    for lent in bound {
        let current = lent.current(arrived);
        if used.iter().any(|used| Arc::ptr_eq(used, lent)) {
            let value = match current {
                Some(value) => value,
                None => Box::pin(load(lent)).await?,
            };
            lent.credential.source.used();
            loans.push(Loan { lent: Arc::clone(lent), value });
        }
        scrubber.add(lent.patterns());
    }
    Ok((loans, scrubber))
}

async fn load(lent: &Arc<Lent>) -> Result<Value, GateError> {
    let _turn = lent.loading.lock().await;
    if let Some(value) = lent.current(Instant::now()) {
        return Ok(value);
    }
    let loading = Arc::clone(lent);
    let loaded = tokio::task::spawn_blocking(move || loading.credential.source.load()).await;
    Ok(lent.remember(
        loaded.map_err(|error| lent.error(error))?.map_err(|problem| lent.error(problem))?,
    ))
}

fn marker(name: &str) -> String {
    format!("[CREDENTIAL:{name}]")
}

fn url_encoded(text: &(impl AsRef<[u8]> + ?Sized)) -> PercentEncode<'_> {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    percent_encode(text.as_ref(), RESERVED)
}
