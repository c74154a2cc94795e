//! What differs for a daemon's client: it has no workspace or terminal, and the record says who it is.

use pinfold_ledger::Event;
use serde_json::{Map, Value};

use crate::events::kept;

/// Someone who makes one call to the admin daemon or to a hub.
///
/// A client is never held for an answer and has no standing grants. It [asks ahead](crate::Warden::ask_ahead), and
/// calls again once the answer is yes.
pub struct Client {
    /// Approvals are good only for a client with the same scope, such as `uid 1000`.
    pub scope: String,
    /// `None` keeps the call out of the record.
    pub heading: Option<Heading>,
}

/// How a client's call is named in the record.
pub struct Heading {
    /// The call's own name, such as `admin.service.restart`.
    pub action: String,
    /// One line for people.
    pub summary: String,
    /// The run that the client says it calls for.
    pub run: Option<String>,
    /// Who calls, and the arguments that may be kept. They stand in the place of the request's own arguments.
    pub facts: Map<String, Value>,
}

impl Heading {
    /// Puts an event under this heading.
    pub(crate) fn stamp(&self, event: Event) -> Event {
        let detail = event.detail.as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
        let mut detail: Map<String, Value> = detail.unwrap_or_default();
        detail.remove("arguments");
        detail.extend(self.facts.clone());
        let action = self.action.clone();
        let summary = kept(&self.summary).into_owned();
        Event { action, summary, run: self.run.clone(), ..event }.detail(&detail)
    }
}
