//! Working out what an undo would do. Nothing in the roots is changed here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Wish;
use super::lineage::{Left, Lineage};
use super::repositories::Repositories;
use crate::held::{Findings, Survey};
use crate::project::step_of;
use crate::show::Diff;
use crate::snapshot::{self, Change, Entry, Lookup, Node, Snapshot, are_alike};
use crate::store::{Pack, Record, Store};
use crate::{Error, Project, Result, RunSummary};

const CHANGED_SINCE: &str = "changed since the run";

pub struct Plan {
    pub run: RunSummary,
    /// From how things are to how they would be.
    pub diff: Diff,
    /// Files that are too large for a snapshot, and only need moving back: from and to.
    pub moves: Vec<(PathBuf, PathBuf)>,
    /// What the run changed and the undo leaves, and why.
    pub kept: BTreeMap<PathBuf, &'static str>,
    /// What the run changed and no snapshot holds, and why.
    pub lost: BTreeMap<PathBuf, &'static str>,
    /// What [`Wish::clean`] would remove or overwrite for good.
    pub offered: BTreeSet<PathBuf>,
    /// The snapshot that it starts from, and when that was taken.
    pub(super) basis: (Snapshot, Instant),
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.diff.changes().is_empty() && self.moves.is_empty()
    }
}

impl Project {
    pub fn plan(&self, wish: &Wish) -> Result<Plan> {
        let mut store = self.open_store()?;
        let lineage = Lineage::of(self, &store, wish)?;
        let (record, earliest) = (&lineage.record, lineage.start());
        let step = wish.step.map(|number| step_of(record, &store.pack, number)).transpose()?;
        let target = step.as_ref().map_or(earliest, |step| &step.snapshot);
        let survey = Survey::new(self).since(record.ended);
        let current = self.snapshot(&mut store, &survey, &record.after)?;
        let taken = Instant::now();
        store.catalog.latest = current.clone();
        store.commit()?;

        let pack = &store.pack;
        let left = lineage.left_since(pack, target)?;
        let mut draft = Draft::new(self, wish, survey.take());
        draft.note_later_changes(&store, record, &left, &current)?;
        let [mut now, mut then, mut start] =
            [&current, target, earliest].map(|s| Lookup::new(pack, s));
        for path in left.keys().filter(|path| draft.is_chosen(path, &left)).collect::<Vec<_>>() {
            let is_unreviewed =
                step.iter().flat_map(|step| &step.unreviewed).any(|held| held.0 == *path);
            let mut new = if is_unreviewed { start.exactly(path)? } else { then.exactly(path)? };
            if let Some(new) = new.as_mut().filter(|new| step.is_some() && !new.is_dir()) {
                // The run may have set these bits, which its end took off.
                new.mode &= 0o1777
                    | start.exactly(path)?.filter(|was| was.is_like(new)).map_or(0, |was| was.mode);
            }
            let change = Change { path: path.clone(), old: now.exactly(path)?, new };
            let is_only_refreshed = || {
                is_same_index(pack, path, &change.old, &change.new)
                    && !are_alike(&change.old, left.get(path).unwrap_or(&None))
            };
            if !change.is_none() && !is_only_refreshed() {
                draft.consider(change);
            }
        }
        for tree in &record.rebuilt {
            draft.offer_rebuilt(tree, now.exactly(tree)?, then.exactly(tree)?);
        }
        let touched =
            || left.keys().map(PathBuf::as_path).chain(record.rebuilt.iter().map(|tree| &**tree));
        if let Some(path) =
            wish.paths.iter().find(|chosen| !touched().any(|path| path.starts_with(chosen)))
        {
            return Err(Error::Unchanged(self.relative(path).to_owned()));
        }
        draft.finish(RunSummary::of(record, pack)?, store.reader()?, (current, taken))
    }
}

/// Any `git status` may rewrite the index with nothing new in it.
fn is_same_index(pack: &Pack, path: &Path, a: &Option<Entry>, b: &Option<Entry>) -> bool {
    let index = |side: &Option<Entry>| side.as_ref()?.as_index(pack, path);
    index(a).is_some_and(|a| index(b) == Some(a))
}

