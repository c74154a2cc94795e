//! Keeping the store within its budget.

use std::collections::HashSet;
use std::path::Path;

use rustix::fs::{self, FlockOperation};

use super::{Blob, Pack, Record, Store};
use crate::clock::{self, DAY};
use crate::snapshot::{self, Entry, Node, Snapshot};
use crate::{Error, Result};

/// How long a run can be undone, if the budget allows.
const KEPT_FOR: i64 = 30 * DAY;

/// The objects that something still refers to.
#[derive(Default)]
pub(super) struct Live {
    pub blobs: HashSet<Blob>,
    /// A file may hold the very bytes of a listing, so these are told apart.
    listings: HashSet<Blob>,
    bytes: u64,
    records: usize,
}

impl Live {
    fn add(&mut self, blob: Blob, added: &mut Vec<Blob>) {
        if self.blobs.insert(blob) {
            self.bytes += blob.len;
            added.push(blob);
        }
    }

    fn add_tree(&mut self, pack: &Pack, snapshot: &Snapshot, added: &mut Vec<Blob>) -> Result<()> {
        let mut waiting: Vec<Entry> = snapshot.roots.values().cloned().collect();
        while let Some(entry) = waiting.pop() {
            match entry.node {
                Node::File { content: Some(blob), .. } => self.add(blob, added),
                Node::Dir(blob) if self.listings.insert(blob) => {
                    self.add(blob, added);
                    waiting.extend(snapshot::listing(pack, &blob)?.into_iter().map(|(_, e)| e));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_record(&mut self, pack: &Pack, record: &Record, added: &mut Vec<Blob>) -> Result<()> {
        for step in record.steps(pack) {
            let (blob, step) = step?;
            self.add(blob, added);
            self.add_tree(pack, &step.snapshot, added)?;
        }
        self.add_tree(pack, &record.before, added)?;
        self.add_tree(pack, &record.after, added)
    }
}

impl Store {
    /// What is in use if finished records are kept, newest first, for as long as `keep` says so.
    /// It is told how many bytes would then be in use.
    pub(super) fn live(&self, mut keep: impl FnMut(&Record, u64) -> bool) -> Result<Live> {
        let (mut live, mut added) = (Live::default(), Vec::new());
        live.add_tree(&self.pack, &self.catalog.latest, &mut added)?;
        for record in &self.catalog.open {
            live.add_record(&self.pack, record, &mut added)?;
        }
        for finished in self.finished() {
            let (blob, record) = finished?;
            added.clear();
            live.add(blob, &mut added);
            live.add_record(&self.pack, &record, &mut added)?;
            if !keep(&record, live.bytes) {
                added.iter().for_each(|blob| _ = live.blobs.remove(blob));
                break;
            }
            live.records += 1;
        }
        Ok(live)
    }

    /// Drops old runs, once a day and whenever the store outgrows `budget`.
    /// The last run that changed something always stays.
    pub fn prune(&mut self, budget: u64) -> Result<()> {
        let (now, end, (last, last_end)) = (clock::now(), self.pack.end(), self.catalog.pruned);
        let on_disk = || fs::fstat(self.pack.file()).map_or(0, |stat| stat.st_blocks as u64 * 512);
        let is_over = end.saturating_sub(last_end) > budget / 16 && on_disk() > budget;
        if !self.sound || (!is_over && now - last < DAY) {
            return Ok(());
        }
        self.catalog.pruned = (now, end);
        if let Some(workspaces) = self.directory.parent().and_then(Path::parent) {
            remove_unused_stores(workspaces, now);
        }
        if self.catalog.kept < 2 {
            return self.commit();
        }
        let mut has_a_change = false;
        let live = self.live(|record, bytes| {
            let must_stay = !has_a_change && now - record.ended < KEPT_FOR;
            has_a_change = has_a_change
                || !snapshot::changes(&self.pack, &record.before, &record.after)
                    .is_ok_and(|changes| changes.is_empty());
            must_stay || (bytes <= budget / 4 * 3 && now - record.ended < KEPT_FOR)
        })?;
        self.catalog.kept = live.records;
        self.pack.reindex(live.blobs.iter().copied());
        self.commit()?;
        // Or a power cut could bring back a head that names what is about to be freed.
        let synced = self.pack.file().sync_data().and(self.head_file.sync_data());
        synced.map_err(Error::at(&self.directory))?;
        let freed = self.pack.free_all_but(live.blobs.into_iter(), end);
        self.write_head(self.head).and(freed)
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
