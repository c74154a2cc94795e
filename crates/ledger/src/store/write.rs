//! Changing the ledger: one transaction adds events and signs the new head.

use std::{
    fs,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use serde_json::json;

use super::{Store, index, rows, wait_for_lock};
use crate::{
    bytes::Hash,
    chain::{Head, Rotation, key_at, seal_statement},
    error::{Error, Fault},
    event::{Entry, Event, Kind, MAX_EVENT_BYTES},
    key::{PublicKey, SecretKey},
};

/// Under load, a seal for every commit would double the cost of signing.
const SEAL_INTERVAL: Duration = Duration::from_millis(10);

/// An open transaction. The events recorded in it stand or fall with its other changes.
pub(crate) struct Writing<'a> {
    pub db: &'a Connection,
    pub key: &'a SecretKey,
    pub now: Timestamp,
    pub head: Head,
    seal: bool,
    successor: Option<SecretKey>,
    entries: Vec<Entry>,
}

impl Writing<'_> {
    /// Returns the number of the first event.
    pub fn record(&mut self, events: impl IntoIterator<Item = Event>) -> Result<u64, Error> {
        let first = self.head.last + 1;
        let mut events = events.into_iter().peekable();
        while let Some(event) = events.next() {
            check_size(&event)?;
            let sealer = (self.seal && events.peek().is_none()).then_some(self.key);
            self.entries.push(self.head.extend(event, self.now, sealer));
        }
        Ok(first)
    }
}

pub(crate) fn check_size(event: &Event) -> Result<(), Error> {
    if event.size() > MAX_EVENT_BYTES { Err(Error::TooLarge(event.size())) } else { Ok(()) }
}

impl Store {
    /// Runs `change` under the write lock, and returns its result and the entries that it made.
    pub fn write<T>(
        &mut self,
        change: impl FnOnce(&mut Writing) -> Result<T, Fault>,
    ) -> Result<(T, Vec<Entry>), Fault> {
        if self.db.is_autocommit() {
            self.tidy_before_first_write();
            self.begin()?;
        }
        let outcome = self.write_locked(change);
        if !self.db.is_autocommit() {
            self.db.execute_batch("ROLLBACK")?;
        }
        outcome
    }

    /// Takes the write lock for the next [`write`](Self::write), if that needs no waiting.
    pub fn begin_unless_locked(&mut self) -> bool {
        // With a rollback journal, the commit itself waits for readers.
        if self.is_shared {
            return false;
        }
        self.tidy_before_first_write();
        let has_begun = self.db.busy_timeout(Duration::ZERO).and_then(|()| self.begin()).is_ok();
        let _ = self.db.busy_handler(Some(wait_for_lock));
        has_begun
    }

    fn begin(&self) -> rusqlite::Result<()> {
        self.db.prepare_cached("BEGIN IMMEDIATE")?.execute([]).map(drop)
    }

    /// A short-lived process may exit without dropping its store.
    fn tidy_before_first_write(&mut self) {
        if self.signer.is_none() {
            self.tidy();
        }
    }

    fn write_locked<T>(
        &mut self,
        change: impl FnOnce(&mut Writing) -> Result<T, Fault>,
    ) -> Result<(T, Vec<Entry>), Fault> {
        let db = &self.db;
        let head = rows::head(&self.db)?;
        let (key, signed) = match self.signer.take() {
            Some((key, signed)) if signed == head => self.signer.insert((key, head)),
            known => {
                let key = match known.filter(|(_, signed)| signed.key == head.key) {
                    Some((key, _)) => key,
                    None => SecretKey::load(&self.dir, head.key)?,
                };
                // Signing on top of a forged head would make the forgery good. Ed25519 is
                // deterministic, and signing again is quicker than verifying.
                if key.sign(&head.statement()) != head.signature {
                    return Err(Fault::Damaged("the signed head of its chain was changed".into()));
                }
                self.signer.insert((key, head))
            }
        };
        let seal = self.last_seal.is_none_or(|at| at.elapsed() >= SEAL_INTERVAL);
        let now = rows::now();
        let head = signed.clone();
        let mut writing =
            Writing { db, key, now, head, seal, successor: None, entries: Vec::new() };
        let value = change(&mut writing)?;
        let Writing { mut head, successor, entries, .. } = writing;
        if head != *signed {
            head.signature = successor.as_ref().unwrap_or(key).sign(&head.statement());
            rows::put_entries(db, &entries)?;
            index::extend(db, signed.last, head.last)?;
            rows::put_head(db, &head)?;
        }
        db.prepare_cached("COMMIT")?.execute([])?;
        *signed = head;
        if let Some(successor) = successor {
            *key = successor;
        }
        if seal && !entries.is_empty() {
            self.last_seal = Some(Instant::now());
        }
        Ok((value, entries))
    }

