//! Following what a run changes, as it does.
//!
//! Each call that changes a file is paused first. That is the moment to keep what is there, and to note in the
//! journal that the change is the run's. `paths` then finds out how the run leaves the file, so that what somebody
//! else does to it later can be told apart.

mod calls;
mod large;
pub mod located;
mod paths;
mod places;
mod reading;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use calls::will_rename;
pub use large::MayLose;
use paths::{Paths, Version};
use places::Places;
use reading::Reader;
pub use reading::is_being_written;

use crate::disk::{self, Dir};
use crate::git::state;
use crate::snapshot::{Entry, FileId, Lookup, Node, Snapshot, Stamp};
use crate::store::{Journal, Note, Pack, Store, Stored};
use crate::{Error, Project, Result, clock, lock};

/// Locks are taken in the order of these fields.
pub struct Tracker {
    project: Project,
    /// Held while a call is answered, so that each sees what the one before did.
    known: Mutex<Known>,
    /// Locked against other processes only while it is used.
    store: Mutex<Store>,
    paths: Mutex<Paths>,
    reader: Mutex<Option<Reader>>,
}

struct Known {
    start: Lookup<Pack>,
    places: Places,
    /// The large files that undo would need, and that have no copy in the pack.
    uncopied: HashSet<FileId>,
    dropped_steps: usize,
}

impl Tracker {
    /// `start` is the run's first snapshot, which `store` has.
    pub fn new(
        project: &Project,
        run: &str,
        mut store: Store,
        start: &Snapshot,
        git_directories: &[PathBuf],
    ) -> Result<Arc<Self>> {
        let journal = Journal::open(&project.store, run)?;
        let known = Known {
            start: Lookup::new(store.reader()?, start),
            places: Places::new(start, git_directories),
            uncopied: HashSet::new(),
            dropped_steps: 0,
        };
        store.unlock();
        Ok(Arc::new(Self {
            project: project.clone(),
            known: known.into(),
            store: store.into(),
            paths: Paths::new(journal).into(),
            reader: Mutex::default(),
        }))
    }

    /// Follows more directories from now on. `take` takes their snapshot, which becomes part of the run's first.
    pub fn add_roots(
        &self,
        run: &str,
        take: impl FnOnce(&Store) -> Result<Snapshot>,
        git_directories: &[PathBuf],
    ) -> Result<()> {
        let known = &mut *lock(&self.known);
        let add = |store: &mut Store| {
            let added = take(store).inspect_err(|_| _ = store.roll_back())?;
            store.catalog.latest.roots.extend(added.roots.clone());
            let record = store.catalog.open.iter_mut().find(|record| record.id == run);
            let start = &mut record.ok_or(Error::Cancelled)?.before;
            start.roots.extend(added.roots.clone());
            let start = start.clone();
            store.commit()?;
            known.start = Lookup::new(store.reader()?, &start);
            known.places.add(&added, git_directories);
            Ok(())
        };
        self.with_store(add, |_, ()| ())
    }

    /// Stores something, and notes it before any other process can prune it.
    fn with_store<T>(
        &self,
        put: impl FnOnce(&mut Store) -> Result<T>,
        note: impl FnOnce(&mut Paths, &T),
    ) -> Result<T> {
        let mut store = lock(&self.store);
        let done = store.lock().and_then(|()| {
            let stored = put(&mut store)?;
            store.commit_content()?;
            let mut paths = lock(&self.paths);
            note(&mut paths, &stored);
            paths.write_journal();
            Ok(stored)
        });
        store.unlock();
        done
    }

    /// Notes that the run is about to change a path, and keeps what is there if somebody else or an earlier step
    /// left it. Returns what is there.
    fn begin(&self, known: &mut Known, path: &Path, dir: &Dir, name: &OsStr) -> Result<Version> {
        let tick = clock::tick();
        let stat = dir.stat(name).ok();
        let now = stat.as_ref().and_then(|stat| Entry::seen(dir, name, stat, tick).ok());
        if let Some(version) = lock(&self.paths).resume(path, &now) {
            return Ok(version);
        }
        self.store_unsaved(Some(path))?;

        let last = lock(&self.paths).trusted_entry(path, &now);
        let in_snapshot = known.start.exactly(path)?;
        let is_vouched_for = |entry: &&Entry| {
            let stamps = entry.stamp().zip(now.as_ref().and_then(Entry::stamp));
            stamps.is_some_and(|(was, now)| was.vouches_for(now))
        };
        let content =
            last.as_ref().or(in_snapshot.as_ref().filter(is_vouched_for)).map(Entry::content);
        let mut before = now.map(|now| now.with_content(content.unwrap_or(Stored::Nothing)));
        let is_small =
            stat.is_some_and(|stat| disk::weight(&stat) <= self.project.limits.copied_ahead());
        let lacks_content = before.as_ref().is_some_and(Entry::is_left_out);
        match (lacks_content && is_small).then(|| dir.file(name).ok()).flatten() {
            Some((file, stat)) => {
                let like = in_snapshot.map_or(Stored::Nothing, |entry| entry.content());
                let put = |store: &mut Store| {
                    let len = stat.st_size as u64;
                    let content =
                        store.pack.put_file(&file, len, like, &mut Vec::new(), &|_| Ok(()))?;
                    Ok(Some(Entry::new(
                        &stat,
                        Node::File { stamp: Stamp::of(&stat, tick), content },
                    )))
                };
                before = self.with_store(put, |paths, before| paths.begin(path, before.clone()))?;
            }
            None => lock(&self.paths).begin(path, before.clone()),
        }
        if let Some(Node::File { stamp, content: Stored::Nothing }) =
            before.as_ref().map(|it| &it.node)
        {
            known.uncopied.insert(stamp.file_id());
        }
        Ok(Version { entry: before, bytes: None })
    }

