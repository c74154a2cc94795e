//! Intent → steps. It runs as the user, never in the daemon, and nothing that a model says is trusted: a step is an
//! [`Invocation`] like any other, and is previewed and approved like any other.

#![warn(missing_docs)]

mod dialect;
mod error;
mod intent;
mod model;
mod prompt;
mod rate;

pub use error::Error;
pub use model::{Provider, Settings};
use pinfold_admin::{Invocation, Risk};
use pinfold_ledger::{Event, Kind, Ledger, clipped};
use pinfold_policy::Dirs;
use pinfold_vault::redact;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use dialect::{Conversation, ToolCall};
use model::Model;

const ACTION: &str = "admin.plan";
const MOST_TURNS: usize = 10;
const MOST_LOOKS_A_TURN: usize = 8;
const MOST_REJECTIONS: usize = 3;
const MOST_STEPS: usize = 20;

/// What a model proposes for an intent.
#[derive(Debug, Serialize)]
pub struct Plan {
    /// The model's own words, so untrusted.
    pub explanation: String,
    /// In order. Each has been checked against the catalogue.
    pub steps: Vec<Invocation>,
}

/// A step as the model wrote it.
#[derive(Deserialize)]
struct Written {
    action: String,
    parameters: Option<Map<String, Value>>,
}

impl Written {
    fn check(&self) -> Result<Invocation, String> {
        Invocation::new(&self.action, &self.parameters.clone().unwrap_or_default())
            .map_err(|error| error.to_string())
    }
}

#[derive(Deserialize)]
struct Proposal {
    #[serde(default)]
    explanation: String,
    steps: Vec<Written>,
}

/// Plans how to meet an intent. `look` runs a read for the model, and gives what it printed or why it failed.
pub fn plan(
    intent: &str,
    dirs: &Dirs,
    flags: Settings,
    look: impl FnMut(&Invocation) -> String,
) -> Result<Plan, Error> {
    let record = Record { ledger: Ledger::of_user(dirs)?, intent };
    let model = intent::check(intent).and_then(|()| Model::choose(dirs, flags));
    let model = model.and_then(|model| {
        if model.vault_holds_part_of(intent) { Err(Error::SecretInIntent) } else { Ok(model) }
    });
    let model = match model {
        Err(error @ (Error::SecretInIntent | Error::LongIntent(_))) => {
            return Record { intent: "(withheld)", ..record }
                .rejection(&error.to_string(), "")
                .and(Err(error));
        }
        other => other?,
    };
    let plan = converse(&model, dirs, &record, look)?;
    let event = Event::new(Kind::Decision, ACTION, intent).verdict("planned");
    record.ledger.append(event.detail(&json!({ "model": model.name, "steps": plan.steps })))?;
    Ok(plan)
}

struct Record<'a> {
    ledger: Ledger,
    intent: &'a str,
}

impl Record<'_> {
    /// The ledger passes a denial on to journald.
    fn rejection(&self, reason: &str, raw_plan: &str) -> Result<(), Error> {
        let reason = redact(reason);
        let plan = redact(raw_plan);
        let detail =
            json!({ "rule": "plan.rejected", "reason": clipped(&reason), "plan": clipped(&plan) });
        self.ledger.append(
            Event::new(Kind::Decision, ACTION, self.intent).verdict("deny").detail(&detail),
        )?;
        Ok(())
    }
}

fn converse(
    model: &Model,
    dirs: &Dirs,
    record: &Record,
    mut look: impl FnMut(&Invocation) -> String,
) -> Result<Plan, Error> {
    let mut conversation = Conversation::new(model.provider, record.intent);
    let mut rejections = Vec::new();
    for _ in 0..MOST_TURNS {
        rate::count_request(dirs, model.requests_per_minute)?;
        let (text, calls) = conversation.hear(model.ask(&conversation)?)?;
        if calls.is_empty() {
            let start: Vec<_> = text.split_whitespace().take(30).collect();
            let reason = format!("it answered with no plan: {:.300}", start.join(" "));
            record.rejection(&reason, &text)?;
            rejections.push(reason);
            return Err(Error::Rejected(rejections));
        }
        let mut results = Vec::new();
        for (place, call) in calls.iter().enumerate() {
            let result = match understand(call) {
                Ok(ModelRequest::Propose(plan)) => return Ok(plan),
                Ok(ModelRequest::Look(_)) if place >= MOST_LOOKS_A_TURN => {
                    "Too many looks in one turn.".into()
                }
                Ok(ModelRequest::Look(read)) => prompt::fenced(&model.scrubbed(&look(&read))),
                Err(reason) => {
                    record.rejection(&reason, &call.arguments.to_string())?;
                    rejections.push(reason.clone());
                    if rejections.len() >= MOST_REJECTIONS {
                        return Err(Error::Rejected(rejections));
                    }
                    format!("Rejected: {reason}")
                }
            };
            results.push((call, result));
        }
        conversation.answer(&results);
    }
    rejections.push(format!("it proposed nothing in {MOST_TURNS} turns"));
    record.rejection(&rejections.join("; "), "")?;
    Err(Error::Rejected(rejections))
}

enum ModelRequest {
    Look(Invocation),
    Propose(Plan),
}

fn understand(call: &ToolCall) -> Result<ModelRequest, String> {
    let malformed = |error| format!("its call of {} is malformed: {error}", call.name);
    match call.name.as_str() {
        prompt::LOOK => match Written::deserialize(&call.arguments).map_err(malformed)?.check()? {
            read if read.action().risk == Risk::Read => Ok(ModelRequest::Look(read)),
            change => Err(format!(
                "{} changes the machine, so it can only be proposed",
                change.action().name
            )),
        },
        prompt::PROPOSE => {
            let Proposal { explanation, steps } =
                Proposal::deserialize(&call.arguments).map_err(malformed)?;
            if steps.len() > MOST_STEPS {
                return Err(format!("a plan has {MOST_STEPS} steps at most"));
            }
            let steps = steps.iter().map(Written::check).collect::<Result<_, _>>()?;
            Ok(ModelRequest::Propose(Plan {
                explanation: explanation.chars().take(1000).collect(),
                steps,
            }))
        }
        other => Err(format!("there is no tool {}", other.chars().take(80).collect::<String>())),
    }
}