    pub fn rotate_key(&mut self) -> Result<(PublicKey, Vec<Entry>), Fault> {
        let dir = self.dir.clone();
        // The old key is deleted next, so this commit has to survive a power cut.
        self.db.execute_batch("PRAGMA synchronous=FULL")?;
        let outcome = self.write(|writing| {
            let successor = SecretKey::create(&dir)?;
            let old = writing.key.public();
            let new = successor.public();
            let event = Event::new(Kind::Admin, "ledger.rotate", format!("new signing key {new}"));
            writing.record([event.detail(&json!({ "old": old, "new": new }))])?;
            rows::put_rotation(writing.db, &Rotation::new(&writing.head, writing.key, new))?;
            crate::approvals::hand_over(writing, &successor)?;
            writing.head.key = new;
            writing.successor = Some(successor);
            Ok(new)
        });
        self.db.execute_batch("PRAGMA synchronous=NORMAL")?;
        let rotated = outcome?;
        // Also those that a rotation left which was cut off. No key is made while the lock is held.
        self.write(|writing| {
            let current = writing.head.key.secret_file(&dir);
            for file in fs::read_dir(&dir)? {
                let path = file?.path();
                if path.extension() == current.extension() && path != current {
                    fs::remove_file(path)?;
                }
            }
            Ok(())
        })?;
        Ok(rotated)
    }
}

/// Removes up to `most` of the oldest events, stopping at the first that is not older than `cutoff`.
pub(crate) fn prune(writing: &mut Writing, cutoff: Timestamp, most: u64) -> Result<u64, Fault> {
    let db = writing.db;
    let before = writing.head.pruned;
    let mut select = db.prepare("SELECT * FROM events WHERE seq = ?")?;
    let mut pruned = before;
    let mut anchor = writing.head.anchor;
    while pruned < writing.head.last && pruned - before < most {
        // Pruning must not be the way that evidence of tampering disappears.
        let entry = select.query_row([pruned + 1], rows::entry).optional()?;
        let Some(entry) = entry.filter(|entry| entry.digest(&anchor) == entry.hash) else {
            return Err(Fault::Damaged(format!("event {} was edited or removed", pruned + 1)));
        };
        if entry.time >= cutoff {
            break;
        }
        pruned = entry.seq;
        anchor = entry.link();
    }
    if pruned == before {
        return Ok(0);
    }
    check_vouched(db, &writing.head, pruned, anchor)?;
    db.execute("DELETE FROM events WHERE seq <= ?", [pruned])?;
    index::prune(db, pruned)?;
    writing.head.pruned = pruned;
    writing.head.anchor = anchor;
    let summary = format!("pruned events {} to {pruned}, from before {cutoff}", before + 1);
    let detail = json!({ "from": before + 1, "until": pruned, "before": cutoff });
    writing.record([Event::new(Kind::Admin, "ledger.prune", summary).detail(&detail)])?;
    db.prepare("PRAGMA incremental_vacuum")?
        .query_map([], |_| Ok(()))?
        .try_for_each(|step| step)?;
    Ok(pruned - before)
}

/// Follows the chain from event `seq` to the next signature, which vouches for all before it.
fn check_vouched(db: &Connection, head: &Head, seq: u64, mut link: Hash) -> Result<(), Fault> {
    let forged = || Fault::Damaged(format!("its chain is broken near event {seq}"));
    let mut select = db.prepare("SELECT * FROM events WHERE seq > ? ORDER BY seq")?;
    for entry in select.query_map([seq], rows::entry)? {
        let entry = entry?;
        link = entry.digest(&link);
        if let Some(seal) = entry.seal {
            let key = key_at(head, &rows::rotations(db)?, entry.seq);
            let is_signed = key.signed(&seal_statement(&link), &seal);
            return if is_signed { Ok(()) } else { Err(forged()) };
        }
    }
    if link == head.tip { Ok(()) } else { Err(forged()) }
}
