//! Git's linked worktrees that exist on only one side of the sandbox.
//!
//! Git takes a worktree that it cannot see for deleted. `git worktree prune` and `git gc` would then remove its `HEAD`,
//! index and reflog from the repository, and it would no longer be a checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pinfold_plumbing::lock;
use pinfold_sandbox::{Caller, FileCall};
use pinfold_undo::git;

use super::name_of;
use crate::{Location, view};

const MOST_NEW: usize = 64;

/// The `worktrees/NAME` that a path is in, which is a linked worktree's git directory if it has a `gitdir`.
fn git_directory_around(path: &Path) -> Option<&Path> {
    path.ancestors().find(|it| it.parent().is_some_and(|above| above.ends_with("worktrees")))
}

/// The user's worktree that a call would break, if the caller cannot see it.
pub(super) fn unseen_worktree_broken_by(call: &FileCall, caller: &Caller<'_>) -> Option<PathBuf> {
    let FileCall::Remove { path, .. } = call else { return None };
    // `git gc` locks every worktree's `HEAD` to expire its reflog.
    if path.extension().is_some_and(|it| it == "lock") {
        return None;
    }
    let git_directory = git_directory_around(path)?;
    let worktree = git::worktree_named_by(git_directory)?;
    // A run can name any path there, and must not learn what the host has.
    let names_it_back = git::directory_of(&worktree).is_some_and(|it| it == git_directory);
    (names_it_back && !caller.sees(&worktree.join(".git"))).then_some(worktree)
}

/// The git directories of the worktrees that a run has added.
#[derive(Default)]
pub(super) struct NewWorktrees(Mutex<BTreeSet<PathBuf>>);

impl NewWorktrees {
    pub fn note(&self, call: &FileCall) {
        if let FileCall::Open { path, .. } = call
            && path.ends_with("gitdir")
            && let Some(git_directory) = git_directory_around(path)
        {
            let mut all = lock(&self.0);
            if all.len() < MOST_NEW {
                all.insert(git_directory.to_owned());
            }
        }
    }

    /// For the summary: those that were left in a place which ends with the run.
    pub fn lines(&self, location: &Location) -> Vec<String> {
        let all = lock(&self.0);
        let left = all.iter().filter_map(|it| git::worktree_named_by(it));
        let lost = left.filter(|it| view::is_scratch(it) && !it.join(".git").exists());
        let line = |worktree: PathBuf| {
            format!(
                "the worktree {} ended with the run, and only its commits are kept: free its branch with `git worktree prune`",
                name_of(&worktree, location)
            )
        };
        lost.map(line).collect()
    }
}
