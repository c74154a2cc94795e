//! Keeping git on the host from seeing a change that nobody made.
//!
//! When a run stages or commits a held file, the index has the run's version and the host still has its own, or none.
//! Git would take the file for reverted or deleted, and `commit -a` would commit that. So until the review the entry
//! is marked as `git update-index --assume-unchanged` does.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Content;
use crate::git::{self, state};
use crate::{Error, Result, disk};

/// Blob ids.
type Ids = BTreeSet<Vec<u8>>;

/// The marks that one run wants.
#[derive(Clone, Default)]
pub struct Marks {
    /// For each held file that it has touched, the blobs that the entry is marked with.
    wanted: BTreeMap<PathBuf, Ids>,
    /// For each, every version that it has held.
    versions: BTreeMap<PathBuf, Ids>,
    /// The same of earlier runs.
    earlier: BTreeMap<PathBuf, Ids>,
    /// The blobs that a mark of Pinfold's can be on. Git moves a mark along with its entry.
    own: Ids,
    /// The git directories whose index may not be as is wanted.
    stale: BTreeSet<PathBuf>,
    /// Set when an index is found to have a version that is held.
    pub has_marked: Cell<bool>,
}

/// The top of the checkout that a path is in, and its git directory.
fn checkout_of(path: &Path) -> Option<(&Path, PathBuf)> {
    if path.iter().any(|name| name == ".git") {
        return None;
    }
    path.ancestors().skip(1).find_map(|top| Some((top, git::directory_of(top)?)))
}

fn ids_of(content: &Content) -> Ids {
    git::blob_ids(content.bytes()).into_iter().collect()
}

impl Marks {
    /// Takes in a version that an earlier run left to be reviewed.
    pub fn inherit(&mut self, path: &Path, content: &Content) {
        self.earlier.entry(path.to_owned()).or_default().extend(ids_of(content));
        self.own.extend(ids_of(content));
    }

    /// The run has this version of a file, which is held. With none, git is to look at the file as it usually does.
    pub fn want(&mut self, path: &Path, held: Option<&Content>) {
        let ids = held.map(ids_of).unwrap_or_default();
        self.own.extend(ids.iter().cloned());
        self.versions.entry(path.to_owned()).or_default().extend(ids.iter().cloned());
        let has_changed = self.wanted.insert(path.to_owned(), ids.clone()).as_ref() != Some(&ids);
        if has_changed && !self.own.is_empty() {
            self.stale.extend(checkout_of(path).map(|(_, git)| git));
        }
    }

    /// Once the run is over, a file that still waits is marked at whichever held version is staged.
    pub fn settle(&mut self, is_waiting: impl Fn(&Path) -> bool) {
        for (path, wanted) in self.wanted.iter_mut().filter(|_| !self.own.is_empty()) {
            let versions =
                [&self.versions, &self.earlier].into_iter().filter_map(|all| all.get(path));
            *wanted = versions.flatten().filter(|_| is_waiting(path)).cloned().collect();
            self.stale.extend(checkout_of(path).map(|(_, git)| git));
        }
    }

    fn wants_mark(&self, git: &Path) -> impl Fn(&[u8], &[u8], bool) -> bool {
        let in_checkout = |(path, ids): (&PathBuf, _)| {
            let (top, _) = checkout_of(path).filter(|(_, own)| own == git)?;
            Some((path.strip_prefix(top).ok()?.as_os_str().as_bytes().to_vec(), ids))
        };
        let wanted: BTreeMap<Vec<u8>, &Ids> = self.wanted.iter().filter_map(in_checkout).collect();
        let of_this_run: Ids = self.versions.values().flatten().cloned().collect();
        move |path, id, is_marked| match wanted.get(path) {
            Some(ids) if ids.contains(id) => {
                self.has_marked.set(true);
                true
            }
            Some(_) => is_marked && !self.own.contains(id),
            None => is_marked && !of_this_run.contains(id),
        }
    }

    /// For the index that a paused git is about to put in place.
    pub fn mark_next_index(&mut self, git: &Path) -> Result<()> {
        if !self.own.is_empty() {
            state::mark_next_index(git, &self.wants_mark(git)).map_err(Error::at(git))?;
        }
        self.stale.remove(git);
        Ok(())
    }

    pub fn are_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    /// With `waits`, also an index that some git has locked. Returns the last failure.
    pub fn mark_indexes(&mut self, waits: bool, may_change: impl Fn(&Path) -> bool) -> Result<()> {
        let mut result = Ok(());
        for git in std::mem::take(&mut self.stale).into_iter().filter(|git| may_change(git)) {
            if !waits && git.join("index.lock").exists() {
                self.stale.insert(git);
            } else if let Err(error) = state::mark_index(&git, &self.wants_mark(&git)) {
                result = Err(Error::at(&git)(error));
            }
        }
        result
    }
}

pub fn is_staged(path: &Path, content: &Content) -> bool {
    let Some((top, git)) = checkout_of(path) else { return false };
    let entry = path.strip_prefix(top).unwrap_or(path).as_os_str().as_bytes();
    state::staged_blob(&git, entry).is_some_and(|id| ids_of(content).contains(&id))
}

/// Has git take `copy`, which a run sees at `path`, for the version that is staged.
pub fn vouch_for_copy(path: &Path, copy: &Path) -> Result<()> {
    let Some((top, git)) = checkout_of(path) else { return Ok(()) };
    let entry = path.strip_prefix(top).unwrap_or(path).as_os_str().as_bytes();
    disk::stat(copy)
        .and_then(|stat| state::point_entry_at(&git, entry, &stat))
        .map_err(Error::at(&git))
}

/// After a review, git looks at the file again.
pub fn unmark(path: &Path) -> Result<()> {
    let Some((top, git)) = checkout_of(path) else { return Ok(()) };
    let entry = path.strip_prefix(top).unwrap_or(path).as_os_str().as_bytes();
    state::mark_index(&git, &|other, _, is_marked| is_marked && other != entry)
        .map_err(Error::at(&git))
}
