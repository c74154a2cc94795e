//! Chat, whatever the adapter: linking an account, the prompts to show, and pressed buttons.

use pinfold_ledger::Choice;
use pinfold_plumbing::token::{self, digest};
use pinfold_policy::text::visible;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::arguments::{Actor, Adapter, ChatMessage, LinkCode, Press, SentPrompt};
use super::asks::{self, Outcome, Preview, WAITING};
use super::{Args, Call, Caller, done, table};
use crate::identity::{Identity, code_digest, new_code, throttle};
use crate::state::Hub;
use crate::store::{Json, Row, now, sql};
use crate::{Code, Failure, Result};

const CODE_LIFE: i64 = 10 * 60_000;
/// In UTF-16 units, with room to spare under Telegram's 4,096.
const LONGEST_TEXT: usize = 3800;
const CONFIRMED: &str = "sure";

/// A message for an adapter to send, or, if it has been sent, to replace.
#[derive(Serialize, Deserialize)]
pub struct Prompt {
    pub prompt: String,
    pub actor: String,
    pub message: Option<String>,
    pub text: String,
    pub buttons: Vec<Button>,
}

#[derive(Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// What `adapter.answer` takes. It names one prompt, which is for one request and one actor.
    pub data: String,
}

/// What to tell someone who has pressed a button.
#[derive(Serialize, Deserialize)]
pub struct PressReply {
    pub message: String,
    /// To take the place of the prompt's own.
    pub buttons: Option<Vec<Button>>,
}

/// A row of `codes`: the chat account that was sent one.
#[derive(Deserialize)]
struct Account {
    adapter: String,
    actor: String,
    label: String,
}

/// An ask that has no prompt in one chat yet.
#[derive(Deserialize)]
struct Unshown {
    id: String,
    actor: String,
}

/// A prompt that is to be sent or replaced.
#[derive(Deserialize)]
struct Due {
    prompt: String,
    actor: String,
    message: Option<String>,
    is_waiting: bool,
}

/// The ask of a prompt.
#[derive(Deserialize)]
struct Prompted {
    ask: String,
    preview: Json<Preview>,
}

async fn linked(hub: &Hub, adapter: &str, actor: &str) -> Result<Option<u32>> {
    sql!(hub.store, "SELECT owner FROM links WHERE adapter = $1 AND actor = $2", adapter, actor)?
        .value()
}

/// The reply to a message, if it gets one. Nothing that is written in a chat is ever acted on.
pub async fn inbound(call: Call) -> Result<Value> {
    let store = &call.hub.store;
    let ChatMessage { adapter, actor, label, direct } = call.args.read()?;
    let limits = [(format!("chat {}", digest(&format!("{adapter} {actor}"))), 5)];
    if direct != Some(true) || throttle::spend(store, &limits).await.is_err() {
        return Ok(Value::Null);
    }
    if let Some(uid) = linked(call.hub, &adapter, &actor).await? {
        let name = &Identity::by_uid(store, uid).await?.principal.name;
        return Ok(format!(
            "This chat is linked to {name}. Requests that need approval appear here."
        )
        .into());
    }
    let code = new_code(2)?;
    let db = store.begin().await?;
    sql!(db, "DELETE FROM codes WHERE adapter = $1 AND actor = $2", &adapter, &actor)?;
    sql!(
        db,
        "INSERT INTO codes VALUES ($1, $2, $3, $4, $5)",
        code_digest(&code),
        adapter,
        actor,
        label.unwrap_or_default(),
        now() + CODE_LIFE
    )?;
    db.commit().await?;
    Ok(format!("To approve requests from this chat, run this within ten minutes where you are logged in to the hub:\n\npinfold link {code}").into())
}

