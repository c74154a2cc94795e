//! What each ref and stash of a repository is to be, such that no `HEAD` is left without its branch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::trail::{CHANGED_MEANWHILE, CHANGED_SINCE, Trail};
use crate::git::state::edit::History;
use crate::git::state::names::spoken;
use crate::git::state::repository::Repository;
use crate::git::state::{Edit, Item};

pub struct RefPlan<'a> {
    pub histories: &'a [History<'a>],
    pub now: &'a Repository,
    pub start: &'a Repository,
    pub wanted: Repository,
    /// What goes back by force, over a change of somebody else's.
    pub forced: BTreeSet<(&'a Path, &'a Item)>,
    kept: BTreeMap<(&'a Path, &'a Item), String>,
}

impl<'a> RefPlan<'a> {
    pub fn new(
        histories: &'a [History<'a>],
        now: &'a Repository,
        start: &'a Repository,
        force: bool,
    ) -> Self {
        let mut plan = Self {
            histories,
            now,
            start,
            wanted: now.clone(),
            forced: BTreeSet::new(),
            kept: BTreeMap::new(),
        };
        for history in histories {
            let git = history.first.directory();
            let item = &history.first.item;
            let trail = Trail::new(history, now.get(git, item), force);
            // Without its own `HEAD`, a repository is none. Only a linked worktree's can go.
            if item.is_head() && trail.end().is_none() && git == now.common {
                continue;
            }
            plan.wanted.set(git, item, trail.end());
            match trail.obstacle {
                Some(_) if force => _ = plan.forced.insert((git, item)),
                Some(obstacle) => _ = plan.kept.insert((git, item), obstacle.to_owned()),
                None => {}
            }
        }
        // Each thing that stays can be a reason for another to stay. Every round but the last keeps one more.
        while plan.keep_what_must_stay(force) {}
        plan
    }

    /// The histories of the items that change.
    pub fn changing(&self) -> impl DoubleEndedIterator<Item = &'a History<'a>> {
        self.histories
            .iter()
            .filter(|history| self.changes(history.first.directory(), &history.first.item))
    }

    /// Latest first, which is the order in which dropped stashes find their places again.
    pub fn edits(&self) -> impl Iterator<Item = Edit> {
        self.changing().rev().map(|History { first, .. }| {
            let git = first.directory();
            let value = |repository: &Repository| repository.get(git, &first.item).cloned();
            Edit::new(git, first.item.clone(), value(self.now), value(&self.wanted))
        })
    }

    pub fn kept(&self) -> impl Iterator<Item = (PathBuf, String, String)> {
        self.kept.iter().map(|((git, item), why)| (git.to_path_buf(), spoken(item), why.clone()))
    }

    fn changes(&self, git: &Path, item: &Item) -> bool {
        self.now.get(git, item) != self.wanted.get(git, item)
    }

    /// Says whether there was anything.
    fn keep_what_must_stay(&mut self, force: bool) -> bool {
        let checked_out = self.checked_out();
        let mut has_kept = false;
        for History { first, .. } in self.changing().collect::<Vec<_>>() {
            let git = first.directory();
            let why = match &first.item {
                item if item.is_head() => self.why_head_stays(git, force),
                item @ Item::Ref(name) => {
                    match (self.now.get(git, item), self.wanted.get(git, item)) {
                        (_, None) if checked_out.contains(item) => {
                            Some("it is checked out".to_owned())
                        }
                        (None, _) if self.wanted.has_clash(git, name) => {
                            Some("its name clashes with that of a ref that stays".to_owned())
                        }
                        _ => None,
                    }
                }
                Item::Stash(_) | Item::Staged(_) => None,
            };
            if let Some(why) = why {
                self.wanted.set(git, &first.item, self.now.get(git, &first.item));
                self.kept.insert((git, &first.item), why);
                has_kept = true;
            }
        }
        has_kept
    }

    /// The branches that must go on existing, for a `HEAD` that stays on them.
    fn checked_out(&self) -> BTreeSet<Item> {
        let staying = self.now.directories.keys().filter(|git| !self.changes(git, &Item::head()));
        let branch =
            |git: &PathBuf| self.now.branch_of(git).filter(|branch| !self.was_unborn(git, branch));
        staying.filter_map(branch).collect()
    }

    /// Whether a worktree began on this branch before it had a commit.
    fn was_unborn(&self, git: &Path, branch: &Item) -> bool {
        self.start.branch_of(git).as_ref() == Some(branch)
            && self.start.get(&self.start.common, branch).is_none()
    }

    fn why_head_stays(&self, git: &Path, force: bool) -> Option<String> {
        let common = self.now.common.as_path();
        if let Some(branch) = self.now.branch_of(git).filter(|_| !force) {
            let wanted = self.wanted.get(common, &branch);
            let has_moved =
                self.start.get(common, &branch).is_some_and(|start| Some(start) != wanted);
            let obstacle = self.kept.get(&(common, &branch)).map(String::as_str);
            let is_stuck = matches!(obstacle, Some(CHANGED_SINCE | CHANGED_MEANWHILE));
            if wanted.is_some() && (has_moved || is_stuck) {
                return Some(format!(
                    "somebody else has moved {}, which it is on",
                    spoken(&branch)
                ));
            }
        }
        let branch = self.wanted.branch_of(git)?;
        let is_missing =
            self.wanted.get(common, &branch).is_none() && !self.was_unborn(git, &branch);
        is_missing.then(|| format!("{}, which it was on, is gone", spoken(&branch)))
    }
}
