//! The team's inbox. A device reports its open asks and collects the answers; the receipt is made and spent on the device.

use pinfold_ledger::{Choice, Timestamp};
use pinfold_policy::Tier;
use pinfold_policy::text::{visible, visible_lines};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Args, Call, done};
use crate::store::{Row, now, sql};
use crate::{Code, Result};

pub const MOST_ASKS: usize = 100;
pub const LARGEST_PREVIEW: usize = 64 << 10;
/// The asks that wait for a person, given the time as `$1`.
pub const WAITING: &str = "closed_at IS NULL AND choice IS NULL AND expires_at > $1";

/// An open ask, as its device reports it.
#[derive(Serialize, Deserialize)]
pub struct Reported {
    pub listing: Listing,
    pub preview: Shown,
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
pub struct Shown {
    headline: String,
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

impl Shown {
    /// As plain text. Every line that the agent chose stands behind a bar.
    pub fn text(&self, id: &str) -> String {
        let quoted = |text: &str| {
            visible_lines(text).lines().map(|line| format!("│ {line}\n")).collect::<String>()
        };
        let mut text =
            format!("{} ({})\n\n{}", visible(&self.headline), self.tier, quoted(&self.target));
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
pub async fn sync(mut call: Call) -> Result<Value> {
    let asks: Vec<Reported> = call.args.take("asks")?;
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
    let answer = |row: &Row| {
        Ok(Answer {
            id: row.text("id").split('@').next().unwrap_or_default().into(),
            fingerprint: row.text("fingerprint").into(),
            choice: row.parsed("choice")?,
            user: row.text("approver").into(),
            uid: row.uid("approver_uid"),
            via: row.text("via").into(),
        })
    };
    let given = "SELECT * FROM asks WHERE device = $1 AND closed_at IS NULL AND choice IS NOT NULL";
    sql!(call.hub.store, given, call.who.device.as_deref())?.iter().map(answer).collect()
}

pub async fn pending(call: Call) -> Result<Value> {
    let (low, high) = call.scope();
    let waiting = format!(
        "SELECT * FROM asks WHERE {WAITING} AND owner BETWEEN $2 AND $3 ORDER BY created_at, id LIMIT 100"
    );
    let listed = |row: &Row| {
        let mut ask = Args::of(row.parsed("listing")?).0;
        ask.extend([
            ("machine".into(), row.text("device").into()),
            ("preview".into(), row.parsed("preview")?),
        ]);
        Ok(Value::Object(ask))
    };
    sql!(call.hub.store, &waiting, now(), low, high)?.iter().map(listed).collect()
}

pub async fn approve(mut call: Call) -> Result<Value> {
    let choice = call.args.take::<Option<Choice>>("choice")?.unwrap_or(Choice::Once);
    answer(call, choice).await
}

pub async fn deny(call: Call) -> Result<Value> {
    answer(call, Choice::Deny).await
}

async fn answer(call: Call, choice: Choice) -> Result<Value> {
    let id = call.args.text("id");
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
    let Some(ask) = answered.first() else {
        let ask = sql!(db, "SELECT * FROM asks WHERE id = $1", id)?
            .pop()
            .ok_or_else(|| call.missing())?;
        return Err(Code::Conflict.because(format!("{id} is no longer open: {}", fate(&ask))));
    };
    let shown: Shown = ask.parsed("preview")?;
    if choice != Choice::Deny && !shown.choices.contains(&choice) {
        return Err(Code::Conflict.because(format!("{id} cannot be approved {}", choice.label())));
    }
    match shown.confirmation.filter(|_| choice != Choice::Deny) {
        Some(word) if word != call.args.text("confirmation") => {
            Err(Code::Invalid.because(format!("type {word} to approve this")))
        }
        _ => call
            .hub
            .commit_asks(db)
            .await
            .and_then(|()| done(format!("{id}: {}", verdict(choice, approver)))),
    }
}

fn verdict(choice: Choice, approver: &str) -> String {
    match choice {
        Choice::Deny => format!("denied by {approver}"),
        yes => format!("approved {} by {approver}", yes.label()),
    }
}

/// What became of an ask that no longer waits.
pub fn fate(ask: &Row) -> String {
    let answered = ask.parsed("choice").map(|choice| verdict(choice, ask.text("approver")));
    answered.unwrap_or_else(|_| "answered on its machine, or expired".into())
}
