//! A workspace between runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::Dirs;
use pinfold_policy::text::{counted, size, visible_path};
use serde::Serialize;

use crate::held::{self, HeldFile, HeldStore, Survey};
use crate::progress::{NoScreen, Progress, Screen};
use crate::show::Diff;
use crate::snapshot::{self, Entry, Node, Recording, Snapshot, Walk, Why};
use crate::store::{Journal, LargeFiles, Pack, Record, Store};
use crate::work::Work;
use crate::{Error, Result, run};

/// The store's directory, in the one for the workspace.
pub(crate) const STORE: &str = "undo";

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A larger file is never copied before a run changes it.
    pub max_file: Option<u64>,
    /// Old runs are dropped to keep a workspace's store below this.
    pub max_store: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_file: None, max_store: 5 << 30 }
    }
}

impl Limits {
    /// The largest file that a snapshot copies for a run that is heard.
    pub(crate) fn copied_ahead(&self) -> u64 {
        self.max_file.unwrap_or(u64::MAX).min(16 << 20)
    }

    /// The largest file that a snapshot copies, and how much of larger ones it does in all.
    pub(crate) fn for_snapshot(&self, is_heard: bool) -> (u64, u64) {
        match self.max_file {
            _ if is_heard => (self.copied_ahead(), 0),
            Some(max_file) => (max_file, 0),
            None => (256 << 20, self.max_store / 2),
        }
    }
}

#[derive(Clone)]
pub struct Project {
    pub workspace: PathBuf,
    pub(crate) dirs: Dirs,
    pub(crate) limits: Limits,
    pub(crate) state: PathBuf,
    pub(crate) store: PathBuf,
    pub(crate) user: u32,
    pub(crate) screen: Arc<dyn Screen>,
}

/// A run, or an undo, on record.
#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub command: String,
    /// In seconds since 1970.
    pub started: i64,
    /// For an undo, the id of what it undid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    pub crashed: bool,
    /// The tool calls before which a snapshot was taken. The first is step 1.
    pub steps: Vec<String>,
}

impl RunSummary {
    pub(crate) fn of(record: &Record, pack: &Pack) -> Result<Self> {
        Ok(Self {
            id: record.id.clone(),
            command: record.command.clone(),
            started: record.started / crate::clock::SECOND,
            undoes: record.undoes().map(Into::into),
            crashed: record.crashed,
            steps: steps_of(record, pack)?,
        })
    }
}

fn steps_of(record: &Record, pack: &Pack) -> Result<Vec<String>> {
    let mut labels =
        record.steps(pack).map(|step| Ok(step?.1.label)).collect::<Result<Vec<_>>>()?;
    labels.reverse();
    Ok(labels)
}

/// The number of a step that can be gone back to, or 0 for the run's start.
pub(crate) fn checked_step(
    store: &Store,
    record: &Record,
    work: &Work,
    step: Option<usize>,
) -> Result<usize> {
    let run = record.id.clone();
    match step {
        None => Ok(0),
        Some(step) if step == 0 || step > steps_of(record, &store.pack)?.len() => {
            Err(Error::UnknownStep { run, step })
        }
        Some(step) if step <= work.dropped_steps => Err(Error::DroppedStep { run, step }),
        Some(step) => Ok(step),
    }
}

impl Project {
    pub fn new(dirs: &Dirs, workspace: &Path, limits: Limits) -> Self {
        let state = dirs.for_workspace(workspace);
        Self {
            workspace: workspace.to_owned(),
            dirs: dirs.clone(),
            limits,
            store: state.join(STORE),
            state,
            user: rustix::process::geteuid().as_raw(),
            screen: Arc::new(NoScreen),
        }
    }

    /// Has long waits, and what the store drops, shown there.
    #[must_use]
    pub fn shown_on(self, screen: Arc<dyn Screen>) -> Self {
        Self { screen, ..self }
    }