pub async fn link(call: Call) -> Result<Value> {
    let LinkCode { code } = call.args.read()?;
    let limits = [(format!("link {}", call.uid()), 5)];
    throttle::spend(&call.hub.store, &limits).await?;
    let db = call.hub.store.begin().await?;
    let spend =
        "DELETE FROM codes WHERE hash = $1 AND adapter <> '' AND expires_at > $2 RETURNING *";
    let stale = || {
        Code::NotFound
            .because("this code is unknown, used or expired; write to the bot for a new one")
    };
    let Account { adapter, actor, label } =
        &sql!(db, spend, code_digest(&code), now())?.first()?.ok_or_else(stale)?;
    sql!(
        db,
        "INSERT INTO links VALUES ($1, $2, $3, $4, $5)",
        adapter,
        actor,
        call.uid(),
        label,
        now()
    )?;
    call.hub.commit_asks(db).await?;
    throttle::refund(&call.hub.store, &limits).await?;
    done(format!(
        "{} on {adapter} can now approve your requests; `pinfold hub chat unlink {adapter} {actor}` takes that back",
        visible(if label.is_empty() { actor } else { label })
    ))
}

pub async fn links(call: Call) -> Result<Value> {
    let (low, high) = call.scope();
    let links = sql!(
        call.hub.store,
        "SELECT adapter, actor, label, name AS \"user\", links.created_at FROM links JOIN users ON uid = owner \
         WHERE owner BETWEEN $1 AND $2 ORDER BY links.created_at",
        low,
        high,
    )?;
    Ok(links.into())
}

pub async fn unlink(call: Call) -> Result<Value> {
    let Actor { adapter, actor } = &call.args.read()?;
    let db = call.hub.store.begin().await?;
    let removed = sql!(
        db,
        "DELETE FROM links WHERE adapter = $1 AND actor = $2 RETURNING owner",
        adapter,
        actor
    )?;
    call.require(&removed)?;
    sql!(db, "DELETE FROM prompts WHERE adapter = $1 AND actor = $2", adapter, actor)?;
    db.commit().await?;
    done("unlinked")
}

/// Waits a while for prompts. Each is given until `adapter.sent` has been called for it.
pub async fn outbox(call: Call) -> Result<Value> {
    let Adapter { adapter } = call.args.read()?;
    let due = call.hub.asks.until_some(async || due(call.hub, &adapter).await).await?;
    Ok(json!(due.iter().map(prompt).collect::<Result<Vec<_>>>()?))
}

async fn due(hub: &Hub, adapter: &str) -> Result<Vec<Row>> {
    let unshown = format!(
        "SELECT id, actor FROM asks JOIN links ON links.owner = asks.owner WHERE {WAITING} AND adapter = $2 AND NOT EXISTS \
         (SELECT 1 FROM prompts WHERE ask = asks.id AND prompts.adapter = $2 AND prompts.actor = links.actor)"
    );
    for Unshown { id, actor } in sql!(hub.store, &unshown, now(), adapter)?.all()? {
        let add = "INSERT INTO prompts VALUES ($1, $2, $3, $4, NULL, 0) ON CONFLICT DO NOTHING";
        sql!(hub.store, add, token::new::<16>()?, id, adapter, actor)?;
    }
    // One for each chat at a time, so that a busy one does not hold up the others.
    let due = format!(
        "SELECT * FROM (SELECT prompts.id AS prompt, actor, message, ask, preview, choice, approver, ({WAITING}) AS is_waiting, \
         row_number() OVER (PARTITION BY actor ORDER BY created_at, ask) AS turn FROM prompts JOIN asks ON asks.id = ask \
         WHERE adapter = $2 AND is_done = 0 AND (message IS NULL) = ({WAITING})) AS due WHERE turn = 1 LIMIT 25"
    );
    Ok(sql!(hub.store, &due, now(), adapter)?.0)
}

