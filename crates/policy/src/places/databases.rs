//! Files that make up one database. Some of them from one time and some from another are no database at all.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A directory that holds one of these is a database, with all beneath it.
pub const DATABASE_MARKS: &[&str] = &[
    "PG_VERSION",              // PostgreSQL
    "ibdata1",                 // MySQL and MariaDB
    "WiredTiger",              // MongoDB
    "CURRENT",                 // LevelDB and RocksDB
    "data.mdb",                // LMDB
    "KEYREGISTRY",             // Badger
    "write.lock",              // Lucene and Elasticsearch
    "appendonly.aof.manifest", // Redis
    "chroma.sqlite3",          // Chroma
    "meta.properties",         // Kafka
];

/// What SQLite and DuckDB add to a database's name for the files beside it.
const COMPANIONS: &[&str] = &["-wal", "-shm", "-journal", ".wal"];
const ENDINGS: &[&str] = &["db", "db3", "duckdb", "sqlite", "sqlite3"];

/// The files of the one-file database that a path would belong to: the main one first.
pub fn database_of(path: &Path) -> Vec<PathBuf> {
    let spelt = path.as_os_str().as_bytes();
    let main = COMPANIONS.iter().find_map(|ending| spelt.strip_suffix(ending.as_bytes()));
    let with = |ending: &str| [main.unwrap_or(spelt), ending.as_bytes()].concat();
    let names = [""].iter().chain(COMPANIONS).map(|ending| with(ending));
    names.map(|name| OsStr::from_bytes(&name).into()).collect()
}

/// Whether a path is a one-file database, as far as its name tells.
pub fn is_database(path: &Path) -> bool {
    path.extension()
        .is_some_and(|own| ENDINGS.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}
