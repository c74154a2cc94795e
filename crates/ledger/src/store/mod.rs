//! The SQLite database: making it, opening it, and keeping its write-ahead log short.
//!
//! A commit is a few writes to that log and no `fsync`: it survives the death of the process at
//! once, and a power cut after the kernel's next write-back. Only moving the log into the database
//! syncs, which is what keeps a power cut from corrupting it.

pub mod index;
pub mod query;
pub mod rows;
pub mod sharing;
pub mod write;

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use crate::{
    FORMAT, FORMAT_WITH_SERVERS,
    chain::Head,
    error::{Error, Fault},
    key::SecretKey,
};

const DATABASE: &str = "ledger.db";
pub(crate) const WRITE_AHEAD_LOG: &str = "ledger.db-wal";

/// A process that finds the database closed reads the whole log first, so it must stay short.
const TIDY_LOG_BYTES: u64 = 192 * 1024;

pub(crate) struct Store {
    dir: PathBuf,
    db: Connection,
    /// The key, and the last head known to be signed by it.
    signer: Option<(SecretKey, Head)>,
    last_seal: Option<Instant>,
    /// Whether other machines may be writing it.
    pub is_shared: bool,
}

impl Store {
    pub fn open(dir: &Path) -> Result<Self, Fault> {
        let path = dir.join(DATABASE);
        let metadata = match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                // The user may have made it a link to an empty directory on another disk.
                create(&dir.canonicalize().unwrap_or_else(|_| dir.to_owned()))?;
                fs::metadata(&path).map_err(|_| Fault::Damaged(format!("{DATABASE} is missing")))?
            }
            other => other?,
        };
        // SQLite would take this for a new database, and delete the log beside it.
        if metadata.len() == 0 {
            return Err(Fault::Damaged(format!("{DATABASE} is empty")));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        sharing::prepare(&path, flags)?;
        let mut db = Connection::open_with_flags(path, flags)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        db.busy_handler(Some(wait_for_lock))?;
        db.set_prepared_statement_cache_capacity(32);
        match db.query_row("PRAGMA user_version", [], |row| row.get(0))? {
            FORMAT | FORMAT_WITH_SERVERS => {}
            0 => return Err(Fault::Damaged(format!("{DATABASE} is some other database"))),
            found => {
                let what = format!("the ledger in {}", dir.display());
                return Err(Error::Newer { what, found }.into());
            }
        }
        db.execute_batch(
            "PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=8192; PRAGMA cache_size=-512; \
             PRAGMA temp_store=MEMORY",
        )?;
        let is_shared = sharing::is_shared(&db)?;
        Ok(Self { dir: dir.to_owned(), db, signer: None, last_seal: None, is_shared })
    }

    /// Runs `read` on one unchanging view of the database.
    pub fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T, Fault>) -> Result<T, Fault> {
        read(&*self.db.unchecked_transaction()?)
    }

    /// Empties a long log into the database, unless that would mean waiting for anyone.
    /// Nothing depends on it: the next process tries again.
    fn tidy(&mut self) {
        if fs::metadata(self.dir.join(WRITE_AHEAD_LOG)).is_ok_and(|log| log.len() > TIDY_LOG_BYTES)
        {
            let _ = self.db.busy_timeout(Duration::ZERO);
            let _ = self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
            let _ = self.db.busy_handler(Some(wait_for_lock));
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.signer.is_some() {
            self.tidy();
        }
    }
}

/// Has a Pinfold that cannot read the grants for MCP servers refuse the database.
pub(crate) fn raise_format(db: &Connection) -> rusqlite::Result<()> {
    db.pragma_update(None, "user_version", FORMAT_WITH_SERVERS)
}

/// Waits for 10 seconds in all. SQLite's own handler sleeps far longer than a commit takes.
fn wait_for_lock(attempts: i32) -> bool {
    let micros = 50 * u64::from(attempts.unsigned_abs() + 1);
    std::thread::sleep(Duration::from_micros(micros.min(2000)));
    attempts < 5000
}

/// Builds a ledger beside `dir` and renames it into place, so that nobody sees half of one.
/// Of processes that race to do so, one wins and the others use its ledger.
fn create(dir: &Path) -> Result<(), Fault> {
    let draft = dir.with_extension(format!("new-{}", pinfold_plumbing::token::new::<8>()?));
    pinfold_plumbing::create_private_directory(&draft)?;
    let outcome = build(&draft).and_then(|()| match fs::rename(&draft, dir) {
        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
        other => Ok(other?),
    });
    // Named now, because removing the draft makes room on a full disk.
    let outcome = outcome.map_err(|fault| fault.at(dir).into());
    let _ = fs::remove_dir_all(&draft);
    outcome
}

fn build(dir: &Path) -> Result<(), Fault> {
    let path = dir.join(DATABASE);
    let db = Connection::open(&path)?;
    // Small pages, because a commit writes whole ones.
    db.execute_batch(
        "PRAGMA page_size=2048; PRAGMA auto_vacuum=INCREMENTAL; PRAGMA synchronous=OFF; \
         PRAGMA journal_mode=OFF",
    )?;
    db.execute_batch(include_str!("schema.sql"))?;
    db.pragma_update(None, "user_version", FORMAT)?;
    rows::put_head(&db, &Head::genesis(&SecretKey::create(dir)?))?;
    db.execute_batch("PRAGMA journal_mode=WAL")?;
    db.close().map_err(|(_, error)| error)?;
    Ok(fs::File::open(path)?.sync_all()?)
}