    /// Counts what `change` does at a path as the run's doing.
    pub fn own_change<T>(&self, path: &Path, change: impl FnOnce() -> T) -> T {
        // If what is there cannot be kept, the first snapshot still has its version.
        let _ = self.begin_own_change(path);
        let result = change();
        self.end_own_change(path);
        result
    }

    /// For a change that Pinfold itself is about to make for the run, by removing or replacing what is there.
    pub fn begin_own_change(&self, path: &Path) -> Result<()> {
        let known = &mut *lock(&self.known);
        if !known.places.is_followed(&mut known.start, path, &mut lock(&self.paths))? {
            return Ok(());
        }
        let begun = match Dir::holding(path) {
            Ok((dir, name)) => self.begin(known, path, &dir, name).and_then(|version| {
                self.keep_before_removal(known, path, &dir, name, &version.entry)
            }),
            // Its directory is still to be made.
            Err(_) => {
                lock(&self.paths).begin(path, None);
                Ok(())
            }
        };
        lock(&self.paths).write_journal();
        begun
    }

    pub fn note_git_edits(&self, edits: Vec<state::Edit>) {
        if !edits.is_empty() {
            let mut paths = lock(&self.paths);
            paths.note(&Note::Git(edits));
            paths.write_journal();
        }
    }

    /// Notes how Pinfold has left a path.
    pub fn end_own_change(&self, path: &Path) {
        let _turn = lock(&self.known);
        let version = self.read_now(path);
        let mut paths = lock(&self.paths);
        if let Some(version) = version.filter(|_| paths.has(path)) {
            paths.leave(path, version, false);
        }
        paths.write_journal();
    }

    /// Marks a moment that undo can go back to. `record` puts it in the store, and is not called if nothing has
    /// changed since the last one.
    pub fn step(&self, record: impl FnOnce(&mut Store) -> Result<()>) -> Result<()> {
        let known = &mut *lock(&self.known);
        self.read_closed_files();
        if !lock(&self.paths).has_news() {
            return Ok(());
        }
        self.with_store(record, |paths, ()| paths.step())?;
        // These go on changing with no further call.
        let open = lock(&self.paths).open_files();
        for path in open {
            if let Ok((dir, name)) = Dir::holding(&path) {
                let version = self.begin(known, &path, &dir, name)?;
                self.copy_large(known, &path, &dir, name, &version.entry)?;
            }
        }
        lock(&self.paths).write_journal();
        self.keep_budget(known)
    }

    fn keep_budget(&self, known: &mut Known) -> Result<()> {
        let steps = lock(&self.paths).steps();
        let drop_steps = |_: &mut Store, count| {
            let mut paths = lock(&self.paths);
            paths.note(&Note::DropSteps(count));
            paths.write_journal();
            Ok(())
        };
        let budget = self.project.limits.max_store;
        let prune = |store: &mut Store| {
            store.keep_budget(budget, steps, &mut known.dropped_steps, drop_steps)
        };
        self.with_store(prune, |_, ()| ())
    }

    /// A call is about to change something, and there is no telling what.
    pub fn missed(&self) {
        let mut paths = lock(&self.paths);
        paths.note_once(Note::Missed { git: None });
        paths.write_journal();
    }

    /// Call it when no process of the run is left. Returns the whole journal.
    pub fn finish(&self) -> Result<Vec<Note>> {
        self.stop_reading();
        self.read_closed_files();
        let inotify = lock(&self.paths).inotify.take();
        if let Some(inotify) = inotify.and_then(Arc::into_inner) {
            crate::held::close_later(inotify);
        }
        // With no room for them, a file that somebody else has changed since is kept and not merged.
        match self.store_unsaved(None) {
            Ok(()) | Err(Error::Full(_)) => lock(&self.paths).notes(),
            Err(error) => Err(error),
        }
    }
}
