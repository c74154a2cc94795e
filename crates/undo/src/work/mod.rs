//! What changed while a run went on, and who changed it.
//!
//! A run that was heard has a journal, which tells its changes from everybody else's. Of any other run there are
//! only snapshots, and nobody is known to have made its changes.

mod heard;
mod snapshot_files;
mod unheard;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(crate) use heard::versions_in;
use serde::{Deserialize, Serialize};
pub(crate) use snapshot_files::SnapshotFiles;

use crate::Result;
use crate::format::AnyPath;
use crate::git::state;
use crate::snapshot::Entry;
use crate::store::{Record, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    Run,
    Unknown,
    /// The user, a program of the host or another run.
    Others,
}

/// One author's change to one path. A directory stands for itself, and not for what it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: AnyPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    pub author: Author,
    /// How many steps had been taken when it began.
    pub step: usize,
    /// Somebody else wrote the file at the same time, and `after` has that in it too.
    pub is_mixed: bool,
    /// `before` is a version of a held file that the host may not get without a review.
    pub is_before_unreviewed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GitEdit {
    pub edit: state::Edit,
    pub author: Author,
    pub step: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// Sorted by path. One path's edits are in order, and each starts where the one before ended.
    pub files: Vec<Edit>,
    /// Refs and index entries, in order.
    pub git: Vec<GitEdit>,
    /// Every git directory that an edit lies in.
    pub git_directories: BTreeSet<AnyPath>,
    /// How many steps, from the first on, can no longer be gone back to.
    pub dropped_steps: usize,
}

impl Edit {
    pub fn new(path: &Path, before: Option<Entry>, after: Option<Entry>, author: Author) -> Self {
        Self {
            path: path.into(),
            before: before.map(Entry::by_itself),
            after: after.map(Entry::by_itself),
            author,
            step: 0,
            is_mixed: false,
            is_before_unreviewed: false,
        }
    }
}

impl Work {
    /// Of a finished record.
    pub(crate) fn of(store: &Store, record: &Record) -> Result<Self> {
        match record.work {
            Some(blob) => store.pack.load(&blob),
            None => unheard::work_of(store, record),
        }
    }

    /// Whether there is nothing for an undo to take back.
    pub fn is_idle(&self) -> bool {
        self.files.iter().all(|edit| edit.author == Author::Others)
    }

    /// Each path's edits.
    pub fn by_path(&self) -> impl Iterator<Item = &[Edit]> {
        self.files.chunk_by(|one, next| one.path == next.path)
    }

    /// The innermost git directory at or above a path.
    pub fn git_directory_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|above| self.git_directories.contains(*above))
    }

    /// The git directories that these edits made or destroyed. They come and go whole, and not ref by ref.
    pub fn whole_repositories<'a>(
        &self,
        edits: impl Iterator<Item = &'a Edit>,
    ) -> BTreeSet<PathBuf> {
        let heads = edits.filter(|edit| edit.path.ends_with("HEAD"));
        let heads = heads.filter(|edit| edit.before.is_none() || edit.after.is_none());
        let directories = heads.filter_map(|edit| edit.path.parent());
        directories.filter(|git| self.git_directories.contains(*git)).map(Into::into).collect()
    }

    /// Puts the files in order, and finds the git directories among those above them.
    fn sort(&mut self, mut is_git_directory: impl FnMut(&Path) -> Result<bool>) -> Result<()> {
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        let mut seen = BTreeSet::new();
        for edit in &self.files {
            for above in edit.path.ancestors().skip(1).take_while(|above| seen.insert(*above)) {
                if is_git_directory(above)? {
                    self.git_directories.insert(above.into());
                }
            }
        }
        Ok(())
    }
}
