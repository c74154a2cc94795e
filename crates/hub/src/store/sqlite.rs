//! The embedded database. Statements run on the caller's thread, which costs less than waking another.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use pinfold_policy::text::visible_path;
use rusqlite::types::{Assign, Null, ToSql, Value};
use rusqlite::{CachedStatement, ErrorCode, params_from_iter};
use tokio::sync::{Mutex, MutexGuard};

use super::{Cell, Row};
use crate::{Code, Failure, Result};

/// A commit survives the hub's death at once, and a power cut after this long.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub struct Database(Mutex<rusqlite::Connection>);

pub struct Connection<'a>(MutexGuard<'a, rusqlite::Connection>);

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite says only this when it has no room for the files beside the database.
        let fix = match error.sqlite_error_code() {
            Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => {
                "; check that its disk has space, and can be written"
            }
            _ => "",
        };
        Code::Unavailable.cannot("use the hub's database")(format!("{error}{fix}"))
    }
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let created = File::options().append(true).create(true).mode(0o600).open(path);
        drop(created.map_err(Code::Unavailable.cannot(format!("open {}", visible_path(path))))?);
        let db = rusqlite::Connection::open(path)?;
        db.set_prepared_statement_cache_capacity(256);
        db.execute_batch(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=16384; \
             PRAGMA journal_size_limit=67108864; PRAGMA secure_delete=FAST",
        )?;
        let syncer = rusqlite::Connection::open(path)?;
        std::thread::Builder::new().name("sync".into()).spawn(move || {
            loop {
                std::thread::sleep(SYNC_INTERVAL);
                // Whatever stops this also fails the next write, which reports it.
                let _ = syncer.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            }
        })?;
        Ok(Self(Mutex::new(db)))
    }

    pub async fn connection(&self) -> Connection<'_> {
        Connection(self.0.lock().await)
    }
}

impl Connection<'_> {
    fn prepare(&self, statement: &str) -> Result<CachedStatement<'_>> {
        Ok(self.0.prepare_cached(&statement.replace('$', "?"))?)
    }

    pub fn each(
        &self,
        statement: &str,
        values: &[Cell],
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.prepare(statement)?;
        let names: Rc<[String]> = statement.column_names().map(Into::into).collect();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            let cells = (0..names.len()).map(|column| row.get::<_, Value>(column).map(Cell::from));
            visit(Row { names: Rc::clone(&names), cells: cells.collect::<Result<_, _>>()? })?;
        }
        Ok(())
    }

    pub fn many(&self, statement: &str, lists: &[Vec<Cell>]) -> Result<()> {
        let mut statement = self.prepare(statement)?;
        for list in lists {
            statement.execute(params_from_iter(list))?;
        }
        Ok(())
    }

    pub fn script(&self, statements: &str) -> Result<()> {
        Ok(self.0.execute_batch(statements)?)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.0.execute_batch("ROLLBACK");
        }
    }
}

impl ToSql for Cell {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => Null.to_sql(assign),
            Self::Int(number) => number.to_sql(assign),
            Self::Text(text) => text.to_sql(assign),
            Self::Blob(bytes) => bytes.to_sql(assign),
        }
    }
}

impl From<Value> for Cell {
    fn from(value: Value) -> Self {
        match value {
            Value::Null | Value::Real(_) => Self::Null,
            Value::Integer(number) => Self::Int(number),
            Value::Text(text) => Self::Text(text),
            Value::Blob(bytes) => Self::Blob(bytes),
        }
    }
}
