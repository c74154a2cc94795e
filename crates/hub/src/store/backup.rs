//! The whole database as JSON lines, which either kind of database can be restored from.

use std::io::{BufRead, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Cell, FORMAT, SCHEMAS, Store, check_format, sql};
use crate::{Code, Result};

/// What matters only while hubs run.
const TRANSIENT: [&str; 5] = ["format", "attempts", "codes", "hubs", "mail"];
const BATCH_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    PinfoldHubBackup(i64),
    Row(String, Vec<Option<Field>>),
    /// Of every line before it.
    Sha256(String),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Field {
    Int(i64),
    Text(String),
    Blob { base64: String },
}

fn tables() -> impl Iterator<Item = &'static str> {
    let lines = SCHEMAS.into_iter().flat_map(str::lines);
    let names = lines.filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split(' ').next());
    names.filter(|name| !TRANSIENT.contains(name))
}

/// Writes one consistent view, while hubs go on running. Returns the number of rows.
pub async fn write(store: &Store, mut out: impl Write) -> Result<usize> {
    let db = store.snapshot().await?;
    let mut digest = Sha256::new();
    let mut rows = 0;
    let mut put = |line: &Line, digest: &mut Sha256| -> Result<()> {
        let text = serde_json::to_string(line)?;
        digest.update(&text);
        Ok(writeln!(out, "{text}")?)
    };
    put(&Line::PinfoldHubBackup(FORMAT), &mut digest)?;
    for table in tables() {
        let field = |cell| match cell {
            Cell::Null => None,
            Cell::Int(number) => Some(Field::Int(number)),
            Cell::Text(text) => Some(Field::Text(text)),
            Cell::Blob(bytes) => Some(Field::Blob { base64: BASE64_STANDARD.encode(bytes) }),
        };
        db.each(&format!("SELECT * FROM {table}"), &[], |row| {
            rows += 1;
            put(&Line::Row(table.into(), row.cells.into_iter().map(field).collect()), &mut digest)
        })
        .await?;
    }
    put(&Line::Sha256(hex::encode(digest.clone().finalize())), &mut digest)?;
    out.flush()?;
    Ok(rows)
}

/// Fills a database that has no account, with all of a backup or none of it. Returns the number of rows.
pub async fn restore(store: &Store, backup: impl BufRead) -> Result<usize> {
    let damaged = || {
        Code::Invalid
            .because("this is not a whole, unchanged backup of a hub; nothing was restored")
    };
    let db = store.begin_alone().await?;
    if !sql!(db, "SELECT 1 FROM users LIMIT 1")?.is_empty() {
        return Err(Code::Conflict.because(
            "this database has accounts already; restore into a new one, with --state or --database",
        ));
    }
    // A hub that has started here has named its key. The one that counts is the backup's.
    sql!(db, "DELETE FROM sealing")?;
    let mut digest = Sha256::new();
    let mut rows = 0;
    let mut statement = String::new();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for (number, text) in backup.lines().enumerate() {
        let text = text.map_err(|_| damaged())?;
        let line = serde_json::from_str(&text).map_err(|_| damaged())?;
        let next = match &line {
            Line::Row(table, fields) if tables().any(|known| known == table) => {
                let places: Vec<_> = (1..=fields.len()).map(|place| format!("${place}")).collect();
                format!("INSERT INTO {table} VALUES ({})", places.join(", "))
            }
            _ => String::new(),
        };
        if !batch.is_empty() && (next != statement || bytes > BATCH_BYTES) {
            db.many(&statement, &std::mem::take(&mut batch)).await?;
            bytes = 0;
        }
        match line {
            Line::PinfoldHubBackup(format) if number == 0 => check_format("the backup", format)?,
            Line::Row(_, fields) if number > 0 && !next.is_empty() => {
                let cell = |field| match field {
                    None => Ok(Cell::Null),
                    Some(Field::Int(number)) => Ok(Cell::Int(number)),
                    Some(Field::Text(text)) => Ok(Cell::Text(text)),
                    Some(Field::Blob { base64 }) => BASE64_STANDARD.decode(base64).map(Cell::Blob),
                };
                batch.push(
                    fields
                        .into_iter()
                        .map(cell)
                        .collect::<Result<_, _>>()
                        .map_err(|_| damaged())?,
                );
                statement = next;
                bytes += text.len();
                rows += 1;
            }
            Line::Sha256(sum) if sum == hex::encode(digest.clone().finalize()) => {
                return db.commit().await.map(|()| rows);
            }
            _ => break,
        }
        digest.update(&text);
    }
    Err(damaged())
}
