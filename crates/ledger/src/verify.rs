//! Checks a stream of entries against a head, in constant memory, and locates the first break.

use std::fmt;

use serde::Serialize;

use crate::{
    bytes::{Hash, Signature},
    chain::{Checkpoint, Head, Rotation, key_at, seal_statement},
    error::Error,
    event::Entry,
    export::Header,
    key::PublicKey,
};

/// A good seal vouches for all before it, so only one in this many is checked unless it fails.
const SEALS_PER_CHECK: usize = 512;

/// What the person verifying knows from elsewhere.
#[derive(Debug, Clone)]
pub struct Trust {
    /// Any key that the ledger has had.
    pub key: PublicKey,
    /// Points that the chain must pass through.
    pub checkpoints: Vec<Checkpoint>,
}

impl From<PublicKey> for Trust {
    fn from(key: PublicKey) -> Self {
        Self { key, checkpoints: Vec::new() }
    }
}

/// What was found of a chain that verifies.
#[derive(Debug, Clone, Serialize)]
pub struct Intact {
    /// How many were checked.
    pub events: u64,
    /// How many retention has taken from the start.
    pub pruned: u64,
    /// The number of the newest event.
    pub last: u64,
    /// The link of the newest event.
    pub tip: Hash,
    /// The key that signs now.
    pub key: PublicKey,
    /// How often the key was replaced.
    pub rotations: usize,
}

/// The first thing wrong with a chain. Ranges include both ends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "fault", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum Break {
    #[error("event {seq} was edited")]
    Edited { seq: u64 },
    #[error("event {seq} is out of order: event {found} stands in its place")]
    Reordered { seq: u64, found: u64 },
    #[error("{} removed", Events(*.seq, *.until))]
    Removed { seq: u64, until: u64 },
    #[error("the tail was cut: {} removed", Events(*.seq, *.until))]
    Cut { seq: u64, until: u64 },
    #[error("event {seq} was added: it lies outside the signed chain")]
    Added { seq: u64 },
    #[error("{} rewritten without the key", Events(*.seq, *.until))]
    Forged { seq: u64, until: u64 },
    #[error("the signed head of the chain is missing or was changed")]
    Head,
    #[error("the chain was not signed by the key {key}")]
    OtherKey { key: PublicKey },
    #[error("the key rotation after event {seq} does not belong to this chain")]
    Rotation { seq: u64 },
    #[error("the chain was rolled back: a checkpoint saw event {seq}, and it now ends at {last}")]
    RolledBack { seq: u64, last: u64 },
    #[error(
        "the chain was rewritten or replaced: up to event {seq} it is not what a checkpoint saw"
    )]
    Rewritten { seq: u64 },
    #[error("the search index was changed to hide event {seq}")]
    Hidden { seq: u64 },
}

struct Events(u64, u64);

impl fmt::Display for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(first, last) if first >= last => write!(f, "event {first} was"),
            Self(first, last) => write!(f, "events {first} to {last} were"),
        }
    }
}

/// An entry, or `None` for a row or line that is not one.
pub(crate) type Item = Result<Option<Entry>, Error>;

pub(crate) fn verify(
    header: &Header,
    trust: &Trust,
    mut entries: impl Iterator<Item = Item>,
) -> Result<Intact, Error> {
    let Header { head, rotations, kept_from, .. } = header;
    check_keys(head, rotations, trust.key)?;
    // An earlier start needs no signature of its own, since the chain leads from it to the signed tip.
    let head = &match kept_from.filter(|start| start.seq < head.pruned) {
        Some(start) => Head { pruned: start.seq, anchor: start.link, ..head.clone() },
        None => head.clone(),
    };
    let mut walk = Walk::new(head, rotations, &trust.checkpoints)?;
    while let Some(entry) = entries.next() {
        let seq = walk.last.saturating_add(1);
        let found = match entry? {
            Some(entry) if entry.seq <= head.pruned || seq > head.last => {
                Break::Added { seq: entry.seq }
            }
            Some(entry) if entry.seq == seq && entry.digest(&walk.link) == entry.hash => {
                walk.accept(&entry)?;
                continue;
            }
            Some(entry) if entry.seq < seq => Break::Reordered { seq, found: entry.seq },
            Some(entry) if entry.seq > seq => {
                if entries.any(|later| matches!(later, Ok(Some(later)) if later.seq == seq)) {
                    Break::Reordered { seq, found: entry.seq }
                } else {
                    Break::Removed { seq, until: entry.seq - 1 }
                }
            }
            _ => Break::Edited { seq },
        };
        // An earlier forgery would be the real cause.
        walk.check_seals()?;
        return Err(found.into());
    }
    walk.finish(&trust.checkpoints)
}