struct Draft<'a> {
    project: &'a Project,
    wish: &'a Wish,
    findings: Findings,
    /// What has changed since the run, as it is now.
    later: BTreeMap<PathBuf, Option<Entry>>,
    changes: BTreeMap<PathBuf, Change>,
    /// Paths that are not to be directories, so that nothing can be put beneath them.
    dead_ends: BTreeSet<PathBuf>,
    /// What is there now and stays, against the target.
    staying: BTreeSet<PathBuf>,
    kept: BTreeMap<PathBuf, &'static str>,
    lost: BTreeMap<PathBuf, Entry>,
    offered: BTreeMap<PathBuf, Change>,
}

impl<'a> Draft<'a> {
    fn new(project: &'a Project, wish: &'a Wish, findings: Findings) -> Self {
        let (later, changes, dead_ends, staying, kept, lost, offered) = Default::default();
        Self { project, wish, findings, later, changes, dead_ends, staying, kept, lost, offered }
    }

    fn note_later_changes(
        &mut self,
        store: &Store,
        record: &Record,
        left: &Left,
        current: &Snapshot,
    ) -> Result<()> {
        let pack = &store.pack;
        for Change { path, old, new } in snapshot::changes(pack, &record.after, current)? {
            let expected = left.get(&path).unwrap_or(&old);
            if !are_alike(expected, &new) && !is_same_index(pack, &path, expected, &new) {
                self.later.insert(path, new);
            }
        }
        // After a crash the last snapshot came late, but a file's change time still tells whose it is.
        if record.crashed && record.undoes().is_none() {
            let (mut after, landed) = (Lookup::new(pack, &record.after), store.landed(record));
            for (path, entry) in left.iter().filter(|(path, _)| !landed.contains(path.as_path())) {
                let is_late = entry.as_ref().is_some_and(|it| it.is_later_than(record.ended));
                if is_late && !path.ends_with("index") && are_alike(entry, &after.exactly(path)?) {
                    self.later.insert(path.clone(), entry.clone());
                }
            }
        }
        for (path, entry) in &self.later {
            if !entry.as_ref().is_some_and(Entry::is_dir) {
                self.dead_ends.insert(path.clone());
            }
            self.staying.extend(entry.as_ref().map(|_| path.clone()));
        }
        Ok(())
    }

    fn is_named(&self, path: &Path) -> bool {
        self.wish.paths.iter().any(|chosen| path.starts_with(chosen))
    }

    /// A chosen file needs the directories above it back, too.
    fn is_chosen(&self, path: &Path, left: &Left) -> bool {
        let is_no_directory =
            || !left.get(path).is_some_and(|now| now.as_ref().is_some_and(Entry::is_dir));
        self.wish.paths.is_empty()
            || self.is_named(path)
            || (self.wish.paths.iter().any(|chosen| chosen.starts_with(path)) && is_no_directory())
    }

    /// Leaves a path as it is now.
    fn leave(&mut self, change: &Change) {
        self.staying.extend(change.old.as_ref().map(|_| change.path.clone()));
        if !matches!(change.old, Some(Entry { node: Node::Dir(_), .. })) {
            self.dead_ends.insert(change.path.clone());
        }
    }

    fn keep(&mut self, change: &Change, why: &'static str) {
        self.leave(change);
        self.kept.insert(change.path.clone(), why);
    }

    fn accept(&mut self, change: Change) {
        self.staying.remove(&change.path);
        self.dead_ends.remove(&change.path);
        self.changes.insert(change.path.clone(), change);
    }

