//! The refs of a whole repository: those of its common directory, and of each linked worktree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::refs::{self, Refs};
use super::{Disk, Edit, Files, Item, Value};
use crate::disk;

const MAX_WORKTREES: usize = 1024;
/// As in git.
const MAX_SYMBOLIC_DEPTH: usize = 5;

/// The directory that has a git directory's branches and objects. `git` itself may be gone.
pub fn common_of(git: &Path) -> &Path {
    let has_objects = |directory: &Path| disk::stat(&directory.join("objects")).is_ok();
    let above = git.parent().filter(|above| above.ends_with("worktrees")).and_then(Path::parent);
    above.filter(|above| has_objects(above) && !has_objects(git)).unwrap_or(git)
}

/// Sorts edits by their repositories' common directories, and keeps their order.
pub fn by_repository(edits: &[Edit]) -> BTreeMap<&Path, Vec<&Edit>> {
    let mut repositories: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for run in edits.chunk_by(|a, b| a.directory().as_os_str() == b.directory().as_os_str()) {
        if let Some(first) = run.first() {
            repositories.entry(common_of(first.directory())).or_default().extend(run);
        }
    }
    repositories
}

#[derive(Clone)]
pub struct Repository {
    pub common: PathBuf,
    pub directories: BTreeMap<PathBuf, Refs>,
}

impl Repository {
    /// With all of its worktrees.
    pub fn read(common: &Path, files: &dyn Files) -> Self {
        let worktrees = common.join("worktrees");
        let linked = files.names(&worktrees).into_iter().take(MAX_WORKTREES);
        Self::read_only(common, linked.map(|name| worktrees.join(name)), files)
    }

    /// With some of its worktrees.
    pub fn read_only(
        common: &Path,
        linked: impl IntoIterator<Item = PathBuf>,
        files: &dyn Files,
    ) -> Self {
        let all: BTreeSet<_> = linked.into_iter().chain([common.to_owned()]).collect();
        let directories =
            all.into_iter().map(|git| (git.clone(), refs::read(&git, files))).collect();
        Self { common: common.to_owned(), directories }
    }

    pub fn get(&self, git: &Path, item: &Item) -> Option<&Value> {
        self.directories.get(git)?.get(item)
    }

    pub fn set(&mut self, git: &Path, item: &Item, value: Option<&Value>) {
        refs::set(
            self.directories.entry(git.to_owned()).or_default(),
            item.clone(),
            value.cloned(),
        );
    }

    pub fn has_clash(&self, git: &Path, name: &[u8]) -> bool {
        self.directories.get(git).is_some_and(|refs| refs::has_clash(refs, name))
    }

    /// The branch that a worktree is on, which need not exist.
    pub fn branch_of(&self, git: &Path) -> Option<Item> {
        match self.get(git, &Item::head())? {
            Value::Symbolic(branch) => Some(Item::Ref(branch.clone())),
            _ => None,
        }
    }

    /// The commit that a worktree is on.
    pub fn head_commit(&self, git: &Path) -> Option<&Vec<u8>> {
        let mut value = self.get(git, &Item::head())?;
        for _ in 0..MAX_SYMBOLIC_DEPTH {
            match value {
                Value::Id(id) => return Some(id),
                Value::Symbolic(target) => {
                    let target = Item::Ref(target.clone());
                    value = self.get(&self.common, &target).or(self.get(git, &target))?;
                }
                Value::Stash(_) | Value::Staged(_) => return None,
            }
        }
        None
    }

    /// Each item that names an object, with the object's id.
    pub fn tips(&self) -> impl Iterator<Item = (&Item, &Vec<u8>)> {
        let all = self.directories.values().flatten();
        all.filter_map(|(item, value)| Some((item, item.tip(Some(value))?)))
    }

    /// The ids that refs name. Stashes are left out, since they are made to be dropped.
    pub fn lasting_tips(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.tips().filter(|(item, _)| matches!(item, Item::Ref(_))).map(|(_, id)| id)
    }
}

pub(super) fn seen_from(git: &Path) -> Repository {
    Repository::read_only(common_of(git), [git.to_owned()], &Disk)
}

/// The ids that a git directory's `HEAD`, its repository's refs and the stashes name, each once.
pub fn tips(git: &Path) -> Vec<Vec<u8>> {
    let ids: BTreeSet<_> = seen_from(git).tips().map(|(_, id)| id.clone()).collect();
    ids.into_iter().collect()
}

/// The branch that a git directory's `HEAD` names.
pub fn head_branch(git: &Path) -> Option<Item> {
    seen_from(git).branch_of(git)
}

/// The commit that a git directory's `HEAD` leads to.
pub fn head_commit(git: &Path) -> Option<Vec<u8>> {
    seen_from(git).head_commit(git).cloned()
}