    /// A path as the user knows it: from the workspace, if it is in there.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        let within = path.strip_prefix(&self.workspace).unwrap_or(path);
        if within.as_os_str().is_empty() { Path::new(".") } else { within }
    }

    /// [`Project::relative`], made safe to show.
    pub fn name(&self, path: &Path) -> String {
        visible_path(self.relative(path))
    }

    /// Finishes for the runs that were cut off, and returns what to tell the user. Call it first.
    pub fn recover(&self) -> Result<Vec<String>> {
        run::recover(self)
    }

    pub(crate) fn held_store(&self) -> HeldStore {
        HeldStore(self.state.join("held"))
    }

    pub fn held(&self) -> Result<Vec<HeldFile>> {
        self.held_store().list()
    }

    /// Gives the host the change. If it clashes with a later version, returns where the one that gave way is kept.
    pub fn accept(&self, held: &HeldFile) -> Result<Option<held::Kept>> {
        held::unmark(held.path())?;
        self.held_store().accept(held)
    }

    pub fn reject(&self, held: &HeldFile) -> Result<()> {
        held::unmark(held.path())?;
        self.held_store().reject(held)
    }

    pub(crate) fn large_files(&self) -> LargeFiles {
        LargeFiles::new(&self.store, &self.workspace)
    }

    /// Takes a snapshot that covers the same roots and trees as an `earlier` one. Also returns the large files
    /// whose content it lacks.
    ///
    /// With no room for the new content it records only what changed, since undoing that may be what frees the disk.
    pub(crate) fn snapshot_again(
        &self,
        store: &mut Store,
        survey: &Survey<'_>,
        earlier: &Snapshot,
        is_heard: bool,
    ) -> Result<(Snapshot, Vec<PathBuf>)> {
        let roots: Vec<_> = earlier.roots.keys().map(|root| root.0.clone()).collect();
        let progress = Progress::new(&*self.screen);
        let report = |files, bytes| {
            progress.show(|| snapshot_progress(files, bytes));
            Ok(())
        };
        let nothing = Snapshot::default();
        let walk = |store: &Store, (max_file, allowance)| {
            let previous = if store.is_sound() { earlier } else { &nothing };
            let mut recording = Recording::new(&store.pack, previous, max_file, allowance, &report);
            recording.in_run = true;
            let snapshot = Walk::new(survey, Some(&recording)).roots(&roots)?;
            Ok((snapshot, recording.into_uncopied()))
        };
        let walked = walk(store, self.limits.for_snapshot(is_heard));
        if let Err(Error::Full(_)) = walked {
            store.roll_back()?;
            survey.take();
            return walk(store, (0, 0));
        }
        walked
    }

    pub(crate) fn open_store(&self) -> Result<Store> {
        if !self.store.exists() {
            return Err(Error::NoRuns(self.workspace.clone()));
        }
        let mut store = Store::salvage(self)?;
        run::close_abandoned(self, &mut store, None)?;
        Ok(store)
    }

    /// The record whose id starts so, or else the latest run.
    pub(crate) fn find(&self, store: &Store, id: Option<&str>) -> Result<Record> {
        let matches = |record: &Record| match id {
            Some(id) => !id.is_empty() && record.id.starts_with(id),
            None => record.undoes().is_none(),
        };
        let mut finished = store.finished().map(|found| found.map(|(_, record)| record));
        let mut next = || finished.find(|found| found.as_ref().map_or(true, matches)).transpose();
        let found = next()?;
        let live = store.catalog.open.iter().rfind(|record| matches(record));
        match (id, found, live) {
            (Some(id), Some(_), _) if next()?.is_some() => Err(Error::UnknownRun(id.into())),
            (_, Some(found), live) if live.is_none_or(|live| live.started < found.ended) => {
                Ok(found)
            }
            (_, _, Some(live)) => Err(Error::StillRunning(live.id.clone())),
            (Some(id), ..) => Err(Error::UnknownRun(id.into())),
            (None, ..) => Err(Error::NoRuns(self.workspace.clone())),
        }
    }

    /// From the newest to the oldest.
    pub fn runs(&self) -> Result<Vec<RunSummary>> {
        let store = self.open_store()?;
        store.finished().map(|found| RunSummary::of(&found?.1, &store.pack)).collect()
    }

    /// What a run changed, from its start or from one of its steps, and with `all` what others did too.
    /// Of a run that is still going, what it has so far.
    pub fn diff(
        &self,
        id: Option<&str>,
        step: Option<usize>,
        all: bool,
    ) -> Result<(RunSummary, Diff)> {
        let mut store = self.open_store()?;
        let record = match self.find(&store, id) {
            Err(Error::StillRunning(id)) if let Some(live) = store.open_record(&id).cloned() => {
                let so_far = self.with_last_snapshot(&mut store, live)?;
                store.commit_content()?;
                so_far
            }
            found => found?,
        };
        let work = Work::of(&store, &record)?;
        let first_step = checked_step(&store, &record, &work, step)?;
        let diff = Diff::of_work(self, store.reader()?, &record, &work, first_step, all);
        Ok((RunSummary::of(&record, &store.pack)?, diff))
    }

    /// An open record as it would be if it ended now, for a process that knows nothing of its held files.
    pub(crate) fn with_last_snapshot(&self, store: &mut Store, open: Record) -> Result<Record> {
        let notes = Journal::read(&self.store, &open.id)?;
        let (after, _) =
            self.snapshot_again(store, &Survey::new(self), &open.before, notes.is_some())?;
        let mut record = Record { after, ended: crate::clock::now(), ..open };
        if let Some(notes) = notes {
            let mut is_reviewed = |path: &Path, git: Option<&Path>, _: &Entry| {
                git.is_none() && !pinfold_policy::places::is_held(self.relative(path))
            };
            let work = Work::heard(&store.pack, &mut record, notes, &mut is_reviewed)?;
            record.work = Some(store.put_work(&work)?);
        }
        Ok(record)
    }

    /// What the snapshots of a run lack, and why.
    pub fn left_out(&self, id: Option<&str>) -> Result<Vec<(PathBuf, &'static str)>> {
        let store = self.open_store()?;
        let record = self.find(&store, id)?;
        let snapshot =
            if record.after.roots.is_empty() { &store.catalog.latest } else { &record.after };
        let mut left_out = Vec::new();
        for (root, entry) in &snapshot.roots {
            for (path, entry) in snapshot::contents(&store.pack, root, entry, Entry::is_left_out)? {
                let is_kept_in_time = record.work.is_some() && self.is_large(&entry);
                let why = if is_kept_in_time {
                    "large, so kept only when a run changes it"
                } else {
                    self.why_left_out(&entry)
                };
                left_out.push((path, why));
            }
        }
        Ok(left_out)
    }

    pub(crate) fn is_large(&self, entry: &Entry) -> bool {
        entry.stamp().is_some_and(|stamp| stamp.size > self.limits.copied_ahead())
    }

    pub(crate) fn why_left_out(&self, entry: &Entry) -> &'static str {
        match entry.node {
            Node::LeftOut(Why::Rebuildable) => "rebuildable",
            Node::LeftOut(Why::TooDeep) => "nested too deep",
            _ if self.is_large(entry) => "too large",
            _ => "not read",
        }
    }

    /// The workspace that a state directory is for, going by the roots of its snapshots.
    pub fn workspace_of_state(dirs: &Dirs, state: &Path) -> Option<PathBuf> {
        let store = Some(state.join(STORE)).filter(|store| store.exists())?;
        let nameless =
            Self { store, state: state.into(), ..Self::new(dirs, state, Limits::default()) };
        let store = Store::salvage(&nameless).ok()?;
        let mut roots = store.catalog.latest.roots.keys().map(|root| root.0.clone());
        roots.find(|root| dirs.for_workspace(root) == state)
    }

    /// Makes what is stored about the workspace follow it from the place where it was.
    pub fn rebase(&self, old_workspace: &Path) -> Result<()> {
        let moved = crate::moved::Moved { from: old_workspace, to: &self.workspace };
        if self.store.exists() {
            moved.store(&mut Store::salvage(self)?, &self.store)?;
        }
        run::rebase_cut_off(self, &moved)?;
        self.held_store().rebase(|path| moved.path(path))
    }
}

pub(crate) fn snapshot_progress(files: usize, bytes: u64) -> String {
    format!("taking a snapshot for undo: {}, {}", counted(files, "file"), size(bytes))
}
