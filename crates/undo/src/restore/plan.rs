//! Working out what an undo would do. Nothing in the roots is changed here.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use pinfold_policy::places;

use super::merge::Merge;
use super::sets::{Set, Sets};
use super::version::{self, CHANGED_SINCE, CurrentFile, Rules};
use super::{UndoRequest, git, moved_trees};
use crate::git::state;
use crate::held::Survey;
use crate::open_files::OpenFiles;
use crate::progress::Progress;
use crate::show::Diff;
use crate::snapshot::{Change, Entry, Lookup, Node, Place, Walk, Why, are_alike};
use crate::store::{Blob, Pack, Record, Store};
use crate::work::{Author, Edit, GitEdit, Work};
use crate::{Error, Project, Result, RunSummary, clock, disk};

pub struct Plan {
    pub run: RunSummary,
    /// From how things are to how they would be.
    pub diff: Diff,
    /// Of those, the files that keep what somebody else did to them.
    pub merged: BTreeSet<PathBuf>,
    /// What the run changed and the undo leaves, each with why. Safe to show.
    pub kept: Vec<(String, String)>,
    /// What the run changed and no snapshot holds, and why.
    pub lost: BTreeMap<PathBuf, &'static str>,
    /// What [`UndoRequest::clean`] would remove or overwrite for good.
    pub offered: BTreeSet<PathBuf>,
    /// What others changed during the run, which stays.
    pub others: Diff,
    /// Whether it takes back changes that may not be the run's.
    pub has_unknown: bool,
    pub(super) id: String,
    pub(super) git: Vec<state::Edit>,
    pub(super) git_directories: BTreeSet<PathBuf>,
    pub(super) discards: bool,
    /// If the store is pruned before the plan is carried out, what it stored is gone.
    pub(super) pruned: (i64, u64),
}

const REBUILDABLE: &str = "rebuildable";

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.diff.changes().is_empty() && self.git.is_empty()
    }

    /// Whether something cannot come back that no build makes again.
    pub fn lacks_something(&self) -> bool {
        self.lost.values().any(|why| *why != REBUILDABLE)
    }
}

impl Project {
    /// `id` is to be the undo's.
    pub fn plan(&self, request: &UndoRequest, id: &str) -> Result<Plan> {
        let mut store = self.open_store()?;
        let record = if request.redo {
            latest_undo(&store)?
        } else {
            self.find(&store, request.run.as_deref())?
        };
        let work = Work::of(&store, &record)?;
        let first_step = crate::project::checked_step(&store, &record, &work, request.step)?;
        let half_done = half_done(&store, &record)?;
        let draft = |store: &Store, limit| {
            let mut draft = Draft::new(self, store, &record, &work, request, first_step, limit);
            draft.fill(&half_done)?;
            draft.finish(id)
        };
        // On a full disk the files that go are not copied, since undoing may be what frees it.
        let plan = match draft(&store, self.limits.copied_ahead()) {
            Err(Error::Full(_)) => store.roll_back().and_then(|()| draft(&store, 0)),
            plan => plan,
        }?;
        store.commit_content()?;
        Ok(plan)
    }
}

fn latest_undo(store: &Store) -> Result<Record> {
    let all = store.finished().map(|found| Ok(found?.1)).collect::<Result<Vec<_>>>()?;
    let is_run = |id: &str| all.iter().any(|it| it.id == id && it.undoes().is_none());
    all.iter().find(|it| it.undoes().is_some_and(is_run)).cloned().ok_or(Error::NothingToRedo)
}

/// The edits of an undo that was cut off: this record, or the last try at it.
fn half_done(store: &Store, record: &Record) -> Result<Vec<Edit>> {
    let is_cut_off = |it: &Record| {
        it.crashed && it.undoes().is_some_and(|of| of == record.id || it.id == record.id)
    };
    match store.finished().next().transpose()?.filter(|(_, newest)| is_cut_off(newest)) {
        Some((_, undo)) => Ok(Work::of(store, &undo)?.files),
        None => Ok(Vec::new()),
    }
}

