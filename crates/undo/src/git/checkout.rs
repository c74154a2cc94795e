//! Which git directories belong to a workspace.

use std::path::{Path, PathBuf};

use super::config::Config;
use super::{MAX_POINTER_BYTES, common_directory, directory_of, follow};
use crate::disk;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkout {
    /// Where its `HEAD` and index are.
    pub git: PathBuf,
    /// Where the objects, refs, config and hooks are. Differs from `git` in a linked worktree.
    pub common: PathBuf,
}

/// A workspace's `.git` names a directory that does not name the workspace back.
#[derive(Debug)]
pub struct Unconfirmed(pub PathBuf);

impl Checkout {
    /// A `.git` file may have been written by a run. So a directory outside the `writable` roots counts
    /// only if it names this workspace in turn, and its common directory is known from where it lies.
    pub fn of(workspace: &Path, writable: &[PathBuf]) -> Result<Option<Self>, Unconfirmed> {
        let Some(git) = directory_of(workspace) else { return Ok(None) };
        let dot_git = workspace.join(".git");
        let is_writable = |path: &Path| writable.iter().any(|root| path.starts_with(root));
        if git == dot_git {
            return Ok(Some(Self { common: git.clone(), git }));
        }
        let common = common_directory(&git);
        let names_us = if common == git {
            let config = disk::read(&git.join("config"), MAX_POINTER_BYTES).ok();
            let config = config.and_then(|text| Config::parse(&text).ok()).unwrap_or_default();
            let work_tree = config.get("core", "worktree");
            work_tree
                .and_then(|path| super::resolve(&git, path))
                .is_some_and(|top| top == workspace)
        } else {
            follow(&git.join("gitdir")).is_some_and(|back| back == dot_git)
        };
        let is_repository = common.join("objects").is_dir() && !workspace.starts_with(&common);
        if is_repository && (names_us || is_writable(&common)) {
            Ok(Some(Self { git, common }))
        } else {
            Err(Unconfirmed(common))
        }
    }

    /// The git directories of the repository's other checkouts, outside `workspace`.
    pub fn of_other_checkouts(&self, workspace: &Path) -> Vec<PathBuf> {
        let worktrees = self.common.join("worktrees");
        let names = disk::names(&worktrees).unwrap_or_default();
        let is_outside = |git: &PathBuf| {
            follow(&git.join("gitdir"))
                .is_some_and(|back| !back.starts_with(workspace) && back.exists())
        };
        let linked = names.into_iter().map(|name| worktrees.join(name)).filter(is_outside);
        linked.chain([self.common.clone()]).filter(|git| *git != self.git).collect()
    }
}
