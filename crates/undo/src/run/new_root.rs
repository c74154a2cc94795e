//! Taking in a directory that a run is granted while it is going.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Session;
use super::first_snapshot::MOST_GUARDS;
use crate::held::{Leads, Listed, Survey};
use crate::progress::Progress;
use crate::project::snapshot_progress;
use crate::snapshot::{Recording, Snapshot, Walk};
use crate::store::Store;
use crate::{Error, Result, git, lock};

/// A directory that undo now covers, and that the run cannot see yet.
pub struct NewRoot {
    path: PathBuf,
    /// Its directories, outside git's and rebuildable trees.
    pub listed: Vec<Listed>,
    /// The sockets in it, outside rebuildable trees.
    pub sockets: Vec<PathBuf>,
    /// The files that its snapshot has not copied.
    large: Vec<PathBuf>,
}

impl Session {
    /// Takes a directory's snapshot and starts to watch it. It must neither hold a root nor lie in one.
    /// Only for a run that is heard.
    pub fn add_root(self: &Arc<Self>, path: &Path) -> Result<NewRoot> {
        let is_finished = lock(&self.is_finished);
        if *is_finished || !self.is_heard || !self.thaw() {
            return Err(Error::Cancelled);
        }
        let project = &self.setup.project;
        let added = [path.to_owned()];
        let no_leads = Leads::default();
        let survey = Survey::new(project).for_held_files(&no_leads, Some(&self.watches));
        let survey = survey.picking(self.setup.pick).by_name();
        Walk::new(&survey, None).roots(&added)?;
        let mut findings = survey.take();

        let mut large = Vec::new();
        if let Some(tracker) = self.first.tracker() {
            let take = |store: &Store| self.snapshot_new_root(store, &added, &mut large);
            tracker.add_roots(&self.setup.id, take, &findings.git_directories)?;
        }
        large.truncate(MOST_GUARDS);

        self.pause_watching();
        let mut state = lock(&self.state);
        lock(&self.roots).push(path.to_owned());
        state.guard.roots.push(path.into());
        let baseline = &mut state.guard.baseline;
        baseline.extend(&mut findings, project, &self.roots(), Some(&self.watches));
        baseline.past.extend(findings.git_directories.iter().flat_map(|git| git::tips(git)));
        *lock(&self.leads) = Arc::new(baseline.leads.clone());
        self.save(&mut state);
        drop(state);
        self.start_watching().inspect_err(|error| {
            if let Some(begun) = self.begun.get() {
                begun.inside.stop(error);
            }
        })?;
        Ok(NewRoot {
            path: path.to_owned(),
            listed: findings.listed,
            sockets: findings.sockets,
            large,
        })
    }

    fn snapshot_new_root(
        &self,
        store: &Store,
        roots: &[PathBuf],
        large: &mut Vec<PathBuf>,
    ) -> Result<Snapshot> {
        let project = &self.setup.project;
        let progress = Progress::new(&*project.screen);
        let report = |files, bytes| {
            progress.show(|| snapshot_progress(files, bytes));
            Ok(())
        };
        let survey = Survey::new(project);
        let (max_file, allowance) = project.limits.for_snapshot(true);
        let recording =
            Recording::new(&store.pack, &store.catalog.latest, max_file, allowance, &report);
        let snapshot = Walk::new(&survey, Some(&recording)).roots(roots)?;
        *large = recording.into_uncopied();
        lock(&self.gaps).extend(survey.take().gaps);
        Ok(snapshot)
    }

    /// Shows a root that was [staged](pinfold_sandbox::Inside::stage) to the run. It is writable once its held files are guarded.
    pub fn reveal(&self, root: NewRoot) -> Result<()> {
        self.private().ok_or(Error::Cancelled)?.reveal(&root.path, root.large)
    }
}
