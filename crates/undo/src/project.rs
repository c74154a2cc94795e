//! A workspace between runs.

use std::path::{Path, PathBuf};

use pinfold_policy::Dirs;
use pinfold_policy::text::visible_path;
use serde::Serialize;

use crate::held::{HeldFile, Shelf};
use crate::show::Diff;
use crate::snapshot::{self, Entry, Node, Recording, Snapshot, Why};
use crate::store::{Pack, Record, Step, Store};
use crate::{Error, Result, run};

/// The store's directory, in the one for the workspace.
pub(crate) const STORE: &str = "undo";

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A larger file is left out of snapshots.
    pub max_file: u64,
    /// Old runs are dropped to keep a workspace's store below this.
    pub max_store: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_file: 256 << 20, max_store: 5 << 30 }
    }
}

#[derive(Clone, Debug)]
pub struct Project {
    pub workspace: PathBuf,
    pub(crate) dirs: Dirs,
    pub(crate) limits: Limits,
    pub(crate) state: PathBuf,
    pub(crate) store: PathBuf,
    pub(crate) user: u32,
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
            steps: steps_of(record, pack)?.into_iter().map(|step| step.label).collect(),
        })
    }
}

fn steps_of(record: &Record, pack: &Pack) -> Result<Vec<Step>> {
    let mut steps = record.steps(pack).map(|step| Ok(step?.1)).collect::<Result<Vec<_>>>()?;
    steps.reverse();
    Ok(steps)
}

pub(crate) fn step_of(record: &Record, pack: &Pack, number: usize) -> Result<Step> {
    let step = steps_of(record, pack)?.into_iter().nth(number.wrapping_sub(1));
    step.ok_or_else(|| Error::UnknownStep { run: record.id.clone(), step: number })
}

impl Project {
    pub fn new(dirs: &Dirs, workspace: &Path, limits: Limits) -> Self {
        let (state, user) = (dirs.for_workspace(workspace), rustix::process::geteuid().as_raw());
        let (workspace, dirs) = (workspace.to_owned(), dirs.clone());
        Self { workspace, dirs, limits, store: state.join(STORE), state, user }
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

    pub(crate) fn shelf(&self) -> Shelf {
        Shelf(self.state.join("held"))
    }

    pub fn held(&self) -> Result<Vec<HeldFile>> {
        self.shelf().list()
    }

    pub fn accept(&self, held: &HeldFile) -> Result<()> {
        self.shelf().accept(held)
    }

    pub fn reject(&self, held: &HeldFile) -> Result<()> {
        self.shelf().reject(held)
    }

    pub(crate) fn recording<'a>(&self, store: &'a Store) -> Recording<'a> {
        static NOTHING: Snapshot = Snapshot { roots: std::collections::BTreeMap::new() };
        let previous = if store.is_sound() { &store.catalog.latest } else { &NOTHING };
        let max_file = self.limits.max_file;
        Recording { pack: &store.pack, previous, in_run: false, max_file, progress: None }
    }

    pub(crate) fn open_store(&self) -> Result<Store> {
        if !self.store.exists() {
            return Err(Error::NoRuns(self.workspace.clone()));
        }
        let mut store = Store::salvage(&self.store)?;
        run::close_abandoned(self, &mut store, None)?;
        Ok(store)
    }

    /// The record whose id starts so, or else the latest run.
    pub(crate) fn find(&self, store: &Store, id: Option<&str>) -> Result<Record> {
        let matches = |record: &Record| match id {
            Some(id) => !id.is_empty() && record.id.starts_with(id),
            None => record.undoes().is_none(),
        };
        let mut finished = store.finished().map(|found| Ok(found?.1));
        let mut next = || finished.find(|found| found.as_ref().map_or(true, matches)).transpose();
        let (found, live) = (next()?, store.catalog.open.iter().rfind(|record| matches(record)));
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

    /// What a run changed, from its start or from one of its steps. Of a run that is still going, what it has so far.
    pub fn diff(&self, id: Option<&str>, step: Option<usize>) -> Result<(RunSummary, Diff)> {
        let mut store = self.open_store()?;
        let record = match self.find(&store, id) {
            Err(Error::StillRunning(id)) if let Some(live) = store.open_record(&id).cloned() => {
                let survey = crate::held::Survey::new(self);
                let after = self.snapshot(&mut store, &survey, &live.before)?;
                store.commit()?;
                Record { after, ..live }
            }
            found => found?,
        };
        let step = step.map(|number| step_of(&record, &store.pack, number)).transpose()?;
        let from = step.as_ref().map_or(&record.before, |step| &step.snapshot);
        Ok((
            RunSummary::of(&record, &store.pack)?,
            Diff::of_record(self, store.reader()?, &record, from)?,
        ))
    }

    /// What the snapshots of a run lack, and why.
    pub fn left_out(&self, id: Option<&str>) -> Result<Vec<(PathBuf, &'static str)>> {
        let store = self.open_store()?;
        let mut left_out = Vec::new();
        for (root, entry) in &self.find(&store, id)?.after.roots {
            let found = snapshot::contents(&store.pack, root, entry, Entry::is_left_out)?;
            left_out
                .extend(found.into_iter().map(|(path, entry)| (path, self.why_left_out(&entry))));
        }
        Ok(left_out)
    }

    pub(crate) fn why_left_out(&self, entry: &Entry) -> &'static str {
        match entry.node {
            Node::LeftOut(Why::Rebuildable) => "rebuildable",
            Node::LeftOut(Why::TooDeep) => "nested too deep",
            Node::File { stamp, .. } if stamp.size > self.limits.max_file => "too large",
            _ => "not read",
        }
    }
}
