//! What the pages read and do.

use std::{collections::HashMap, fmt::Display, str::FromStr, sync::Arc, thread};

use hyper::{Method, StatusCode};
use pinfold_ledger::{ApprovalError, Approver, Choice, Error, Filter, Ledger, STANDING, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Site, lock, root, runs};

const EVENTS_PER_PAGE: usize = 200;

pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Approval(ApprovalError::Unknown { .. }) => StatusCode::NOT_FOUND,
            Error::Approval(_) => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

/// The fields of a query or of a posted form. An empty one counts as absent.
pub struct Form(pub HashMap<String, String>);

impl Form {
    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).filter(|value| !value.is_empty()).cloned()
    }

    fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Failure> {
        let parsed = self.text(name).map(|text| text.parse()).transpose();
        parsed.map_err(|error| Failure::new(StatusCode::BAD_REQUEST, format!("{name}: {error}")))
    }

    fn needed(&self, name: &str) -> Result<String, Failure> {
        self.text(name)
            .ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, format!("{name} is missing")))
    }
}

/// The outcome of the last verification. One takes seconds on a long chain, so no page waits for it.
#[derive(Default, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Chain {
    #[default]
    Unchecked,
    Checking,
    Intact {
        events: u64,
        last: u64,
        at: Timestamp,
    },
    Broken {
        why: String,
    },
    Unverifiable {
        why: String,
    },
}

pub fn answer(
    site: &Arc<Site>,
    method: &Method,
    path: &str,
    form: &Form,
) -> Result<Value, Failure> {
    let ledger = &site.ledger;
    match (method.as_str(), path) {
        ("GET", "/api/pending") => {
            let asks = ledger.pending()?;
            let cards = asks.iter().map(|ask| json!({ "ask": ask, "preview": ask.preview() }));
            Ok(cards.chain(site.root_actions.cards()).collect())
        }
        ("POST", "/api/answer") => give_answer(ledger, form),
        ("GET", "/api/events") => events(ledger, form),
        ("GET", "/api/runs") => Ok(runs::list(ledger, form.parsed("before")?)?),
        ("GET", "/api/run") => Ok(runs::overview(ledger, &form.needed("run")?)?),
        ("GET", "/api/diff") => runs::diff(site, &form.needed("run")?),
        ("GET", "/api/grants") => {
            let grants = ledger.grants()?;
            Ok(grants
                .iter()
                .map(|it| json!({ "grant": it, "covers": it.covers.to_string() }))
                .collect())
        }
        ("POST", "/api/revoke") => Ok(json!(ledger.revoke(&form.needed("id")?, &approver())?)),
        ("GET" | "POST", "/api/chain") => {
            verify(site, method == Method::POST);
            Ok(json!({ "head": ledger.head().ok(), "check": *lock(&site.chain) }))
        }
        _ => Err(Failure::new(StatusCode::NOT_FOUND, "there is no such page")),
    }
}

fn approver() -> Approver {
    Approver::this_user("console")
}

fn give_answer(ledger: &Ledger, form: &Form) -> Result<Value, Failure> {
    let id = form.needed("id")?;
    let typed = form.text("confirmation");
    let choice = Choice::deserialize(Value::from(form.needed("choice")?))
        .map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error))?;
    if let Some(id) = id.strip_suffix(root::MARK) {
        return root::answer(id, choice, typed.as_deref()).map(|()| json!({}));
    }
    let ask = ledger.find_ask(&id)?;
    let preview = ask.preview();
    if choice != Choice::Deny && !preview.is_confirmed_by(typed.as_deref().unwrap_or_default()) {
        check_confirmation(preview.confirmation, None)?;
    }
    Ok(json!({ "grant": ledger.answer(&ask, choice, STANDING, &approver())? }))
}

pub fn check_confirmation(name: Option<&str>, typed: Option<&str>) -> Result<(), Failure> {
    match name.filter(|_| name != typed) {
        Some(name) => {
            Err(Failure::new(StatusCode::BAD_REQUEST, format!("type {name} to approve this")))
        }
        None => Ok(()),
    }
}

fn events(ledger: &Ledger, form: &Form) -> Result<Value, Failure> {
    let filter = Filter {
        kind: form.parsed("kind")?,
        run: form.text("run"),
        workspace: form.text("workspace"),
        action: form.text("action"),
        verdict: form.text("verdict"),
        since: form.parsed("since")?,
        until: form.parsed("until")?,
        text: form.text("text"),
        after: 0,
        before: form.parsed("before")?,
    };
    let page = ledger.page(&filter, EVENTS_PER_PAGE)?;
    Ok(json!({ "events": page.entries, "next": page.next }))
}

/// Starts a verification if there has been none, or if asked `again`.
fn verify(site: &Arc<Site>, again: bool) {
    let mut chain = lock(&site.chain);
    if matches!(*chain, Chain::Checking) || !(again || matches!(*chain, Chain::Unchecked)) {
        return;
    }
    let site = Arc::clone(site);
    let check = move || {
        let own = Ledger::open(site.ledger.dir());
        let outcome = own.and_then(|ledger| ledger.verify(&ledger.public_key()?.into()));
        *lock(&site.chain) = match outcome {
            Ok(intact) => {
                Chain::Intact { events: intact.events, last: intact.last, at: Timestamp::now() }
            }
            Err(error) if error.is_broken() => Chain::Broken { why: error.to_string() },
            Err(error) => Chain::Unverifiable { why: error.to_string() },
        };
        site.changed();
    };
    *chain = match thread::Builder::new().spawn(check) {
        Ok(_) => Chain::Checking,
        Err(error) => Chain::Unverifiable { why: error.to_string() },
    };
}