impl Prompted {
    /// Its text and the choices that it offers. What cannot be shown whole cannot be approved in a chat.
    fn shown(&self) -> (String, Vec<Choice>) {
        let Self { ask, preview: Json(preview) } = self;
        let mut text = preview.text(ask);
        if text.encode_utf16().count() <= LONGEST_TEXT {
            return (text, preview.choices.clone());
        }
        text.truncate(text.floor_char_boundary(LONGEST_TEXT / 4));
        text += &format!(
            "…\n\nThis is too long to approve here. Use the console, or: pinfold hub approve {ask}"
        );
        (text, vec![Choice::Deny])
    }
}

fn button(prompt: &str, choice: Choice, confirmed: Option<&str>) -> Button {
    let word = json!(choice).as_str().unwrap_or_default().to_owned();
    match (choice, confirmed) {
        (Choice::Deny, _) => Button { label: "Deny".into(), data: format!("{prompt} {word}") },
        (_, None) => {
            Button { label: format!("Allow {}", choice.label()), data: format!("{prompt} {word}") }
        }
        (_, Some(_)) => Button {
            label: format!("Yes, allow this dangerous request {}", choice.label()),
            data: format!("{prompt} {word} {CONFIRMED}"),
        },
    }
}

fn prompt(row: &Row) -> Result<Prompt> {
    let Due { prompt, actor, message, is_waiting } = row.read()?;
    let (mut text, mut choices) = row.read::<Prompted>()?.shown();
    if !is_waiting {
        text += &format!("\n\nThis was {}.", row.read::<Outcome>()?.text());
        choices.clear();
    }
    let buttons = choices.iter().take(4).map(|choice| button(&prompt, *choice, None)).collect();
    Ok(Prompt { prompt, actor, message, text, buttons })
}

/// With a message's id, the prompt has been sent. Without, nothing more is to be done for it.
pub async fn sent(call: Call) -> Result<Value> {
    let SentPrompt { prompt, message } = call.args.read()?;
    let note = "UPDATE prompts SET message = $2, is_done = $3 WHERE id = $1";
    sql!(call.hub.store, note, prompt, message.as_deref(), message.is_none())?;
    Ok(Value::Null)
}

/// Answers as the linked person, through the same decision as any call of theirs. A dangerous request takes a second press.
pub async fn answer(call: Call) -> Result<Value> {
    let Press { adapter, actor, button: pressed } = call.args.read()?;
    let mut words = pressed.split(' ');
    let prompt = words.next().unwrap_or_default();
    let choice = words.next();
    let confirmed = words.next();
    let choice: Choice = serde_json::from_value(choice.into())?;
    let found = sql!(
        call.hub.store,
        "SELECT ask, preview FROM prompts JOIN asks ON asks.id = ask WHERE prompts.id = $1 AND adapter = $2 AND actor = $3",
        prompt,
        &adapter,
        &actor,
    )?;
    let not_yours = || -> Failure {
        Code::NotFound.because("This button is not for you, or its request is gone.")
    };
    let prompted: Prompted = found.first()?.ok_or_else(not_yours)?;
    let uid = linked(call.hub, &adapter, &actor).await?.ok_or_else(not_yours)?;
    let (_, choices) = prompted.shown();
    let confirmation = prompted.preview.0.confirmation;
    if !choices.contains(&choice) {
        return Err(not_yours());
    }
    if confirmation.is_some() && choice != Choice::Deny && confirmed != Some(CONFIRMED) {
        // Deny takes the first place, so that a double tap cannot confirm.
        let buttons =
            vec![button(prompt, Choice::Deny, None), button(prompt, choice, Some(CONFIRMED))];
        let message = "This is dangerous. Press again to confirm.".into();
        return Ok(json!(PressReply { message, buttons: Some(buttons) }));
    }
    let person = Caller {
        hub: call.hub,
        who: Identity::by_uid(&call.hub.store, uid).await?,
        via: adapter.into(),
    };
    let args = json!({ "id": prompted.ask, "choice": choice, "confirmation": confirmation });
    person.perform(table::find("proc.approve")?, Args::of(args), asks::approve).await
}
