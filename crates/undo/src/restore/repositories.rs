//! A git directory's files depend on each other, so some must stay when others do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Wish;
use crate::Project;
use crate::git::Checkout;
use crate::snapshot::{Change, Entry};

/// Whatever moves a checkout on changes one of these.
const POSITION: [&str; 2] = ["HEAD", "index"];

pub struct Repositories<'a> {
    directories: BTreeSet<&'a Path>,
    /// The state of checkouts outside the workspace, which others work in at the same time.
    of_others: Vec<PathBuf>,
    /// Those whose objects may be needed by something that stays.
    in_use: BTreeSet<&'a Path>,
    /// Those in which the user has carried on from where the run left off.
    moved_on: BTreeSet<&'a Path>,
}

type Reason = Option<(PathBuf, &'static str)>;

impl<'a> Repositories<'a> {
    pub fn new<'b>(
        project: &Project,
        directories: &'a [PathBuf],
        changes: &BTreeMap<PathBuf, Change>,
        later: &'b BTreeMap<PathBuf, Option<Entry>>,
        lost: impl Iterator<Item = &'b PathBuf>,
        wish: &Wish,
    ) -> Self {
        let checkout = Checkout::of(&project.workspace, directories).ok().flatten();
        let of_others =
            checkout.map(|ours| ours.of_other_checkouts(&project.workspace)).unwrap_or_default();
        let directories = directories.iter().map(PathBuf::as_path).collect();
        let mut this =
            Self { directories, of_others, in_use: BTreeSet::new(), moved_on: BTreeSet::new() };
        let is_partial = |git: &&Path| {
            !wish.paths.is_empty() && !wish.paths.iter().any(|chosen| git.starts_with(chosen))
        };
        let needing = later.keys().chain(lost).filter_map(|path| this.holding(path));
        let shared = this.of_others.iter().filter_map(|path| this.holding(path));
        this.in_use = needing
            .chain(shared)
            .chain(this.directories.iter().copied().filter(is_partial))
            .collect();

        let moves_on = |path: &Path, git: &Path| {
            let is_position = POSITION.iter().any(|name| path.ends_with(name))
                && !path.iter().any(|name| name == "remotes");
            let is_the_runs = changes.get(&git.join("HEAD")).is_some_and(|head| head.new.is_none());
            is_the_runs || (is_position && !this.is_of_others(path))
        };
        let later = later.keys().filter(|_| !wish.force);
        this.moved_on =
            later.filter_map(|path| this.holding(path).filter(|git| moves_on(path, git))).collect();
        this
    }

    /// The outermost, since a worktree's or a submodule's directory lies in its repository's.
    fn holding(&self, path: &Path) -> Option<&'a Path> {
        path.ancestors().filter_map(|above| self.directories.get(above).copied()).last()
    }

    fn is_of_others(&self, path: &Path) -> bool {
        self.of_others.iter().any(|theirs| path.starts_with(theirs))
    }

    /// The changes to leave undone, each with what to tell the user, if anything.
    pub fn to_keep(&self, changes: &BTreeMap<PathBuf, Change>) -> Vec<(PathBuf, Reason)> {
        let judge = |Change { path, old, new }: &Change| -> Option<Reason> {
            let git = self.holding(path)?;
            let is_in = |part: &str| {
                path.strip_prefix(git).is_ok_and(|within| within.iter().any(|name| name == part))
            };
            if self.moved_on.contains(git) {
                // What the run deleted of the history can come back all the same.
                let is_history = old.is_none() && (is_in("objects") || is_in("refs"));
                (!is_history).then(|| Some((git.to_owned(), "git was used there since the run")))
            } else if old.is_some() && self.is_of_others(path) {
                Some(Some((path.clone(), "it belongs to another checkout of this repository")))
            } else {
                (new.is_none() && is_in("objects") && self.in_use.contains(git)).then_some(None)
            }
        };
        changes.values().filter_map(|change| Some((change.path.clone(), judge(change)?))).collect()
    }
}
