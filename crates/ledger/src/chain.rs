//! The chain's format: what is hashed and what is signed. docs/ledger.md describes it.
//!
//! Every commit signs a new head over the old one, which covers the whole chain and fixes both of
//! its ends. Seals stay with their events and only narrow down where a forgery lies. They are in
//! another domain, so the seal of an earlier event cannot pass as the head of a shortened chain.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    FORMAT,
    bytes::{Bytes, Hash, Signature},
    error::Error,
    event::{Entry, Event},
    key::{PublicKey, SecretKey, Statement},
};

impl Entry {
    pub(crate) fn digest(&self, previous_link: &Hash) -> Hash {
        let mut hasher = Sha256::new_with_prefix(b"pinfold/1/event\0");
        hasher.update(previous_link.0);
        hasher.update(self.seq.to_be_bytes());
        hasher.update(self.time.as_nanosecond().to_be_bytes());
        for field in [
            Some(self.kind.as_str()),
            self.run.as_deref(),
            self.workspace.as_deref(),
            Some(&self.action),
            self.verdict.as_deref(),
            Some(&self.summary),
            self.detail.as_ref().map(|detail| detail.get()),
        ] {
            hasher.update(field.map_or(u64::MAX, |text| text.len() as u64).to_be_bytes());
            hasher.update(field.unwrap_or_default());
        }
        Bytes(hasher.finalize().into())
    }

    /// What the next event is chained to. It takes in the seal, so that a later signature vouches
    /// for that too, and verifying need not check each one.
    pub fn link(&self) -> Hash {
        self.seal.map_or(self.hash, |seal| {
            Bytes(Sha256::new_with_prefix(self.hash.0).chain_update(seal.0).finalize().into())
        })
    }
}

pub(crate) fn seal_statement(hash: &Hash) -> Statement {
    Statement::new("seal", &[&hash.0])
}

/// The signed ends of the chain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    /// How many events retention has taken from the start.
    pub pruned: u64,
    /// The link that the oldest remaining event is chained to.
    pub anchor: Hash,
    /// The number of the newest event.
    pub last: u64,
    /// The link of the newest event.
    pub tip: Hash,
    /// The key that signs now.
    pub key: PublicKey,
    /// Over the rest.
    pub signature: Signature,
}

impl Head {
    pub(crate) fn genesis(key: &SecretKey) -> Self {
        let start = key.public().0;
        let unsigned = Bytes([0; 64]);
        let mut head = Self {
            pruned: 0,
            anchor: start,
            last: 0,
            tip: start,
            key: key.public(),
            signature: unsigned,
        };
        head.signature = key.sign(&head.statement());
        head
    }

    pub(crate) fn statement(&self) -> Statement {
        let pruned = self.pruned.to_be_bytes();
        let last = self.last.to_be_bytes();
        Statement::new("head", &[&pruned, &self.anchor.0, &last, &self.tip.0])
    }

    /// Chains an event on. The head then needs signing again.
    pub(crate) fn extend(
        &mut self,
        event: Event,
        time: Timestamp,
        sealer: Option<&SecretKey>,
    ) -> Entry {
        let Event { kind, run, workspace, action, verdict, summary, detail } = event;
        self.last += 1;
        let mut entry = Entry {
            seq: self.last,
            time,
            kind: kind.as_str().to_owned(),
            run,
            workspace,
            action,
            verdict,
            summary,
            detail,
            hash: self.tip,
            seal: None,
        };
        entry.hash = entry.digest(&self.tip);
        entry.seal = sealer.map(|key| key.sign(&seal_statement(&entry.hash)));
        self.tip = entry.link();
        entry
    }
}

/// One key handing the chain to the next. Rotations are never pruned, so any key that the ledger
/// ever had verifies all of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rotation {
    /// The last event under the old key, and its link.
    pub last: u64,
    pub tip: Hash,
    pub old: PublicKey,
    pub new: PublicKey,
    pub signature: Signature,
}

impl Rotation {
    pub fn new(head: &Head, old: &SecretKey, new: PublicKey) -> Self {
        let signature = old.sign(&rotation_statement(head.last, &head.tip, &new));
        Self { last: head.last, tip: head.tip, old: old.public(), new, signature }
    }

    pub fn is_signed(&self) -> bool {
        self.old.signed(&rotation_statement(self.last, &self.tip, &self.new), &self.signature)
    }
}

/// The key that was in use for event `seq`.
pub(crate) fn key_at(head: &Head, rotations: &[Rotation], seq: u64) -> PublicKey {
    rotations.iter().find(|rotation| seq <= rotation.last).map_or(head.key, |rotation| rotation.old)
}

fn rotation_statement(last: u64, tip: &Hash, new: &PublicKey) -> Statement {
    Statement::new("rotation", &[&last.to_be_bytes(), &tip.0, &new.0.0])
}

/// A point of the chain, to be kept where the ledger's owner cannot change it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pinfold_checkpoint: u32,
    /// When it was taken.
    pub time: Timestamp,
    /// The number of the newest event then.
    pub last: u64,
    /// The link of that event.
    pub tip: Hash,
    /// The key that signed it.
    pub key: PublicKey,
    signature: Signature,
}

impl Checkpoint {
    pub(crate) fn new(head: &Head, time: Timestamp, key: &SecretKey) -> Self {
        let signature = key.sign(&checkpoint_statement(time, head.last, &head.tip));
        let last = head.last;
        let tip = head.tip;
        Self { pinfold_checkpoint: FORMAT, time, last, tip, key: key.public(), signature }
    }

    /// Reads one or more checkpoints, as `pinfold audit checkpoint >> FILE` leaves them.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, Error> {
        let wrong = || Error::WrongFile { expected: "an intact checkpoint", command: "checkpoint" };
        let values = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let mut all = Vec::new();
        for value in values.into_iter::<serde_json::Value>() {
            let value = value.map_err(|_| wrong())?;
            check_format(&value, "pinfold_checkpoint", "the checkpoint")?;
            let point = Self::deserialize(value).map_err(|_| wrong())?;
            let statement = checkpoint_statement(point.time, point.last, &point.tip);
            if !point.key.signed(&statement, &point.signature) {
                return Err(wrong());
            }
            all.push(point);
        }
        if all.is_empty() { Err(wrong()) } else { Ok(all) }
    }
}

fn checkpoint_statement(time: Timestamp, last: u64, tip: &Hash) -> Statement {
    Statement::new(
        "checkpoint",
        &[&time.as_nanosecond().to_be_bytes(), &last.to_be_bytes(), &tip.0],
    )
}

/// Refuses a document whose `field` names a newer format.
pub(crate) fn check_format(json: &serde_json::Value, field: &str, what: &str) -> Result<(), Error> {
    match json.get(field).and_then(|version| u32::deserialize(version).ok()) {
        Some(found) if found > FORMAT => Err(Error::Newer { what: what.to_owned(), found }),
        _ => Ok(()),
    }
}
