//! What is remembered of runs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Blob, Pack, Store};
use crate::Result;
use crate::format::AnyPath;
use crate::snapshot::Snapshot;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The last snapshot taken, whose stat data spares the next one from reading files.
    pub latest: Snapshot,
    /// What has begun and not ended.
    pub open: Vec<Record>,
    /// The first of a chain of finished records, of which `kept` count.
    pub(super) newest: Option<Blob>,
    pub(super) kept: usize,
    /// When the store was last pruned, and how long `objects` was then.
    pub(super) pruned: (i64, u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordKind {
    /// A run, in the slot with this number.
    Run(usize),
    /// An undo of the record with this id.
    Undo(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub kind: RecordKind,
    pub command: String,
    pub started: i64,
    pub ended: i64,
    /// Whether it was cut off, so that `after` was taken later.
    pub crashed: bool,
    pub before: Snapshot,
    pub after: Snapshot,
    /// The rebuildable trees that it wrote in.
    pub rebuilt: Vec<AnyPath>,
    pub(crate) last_step: Option<Blob>,
    pub(crate) previous: Option<Blob>,
}

/// The files that were brought in for a run after it was cut off, so that their times do not tell whose they are.
/// They are stored behind its record.
pub type Landed = BTreeSet<AnyPath>;

/// The state just before a destructive tool call.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub label: String,
    pub snapshot: Snapshot,
    /// Held files that were caught in the instant before they were moved aside.
    pub unreviewed: Vec<AnyPath>,
    pub(crate) previous: Option<Blob>,
}

impl Record {
    pub fn begin(id: String, kind: RecordKind, command: String, before: Snapshot) -> Self {
        let (started, after) = (crate::clock::now(), Snapshot::default());
        let (ended, crashed, rebuilt, last_step, previous) = Default::default();
        Self {
            id,
            kind,
            command,
            started,
            ended,
            crashed,
            before,
            after,
            rebuilt,
            last_step,
            previous,
        }
    }

    /// For an undo, the id of what it undid.
    pub fn undoes(&self) -> Option<&str> {
        if let RecordKind::Undo(of) = &self.kind { Some(of) } else { None }
    }

    /// From the last to the first.
    pub fn steps<'a>(&self, pack: &'a Pack) -> impl Iterator<Item = Result<(Blob, Step)>> + 'a {
        chain(pack, self.last_step, |step: &Step| step.previous)
    }
}

fn chain<T: serde::de::DeserializeOwned>(
    pack: &Pack,
    mut next: Option<Blob>,
    previous: fn(&T) -> Option<Blob>,
) -> impl Iterator<Item = Result<(Blob, T)>> {
    std::iter::from_fn(move || {
        let blob = next.take()?;
        Some(pack.load(&blob).inspect(|item| next = previous(item)).map(|item| (blob, item)))
    })
}

impl Store {
    /// From the newest to the oldest.
    pub fn finished(&self) -> impl Iterator<Item = Result<(Blob, Record)>> {
        chain(&self.pack, self.catalog.newest, |record: &Record| record.previous)
            .take(self.catalog.kept)
    }

    pub fn landed(&self, record: &Record) -> Landed {
        let found = self.finished().flatten().find(|(_, it)| it.id == record.id);
        let both = found.and_then(|(blob, _)| self.pack.load::<(Record, Landed)>(&blob).ok());
        both.map(|(_, landed)| landed).unwrap_or_default()
    }

    pub fn open_record(&self, id: &str) -> Option<&Record> {
        self.catalog.open.iter().find(|record| record.id == id)
    }

    pub fn add_step(&mut self, id: &str, mut step: Step) -> Result<()> {
        if let Some(record) = self.catalog.open.iter_mut().find(|record| record.id == id) {
            step.previous = record.last_step;
            record.last_step = Some(self.pack.append(&step)?);
        }
        self.commit()
    }

    /// Moves a record from the open ones to the finished ones.
    pub fn close(&mut self, mut record: Record, landed: &Landed) -> Result<()> {
        record.previous = self.catalog.newest;
        self.catalog.newest = Some(self.pack.append(&(&record, landed))?);
        self.catalog.kept += 1;
        self.catalog.open.retain(|open| open.id != record.id);
        self.catalog.latest = record.after;
        self.commit()
    }
}