    /// Paths must come in order.
    fn consider(&mut self, change: Change) {
        let Change { path, old, new } = &change;
        let is_tree_in_use = self.findings.rebuilt.contains(path) && new.is_none();
        let is_chmod =
            old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.holds_the_same(new));
        if (self.later.contains_key(path) || is_tree_in_use) && !self.wish.force {
            self.keep(&change, CHANGED_SINCE);
        } else if new.is_some()
            && path.ancestors().skip(1).any(|above| self.dead_ends.contains(above))
        {
            self.keep(&change, "its directory is gone");
        } else if is_chmod {
            self.accept(change);
        } else if let Some(new) =
            new.clone().filter(|new| new.is_left_out() || new.node == Node::Special)
        {
            self.leave(&change);
            self.lost.extend(new.is_left_out().then_some((change.path, new)));
        } else if matches!(old, Some(Entry { node: Node::File { content: None, .. }, .. })) {
            self.offer(change);
        } else if let (
            Some(Entry { node: Node::LeftOut(_), .. }),
            Some(Entry { node: Node::Dir(_), .. }),
        ) = (old, new)
        {
            // It was filled until it looked rebuildable. The directory itself is not the run's.
            self.offer(Change { new: None, ..change });
        } else {
            self.accept(change);
        }
    }

    fn offer(&mut self, change: Change) {
        self.leave(&change);
        self.offered.insert(change.path.clone(), change);
    }

    fn offer_rebuilt(&mut self, tree: &Path, now: Option<Entry>, then: Option<Entry>) {
        let is_tree =
            |entry: &Option<Entry>| matches!(entry, Some(Entry { node: Node::LeftOut(_), .. }));
        // A granted cache is not the project's to remove.
        let is_ours = tree.starts_with(&self.project.workspace);
        let is_chosen = self.wish.paths.is_empty() || self.is_named(tree);
        if is_tree(&now) && is_tree(&then) && is_ours && is_chosen {
            self.offered
                .insert(tree.to_owned(), Change { path: tree.to_owned(), old: now, new: None });
        }
    }

    /// Pairs what went missing with what turned up, where both are one large file.
    fn find_moves(&mut self) -> Vec<(PathBuf, PathBuf)> {
        let mut moves = Vec::new();
        for (to, entry) in self.lost.clone() {
            let is_it = |change: &Change| {
                let stamps = change.old.as_ref().and_then(Entry::stamp).zip(entry.stamp());
                change.new.is_none() && stamps.is_some_and(|(a, b)| a.is_same_file(b))
            };
            let found = self.offered.values().find(|change| is_it(change)).map(|c| c.path.clone());
            if let Some(from) = found.filter(|_| !self.staying.contains(&to)) {
                self.offered.remove(&from);
                self.staying.remove(&from);
                self.lost.remove(&to);
                moves.push((from, to));
            }
        }
        moves
    }

    fn finish(mut self, run: RunSummary, pack: Pack, basis: (Snapshot, Instant)) -> Result<Plan> {
        let moves = self.find_moves();
        // What went missing may be inside a tree that turned up, and then it is the only copy.
        if !self.lost.is_empty() {
            let is_tree = |change: &Change| {
                matches!(change.old, Some(Entry { node: Node::LeftOut(_), .. }))
                    && !change.new.as_ref().is_some_and(Entry::is_dir)
            };
            let trees: Vec<_> = self.changes.extract_if(.., |_, change| is_tree(change)).collect();
            trees.into_iter().for_each(|(_, change)| self.offer(change));
        }
        if self.wish.clean {
            std::mem::take(&mut self.offered).into_values().for_each(|change| self.accept(change));
        }
        let repositories = Repositories::new(
            self.project,
            &self.findings.git_directories,
            &self.changes,
            &self.later,
            self.lost.keys(),
            self.wish,
        );
        for (path, why) in repositories.to_keep(&self.changes) {
            if let Some(change) = self.changes.remove(&path) {
                self.leave(&change);
                self.kept.extend(why);
            }
        }
        // A directory stays for whatever stays in it.
        for above in self.staying.clone().iter().flat_map(|path| path.ancestors().skip(1)) {
            let goes = |change: &Change| !change.new.as_ref().is_some_and(Entry::is_dir);
            if self.changes.get(above).is_some_and(goes)
                && self.changes.remove(above).is_some_and(|change| change.new.is_some())
            {
                self.kept.insert(above.to_owned(), "a directory with later work is in its place");
            }
        }
        let lost =
            self.lost.into_iter().map(|(path, entry)| (path, self.project.why_left_out(&entry)));
        Ok(Plan {
            run,
            diff: Diff::of_changes(self.project, pack, self.changes.into_values().collect()),
            moves,
            kept: self.kept,
            lost: lost.collect(),
            offered: self.offered.into_keys().collect(),
            basis,
        })
    }
}
