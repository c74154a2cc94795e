//! The hub's database. Every statement is written once, in the SQL that SQLite and PostgreSQL share.

pub mod backup;
mod postgres;
mod postgres_url;
mod row;
pub mod sealing;
pub mod settings;
mod sqlite;
pub mod tables;

use std::path::Path;

use postgres::Listener;
pub use row::{Cell, Json, Row, Rows, words};

use crate::{Code, Result};

/// What each format adds to the one before it.
const SCHEMAS: [&str; 2] =
    [include_str!("schema.sql"), "CREATE TABLE sealing (key TEXT NOT NULL);"];
const FORMAT: i64 = SCHEMAS.len() as i64;

/// `sql!(db, "… $1 …", value)` runs a statement on a [`Store`] or a [`Connection`], and gives its rows.
macro_rules! sql {
    ($db:expr, $statement:expr $(, $value:expr)* $(,)?) => {
        $db.rows($statement, &[$($crate::store::Cell::from($value)),*]).await
    };
}
pub(crate) use sql;

/// Milliseconds since 1970.
pub fn now() -> i64 {
    pinfold_ledger::Timestamp::now().as_millisecond()
}

pub enum Store {
    Sqlite(sqlite::Database),
    Postgres(Box<postgres::Pool>),
}

/// Dropping it in a transaction rolls that back. SQLite has just one, so every other call waits while it is held.
pub enum Connection<'a> {
    Sqlite(sqlite::Connection<'a>),
    Postgres(Box<postgres::Connection>),
}

impl Store {
    /// Opens PostgreSQL by its URL, or else the SQLite database in `state`. It gets the tables that it lacks.
    pub async fn open(url: Option<&str>, state: &Path) -> Result<Self> {
        let store = match url {
            Some(url) => Self::Postgres(Box::new(postgres::Pool::new(url)?)),
            None => Self::Sqlite(sqlite::Database::open(&state.join("hub.db"))?),
        };
        let db = store.begin_alone().await?;
        let (exists, text) = match store {
            Self::Sqlite(_) => ("SELECT 1 FROM sqlite_schema WHERE name = 'format'", " TEXT"),
            // Text then sorts by its bytes, as in SQLite.
            Self::Postgres(_) => {
                ("SELECT 1 WHERE to_regclass('format') IS NOT NULL", r#" TEXT COLLATE "C""#)
            }
        };
        let mut found = 0;
        if !sql!(db, exists)?.is_empty() {
            found = sql!(db, "SELECT version FROM format")?.value()?.unwrap_or(0);
            check_format("the database", found)?;
        }
        for (format, schema) in (1i64..).zip(SCHEMAS).filter(|(format, _)| *format > found) {
            db.script(&schema.replace(" TEXT", text)).await?;
            sql!(db, "DELETE FROM format")?;
            sql!(db, "INSERT INTO format VALUES ($1)", format)?;
        }
        db.commit().await?;
        Ok(store)
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    pub async fn has_accounts(&self) -> Result<bool> {
        Ok(!sql!(self, "SELECT 1 FROM users LIMIT 1")?.is_empty())
    }

    pub async fn is_sealed(&self) -> Result<bool> {
        Ok(!sql!(self, "SELECT 1 FROM sealing")?.is_empty())
    }

    /// Writes `tables` anew, so that what they once held is no longer in the database's files.
    async fn erase_deleted(&self, tables: &str) -> Result<()> {
        let statement = match self {
            Self::Sqlite(_) => "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)".into(),
            Self::Postgres(_) => format!("VACUUM FULL {tables}"),
        };
        self.connection().await?.script(&statement).await
    }

    async fn connection(&self) -> Result<Connection<'_>> {
        Ok(match self {
            Self::Sqlite(database) => Connection::Sqlite(database.connection().await),
            Self::Postgres(pool) => Connection::Postgres(Box::new(pool.connection().await?)),
        })
    }

    /// Runs one statement. One that fails is never tried again, since it may have taken effect.
    pub async fn rows(&self, statement: &str, values: &[Cell]) -> Result<Rows> {
        self.connection().await?.rows(statement, values).await
    }

    pub async fn begin(&self) -> Result<Connection<'_>> {
        self.begin_with("BEGIN IMMEDIATE", "BEGIN").await
    }

    /// Begins a transaction that waits for every other one begun this way, on any hub.
    pub async fn begin_alone(&self) -> Result<Connection<'_>> {
        self.begin_with("BEGIN IMMEDIATE", "BEGIN; SELECT pg_advisory_xact_lock(7402)").await
    }

    /// Begins to read one unchanging view.
    async fn snapshot(&self) -> Result<Connection<'_>> {
        self.begin_with("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
    }

    async fn begin_with(&self, sqlite: &str, postgres: &str) -> Result<Connection<'_>> {
        let mut connection = self.connection().await?;
        if let Connection::Postgres(connection) = &mut connection {
            connection.in_transaction = true;
        }
        connection.script(if self.is_shared() { postgres } else { sqlite }).await?;
        Ok(connection)
    }

    pub async fn listen(&self, channels: &[&str]) -> Result<Option<Listener>> {
        match self {
            Self::Sqlite(_) => Ok(None),
            Self::Postgres(pool) => pool.listen(channels).await.map(Some),
        }
    }
}

impl Connection<'_> {
    pub async fn rows(&self, statement: &str, values: &[Cell]) -> Result<Rows> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each(statement, values, keep).await?;
        Ok(Rows(rows))
    }

    async fn each(
        &self,
        statement: &str,
        values: &[Cell],
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.each(statement, values, visit),
            Self::Postgres(db) => db.each(statement, values, visit).await,
        }
    }

    /// Runs a statement for each list of values, with no round trip between them.
    pub async fn many(&self, statement: &str, lists: &[Vec<Cell>]) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.many(statement, lists),
            Self::Postgres(db) => db.many(statement, lists).await,
        }
    }

    /// Sends a short text, on commit, to every hub that listens on `channel`. SQLite has no other hubs.
    pub async fn notify(&self, channel: &str, text: &str) -> Result<()> {
        if matches!(self, Self::Postgres(_)) {
            sql!(self, "SELECT 1 FROM pg_notify($1, $2)", channel, text)?;
        }
        Ok(())
    }

    async fn script(&self, statements: &str) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.script(statements),
            Self::Postgres(db) => db.script(statements).await,
        }
    }

    pub async fn commit(mut self) -> Result<()> {
        self.script("COMMIT").await?;
        if let Self::Postgres(connection) = &mut self {
            connection.in_transaction = false;
        }
        Ok(())
    }
}

fn check_format(what: &str, found: i64) -> Result<()> {
    if (1..=FORMAT).contains(&found) {
        return Ok(());
    }
    Err(Code::Invalid.because(format!(
        "{what} has format {found}, and this Pinfold reads format {FORMAT}. Upgrade Pinfold"
    )))
}