/// The head's key must be the trusted one, or descend from it.
pub(crate) fn check_keys(
    head: &Head,
    rotations: &[Rotation],
    trusted: PublicKey,
) -> Result<(), Break> {
    // A hub checks heads that any device has signed, so even a signed one must make sense.
    let is_possible = head.pruned <= head.last && head.last < u64::MAX;
    if !is_possible || !head.key.signed(&head.statement(), &head.signature) {
        return Err(Break::Head);
    }
    let successors = rotations.iter().skip(1).map(|next| next.old).chain([head.key]);
    for (rotation, successor) in rotations.iter().zip(successors) {
        if rotation.new != successor || rotation.last > head.last || !rotation.is_signed() {
            return Err(Break::Rotation { seq: rotation.last });
        }
    }
    let known = head.key == trusted || rotations.iter().any(|rotation| rotation.old == trusted);
    if known { Ok(()) } else { Err(Break::OtherKey { key: trusted }) }
}

struct Walk<'a> {
    head: &'a Head,
    rotations: &'a [Rotation],
    last: u64,
    link: Hash,
    /// The newest event under a seal that was checked, and the seals since.
    vouched: u64,
    seals: Vec<(u64, Hash, Signature)>,
    /// Links that rotations and checkpoints fix, the next one last.
    pins: Vec<(u64, Hash, Break)>,
}

impl<'a> Walk<'a> {
    fn new(head: &'a Head, rotations: &'a [Rotation], seen: &[Checkpoint]) -> Result<Self, Break> {
        let rotated =
            rotations.iter().map(|at| (at.last, at.tip, Break::Rotation { seq: at.last }));
        let seen = seen.iter().map(|at| (at.last, at.tip, Break::Rewritten { seq: at.last }));
        let mut pins: Vec<_> = rotated.chain(seen).filter(|pin| pin.0 >= head.pruned).collect();
        pins.sort_by_key(|pin| std::cmp::Reverse(pin.0));
        let last = head.pruned;
        let link = head.anchor;
        let mut walk = Self { head, rotations, last, link, vouched: last, seals: Vec::new(), pins };
        walk.check_pins()?;
        Ok(walk)
    }

    fn accept(&mut self, entry: &Entry) -> Result<(), Break> {
        self.last = entry.seq;
        self.link = entry.link();
        self.seals.extend(entry.seal.map(|seal| (entry.seq, entry.hash, seal)));
        if self.seals.len() >= SEALS_PER_CHECK {
            self.check_seals()?;
        }
        self.check_pins()
    }

    fn check_pins(&mut self) -> Result<(), Break> {
        while let Some((_, link, found)) = self.pins.pop_if(|pin| pin.0 == self.last) {
            if link != self.link {
                self.check_seals()?;
                return Err(found);
            }
        }
        Ok(())
    }

    fn check_seals(&mut self) -> Result<(), Break> {
        let is_good = |(seq, hash, seal): &(u64, Hash, Signature)| {
            key_at(self.head, self.rotations, *seq).signed(&seal_statement(hash), seal)
        };
        if let Some(newest) = self.seals.last().filter(|seal| is_good(seal)) {
            self.vouched = newest.0;
            self.seals.clear();
        }
        for seal in &self.seals {
            if !is_good(seal) {
                return Err(Break::Forged { seq: self.vouched + 1, until: seal.0 });
            }
            self.vouched = seal.0;
        }
        Ok(())
    }

    fn finish(mut self, checkpoints: &[Checkpoint]) -> Result<Intact, Error> {
        self.check_seals()?;
        let Head { pruned, last, tip, key, .. } = *self.head;
        if self.last < last {
            return Err(Break::Cut { seq: self.last + 1, until: last }.into());
        }
        if self.link != tip {
            return Err(Break::Forged { seq: last.min(self.vouched + 1), until: last }.into());
        }
        match checkpoints.iter().map(|checkpoint| checkpoint.last).max() {
            Some(seq) if seq > last => Err(Break::RolledBack { seq, last }.into()),
            Some(checkpoint) if checkpoint < pruned => {
                Err(Error::CheckpointPruned { checkpoint, first: pruned + 1 })
            }
            _ => {
                let events = last.saturating_sub(pruned);
                let rotations = self.rotations.len();
                Ok(Intact { events, pruned, last, tip, key, rotations })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::SecretKey;

    #[test]
    fn a_signed_head_with_impossible_ends_is_broken() {
        let directory = tempfile::tempdir().unwrap();
        let key = SecretKey::create(directory.path()).unwrap();
        for (pruned, last, is_intact) in [(5, 5, true), (5, 3, false), (u64::MAX, u64::MAX, false)]
        {
            let mut head = Head { pruned, last, ..Head::genesis(&key) };
            head.signature = key.sign(&head.statement());
            let verified =
                verify(&Header::new(head, Vec::new()), &key.public().into(), std::iter::empty());
            assert_eq!(verified.is_ok(), is_intact, "{pruned} {last}");
        }
    }
}
