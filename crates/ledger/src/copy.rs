//! Keeping a copy of a chain on another machine: reading it in parts, and checking each as it arrives.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::{
    Break, Entry, Error, Filter, Hash, Header, Ledger, PublicKey, store::rows, verify::check_keys,
};

/// A point of a chain: the number of an event, and what the next is chained to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The event's number.
    pub seq: u64,
    /// What the next event is chained to.
    pub link: Hash,
}

impl Place {
    /// The place after `entry`, which must be the next event, unchanged.
    pub fn then(self, entry: &Entry) -> Result<Self, Break> {
        let seq = self.seq.saturating_add(1);
        if entry.seq != seq {
            Err(Break::Reordered { seq, found: entry.seq })
        } else if entry.digest(&self.link) != entry.hash {
            Err(Break::Edited { seq })
        } else {
            Ok(Self { seq, link: entry.link() })
        }
    }
}

impl Header {
    /// The place before the oldest remaining event.
    pub fn start(&self) -> Place {
        Place { seq: self.head.pruned, link: self.head.anchor }
    }

    /// The place of the newest event.
    pub fn end(&self) -> Place {
        Place { seq: self.head.last, link: self.head.tip }
    }

    /// Checks that `key`, or a successor, has signed a chain that ends at `place`.
    pub fn vouches_for(&self, place: Place, key: PublicKey) -> Result<(), Break> {
        check_keys(&self.head, &self.rotations, key)?;
        if self.end() == place { Ok(()) } else { Err(Break::Head) }
    }

    /// The header of the export of a copy that begins at `start`.
    pub fn for_copy(mut self, start: Place) -> Self {
        self.kept_from = Some(start).filter(|start| start.seq < self.head.pruned);
        self
    }
}

impl Ledger {
    /// What vouches for the chain as it is now.
    pub fn header(&self) -> Result<Header, Error> {
        self.read(|db| Ok(Header::new(rows::head(db)?, rows::rotations(db)?)))
    }

    /// Whether a copy that ends at `place` can be continued from this chain.
    pub fn passes_through(&self, place: Place) -> Result<bool, Error> {
        let mut found = self.header()?.start() == place;
        let after = place.seq.saturating_sub(1);
        let before = place.seq.checked_add(1);
        self.each(&Filter { after, before, ..Filter::default() }, |entry| {
            found |= entry.link() == place.link;
            ControlFlow::Break(())
        })?;
        Ok(found)
    }
}
