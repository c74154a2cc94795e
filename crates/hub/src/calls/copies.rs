//! The hub's copies of ledgers: taking them in part by part, verifying and exporting them.

use pinfold_ledger::{Break, Entry, Event, Header, Kind, Place, PublicKey};
use pinfold_plumbing::token;
use pinfold_policy::text::counted;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Call;
use super::arguments::{Ledger, LedgerPage, LedgerPart};
use crate::state::Hub;
use crate::store::tables::Chain;
use crate::store::{Cell, Json, Store, now, sql};
use crate::{Code, Failure, Result};

pub const PART_EVENTS: usize = 256;
pub const PART_BYTES: usize = 1 << 20;

/// The next stretch of a chain. Entries are sent as text, since their exact bytes are what was hashed.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub after: Place,
    /// Where the sender takes the copy to end. If that is not `after`, there is no copy or the ledger no longer
    /// continues it, and this part begins a new one.
    pub tip: Option<Place>,
    pub entries: Vec<String>,
    /// The signed head that these entries lead to, in this part or a later one.
    pub header: String,
}

/// Whose ledger it is. A hub's own belongs to nobody, and so only root reads it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub machine: &'a str,
    pub owner: u32,
}

/// A row of `events`.
#[derive(Deserialize)]
struct Stored {
    seq: u64,
    entry: String,
}

fn broken(fault: Break) -> Failure {
    Code::Invalid.because(format!("the chain is broken: {fault}"))
}

impl<'a> Source<'a> {
    fn of(call: &'a Call) -> Self {
        Self { machine: call.who.device.as_deref().unwrap_or_default(), owner: call.uid() }
    }

    pub async fn tip(self, store: &Store) -> Result<Option<Place>> {
        let current =
            "SELECT tip FROM chains WHERE machine = $1 AND owner = $2 AND ended_at IS NULL";
        Ok(sql!(store, current, self.machine, self.owner)?.value()?.map(|Json(tip)| tip))
    }

    /// Stores a part that continues the copy, and returns the new tip once that is committed. Nothing is ever replaced.
    pub async fn keep(self, hub: &Hub, part: Part) -> Result<Place> {
        let header =
            Header::parse(part.header.as_bytes()).map_err(Code::Invalid.cannot("read the head"))?;
        if part.entries.len() > PART_EVENTS || header.end().seq > i64::MAX.cast_unsigned() {
            return Err(
                Code::TooLarge.because(format!("a part holds at most {PART_EVENTS} events"))
            );
        }
        let mut tip = part.after;
        let mut rows = Vec::with_capacity(part.entries.len());
        for text in part.entries {
            let entry: Entry = serde_json::from_str(&text)?;
            tip = tip.then(&entry).map_err(broken)?;
            if text.contains('\n') || tip.seq > header.end().seq {
                return Err(broken(Break::Added { seq: tip.seq }));
            }
            let short = |text: &str| Cell::from(text.get(..text.floor_char_boundary(1024)));
            rows.push(vec![
                Cell::Null,
                entry.seq.into(),
                self.owner.into(),
                entry.time.as_millisecond().into(),
                short(&entry.kind),
                entry.run.as_deref().map_or(Cell::Null, short),
                short(&entry.action),
                entry.verdict.as_deref().map_or(Cell::Null, short),
                short(&entry.summary),
                text.into(),
            ]);
        }

        let json = |place: Place| serde_json::to_string(&place);
        let db = hub.store.begin().await?;
        if part.tip != Some(part.after) {
            let end = "UPDATE chains SET ended_at = $3 WHERE machine = $1 AND owner = $2 AND ended_at IS NULL AND tip = $4 RETURNING id";
            if let Some(old) =
                sql!(db, end, self.machine, self.owner, now(), part.tip.map(json).transpose()?)?
                    .value::<String>()?
            {
                let summary = format!(
                    "the ledger of {} no longer continues the copy {old}, which is kept",
                    self.machine,
                );
                hub.record(Event::new(Kind::Admin, "ledger.diverged", summary).verdict("failed"))
                    .await?;
            }
            sql!(
                db,
                "INSERT INTO chains VALUES ($1, $2, $3, $4, $5, $5, 0, NULL, $6, $6, NULL) ON CONFLICT DO NOTHING",
                token::new::<8>()?,
                self.machine,
                self.owner,
                header.head.key.to_string(),
                json(part.after)?,
                now(),
            )?;
        }
        let signed = Some(serde_json::to_string(&header)?).filter(|_| tip.seq == header.end().seq);
        let moved = sql!(
            db,
            "UPDATE chains SET tip = $4, events = events + $5, header = COALESCE($6, header), updated_at = $7 \
             WHERE machine = $1 AND owner = $2 AND ended_at IS NULL AND tip = $3 RETURNING *",
            self.machine,
            self.owner,
            json(part.after)?,
            json(tip)?,
            rows.len(),
            signed.as_deref(),
            now(),
        )?;
        let chain: Chain = moved
            .first()?
            .ok_or_else(|| Code::Conflict.because("this part does not continue the copy"))?;
        if signed.is_some() {
            header.vouches_for(tip, PublicKey::parse(&chain.key)?).map_err(broken)?;
        }
        for cell in rows.iter_mut().filter_map(|row| row.first_mut()) {
            *cell = chain.id.as_str().into();
        }
        db.many("INSERT INTO events VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)", &rows)
            .await?;
        db.commit().await?;
        hub.events_arrived();
        Ok(tip)
    }
}

