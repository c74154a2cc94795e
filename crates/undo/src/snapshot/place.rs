//! Where in a root a walk is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A directory, and what it is part of.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: PathBuf,
    pub root: Arc<Path>,
    /// The nearest git directory at or above it.
    pub git: Option<Arc<Path>>,
    /// The rebuildable tree at or above it.
    pub tree: Option<Arc<Path>>,
    /// Whether a file in it may be held although its name alone does not say so.
    pub is_near_held: bool,
    /// Whether a snapshot leaves it out. A rebuildable tree is not if git tracks something in it.
    pub is_left_out: bool,
    pub depth: usize,
}

impl Place {
    /// The directory that holds a root.
    pub(super) fn above(root: &Path) -> Self {
        let path = root.parent().unwrap_or(root).to_owned();
        Self {
            path,
            root: root.into(),
            git: None,
            tree: None,
            is_near_held: false,
            is_left_out: false,
            depth: 0,
        }
    }

    /// A place as far as the spelling of its path tells.
    pub fn spelt(path: &Path, root: &Path, git: Option<&Path>) -> Self {
        let named = path.ancestors().find(|above| above.ends_with(".git"));
        let git = git.filter(|git| path.starts_with(git)).or(named).map(Arc::from);
        let depth = path.strip_prefix(root).map_or(0, |within| within.iter().count() + 1);
        Self {
            path: path.to_owned(),
            root: root.into(),
            git,
            tree: None,
            is_near_held: true,
            is_left_out: false,
            depth,
        }
    }

    pub fn is_above_root(&self) -> bool {
        self.depth == 0
    }

    /// Its path from the nearest git directory.
    pub fn within_git(&self) -> Option<&Path> {
        self.path.strip_prefix(self.git.as_ref()?).ok()
    }

    pub fn is_git_directory(&self) -> bool {
        self.git.as_ref().is_some_and(|git| git.as_os_str() == self.path.as_os_str())
    }
}
