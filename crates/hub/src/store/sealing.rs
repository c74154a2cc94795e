//! The credentials that the hub must be able to use, encrypted under a key that is kept outside the database.
//!
//! The table `sealing` names the key that every hub has to seal with. While it is empty, nothing is sealed.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use pinfold_policy::text::{counted, visible_path};
use pinfold_supervisor::say;
use pinfold_vault::cipher::{self, Key};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::settings::is_sensitive;
use super::{Cell, Connection, Row, Store, sql};
use crate::private_file::read_private;
use crate::{Code, Result};

const MARK: &str = "\u{1}sealed:";
const SHORTEST_KEY: usize = 32;

/// A table with credentials in it.
pub struct Table {
    name: &'static str,
    /// The columns that name a row. A sealed value opens in no other.
    keys: &'static [&'static str],
    secrets: &'static [&'static str],
}

pub const OAUTH: Table = Table {
    name: "oauth",
    keys: &["owner", "name"],
    secrets: &["device_code", "access_token", "refresh_token"],
};
/// Some services put a key in the address.
pub const SERVERS: Table =
    Table { name: "servers", keys: &["owner", "name"], secrets: &["url", "token"] };
/// Only the settings that are named like a credential.
pub const CONFIG: Table = Table { name: "config", keys: &["key"], secrets: &["value"] };

#[derive(clap::Args)]
#[group(id = "sealing")]
pub struct Options {
    /// Encrypt OAuth and MCP tokens and secret settings with this key, the same on every hub
    #[arg(long, value_name = "FILE")]
    sealing_key: Option<PathBuf>,
    /// If the key is lost: delete whatever was sealed with it
    #[arg(long)]
    forget_sealed: bool,
}

/// The first key seals. The others open what was sealed before it.
pub struct Sealer(Vec<Key>);

fn name_of(key: &Key) -> String {
    hex::encode(Sha256::new_with_prefix("pinfold hub key name\0").chain_update(**key).finalize())
}

fn read_keys(file: &std::path::Path) -> Result<Vec<Key>> {
    let text = read_private(file)?;
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() || lines.iter().any(|line| line.len() < SHORTEST_KEY) {
        return Err(Code::Invalid.because(format!(
            "{} must hold a key of {SHORTEST_KEY} or more random characters; `openssl rand -hex 32` makes one",
            visible_path(file)
        )));
    }
    let hash = |line| Sha256::new_with_prefix("pinfold hub key\0").chain_update(line).finalize();
    Ok(lines.into_iter().map(|line| Key::new(hash(line).into())).collect())
}

impl Table {
    fn context(&self, row: &[Cell], column: &str) -> String {
        let part = |cell: &Cell| match cell {
            Cell::Int(number) => format!("{number}\0"),
            Cell::Text(text) => format!("{text}\0"),
            Cell::Null | Cell::Blob(_) => "\0".into(),
        };
        format!("{}\0{}{column}", self.name, row.iter().map(part).collect::<String>())
    }

    fn keys_of(&self, row: &Row) -> Result<Vec<Cell>> {
        self.keys.iter().map(|key| row.cell(key).cloned()).collect()
    }

    fn is_secret(&self, keys: &[Cell]) -> bool {
        self.name != CONFIG.name || matches!(keys, [Cell::Text(key)] if is_sensitive(key))
    }
}

impl Sealer {
    /// Checks the key against the database, and seals with it whatever is not yet, all or nothing.
    pub async fn start(options: Options, store: &Store) -> Result<Self> {
        let keys = options.sealing_key.as_deref().map(read_keys).transpose()?;
        let sealer = Self(keys.unwrap_or_default());
        let db = store.begin_alone().await?;
        let named: Option<String> = sql!(db, "SELECT key FROM sealing")?.value()?;
        let is_ours = |name: &str| sealer.0.iter().any(|key| name_of(key) == name);
        if named.is_some_and(|name| !is_ours(&name)) && !options.forget_sealed {
            return Err(Code::Invalid.because(
                "this database's tokens are sealed with a key that this hub was not given; name its file \
                 with --sealing-key. If it is lost, --forget-sealed deletes them",
            ));
        }
        sql!(db, "DELETE FROM sealing")?;
        if let Some(key) = sealer.0.first() {
            sql!(db, "INSERT INTO sealing VALUES ($1)", name_of(key))?;
        }
        let mut sealed = 0;
        let mut forgotten = 0;
        for table in [&OAUTH, &SERVERS, &CONFIG] {
            let lock = if store.is_shared() { " FOR UPDATE" } else { "" };
            for row in sql!(db, &format!("SELECT * FROM {}{lock}", table.name))?.0 {
                match sealer.seal_again(&db, table, &row, options.forget_sealed).await? {
                    Some(count) => sealed += count,
                    None => forgotten += 1,
                }
            }
        }
        db.commit().await?;
        if forgotten > 0 {
            say(format!("deleted {} that no key here opens", counted(forgotten, "row")));
        }
        if sealed > 0 {
            store.erase_deleted("oauth, servers, config").await?;
            say(format!("sealed {}; earlier backups are as they were", counted(sealed, "value")));
        }
        Ok(sealer)
    }

