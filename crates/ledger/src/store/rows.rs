//! The chain's types as rows.

use jiff::Timestamp;
use rusqlite::{
    Connection, Error::FromSqlConversionFailure, OptionalExtension, Row, RowIndex, params,
    types::Type,
};
use serde_json::value::RawValue;

use crate::{
    chain::{Head, Rotation},
    error::Fault,
    event::Entry,
    key::PublicKey,
};

/// The current time, as precisely as it is stored.
pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

pub fn time(row: &Row, column: impl RowIndex) -> rusqlite::Result<Timestamp> {
    Timestamp::from_millisecond(row.get(column)?)
        .map_err(|error| FromSqlConversionFailure(0, Type::Integer, error.into()))
}

pub fn head(db: &Connection) -> Result<Head, Fault> {
    let head = db.prepare_cached("SELECT * FROM head WHERE rowid = 1")?.query_row([], |row| {
        Ok(Head {
            pruned: row.get(0)?,
            anchor: row.get(1)?,
            last: row.get(2)?,
            tip: row.get(3)?,
            key: PublicKey(row.get(4)?),
            signature: row.get(5)?,
        })
    });
    head.map_err(|error| match error.sqlite_error_code() {
        Some(_) => error.into(),
        None => Fault::Damaged("the signed head of its chain is missing".into()),
    })
}

pub fn put_head(db: &Connection, head: &Head) -> rusqlite::Result<()> {
    let Head { pruned, anchor, last, tip, key, signature } = head;
    db.prepare_cached(
        "REPLACE INTO head(rowid, pruned, anchor, last, tip, key, signature) \
         VALUES (1, ?, ?, ?, ?, ?, ?)",
    )?
    .execute(params![pruned, anchor, last, tip, key.0, signature])
    .map(drop)
}

pub fn entry(row: &Row) -> rusqlite::Result<Entry> {
    let detail = row.get::<_, Option<String>>(8)?.map(RawValue::from_string).transpose();
    Ok(Entry {
        seq: row.get(0)?,
        time: time(row, 1)?,
        kind: row.get(2)?,
        run: row.get(3)?,
        workspace: row.get(4)?,
        action: row.get(5)?,
        verdict: row.get(6)?,
        summary: row.get(7)?,
        detail: detail.map_err(|error| FromSqlConversionFailure(8, Type::Text, error.into()))?,
        hash: row.get(9)?,
        seal: row.get(10)?,
    })
}

pub fn oldest_time(db: &Connection) -> rusqlite::Result<Option<Timestamp>> {
    db.query_row("SELECT time FROM events ORDER BY seq LIMIT 1", [], |row| time(row, 0)).optional()
}

pub fn put_entries(db: &Connection, entries: &[Entry]) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached("INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?,?,?)")?;
    for entry in entries {
        insert.execute(params![
            entry.seq,
            entry.time.as_millisecond(),
            entry.kind,
            entry.run,
            entry.workspace,
            entry.action,
            entry.verdict,
            entry.summary,
            entry.detail.as_ref().map(|detail| detail.get()),
            entry.hash,
            entry.seal,
        ])?;
    }
    Ok(())
}

pub fn rotations(db: &Connection) -> rusqlite::Result<Vec<Rotation>> {
    let read = |row: &Row| {
        Ok(Rotation {
            last: row.get(0)?,
            tip: row.get(1)?,
            old: PublicKey(row.get(2)?),
            new: PublicKey(row.get(3)?),
            signature: row.get(4)?,
        })
    };
    db.prepare("SELECT * FROM rotations ORDER BY last")?.query_map([], read)?.collect()
}

pub fn put_rotation(db: &Connection, rotation: &Rotation) -> rusqlite::Result<()> {
    let Rotation { last, tip, old, new, signature } = rotation;
    let values = params![last, tip, old.0, new.0, signature];
    db.execute("INSERT INTO rotations VALUES (?, ?, ?, ?, ?)", values).map(drop)
}
