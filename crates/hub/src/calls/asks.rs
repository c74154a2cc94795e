//! The team's inbox. A device reports its open asks and collects the answers; the receipt is made and spent on the device.

use pinfold_ledger::{Choice, Timestamp};
use pinfold_policy::Tier;
use pinfold_policy::text::{visible, visible_lines};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::arguments::{Approval, Ask, OpenAsks};
use super::{Call, done};
use crate::store::{Json, now, sql};
use crate::{Code, Result};

pub const MOST_ASKS: usize = 100;
pub const LARGEST_PREVIEW: usize = 64 << 10;
/// The asks that wait for a person, given the time as `$1`.
pub const WAITING: &str = "closed_at IS NULL AND choice IS NULL AND expires_at > $1";

/// An open ask, as its device reports it.
#[derive(Serialize, Deserialize)]
pub struct Reported {
    pub listing: Listing,
    pub preview: Preview,
    /// Of all that the person is shown. An answer goes back with it.
    pub fingerprint: String,
}

/// The part of `pinfold pending --json` that a hub needs.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub id: String,
    action: String,
    pub summary: String,
    tier: Tier,
    state: String,
    run: Option<String>,
    created: Timestamp,
    expires: Timestamp,
}

/// A preview. It comes from another machine, so all of it is untrusted.
#[derive(Serialize, Deserialize)]
pub struct Preview {
    headline: String,
    /// Its name confirms a dangerous request too.
    action: Option<String>,
    pub target: String,
    tier: Tier,
    pub fields: Vec<Field>,
    pub choices: Vec<Choice>,
    scope: String,
    pub confirmation: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Field {
    label: String,
    text: String,
    is_argument: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub id: String,
    pub fingerprint: String,
    pub choice: Choice,
    pub user: String,
    pub uid: u32,
    pub via: String,
}

/// A row of `asks` that has been answered.
#[derive(Deserialize)]
struct Answered {
    id: String,
    fingerprint: String,
    choice: Json<Choice>,
    approver: String,
    approver_uid: u32,
    via: String,
}

/// A row of `asks` that waits.
#[derive(Deserialize)]
struct Waiting {
    device: String,
    listing: Json<Map<String, Value>>,
    preview: Json<Value>,
}

/// What became of an ask that no longer waits.
#[derive(Deserialize)]
pub struct Outcome {
    choice: Option<Json<Choice>>,
    approver: Option<String>,
}

impl Preview {
    /// As plain text. Every line that the agent chose stands behind a bar.
    pub fn text(&self, id: &str) -> String {
        let quoted = |text: &str| {
            visible_lines(text).lines().map(|line| format!("│ {line}\n")).collect::<String>()
        };
        let warning = if self.tier == Tier::Dangerous { " (dangerous)" } else { "" };
        let mut text = format!("{}{warning}\n\n{}", visible(&self.headline), quoted(&self.target));
        let (arguments, own): (Vec<_>, Vec<_>) =
            self.fields.iter().partition(|field| field.is_argument);
        text.extend(
            arguments.iter().map(|field| quoted(&format!("{}: {}", field.label, field.text))),
        );
        text.push('\n');
        text.extend(
            own.iter()
                .map(|field| format!("{}: {}\n", visible(&field.label), visible(&field.text))),
        );
        if self.choices.len() > 2 {
            text += &format!("Scope: {}\n", visible(&self.scope));
        }
        text + &format!("Request: {}", visible(id))
    }
}

/// Takes the whole list of a device's open asks, and returns the answers that wait for it.
pub async fn sync(call: Call) -> Result<Value> {
    let OpenAsks { asks } = call.args.read()?;
    let asks: Vec<Reported> = serde_json::from_value(asks)?;
    let device = call.who.device.as_deref().unwrap_or_default();
    let owner = call.uid();
    let mut rows = Vec::new();
    for Reported { mut listing, preview, fingerprint } in asks {
        let is_plain =
            listing.id.len() <= 32 && listing.id.bytes().all(|byte| byte.is_ascii_hexdigit());
        listing.id = format!("{}@{device}", listing.id);
        let listed = serde_json::to_string(&listing)?;
        let preview = serde_json::to_string(&preview)?;
        if !is_plain
            || rows.len() == MOST_ASKS
            || listed.len() + preview.len() + fingerprint.len() > 2 * LARGEST_PREVIEW
        {
            return Err(Code::TooLarge.because("too many asks, or one that is too large"));
        }
        rows.push(vec![
            listing.id.into(),
            device.into(),
            owner.into(),
            fingerprint.into(),
            listed.into(),
            preview.into(),
            now().into(),
            listing.expires.as_millisecond().into(),
        ]);
    }
    let db = call.hub.store.begin().await?;
    sql!(
        db,
        "UPDATE asks SET closed_at = $2 WHERE device = $1 AND closed_at IS NULL",
        device,
        now()
    )?;
    // An id never comes to mean another request, so a button that was shown for one cannot approve the other.
    db.many(
        "INSERT INTO asks (id, device, owner, fingerprint, listing, preview, created_at, expires_at) \
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET \
         listing = $5, preview = $6, expires_at = $8, closed_at = NULL WHERE asks.fingerprint = $4",
        &rows,
    )
    .await?;
    call.hub.commit_asks(db).await?;
    Ok(json!(given(&call).await?))
}

/// Waits a while for answers.
pub async fn answers(call: Call) -> Result<Value> {
    Ok(json!(call.hub.asks.until_some(async || given(&call).await).await?))
}

/// Each answer is given until the device stops reporting its ask.
async fn given(call: &Call) -> Result<Vec<Answer>> {
    let given = "SELECT * FROM asks WHERE device = $1 AND closed_at IS NULL AND choice IS NOT NULL";
    let given: Vec<Answered> = sql!(call.hub.store, given, call.who.device.as_deref())?.all()?;
    let answers = given.into_iter().map(|ask| Answer {
        id: ask.id.split('@').next().unwrap_or_default().into(),
        fingerprint: ask.fingerprint,
        choice: ask.choice.0,
        user: ask.approver,
        uid: ask.approver_uid,
        via: ask.via,
    });
    Ok(answers.collect())
}

pub async fn pending(call: Call) -> Result<Value> {
    let (low, high) = call.scope();
    let waiting = format!(
        "SELECT * FROM asks WHERE {WAITING} AND owner BETWEEN $2 AND $3 ORDER BY created_at, id LIMIT 100"
    );
    let listed = |Waiting { device, listing: Json(mut ask), preview }| {
        ask.insert("machine".into(), device.into());
        ask.insert("preview".into(), preview.0);
        Value::Object(ask)
    };
    Ok(sql!(call.hub.store, &waiting, now(), low, high)?.all()?.into_iter().map(listed).collect())
}

pub async fn approve(call: Call) -> Result<Value> {
    let Approval { id, choice, confirmation } = call.args.read()?;
    answer(&call, &id, choice.unwrap_or(Choice::Once), confirmation).await
}

pub async fn deny(call: Call) -> Result<Value> {
    let Ask { id } = call.args.read()?;
    answer(&call, &id, Choice::Deny, None).await
}

async fn answer(call: &Call, id: &str, choice: Choice, typed: Option<String>) -> Result<Value> {
    let approver = &call.who.principal.name;
    let db = call.hub.store.begin().await?;
    // Of all who answer, on whichever hub, this finds the ask waiting for one.
    let answered = sql!(
        db,
        &format!(
            "UPDATE asks SET choice = $3, approver = $4, approver_uid = $5, via = $6 WHERE {WAITING} AND id = $2 RETURNING preview"
        ),
        now(),
        id,
        serde_json::to_string(&choice)?,
        approver,
        call.uid(),
        &*call.via,
    )?;
    let Some(Json::<Preview>(preview)) = answered.value()? else {
        let found = sql!(db, "SELECT * FROM asks WHERE id = $1", id)?;
        let outcome: Outcome = found.first()?.ok_or_else(|| call.missing())?;
        return Err(Code::Conflict.because(format!("{id} is no longer open: {}", outcome.text())));
    };
    if choice != Choice::Deny {
        if !preview.choices.contains(&choice) {
            return Err(
                Code::Conflict.because(format!("{id} cannot be approved {}", choice.label()))
            );
        }
        let typed = typed.unwrap_or_default();
        if let Some(word) = preview.confirmation
            && word != typed
            && preview.action.is_none_or(|action| action != typed)
        {
            return Err(Code::Invalid.because(format!("type {word} to approve this")));
        }
    }
    call.hub.commit_asks(db).await?;
    done(format!("{id}: {}", verdict(choice, approver)))
}

fn verdict(choice: Choice, approver: &str) -> String {
    match choice {
        Choice::Deny => format!("denied by {approver}"),
        yes => format!("approved {} by {approver}", yes.label()),
    }
}

impl Outcome {
    pub fn text(&self) -> String {
        match (&self.choice, &self.approver) {
            (Some(choice), Some(approver)) => verdict(choice.0, approver),
            _ => "answered on its machine, or expired".into(),
        }
    }
}
