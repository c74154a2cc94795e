//! Root actions that wait for approval, as cards of the inbox. The admin daemon judges every answer for itself.
//!
//! No password is ever asked for here: a run can publish a page that looks like this one.

use std::sync::atomic::{AtomicBool, Ordering};

use hyper::StatusCode;
use pinfold_admin::{Call, Pending, Reply, Risk, client};
use pinfold_ledger::Choice;
use serde_json::{Value, json};

use crate::api::{Failure, check_confirmation};

/// Ends the id of a card that is the daemon's.
pub const MARK: &str = "@root";

#[derive(Default)]
pub struct RootActions {
    /// The daemon records each refusal, and this process will not gain a role.
    has_no_role: AtomicBool,
}

impl RootActions {
    pub fn cards(&self) -> Vec<Value> {
        if self.has_no_role.load(Ordering::Relaxed) {
            return Vec::new();
        }
        match client::call(&Call::Pending, None) {
            Ok(Reply::Waiting { pending }) => pending.iter().map(card).collect(),
            Ok(reply) if reply.lacks_role() => {
                self.has_no_role.store(true, Ordering::Relaxed);
                Vec::new()
            }
            _ => Vec::new(),
        }
    }
}

fn card(pending: &Pending) -> Value {
    let Pending { id, user, preview, .. } = pending;
    let takes_password = pending.takes_password();
    let field = |label, text: &str| json!({ "label": label, "text": text, "is_argument": false });
    let shown = preview.to_string();
    let (action, plan) = shown.split_once('\n').unwrap_or((&shown, ""));
    let plan = json!({ "label": "Preview", "text": plan, "is_argument": true });
    let mut fields = vec![plan, field("Asked by", user)];
    let mut choices = vec![Choice::Once, Choice::Deny];
    if takes_password {
        let command =
            format!("pinfold admin approve {id}, in a terminal, since it takes your password");
        fields.push(field("To approve", &command));
        choices = vec![Choice::Deny];
    }
    json!({
        "ask": { "id": format!("{id}{MARK}"), "state": "parked" },
        "preview": {
            "headline": "Act as root",
            "tier": if preview.risk == Risk::High { "dangerous" } else { "privileged" },
            "target": action,
            "fields": fields,
            "choices": choices,
            "confirmation": pending.confirmation().filter(|_| !takes_password),
        },
    })
}

pub fn answer(id: &str, choice: Choice, typed: Option<&str>) -> Result<(), Failure> {
    let conflict = |why: String| Failure::new(StatusCode::CONFLICT, why);
    let call = |call| match client::call(&call, None).unwrap_or_else(Reply::from) {
        Reply::Refused { reason, .. } => Err(conflict(reason)),
        reply => Ok(reply),
    };
    let answer = match (call(Call::Show { id: id.into() })?, choice) {
        (Reply::Pending(Pending { id, open: true, .. }), Choice::Deny) => Call::Deny { id },
        (Reply::Pending(pending @ Pending { open: true, .. }), Choice::Once) => {
            check_confirmation(pending.confirmation(), typed)?;
            Call::Approve { id: pending.id, state: pending.preview.state, password: None }
        }
        (Reply::Pending(Pending { open: true, .. }), _) => {
            return Err(conflict("a root action is approved only once".into()));
        }
        (closed, _) => return Err(conflict(closed.advice().unwrap_or_default())),
    };
    call(answer).map(drop)
}
