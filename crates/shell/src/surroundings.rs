//! What the analysis asks about the place where a command would run.

use std::path::Path;

/// What undo, git and a run can say about a resolved path. They are asked only where it changes a verdict.
/// Each default is the answer that makes Pinfold ask.
pub trait Surroundings {
    /// Whether undo could bring back the working files at and below it.
    fn undo_covers(&self, path: &Path) -> bool;
    /// Whether git holds the file exactly as it is.
    fn git_has(&self, file: &Path) -> bool;
    /// Whether git tracks more there than a file that keeps the directory.
    fn git_tracks_sources_in(&self, directory: &Path) -> bool;
    /// Whether the repository's own settings make even `git status` start a program.
    fn git_runs_programs(&self, directory: &Path) -> bool;

    /// Is told of each path that the call uses.
    fn note_use(&self, _path: &Path) {}

    /// Whether git tracks something at or below it, and all of that is as it was committed.
    fn git_is_clean(&self, _path: &Path) -> bool {
        false
    }

    /// Whether `git reset --hard REVISION` there would lose no change, no commit and no untracked file.
    fn git_can_reset(&self, _directory: &Path, _revision: &str) -> bool {
        false
    }

    /// What a push from there depends on. `branch` is the one that the command has switched to.
    fn git_branches(&self, _directory: &Path, _branch: Option<&str>) -> Branches {
        Branches::default()
    }

    /// Whether the agent that asks has made it, and nobody else has changed it since.
    fn agent_made(&self, _path: &Path) -> bool {
        false
    }

    /// What a run has at a path outside its writable roots.
    fn reach(&self, _path: &Path) -> Reach {
        Reach::Host
    }

    /// Whether the policy lists the hosts that may be reached, with no gate to enforce that.
    fn limits_hosts(&self) -> bool {
        false
    }
}

/// Where a run's write to a path lands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// In the host's own file.
    Host,
    /// In the run's private home, scratch space or copy of a cache.
    Private,
    /// Nowhere: the run can only read it.
    ReadOnly,
    /// Nowhere: the run does not see it.
    Hidden,
}

/// A repository's branches, by their short names.
#[derive(Debug, Default)]
pub struct Branches {
    /// The one that is checked out.
    pub current: Option<String>,
    /// Those that a push which names no branch may move. Empty if that is not known.
    pub pushed_by_default: Vec<String>,
    /// The remotes' default branches, and the tags.
    pub shared: Vec<String>,
}
