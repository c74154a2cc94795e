//! An agent's way to the admin daemon. It can look, preview and execute what a person approved, and no more.

use pinfold_admin::catalogue::effect;
use pinfold_admin::{Call, Error, Pending, Reply, Risk, client};
use pinfold_policy::{Action, Effect, Request, Tier};
use pinfold_vault::redact_named;

use crate::Warden;
use crate::control::{self, Services};

const SERVICE: &str = "admin";

/// Calls the daemon: through the supervisor from inside a run, and otherwise directly.
pub fn call(call: &Call) -> Result<Reply, Error> {
    if control::is_inside_a_run() {
        call.exchange(control::call(SERVICE).map_err(Error::Connection)?, None)
    } else {
        client::call(call, None)
    }
}

pub(crate) fn offer(services: &mut Services, warden: Warden) {
    services.offer(SERVICE, move |stream| {
        Call::receive(&stream)
            .map_or_else(Reply::from, |(call, _)| relay(&warden, &call))
            .send(&stream)
    });
}

/// Passes an agent's call on, if the run's policy allows it. The daemon then judges it for itself.
pub fn relay(warden: &Warden, call: &Call) -> Reply {
    let (request, effect) = match call {
        Call::Preview(invocation) | Call::Run { invocation, .. } => {
            // The daemon has a person approve every change, so there is no need to ask here too.
            let action = invocation.action();
            let tier = if action.risk == Risk::Read { Tier::Passive } else { Tier::Active };
            (invocation.request(), effect(action.name, tier))
        }
        Call::Show { .. } | Call::Pending | Call::History(_) => return forward(warden, call),
        Call::Approve { id, .. } | Call::Deny { id } | Call::Confirm { id } => {
            let why = "only a person outside the run can approve, deny or confirm a root action";
            (
                Request::new(Action::Admin, format!("answer {id}")),
                Effect::floor(Action::Admin, "floor.self-approval", why),
            )
        }
    };
    match warden.decide(request, &[effect]) {
        Ok(_) => {
            let reply = forward(warden, call);
            if let Reply::Pending(pending @ Pending { open: true, .. }) = &reply {
                let what = &pending.preview.invocation;
                warden.awaits_root_approval(&pending.id, &what.dotted(), &what.to_string());
            }
            reply
        }
        Err(refusal) => Reply::Refused {
            rule: refusal.explanation.rule.into(),
            reason: refusal.explanation.reason,
        },
    }
}

/// The changes that wait for approval. None, where there is no daemon or the user has no role.
pub fn waiting() -> Vec<Pending> {
    match call(&Call::Pending) {
        Ok(Reply::Waiting { pending }) => pending,
        _ => Vec::new(),
    }
}

/// Logs and command lines can hold credentials, which nothing in a run may see.
fn forward(warden: &Warden, call: &Call) -> Reply {
    let mut reply = client::call(call, warden.run()).unwrap_or_else(Reply::from);
    for text in reply.texts() {
        *text = redact_named(text).into_owned();
    }
    reply
}
