//! The rows that several modules read, and finding them.

use pinfold_ledger::Place;
use pinfold_plumbing::token::digest;
use serde::Deserialize;

use super::{Json, Store, now, sql, words};
use crate::Result;

/// A hub that has been silent for this long is dead.
pub const HUB_TIMEOUT: i64 = 10_000;
/// Where packages are, in place of a user's name.
pub const PACKAGES: &str = "packages";

/// The oldest `seen_at` of a hub that is alive.
pub fn live_since() -> i64 {
    now() - HUB_TIMEOUT
}

/// The uid of a user who has not been removed.
pub async fn uid_of(store: &Store, name: &str) -> Result<Option<u32>> {
    sql!(store, "SELECT uid FROM users WHERE name = $1 AND password IS NOT NULL", name)?.value()
}

/// A copy of a ledger.
#[derive(Deserialize)]
pub struct Chain {
    pub id: String,
    pub owner: u32,
    pub key: String,
    pub start: Json<Place>,
    /// The newest signed head that it has reached.
    pub header: Option<String>,
}

impl Chain {
    /// By its id, or the newest of a machine. An id comes first, so that no device's name can hide one.
    pub async fn find(store: &Store, name: &str) -> Result<Option<Self>> {
        let newest = "SELECT * FROM chains WHERE id = $1 OR machine = $1 ORDER BY id = $1 DESC, created_at DESC LIMIT 1";
        sql!(store, newest, name)?.first()
    }
}

/// Who may use one of the hub's files.
#[derive(Deserialize)]
pub struct FileAccess {
    pub owner: u32,
    pub team: String,
    pub mode: i64,
}

/// A git repository, or a package.
#[derive(Deserialize)]
pub struct Repo {
    pub path: String,
    pub id: String,
    pub owner: u32,
    pub is_public: bool,
    pub head: String,
    pub refs: String,
    #[serde(deserialize_with = "words")]
    pub packs: Vec<String>,
    /// Its [`digest`](Self::digest) when it was reviewed.
    pub reviewed: Option<String>,
    pub reviewer: Option<String>,
    pub updated_at: i64,
}

impl Repo {
    pub async fn find(store: &Store, path: &str) -> Result<Option<Self>> {
        sql!(store, "SELECT * FROM repos WHERE path = $1", path)?.first()
    }

    /// Of every ref, and so of all that a clone can get.
    pub fn digest(&self) -> String {
        digest(&format!("{}\n{}", self.head, self.refs))
    }

    pub fn is_enabled(&self) -> bool {
        self.reviewed.as_ref().is_some_and(|reviewed| *reviewed == self.digest())
    }

    pub fn package_name(&self) -> Option<&str> {
        self.path.strip_prefix(PACKAGES)?.strip_prefix('/')
    }
}
