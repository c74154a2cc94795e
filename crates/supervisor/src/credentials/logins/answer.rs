//! Getting a login's real values from the tool that keeps them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use pinfold_gate::{HostTls, Source, Value};
use pinfold_ledger::Timestamp;
use pinfold_plumbing::lock;
use serde_json::Value as Json;

use crate::credentials::command::{Expiring, with_remedy};

/// A token is fetched again this long before it expires.
const MARGIN: Duration = Duration::from_secs(60);
const SHORTEST_USE: Duration = Duration::from_secs(5);

/// What one fetch gave.
#[derive(Default)]
pub(super) struct Answer {
    /// By field. One that is missing has an empty value.
    pub values: BTreeMap<&'static str, Value>,
    pub tls: Option<Arc<HostTls>>,
    pub expires: Option<SystemTime>,
}

impl Answer {
    /// Takes the text at a JSON pointer as the value of the field that has the pointer's name.
    pub fn take(&mut self, document: &Json, pointer: &'static str) -> Result<(), String> {
        let text = document.pointer(pointer).and_then(Json::as_str).filter(|it| !it.is_empty());
        if let Some(text) = text {
            let value = pinfold_vault::Value::new(text.as_bytes()).map_err(|it| it.to_string())?;
            self.values.insert(pointer, Arc::new(value.expose().to_owned().into()));
        }
        Ok(())
    }

    /// Takes the RFC 3339 time at a JSON pointer as the expiry, if there is one.
    pub fn take_expiry(&mut self, document: &Json, pointer: &str) {
        let time = document.pointer(pointer).and_then(Json::as_str);
        self.expires = time.and_then(|time| time.parse::<Timestamp>().ok()).map(SystemTime::from);
    }
}

type Fetch = Box<dyn Fn() -> Result<Answer, String> + Send + Sync>;

/// Fetches all of a login's secrets at once, when one is first needed and again when they expire.
pub(super) struct Fetcher {
    fetch: Fetch,
    /// The longest that an answer is used.
    lifetime: Duration,
    /// What the user runs outside when a fetch fails.
    remedy: String,
    answer: Expiring<Arc<Answer>>,
    /// Of the last answer. It outlasts that, so that no value is ever sent without it.
    tls: Mutex<Option<Arc<HostTls>>>,
}

impl Fetcher {
    pub fn new(
        lifetime: Duration,
        remedy: String,
        fetch: impl Fn() -> Result<Answer, String> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let fetch = Box::new(fetch);
        Arc::new(Self {
            fetch,
            lifetime,
            remedy,
            answer: Expiring::default(),
            tls: Mutex::default(),
        })
    }

    /// The source of one field of the answer.
    pub fn field(self: &Arc<Self>, field: &'static str) -> Arc<dyn Source> {
        Arc::new(Field { fetcher: Arc::clone(self), field })
    }

    fn fetch(&self) -> Result<(Arc<Answer>, Duration), String> {
        let answer = (self.fetch)()?;
        let mut lifetime = self.lifetime;
        if let Some(expires) = answer.expires {
            let left = expires.duration_since(SystemTime::now()).map_err(|_| "it has expired")?;
            lifetime = left.saturating_sub(MARGIN).max(SHORTEST_USE).min(left).min(lifetime);
        }
        lock(&self.tls).clone_from(&answer.tls);
        Ok((Arc::new(answer), lifetime))
    }
}

struct Field {
    fetcher: Arc<Fetcher>,
    field: &'static str,
}

impl Field {
    fn of(&self, answer: &Answer) -> Value {
        answer.values.get(self.field).cloned().unwrap_or_default()
    }
}

impl Source for Field {
    fn current(&self) -> Option<Value> {
        self.fetcher.answer.current()?.ok().map(|answer| self.of(&answer))
    }

    fn load(&self) -> Result<Value, String> {
        let fetcher = &self.fetcher;
        let fetch = || fetcher.fetch().map_err(|problem| with_remedy(&problem, &fetcher.remedy));
        fetcher.answer.get_or_fetch(fetch).map(|answer| self.of(&answer))
    }

    fn tls(&self) -> Option<Arc<HostTls>> {
        lock(&self.fetcher.tls).clone()
    }
}

/// A key that signs requests, and is never sent.
pub(super) struct SigningKey(pub Arc<dyn Source>);

impl Source for SigningKey {
    fn current(&self) -> Option<Value> {
        self.0.current()
    }

    fn load(&self) -> Result<Value, String> {
        self.0.load()
    }

    fn only_signs(&self) -> bool {
        true
    }
}