struct Draft<'a> {
    project: &'a Project,
    store: &'a Store,
    record: &'a Record,
    work: &'a Work,
    request: &'a UndoRequest,
    first_step: usize,
    /// The largest file that is copied so that the undo can be taken back.
    limit: u64,
    start: Lookup<&'a Pack>,
    repositories: BTreeSet<PathBuf>,
    changes: BTreeMap<PathBuf, Change>,
    merged: BTreeSet<PathBuf>,
    unknown: BTreeSet<PathBuf>,
    kept: BTreeMap<PathBuf, String>,
    lost: BTreeMap<PathBuf, &'static str>,
    offered: BTreeMap<PathBuf, Change>,
}

impl<'a> Draft<'a> {
    fn new(
        project: &'a Project,
        store: &'a Store,
        record: &'a Record,
        work: &'a Work,
        request: &'a UndoRequest,
        first_step: usize,
        limit: u64,
    ) -> Self {
        let taken =
            work.files.iter().filter(|edit| request.takes(edit.author) && edit.step >= first_step);
        Self {
            project,
            store,
            record,
            work,
            request,
            first_step,
            limit,
            start: Lookup::new(&store.pack, &record.before),
            repositories: work.whole_repositories(taken),
            changes: BTreeMap::new(),
            merged: BTreeSet::new(),
            unknown: BTreeSet::new(),
            kept: BTreeMap::new(),
            lost: BTreeMap::new(),
            offered: BTreeMap::new(),
        }
    }

    fn fill(&mut self, half_done: &[Edit]) -> Result<()> {
        let work = self.work;
        let request = self.request;
        let repositories = self.repositories.clone();
        let mut sets = Sets::new(&self.project.workspace, work, &repositories);
        let named_sets: BTreeSet<_> =
            request.paths.iter().filter_map(|path| sets.of(path)).collect();
        let cut_short: HashSet<_> = half_done.iter().map(|edit| &*edit.path).collect();
        let mut members: BTreeMap<Set, Vec<&[Edit]>> = BTreeMap::new();
        let progress = Progress::new(&*self.project.screen);
        for (count, edits) in work.by_path().enumerate() {
            let Some(path) = edits.first().map(|edit| &*edit.path) else { continue };
            progress.show(|| format!("planning the undo: {count} of {} changes", work.files.len()));
            let set = sets.of(path);
            let is_above_named = request.paths.iter().any(|named| named.starts_with(path));
            let is_named =
                request.names(path) || set.as_ref().is_some_and(|set| named_sets.contains(set));
            if is_named || (is_above_named && !CurrentFile::at(path)?.is_directory()) {
                self.consider(path, edits, set.as_ref(), cut_short.contains(path))?;
            }
            if let Some(set) = set {
                members.entry(set).or_default().push(edits);
            }
        }
        self.take_back_lent_modes(half_done)?;
        self.offer_rebuilt_trees()?;
        self.find_lost();
        let open = if self.changes.is_empty() { None } else { Some(OpenFiles::for_writing()) };
        if let Some(open) = open {
            self.keep_open_files(&open);
            for (set, members) in members.iter() {
                self.keep_set_unless_whole(set, members, &open);
            }
        }
        self.keep_what_has_no_directory();
        self.keep_directories_in_use();

        let own =
            work.files.iter().filter(|edit| request.takes(edit.author)).map(|edit| &*edit.path);
        let touched: Vec<_> = own.chain(self.record.rebuilt.iter().map(|tree| &**tree)).collect();
        match request.paths.iter().find(|named| !touched.iter().any(|path| path.starts_with(named)))
        {
            Some(path) => Err(Error::Unchanged(self.project.relative(path).to_owned())),
            None => Ok(()),
        }
    }

