//! Telling a path of the user's that a run cannot reach from a place that is the run's own.
//!
//! The run has a home directory and a `/tmp` of its own, at the same paths as the user's. A write there succeeds, which
//! is right for a tool's cache and wrong for the project next door.

use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::view;

/// Where tools keep downloads below the home directory, under names that are not hidden.
const TOOL_DIRECTORIES: [&str; 7] =
    ["go/bin", "go/pkg", "nltk_data", "perl5", "R", "scikit_learn_data", "tensorflow_datasets"];

/// How a run's view lies among the user's directories.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub home: PathBuf,
    /// The directory above the workspace, if the run has nothing of its own there.
    pub frame: Option<PathBuf>,
    /// The workspace first, then what else the run may write.
    pub writable: Vec<PathBuf>,
    /// What the user lets it read.
    pub readable: Vec<PathBuf>,
    /// All of the user's that it sees, with toolchains and caches.
    pub shown: Vec<PathBuf>,
}

/// What lies at a path that a run cannot reach.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Neighbour {
    /// It is in this directory, which could be granted.
    Directory(PathBuf),
    /// It is a file in a directory of which the run has a part.
    File,
    /// The host has nothing there, but has the directory above.
    Absent,
}

impl Surroundings {
    pub(super) fn can_write(&self, path: &Path) -> bool {
        is_in(&self.writable, path)
    }

    pub(super) fn can_see(&self, path: &Path) -> bool {
        is_in(&self.shown, path) || self.can_write(path)
    }

    /// Whether Landlock would let the run write a directory that is mounted there in mid-run.
    pub(super) fn can_take(&self, directory: &Path) -> bool {
        directory.starts_with(&self.home)
            || view::is_scratch(directory)
            || self.frame.as_ref().is_some_and(|frame| directory.starts_with(frame))
    }

    /// `None` for a path that is in the view, is the run's own, or would fail outside too.
    /// `is_meant_as_neighbour` is asked about the path's first part that leads away from all that is granted.
    pub(super) fn neighbour_at(
        &self,
        path: &Path,
        is_meant_as_neighbour: impl FnOnce(&Path) -> bool,
    ) -> Option<Neighbour> {
        if self.can_see(path) {
            return None;
        }
        let granted = || self.writable.iter().chain(&self.readable);
        let leads_to_a_grant = |above: &Path| granted().any(|it| it.starts_with(above));
        let branch = path.ancestors().take_while(|above| !leads_to_a_grant(above)).last()?;
        let fork = branch.parent()?;

        let is_the_users = if self.frame.as_ref().is_some_and(|frame| fork.starts_with(frame)) {
            true
        } else if let Ok(relative) = branch.strip_prefix(&self.home) {
            // Programs save a granted file by way of another beside it.
            let is_beside_a_granted_file =
                || self.writable.iter().any(|it| it.parent() == Some(fork) && it.is_file());
            !is_hidden(relative)
                && !path.strip_prefix(&self.home).is_ok_and(is_for_a_tool)
                && (branch.exists()
                    || (is_meant_as_neighbour(branch) && !is_beside_a_granted_file()))
        } else if view::is_scratch(path) {
            is_meant_as_neighbour(branch)
        } else {
            let nearest = path.ancestors().find(|above| above.is_dir())?;
            !view::is_the_systems(path) && rustix::fs::access(nearest, Access::WRITE_OK).is_ok()
        };
        if !is_the_users || !path.parent()?.is_dir() {
            return None;
        }

        let mut directories =
            path.ancestors().take_while(|above| *above != fork).filter(|above| above.is_dir());
        let Some(nearest) = directories.clone().next() else {
            return Some(if path.exists() { Neighbour::File } else { Neighbour::Absent });
        };
        let is_beside_workspace = self.writable.first().and_then(|it| it.parent()) == Some(fork);
        let whole = if is_beside_workspace && fork != self.home { branch } else { nearest };
        let repository = directories.find(|directory| directory.join(".git").exists());
        Some(Neighbour::Directory(repository.unwrap_or(whole).to_owned()))
    }
}

/// Whether a path below the home directory is one of [`TOOL_DIRECTORIES`], or is in or above one.
pub(super) fn is_for_a_tool(relative: &Path) -> bool {
    let mut all = TOOL_DIRECTORIES.iter().map(Path::new);
    all.any(|directory| relative.starts_with(directory) || directory.starts_with(relative))
}

/// Whether a path is the whole of `/tmp` or its like, which holds every program's sockets.
pub(super) fn is_all_scratch(path: &Path) -> bool {
    view::is_scratch(path) && !path.parent().is_some_and(view::is_scratch)
}

fn is_in(trees: &[PathBuf], path: &Path) -> bool {
    trees.iter().any(|tree| path.starts_with(tree))
}

/// Whether any part of a path begins with a dot.
pub(crate) fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}
