//! Every real value that the gate knows, whether or not it may be sent anywhere.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use super::scrub::{Pattern, Patterns};
use super::{Value, marker};
use crate::lock;

/// Below this length, a value is too likely to be in a request by chance.
const SHORTEST: usize = 8;
/// The same for one that may be a word or a number, such as `postgres` or `12345678`.
const SHORTEST_PLAIN: usize = 20;

#[derive(Default)]
pub(super) struct KnownValues(Mutex<State>);

#[derive(Default)]
struct State {
    /// The real values, by their secret's name and stand-in.
    secrets: BTreeMap<(String, String), Vec<Value>>,
    stand_ins: HashSet<Vec<u8>>,
    /// The values that the user gave the run as they are.
    given: HashSet<Vec<u8>>,
    /// Made when a request first needs them, and again after a change.
    patterns: Option<Arc<Patterns>>,
}

impl KnownValues {
    /// `value` is `None` if it has not been fetched yet.
    pub(super) fn add(&self, name: &str, stand_in: &str, value: Option<Value>) {
        let mut state = lock(&self.0);
        let values = state.secrets.entry((name.into(), stand_in.into())).or_default();
        if value.as_ref().is_some_and(|value| values.contains(value)) {
            return;
        }
        values.extend(value);
        state.stand_ins.insert(stand_in.into());
        state.stand_ins.insert(marker(name).into());
        state.patterns = None;
    }

    pub(super) fn add_given(&self, value: &[u8]) {
        let mut state = lock(&self.0);
        state.given.insert(value.into());
        state.patterns = None;
    }

    pub(super) fn is_stand_in_or_given(&self, text: &[u8]) -> bool {
        let state = lock(&self.0);
        state.stand_ins.contains(text) || state.given.contains(text)
    }

    /// The patterns, unless something has changed since they were made.
    pub(super) fn current_patterns(&self) -> Option<Arc<Patterns>> {
        lock(&self.0).patterns.clone()
    }

    pub(super) fn make_patterns(&self) -> Arc<Patterns> {
        let mut state = lock(&self.0);
        let mut all = Vec::new();
        for ((name, stand_in), values) in &state.secrets {
            for value in values {
                if is_distinctive(value) && !state.given.contains(value.as_bytes()) {
                    all.extend(Pattern::spellings(name, value, stand_in));
                }
            }
        }
        Arc::clone(state.patterns.insert(Patterns::indexed(all)))
    }
}

/// Whether text that holds this value can be taken to hold the secret.
fn is_distinctive(value: &str) -> bool {
    let is_mixed = value.contains(char::is_numeric) && value.contains(char::is_alphabetic);
    value.len() >= if is_mixed { SHORTEST } else { SHORTEST_PLAIN }
}