pub async fn tip(call: Call) -> Result<Value> {
    Ok(json!(Source::of(&call).tip(&call.hub.store).await?))
}

pub async fn push(call: Call) -> Result<Value> {
    let LedgerPart { part } = call.args.read()?;
    let part = serde_json::from_value(part)?;
    Ok(json!(Source::of(&call).keep(call.hub, part).await?))
}

pub async fn list(call: Call) -> Result<Value> {
    let (low, high) = call.scope();
    let chains = sql!(
        call.hub.store,
        "SELECT id, machine, events, key, updated_at, ended_at FROM chains WHERE owner BETWEEN $1 AND $2 \
         ORDER BY machine, created_at LIMIT 9000",
        low,
        high,
    )?;
    Ok(chains.into())
}

/// A copy, and the newest signed head that it has reached.
async fn signed(call: &Call, name: &str) -> Result<(Chain, Header)> {
    let chain = Chain::find(&call.hub.store, name).await?.ok_or_else(|| call.missing())?;
    let early = || Code::Conflict.because("the first copy of this ledger is still arriving");
    let header = Header::parse(chain.header.as_ref().ok_or_else(early)?.as_bytes())?;
    Ok((chain, header))
}

/// The next entries after `after`, within the bounds of a part.
async fn entries(store: &Store, chain: &Chain, after: u64) -> Result<Vec<Stored>> {
    sql!(
        store,
        "SELECT seq, entry FROM (SELECT seq, entry, sum(length(entry)) OVER (ORDER BY seq) - length(entry) AS earlier \
         FROM (SELECT seq, entry FROM events WHERE chain = $1 AND seq > $2 ORDER BY seq LIMIT $3) AS part) AS sized \
         WHERE earlier < CAST($4 AS BIGINT) ORDER BY seq",
        &chain.id,
        after,
        PART_EVENTS,
        PART_BYTES,
    )?.all()
}

pub async fn verify(call: Call) -> Result<Value> {
    let Ledger { ledger } = call.args.read()?;
    let (chain, header) = signed(&call, &ledger).await?;
    let start = chain.start.0;
    let end = header.end().seq;
    let mut place = start;
    while place.seq < end {
        let rows = entries(&call.hub.store, &chain, place.seq).await?;
        if rows.is_empty() {
            return Err(broken(Break::Cut { seq: place.seq + 1, until: end }));
        }
        for row in rows.iter().take_while(|row| row.seq <= end) {
            let entry = serde_json::from_str(&row.entry)
                .map_err(|_| broken(Break::Edited { seq: place.seq + 1 }))?;
            place = place.then(&entry).map_err(broken)?;
        }
        tokio::task::yield_now().await;
    }
    header.vouches_for(place, PublicKey::parse(&chain.key)?).map_err(broken)?;
    if start.seq > header.start().seq {
        return Err(broken(Break::Removed { seq: header.start().seq + 1, until: start.seq }));
    }
    let events = end.saturating_sub(start.seq);
    let message =
        format!("intact: {} under the key {}", counted(events as usize, "event"), header.head.key);
    Ok(json!({ "events": events, "last": end, "key": header.head.key, "message": message }))
}

/// One page of an export. The first also has the header, and says where the export ends.
pub async fn export(call: Call) -> Result<Value> {
    let LedgerPage { ledger, after } = call.args.read()?;
    let (chain, header) = signed(&call, &ledger).await?;
    let start = chain.start.0;
    let rows = entries(&call.hub.store, &chain, after.unwrap_or(start.seq)).await?;
    let lines: Vec<_> = rows.iter().map(|row| json!([row.seq, row.entry])).collect();
    let last = header.end().seq;
    let header = serde_json::to_string(&header.for_copy(start))?;
    Ok(json!({ "id": chain.id, "header": header, "last": last, "lines": lines }))
}
