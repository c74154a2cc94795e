//! The hub's database. Every statement is written once, in the SQL that SQLite and PostgreSQL share.

pub mod backup;
mod postgres;
mod row;
mod sqlite;

use std::path::Path;

use postgres::Listener;
pub use row::{Cell, Row};

use crate::{Code, Result};

const FORMAT: i64 = 1;
const SCHEMA: &str = include_str!("schema.sql");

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

/// Dropping it in a transaction rolls that back. SQLite has just one, so nothing slow may be awaited while it is held.
pub enum Connection<'a> {
    Sqlite(sqlite::Connection<'a>),
    Postgres(postgres::Connection<'a>),
}

impl Store {
    /// Opens PostgreSQL by its URL, or else the SQLite database in `state`. An empty one gets the tables.
    pub async fn open(url: Option<&str>, state: &Path) -> Result<Self> {
        let store = match url {
            Some(url) => Self::Postgres(Box::new(postgres::Pool::new(url)?)),
            None => Self::Sqlite(sqlite::Database::open(&state.join("hub.db"))?),
        };
        let db = store.begin_alone().await?;
        let (exists, schema) = match store {
            Self::Sqlite(_) => ("SELECT 1 FROM sqlite_schema WHERE name = 'format'", SCHEMA.into()),
            // Text then sorts by its bytes, as in SQLite.
            Self::Postgres(_) => (
                "SELECT 1 WHERE to_regclass('format') IS NOT NULL",
                SCHEMA.replace(" TEXT", r#" TEXT COLLATE "C""#),
            ),
        };
        if sql!(db, exists)?.is_empty() {
            db.script(&schema).await?;
            sql!(db, "INSERT INTO format VALUES ($1)", FORMAT)?;
        }
        let found = sql!(db, "SELECT version FROM format")?.pop();
        check_format("the database", found.map_or(0, |row| row.int("version")))?;
        db.commit().await?;
        Ok(store)
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    async fn connection(&self) -> Result<Connection<'_>> {
        Ok(match self {
            Self::Sqlite(database) => Connection::Sqlite(database.connection().await),
            Self::Postgres(pool) => Connection::Postgres(pool.connection().await?),
        })
    }

    /// Runs one statement. One that fails is never tried again, since it may have taken effect.
    pub async fn rows(&self, statement: &str, values: &[Cell]) -> Result<Vec<Row>> {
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
    pub async fn rows(&self, statement: &str, values: &[Cell]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each(statement, values, keep).await?;
        Ok(rows)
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
    if found == FORMAT {
        return Ok(());
    }
    Err(Code::Invalid.because(format!(
        "{what} has format {found}, and this Pinfold reads format {FORMAT}. Upgrade Pinfold"
    )))
}
