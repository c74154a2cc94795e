//! Keeping the store within its budget.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use pinfold_policy::text::{counted, listed, size};
use rustix::fs::{self, FlockOperation};

use super::{Blob, Journal, LargeFiles, Record, Store, Stored};
use crate::clock::{self, DAY};
use crate::snapshot::{self, Entry, Node, Snapshot};
use crate::work::{self, Work};
use crate::{Error, Result};

/// How long a run can be undone, if the budget allows.
const KEPT_FOR: i64 = 30 * DAY;

/// What something still refers to.
#[derive(Default)]
pub(super) struct Live {
    pub blobs: HashSet<Blob>,
    large: HashSet<OsString>,
    /// Listings and lists of pieces that have been gone through. A file may hold the very same bytes.
    opened: HashSet<Blob>,
    bytes: u64,
    records: usize,
    /// What the last record added.
    new_blobs: Vec<Blob>,
    new_large: Vec<OsString>,
}

impl Live {
    fn add(&mut self, blob: Blob) {
        if self.blobs.insert(blob) {
            self.bytes += blob.len;
            self.new_blobs.push(blob);
        }
    }

    fn add_content(&mut self, store: &Store, content: &Stored) -> Result<()> {
        match content {
            Stored::Whole(blob) => self.add(*blob),
            Stored::Pieces { list, .. } if self.opened.insert(*list) => {
                self.add(*list);
                for (_, piece) in store.pack.pieces(content)? {
                    self.add(piece);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn add_snapshot(&mut self, store: &Store, snapshot: &Snapshot) -> Result<()> {
        let mut waiting: Vec<Entry> = snapshot.roots.values().cloned().collect();
        while let Some(entry) = waiting.pop() {
            match entry.node {
                Node::File { content, .. } => self.add_content(store, &content)?,
                Node::Dir(blob) if self.opened.insert(blob) => {
                    self.add(blob);
                    let listing = snapshot::listing(&store.pack, &blob)?;
                    waiting.extend(listing.into_iter().map(|(_, entry)| entry));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A version of a file that an edit names.
    fn add_version(&mut self, store: &Store, entry: &Entry) -> Result<()> {
        let Node::File { stamp, content } = &entry.node else { return Ok(()) };
        if content.is_nothing()
            && let Some(bytes) = store.large.size_of(stamp)
            && self.large.insert(LargeFiles::name_for(stamp))
        {
            self.bytes += bytes;
            self.new_large.push(LargeFiles::name_for(stamp));
        }
        self.add_content(store, content)
    }

    fn add_record(&mut self, store: &Store, record: &Record) -> Result<()> {
        for step in record.steps(&store.pack) {
            let (blob, step) = step?;
            self.add(blob);
            self.add_snapshot(store, &step.snapshot)?;
        }
        if let Some(blob) = record.work {
            self.add(blob);
            for edit in store.pack.load::<Work>(&blob)?.files {
                edit.before
                    .iter()
                    .chain(&edit.after)
                    .try_for_each(|it| self.add_version(store, it))?;
            }
        }
        self.add_snapshot(store, &record.before)?;
        self.add_snapshot(store, &record.after)
    }

    fn take_back_last_record(&mut self) {
        for blob in &self.new_blobs {
            self.blobs.remove(blob);
        }
        for name in &self.new_large {
            self.large.remove(name);
        }
    }
}

impl Store {
    /// What is in use if finished records are kept, newest first, for as long as `keep` says so.
    /// It is told how many bytes would then be in use.
    pub(super) fn live(&self, mut keep: impl FnMut(&Record, u64) -> bool) -> Result<Live> {
        let mut live = Live::default();
        live.add_snapshot(self, &self.catalog.latest)?;
        for record in &self.catalog.open {
            live.add_record(self, record)?;
            let notes = Journal::read(&self.directory, &record.id)?.unwrap_or_default();
            work::versions_in(notes).iter().try_for_each(|entry| live.add_version(self, entry))?;
        }
        for finished in self.finished() {
            let (blob, record) = finished?;
            live.new_blobs.clear();
            live.new_large.clear();
            live.add(blob);
            live.add_record(self, &record)?;
            if !keep(&record, live.bytes) {
                live.take_back_last_record();
                break;
            }
            live.records += 1;
        }
        Ok(live)
    }

    /// The room that the store takes on its disk.
    pub fn bytes(&self) -> u64 {
        let objects = fs::fstat(self.pack.file()).map_or(0, |stat| stat.st_blocks as u64 * 512);
        objects + self.large.bytes()
    }

    /// Whether it is past its budget, and has grown enough since it was last pruned for that to help.
    fn has_outgrown(&self, budget: u64) -> bool {
        let (_, last_size) = self.catalog.pruned;
        let ever_stored = self.pack.end() + self.large.bytes();
        ever_stored.abs_diff(last_size) > budget / 16 && self.bytes() > budget
    }

    /// In mid-run: drops earlier runs if the store has outgrown `budget`, and then the first of this run's `steps`.
    pub fn keep_budget(
        &mut self,
        budget: u64,
        steps: usize,
        dropped_steps: &mut usize,
        mut drop_steps: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        if !self.has_outgrown(budget) {
            return Ok(());
        }
        let dropped_before = *dropped_steps;
        loop {
            if let Some(notice) = self.prune(budget, true)? {
                self.screen.notice(&notice);
            }
            // The latest step stays, since a call was allowed on the strength of it.
            let droppable = steps.saturating_sub(*dropped_steps + 1);
            if self.bytes() <= budget || droppable == 0 {
                break;
            }
            *dropped_steps += droppable.div_ceil(2);
            drop_steps(self, *dropped_steps)?;
        }
        if *dropped_steps > dropped_before {
            self.screen.notice(&format!(
                "dropped this run's first {} to keep the undo store within its budget of {}; \
                 the whole run can still be undone",
                counted(*dropped_steps, "step"),
                size(budget)
            ));
        }
        Ok(())
    }

    /// Prunes once a day, and whenever the store outgrows `budget`.
    pub fn prune_if_due(&mut self, budget: u64) -> Result<Option<String>> {
        let (last_time, _) = self.catalog.pruned;
        let is_due = clock::now() - last_time >= DAY || self.has_outgrown(budget);
        if is_due { self.prune(budget, false) } else { Ok(None) }
    }

    /// Drops old runs, and returns what to tell the user of those that went for the budget's sake.
    /// The last run that changed something always stays.
    fn prune(&mut self, budget: u64, is_in_run: bool) -> Result<Option<String>> {
        if !self.sound {
            return Ok(None);
        }
        let now = clock::now();
        let end = self.pack.end();
        if let Some(workspaces) = self.directory.parent().and_then(Path::parent) {
            remove_unused_stores(workspaces, now);
        }
        self.catalog.pruned = (now, end + self.large.bytes());
        if self.catalog.kept < 2 && self.bytes() <= budget {
            return self.commit().map(|()| None);
        }
        let is_recent = |record: &Record| now - record.ended < KEPT_FOR;
        let has_changes = |record: &Record| !Work::of(self, record).is_ok_and(|it| it.is_idle());
        // A run that is going and has stored something is the last that changed anything.
        let mut has_a_change = is_in_run;
        let live = self.live(|record, bytes| {
            let must_stay = !has_a_change;
            has_a_change = has_a_change || has_changes(record);
            is_recent(record) && (must_stay || bytes <= budget / 4 * 3)
        })?;
        let dropped = self.finished().skip(live.records).flatten().map(|(_, record)| record);
        let dropped = dropped.filter(|record| is_recent(record) && has_changes(record));
        let dropped: Vec<String> = dropped.map(|record| record.id).collect();

        self.catalog.kept = live.records;
        self.pack.reindex(live.blobs.iter().copied());
        self.commit()?;
        // Or a power cut could bring back a head that names what is about to be freed.
        let synced = self.pack.file().sync_data().and(self.head_file.sync_data());
        synced.map_err(Error::at(&self.directory))?;
        self.large.forget_all_but(&live.large);
        let freed = self.pack.free_all_but(live.blobs.into_iter(), end);
        self.write_head(self.head).and(freed)?;
        Ok((!dropped.is_empty()).then(|| {
            let runs = if dropped.len() == 1 { "run" } else { "runs" };
            format!(
                "dropped {runs} {} from the undo store, which passed its budget of {}; \
                 undo.max_store_mb in your policy raises that",
                listed(&dropped, 5),
                size(budget)
            )
        }))
    }
}

/// Removes the stores of workspaces in which nothing has run for as long as runs are kept.
fn remove_unused_stores(workspaces: &Path, now: i64) {
    for workspace in workspaces.read_dir().into_iter().flatten().flatten() {
        let store = workspace.path().join(crate::project::STORE);
        // Half a store would count as damaged, so it is moved away first.
        let unused = store.with_extension("unused");
        let _ = std::fs::remove_dir_all(&unused);
        let Ok(head) = std::fs::File::open(store.join("head")) else { continue };
        let is_old = fs::fstat(&head).is_ok_and(|stat| now - clock::modified(&stat) > KEPT_FOR);
        if is_old && fs::flock(&head, FlockOperation::NonBlockingLockExclusive).is_ok() {
            let _ =
                std::fs::rename(&store, &unused).and_then(|()| std::fs::remove_dir_all(&unused));
        }
    }
}