    /// The edits of one path that are to be taken back.
    fn chosen<'e>(&self, edits: &'e [Edit]) -> Vec<&'e Edit> {
        let mut first =
            edits.iter().position(|edit| edit.step >= self.first_step).unwrap_or(edits.len());
        // What a held file was at that step never reached the host, so it goes further back.
        while first > 0 && edits.get(first).is_some_and(|edit| edit.is_before_unreviewed) {
            first -= 1;
        }
        edits.iter().skip(first).filter(|edit| self.request.takes(edit.author)).collect()
    }

    fn consider(
        &mut self,
        path: &Path,
        edits: &[Edit],
        set: Option<&Set>,
        is_half_done: bool,
    ) -> Result<()> {
        let chosen = self.chosen(edits);
        let Some(first) = chosen.first() else { return Ok(()) };
        let now = CurrentFile::at(path)?;
        let in_repository = matches!(set, Some(Set::Repository(_)));
        let git = self.work.git_directory_of(path).filter(|git| *git != path);
        let within_git = git.and_then(|git| path.strip_prefix(git).ok());
        if !in_repository
            && within_git.is_some_and(|within| git::is_left_as_it_is(within, first, &now.entry))
        {
            return Ok(());
        }
        let is_config =
            within_git.is_some_and(|within| within == "config" || within == "config.worktree");
        let is_held = places::is_held(self.project.relative(path));
        let force = self.request.force || set.is_some_and(|set| set.is_incidental(path));
        let rules = Rules {
            force,
            takes_mixed: force || self.request.all,
            is_half_done,
            merge: match (set, is_config) {
                (None, true) => Some(Merge::Keys),
                (None, false) if !is_held && within_git.is_none() => Some(Merge::Lines),
                _ => None,
            },
        };
        let wanted = version::wanted(&self.store.pack, &now, &chosen, &rules)?;
        // Git's notes on what it last did are not worth a word.
        let is_worth_a_word = within_git.is_none() || in_repository || is_held;
        if let Some(why) = wanted.kept.filter(|_| is_worth_a_word) {
            self.kept.insert(path.to_owned(), why.into());
        }
        let Some(mut new) = wanted.version else { return Ok(()) };
        let is_unreviewed = |edit: &&Edit| {
            edit.is_before_unreviewed && (wanted.is_merged || are_alike(&edit.before, &new))
        };
        if chosen.iter().any(is_unreviewed) && !are_alike(&new, &self.start.exactly(path)?) {
            self.kept.insert(path.to_owned(), "its earlier version was never reviewed".into());
            return Ok(());
        }
        if let Some(new) =
            new.as_mut().filter(|new| !new.is_dir() && self.record.undoes().is_none())
        {
            // The run may have set these bits, which its end took off.
            new.mode &= 0o1777
                | self
                    .start
                    .exactly(path)?
                    .filter(|was| was.is_like(new))
                    .map_or(0, |was| was.mode);
        }

        let mut old = now.stored(&self.store.pack, self.limit)?;
        let left = chosen.last().and_then(|edit| edit.after.as_ref());
        if let Some((old, left)) =
            old.as_mut().zip(left).filter(|(old, left)| old.is_dir() && left.is_dir())
        {
            old.node = left.node.clone();
        }
        if wanted.is_merged {
            self.merged.insert(path.to_owned());
        }
        if chosen.iter().any(|edit| edit.author == Author::Unknown) && is_worth_a_word {
            self.unknown.insert(path.to_owned());
        }
        self.accept(Change { path: path.to_owned(), old, new });
        Ok(())
    }

    fn accept(&mut self, change: Change) {
        let removes_tree = is_tree(&change.old) && !change.new.as_ref().is_some_and(Entry::is_dir);
        if removes_tree && !self.request.force && self.was_written_in_since(&change.path) {
            self.kept.insert(change.path, CHANGED_SINCE.into());
        } else if !change.is_none() || !change.is_of_directory() {
            self.changes.insert(change.path.clone(), change);
        }
    }

    fn was_written_in_since(&self, tree: &Path) -> bool {
        let survey = Survey::new(self.project).since(self.record.ended);
        let Some((parent, name)) = tree.parent().zip(tree.file_name()) else { return false };
        Walk::new(&survey, None).revisit(&Place::spelt(parent, parent, None), name);
        !survey.take().rebuilt.is_empty()
    }

    /// An undo opens a read-only directory for as long as it works in it, and a kill can come in between.
    fn take_back_lent_modes(&mut self, half_done: &[Edit]) -> Result<()> {
        for edit in
            half_done.iter().filter(|edit| edit.before.is_some() && edit.before == edit.after)
        {
            let old = CurrentFile::at(&edit.path)?.entry;
            let is_lent = old.as_ref().zip(edit.before.as_ref()).is_some_and(|(now, was)| {
                now.is_dir() && now.mode != was.mode && now.mode | 0o700 == was.mode | 0o700
            });
            if is_lent {
                let change = Change { path: edit.path.0.clone(), old, new: edit.before.clone() };
                self.changes.entry(change.path.clone()).or_insert(change);
            }
        }
        Ok(())
    }

    /// A tree that was there before has no earlier version, so it can only be removed.
    fn offer_rebuilt_trees(&mut self) -> Result<()> {
        for tree in &self.record.rebuilt {
            // A granted cache is not the project's to remove.
            let is_ours = tree.starts_with(&self.project.workspace) && self.request.names(tree);
            let was_there = self.start.exactly(tree)?.is_some_and(|entry| entry.is_dir());
            if let Some(now) =
                CurrentFile::at(tree)?.entry.filter(|now| now.is_dir() && is_ours && was_there)
            {
                let old = Some(Entry { node: Node::LeftOut(Why::Rebuildable), ..now });
                self.offer(Change { path: tree.0.clone(), old, new: None });
            }
        }
        Ok(())
    }

    fn offer(&mut self, change: Change) {
        self.changes.remove(&change.path);
        let changes = if self.request.clean { &mut self.changes } else { &mut self.offered };
        changes.insert(change.path.clone(), change);
    }

    fn find_lost(&mut self) {
        let going = self.changes.values().filter_map(|change| change.old.as_ref()?.stamp());
        let going: HashSet<_> = going.map(|stamp| stamp.file_id()).collect();
        let large = self.project.large_files();
        // One that the run made is not the one that it removed.
        let is_older = |tree: &Path| {
            disk::pin(tree).and_then(clock::born).is_some_and(|born| born < self.record.started)
        };
        let moved = moved_trees::among(self.changes.values())
            .into_iter()
            .filter(|tree| is_older(&tree.from));
        let moved: HashSet<_> = moved.flat_map(|tree| [tree.from, tree.to]).collect();
        let is_lost = |change: &mut Change| match change.new.as_ref().map(|new| &new.node) {
            _ if moved.contains(&change.path) => false,
            Some(Node::File { stamp, content }) => {
                content.is_nothing()
                    && !going.contains(&stamp.file_id())
                    && large.size_of(stamp).is_none()
            }
            Some(Node::LeftOut(_)) => !change.old.as_ref().is_some_and(Entry::is_dir),
            Some(Node::Special) => true,
            _ => false,
        };
        for (path, change) in self.changes.extract_if(.., |_, change| is_lost(change)) {
            if let Some(new) = change.new.filter(Entry::is_left_out) {
                self.lost.insert(path, self.project.why_left_out(&new));
            }
        }
        // What went missing may be inside a tree that turned up, and then it is the only copy.
        if self.lost.values().any(|why| *why != REBUILDABLE) {
            let removes_tree = |change: &&Change| {
                is_tree(&change.old) && change.new.is_none() && !moved.contains(&change.path)
            };
            let trees: Vec<_> = self.changes.values().filter(removes_tree).cloned().collect();
            for tree in trees {
                self.offer(tree);
            }
        }
    }

    fn keep(&mut self, path: &Path, why: String) {
        self.changes.remove(path);
        self.kept.insert(path.to_owned(), why);
    }

    /// A program that has a file open would go on writing one that no longer has a name.
    fn keep_open_files(&mut self, open: &OpenFiles) {
        let files = self
            .changes
            .values()
            .filter(|change| change.old.as_ref().and_then(Entry::stamp).is_some());
        let held = files.filter_map(|change| {
            Some((change.path.clone(), open.holder_of(&disk::stat(&change.path).ok()?)?))
        });
        for (path, holder) in held.collect::<Vec<_>>() {
            self.keep(&path, format!("{holder} has it open for writing"));
        }
    }

    fn keep_set_unless_whole(&mut self, set: &Set, members: &[&[Edit]], open: &OpenFiles) {
        let paths: BTreeSet<_> =
            members.iter().filter_map(|edits| Some(&*edits.first()?.path)).collect();
        if !paths
            .iter()
            .any(|path| self.changes.contains_key(*path) || self.kept.contains_key(*path))
        {
            return;
        }
        let Some(why) = self.objection_to(set, members, &paths, open) else { return };
        for path in paths {
            self.changes.remove(path);
            self.kept.remove(path);
        }
        self.kept
            .insert(set.path().to_owned(), format!("this {} stays whole, as {why}", set.noun()));
    }

    /// Why a set cannot go back whole.
    fn objection_to(
        &self,
        set: &Set,
        members: &[&[Edit]],
        paths: &BTreeSet<&Path>,
        open: &OpenFiles,
    ) -> Option<String> {
        let name = |path: &Path| self.project.name(path);
        let on_disk = set.files_on_disk();
        if let Some((path, holder)) =
            on_disk.iter().find_map(|(path, stat, _)| Some((path, open.holder_of(stat)?)))
        {
            return Some(format!("{holder} has {} open for writing", name(path)));
        } else if let Some(path) = paths.iter().find(|path| self.lost.contains_key(**path)) {
            return Some(format!("{} cannot be restored", name(path)));
        }
        let is_database = !matches!(set, Set::Repository(_));
        let mut edits =
            members.iter().copied().flatten().filter(|edit| !set.is_incidental(&edit.path));
        let was_being_written = |edits: &&[Edit]| {
            edits.first().is_some_and(|first| {
                first.author != Author::Run
                    && first.before.as_ref().is_some_and(|it| it.is_later_than(self.record.started))
            })
        };
        if is_database && members.iter().any(was_being_written) {
            return Some("it was being written while the first snapshot was taken".into());
        }
        let is_new_to_the_set = |(path, _, changed): &&(PathBuf, _, i64)| {
            *changed > self.record.ended
                && !paths.contains(path.as_path())
                && !set.is_incidental(path)
        };
        let later = on_disk
            .iter()
            .filter(|_| !self.request.force)
            .find(is_new_to_the_set)
            .map(|(path, ..)| path.as_path());
        let of_git = self.work.git.iter().filter(|it| it.edit.directory().starts_with(set.path()));
        if let Some(path) =
            paths.iter().copied().find(|path| self.kept.contains_key(*path)).or(later)
        {
            Some(format!("somebody else has changed {}", name(path)))
        } else if self.request.all {
            None
        } else if of_git
            .map(|it| it.author)
            .chain(edits.clone().map(|edit| edit.author))
            .any(|it| it == Author::Others)
        {
            Some("somebody else used it during the run; --all takes that back too".into())
        } else if is_database && edits.any(|edit| edit.author == Author::Unknown) {
            Some("it is not known who wrote it; --all takes it back".into())
        } else {
            None
        }
    }

    /// Paths come in order, so a directory is decided before what is in it.
    fn keep_what_has_no_directory(&mut self) {
        let arriving = self.changes.values().filter(|change| change.new.is_some());
        for path in arriving.map(|change| change.path.clone()).collect::<Vec<_>>() {
            let directory = path.parent().unwrap_or(&path);
            let will_be_there = match self.changes.get(directory) {
                Some(change) => change.new.as_ref().is_none_or(Entry::is_dir),
                None => disk::Dir::open(directory).is_ok(),
            };
            if !will_be_there && !self.make_again(directory, &path) {
                self.keep(&path, "its directory is gone".into());
            }
        }
    }

    /// Makes a directory that was there only in mid-run, for a file that somebody else had put in it.
    fn make_again(&mut self, directory: &Path, file: &Path) -> bool {
        let lacks = |snapshot| {
            Lookup::new(&self.store.pack, snapshot)
                .exactly(directory)
                .is_ok_and(|entry| entry.is_none())
        };
        let is_passing = lacks(&self.record.before) && lacks(&self.record.after);
        let owner = self.changes.get(file).and_then(|change| Some(change.new.as_ref()?.owner));
        let Some(owner) = owner.filter(|_| is_passing) else { return false };
        let was = Entry { mode: 0o755, owner, node: Node::Dir(Blob::default()) };
        let Some(above) = directory.parent().filter(|_| disk::stat(directory).is_err()) else {
            return false;
        };
        let has_place = match self.changes.get(above) {
            Some(change) => change.new.as_ref().is_none_or(Entry::is_dir),
            None => disk::Dir::open(above).is_ok() || self.make_again(above, file),
        };
        if has_place {
            self.changes.insert(
                directory.to_owned(),
                Change { path: directory.to_owned(), old: None, new: Some(was) },
            );
        }
        has_place
    }

    /// A directory stays for whatever stays in it.
    fn keep_directories_in_use(&mut self) {
        let goes = |change: &&Change| {
            matches!(change.old, Some(Entry { node: Node::Dir(_), .. }))
                && !change.new.as_ref().is_some_and(Entry::is_dir)
        };
        let going: Vec<_> =
            self.changes.values().rev().filter(goes).map(|change| change.path.clone()).collect();
        for directory in going {
            let is_removed = |name: &std::ffi::OsString| {
                disk::is_draft(name)
                    || self.changes.get(&directory.join(name)).is_some_and(|it| it.new.is_none())
            };
            let after = self.changes.range(directory.clone()..).skip(1);
            let mut beneath = after.take_while(|(path, _)| path.starts_with(&directory));
            if disk::names(&directory).is_ok_and(|names| names.iter().all(is_removed))
                && beneath.all(|(_, it)| it.new.is_none())
            {
                continue;
            }
            if self.changes.remove(&directory).is_some_and(|change| change.new.is_some()) {
                self.kept.insert(directory, "a directory with later work is in its place".into());
            }
        }
    }

    fn finish(self, id: &str) -> Result<Plan> {
        let Self { project, store, record, work, request, changes, repositories, .. } = self;
        let is_removed =
            |git: &Path| changes.get(&git.join("HEAD")).is_some_and(|head| head.new.is_none());
        let reversal = git::plan(
            store,
            record,
            work,
            request,
            self.first_step,
            &repositories,
            &is_removed,
            id,
        );
        let files = self.kept.into_iter().map(|(path, why)| (project.name(&path), why));
        let refs = reversal
            .kept
            .into_iter()
            .map(|(git, what, why)| (crate::show::git_name(project, &git, &what), why));
        let is_unknown = |it: &GitEdit| {
            it.author == Author::Unknown && !repositories.contains(it.edit.directory())
        };
        let has_unknown_git = work.git.iter().any(is_unknown) && !reversal.edits.is_empty();
        let others = if request.all { Work::default() } else { work.clone() };
        Ok(Plan {
            run: RunSummary::of(record, &store.pack)?,
            has_unknown: has_unknown_git
                || self.unknown.iter().any(|path| changes.contains_key(path)),
            merged: self.merged.into_iter().filter(|path| changes.contains_key(path)).collect(),
            diff: Diff::of_changes(
                project,
                store.reader()?,
                changes.into_values().collect(),
                &reversal.edits,
            ),
            kept: files.chain(refs).collect(),
            lost: self.lost,
            offered: self.offered.into_keys().collect(),
            others: Diff::of_others(project, store.reader()?, &others),
            id: id.to_owned(),
            git: reversal.edits,
            git_directories: work.git_directories.iter().map(|git| git.0.clone()).collect(),
            discards: request.clean,
            pruned: store.catalog.pruned,
        })
    }
}

fn is_tree(entry: &Option<Entry>) -> bool {
    matches!(entry, Some(Entry { node: Node::LeftOut(_), .. }))
}
