//! What is remembered of runs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Blob, Journal, Pack, Store};
use crate::Result;
use crate::format::AnyPath;
use crate::snapshot::Snapshot;
use crate::work::Work;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The last snapshot taken, whose stat data spares the next one from reading files.
    pub latest: Snapshot,
    /// What has begun and not ended.
    pub open: Vec<Record>,
    /// The first of a chain of finished records, of which `kept` count.
    pub(super) newest: Option<Blob>,
    pub(super) kept: usize,
    /// When the store was last pruned, and how much had been stored by then.
    pub(crate) pruned: (i64, u64),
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
    /// This and `work` are stored behind a finished record, where version 1 may lack them.
    #[serde(skip)]
    pub landed: Landed,
    /// Its [`Work`], if it is known who made each change.
    #[serde(skip)]
    pub work: Option<Blob>,
}

/// The files that were brought in for a run after it was cut off, so that their times do not tell whose they are.
pub type Landed = BTreeSet<AnyPath>;

/// The moment just before a destructive tool call.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub label: String,
    /// Empty if the run has a journal, or if the step was dropped to save room.
    pub snapshot: Snapshot,
    /// Held files that were caught in the instant before they were moved aside.
    pub unreviewed: Vec<AnyPath>,
    pub(crate) previous: Option<Blob>,
}

impl Record {
    pub fn begin(id: String, kind: RecordKind, command: String, before: Snapshot) -> Self {
        Self {
            id,
            kind,
            command,
            started: crate::clock::now(),
            ended: 0,
            crashed: false,
            before,
            after: Snapshot::default(),
            rebuilt: Vec::new(),
            last_step: None,
            previous: None,
            landed: Landed::new(),
            work: None,
        }
    }

    fn load(pack: &Pack, blob: &Blob) -> Result<Self> {
        let bytes = pack.get(blob)?;
        let (record, rest) = postcard::take_from_bytes(&bytes).map_err(|_| pack.damaged())?;
        let (landed, rest) = postcard::take_from_bytes(rest).unwrap_or_default();
        Ok(Self { landed, work: postcard::from_bytes(rest).unwrap_or_default(), ..record })
    }

    /// For an undo, the id of what it undid.
    pub fn undoes(&self) -> Option<&str> {
        if let RecordKind::Undo(of) = &self.kind { Some(of) } else { None }
    }

    /// From the last to the first.
    pub fn steps<'a>(&self, pack: &'a Pack) -> impl Iterator<Item = Result<(Blob, Step)>> + 'a {
        chain(self.last_step, |blob| pack.load(blob), |step: &Step| step.previous)
    }
}

fn chain<T>(
    mut next: Option<Blob>,
    load: impl Fn(&Blob) -> Result<T>,
    previous: fn(&T) -> Option<Blob>,
) -> impl Iterator<Item = Result<(Blob, T)>> {
    std::iter::from_fn(move || {
        let blob = next.take()?;
        Some(load(&blob).inspect(|item| next = previous(item)).map(|item| (blob, item)))
    })
}

impl Store {
    /// From the newest to the oldest.
    pub fn finished(&self) -> impl Iterator<Item = Result<(Blob, Record)>> {
        chain(self.catalog.newest, |blob| Record::load(&self.pack, blob), |record| record.previous)
            .take(self.catalog.kept)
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

    /// Empties the snapshots of a live run's first steps.
    pub fn drop_steps(&mut self, id: &str, count: usize) -> Result<()> {
        let mut open = std::mem::take(&mut self.catalog.open);
        let rewritten = open.iter_mut().filter(|record| record.id == id).try_for_each(|record| {
            self.rewrite_steps(record, |number, step| {
                if number <= count {
                    step.snapshot = Snapshot::default();
                }
            })
        });
        self.catalog.open = open;
        rewritten.and_then(|()| self.commit())
    }

    /// Stores a record's steps again. `change` gets each with its number.
    pub fn rewrite_steps(
        &self,
        record: &mut Record,
        change: impl Fn(usize, &mut Step),
    ) -> Result<()> {
        let steps = record.steps(&self.pack).collect::<Result<Vec<_>>>()?;
        let mut last = None;
        for (number, (_, mut step)) in (1..).zip(steps.into_iter().rev()) {
            change(number, &mut step);
            step.previous = last;
            last = Some(self.pack.append(&step)?);
        }
        record.last_step = last;
        Ok(())
    }

    pub fn put_work(&self, work: &Work) -> Result<Blob> {
        self.pack.append(work)
    }

    /// Makes a record the newest finished one.
    pub fn close(&mut self, record: &Record) -> Result<()> {
        self.push_finished(record.clone())?;
        self.catalog.open.retain(|open| open.id != record.id);
        if !record.after.roots.is_empty() {
            self.catalog.latest = record.after.clone();
        }
        self.commit()?;
        Journal::remove(&self.directory, &record.id);
        Ok(())
    }

    pub(crate) fn push_finished(&mut self, mut record: Record) -> Result<()> {
        record.previous = self.catalog.newest;
        self.catalog.newest = Some(self.pack.append(&(&record, &record.landed, record.work))?);
        self.catalog.kept += 1;
        Ok(())
    }

    /// Takes the newest finished record off, to be closed again with changes.
    pub(crate) fn pop_finished(&mut self) -> Result<Option<Record>> {
        let Some((_, record)) = self.finished().next().transpose()? else { return Ok(None) };
        self.catalog.newest = record.previous;
        self.catalog.kept -= 1;
        Ok(Some(record))
    }
}
