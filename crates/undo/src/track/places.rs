//! How closely a path is followed, which depends on where it lies.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pinfold_policy::places;

use super::paths::Paths;
use crate::Result;
use crate::snapshot::{Lookup, Node, Snapshot, Why};
use crate::store::{Note, Pack};

pub(super) struct Places {
    roots: Vec<PathBuf>,
    /// The roots that are single files.
    granted_files: Vec<PathBuf>,
    /// Those that were there at the start.
    git_directories: HashSet<PathBuf>,
    /// The tops of the rebuildable trees that the run has been in.
    trees: HashSet<PathBuf>,
    /// Directories that are known to be in none.
    ordinary: HashSet<PathBuf>,
}

impl Places {
    pub fn new(start: &Snapshot, git_directories: &[PathBuf]) -> Self {
        let files = start.roots.iter().filter(|(_, entry)| !entry.is_dir());
        Self {
            roots: start.roots.keys().map(|root| root.0.clone()).collect(),
            granted_files: files.map(|(root, _)| root.0.clone()).collect(),
            git_directories: git_directories.iter().cloned().collect(),
            trees: HashSet::new(),
            ordinary: HashSet::new(),
        }
    }

    pub fn add(&mut self, directories: &Snapshot, git_directories: &[PathBuf]) {
        self.roots.extend(directories.roots.keys().map(|root| root.0.clone()));
        self.git_directories.extend(git_directories.iter().cloned());
    }

    pub fn granted_files(&self) -> Vec<PathBuf> {
        self.granted_files.clone()
    }

    /// The git directory that a path is beneath, and the path from there.
    pub fn in_git<'a>(&self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let is_git =
            |above: &&Path| above.ends_with(".git") || self.git_directories.contains(*above);
        let git = path.ancestors().skip(1).find(is_git)?;
        Some((git, path.strip_prefix(git).ok()?))
    }

    /// False for a path outside the roots, or beneath a rebuildable tree, which is then noted as written in.
    pub fn is_followed(
        &mut self,
        start: &mut Lookup<Pack>,
        path: &Path,
        paths: &mut Paths,
    ) -> Result<bool> {
        let Some(directory) = path.parent() else { return Ok(false) };
        if self.ordinary.contains(directory) {
            return Ok(true);
        } else if directory.ancestors().any(|above| self.trees.contains(above)) {
            return Ok(false);
        }
        let Some(root) = self.roots.iter().find(|root| path.starts_with(root)) else {
            return Ok(false);
        };
        let is_unknown = |above: &&Path| above.starts_with(root) && !self.ordinary.contains(*above);
        let unknown: Vec<_> = directory.ancestors().take_while(is_unknown).collect();
        for above in unknown.into_iter().rev() {
            if self.in_git(&above.join("-")).is_none() && is_tree(start, above)? {
                self.trees.insert(above.to_owned());
                paths.note_once(Note::Tree { path: above.into() });
                return Ok(false);
            }
            self.ordinary.insert(above.to_owned());
        }
        Ok(true)
    }

    /// What was known of a directory no longer holds once it has been removed or moved.
    pub fn forget(&mut self, directory: &Path) {
        self.ordinary.remove(directory);
        self.trees.remove(directory);
    }

    /// A file of this name may have just made a new directory a rebuildable tree.
    pub fn reconsider_directory_of(&mut self, path: &Path) {
        if let Some(directory) =
            path.parent().filter(|_| path.file_name().is_some_and(places::marks_rebuildable))
        {
            self.ordinary.retain(|known| !known.starts_with(directory));
        }
    }
}

/// As the last snapshot will see it.
pub(super) fn is_tree(start: &mut Lookup<Pack>, directory: &Path) -> Result<bool> {
    Ok(match start.exactly(directory)?.map(|entry| entry.node) {
        Some(Node::LeftOut(Why::Rebuildable)) => true,
        // An empty listing is one byte long.
        Some(Node::Dir(listing)) if listing.len > 1 => false,
        _ => directory.parent().is_some_and(|above| places::in_rebuildable_tree(directory, above)),
    })
}