    /// Returns how many of a row's values it sealed, or `None` if it deleted the row.
    async fn seal_again(
        &self,
        db: &Connection<'_>,
        table: &Table,
        row: &Row,
        may_forget: bool,
    ) -> Result<Option<usize>> {
        let name = table.name;
        let keys = table.keys_of(row)?;
        let mut count = 0;
        let matches = (1..).zip(table.keys).map(|(place, key)| format!("{key} = ${place}"));
        let matches = matches.collect::<Vec<_>>().join(" AND ");
        for column in table.secrets.iter().filter(|_| table.is_secret(&keys)) {
            let Cell::Text(stored) = row.cell(column)? else { continue };
            let context = table.context(&keys, column);
            match (self.open_value(stored, &context), self.0.first()) {
                (None, _) if may_forget => {
                    db.rows(&format!("DELETE FROM {name} WHERE {matches}"), &keys).await?;
                    return Ok(None);
                }
                (Some((plain, by)), Some(key)) if by != Some(key) => {
                    let last = keys.len() + 1;
                    let update = format!("UPDATE {name} SET {column} = ${last} WHERE {matches}");
                    let sealed = seal_value(key, &plain, &context)?;
                    db.rows(&update, &[&keys[..], &[sealed.into()]].concat()).await?;
                    count += 1;
                }
                _ => {}
            }
        }
        Ok(Some(count))
    }

    /// The text, and the key that it was sealed with.
    fn open_value(&self, stored: &str, context: &str) -> Option<(String, Option<&Key>)> {
        let Some(sealed) = stored.strip_prefix(MARK) else { return Some((stored.into(), None)) };
        let sealed = BASE64_STANDARD.decode(sealed).ok()?;
        self.0.iter().find_map(|key| {
            let plain = cipher::decrypt(key, &sealed, context.as_bytes())?;
            Some((str::from_utf8(&plain).ok()?.into(), Some(key)))
        })
    }

    /// A whole row of `table`, with its credentials as they are used.
    pub fn open<T: DeserializeOwned>(&self, table: &Table, mut row: Row) -> Result<T> {
        let keys = table.keys_of(&row)?;
        for (column, cell) in row.names.iter().zip(&mut row.cells) {
            if let Cell::Text(stored) = cell
                && table.secrets.contains(&column.as_str())
                && table.is_secret(&keys)
            {
                let opened = self.open_value(stored, &table.context(&keys, column));
                *stored = opened.ok_or_else(out_of_date)?.0;
            }
        }
        row.read()
    }

    /// Gives what turns a column's value into what is stored, for the row of `table` with these `keys`.
    pub async fn for_row(
        &self,
        store: &Store,
        table: &'static Table,
        keys: Vec<Cell>,
    ) -> Result<impl Fn(&str, Option<&str>) -> Result<Option<String>>> {
        let key = self.0.first().cloned();
        let is_secret = table.is_secret(&keys);
        // Another hub may have started with a new key since this one did.
        let named: Option<String> = sql!(store, "SELECT key FROM sealing")?.value()?;
        if is_secret && named != key.as_ref().map(name_of) {
            return Err(out_of_date());
        }
        Ok(move |column: &str, value: Option<&str>| match (value, &key) {
            (Some(value), _) if value.starts_with(MARK) => {
                Err(Code::Invalid.because("a value cannot begin with a control character"))
            }
            (Some(value), Some(key)) if is_secret => {
                seal_value(key, value, &table.context(&keys, column)).map(Some)
            }
            _ => Ok(value.map(Into::into)),
        })
    }
}

fn seal_value(key: &Key, plain: &str, context: &str) -> Result<String> {
    let sealed = cipher::encrypt(key, plain.as_bytes(), context.as_bytes())?;
    Ok(format!("{MARK}{}", BASE64_STANDARD.encode(sealed)))
}

fn out_of_date() -> crate::Failure {
    Code::Unavailable.because(
        "this hub lacks the key that seals this; its operator must start it again with the current --sealing-key",
    )
}
