//! A private directory that stands in for a real one, as an overlay's upper layer does.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType};
use serde::{Deserialize, Serialize};

use crate::disk::{self, Dir};
use crate::format::AnyPath;
use crate::git::state::{self, Disk, Files};
use crate::snapshot::{Change, Entry, MAX_DEPTH, Node};
use crate::store::hash_of;
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    pub real: AnyPath,
    pub upper: AnyPath,
}

impl Layer {
    /// Where the layer keeps its version of a real path.
    pub fn version_of(&self, path: &Path) -> Option<PathBuf> {
        path.strip_prefix(&*self.real).ok().map(|within| self.upper.join(within))
    }

    /// Whether its version of a real path is this one.
    pub fn has(&self, path: &Path, entry: &Entry) -> bool {
        let has = |version: PathBuf| {
            let (dir, name) = Dir::holding(&version).ok()?;
            Some(entry.is_still(&Entry::on_disk(&dir, name).ok()??, &dir, name))
        };
        self.version_of(path).and_then(has).unwrap_or(false)
    }

    pub fn is_used(&self) -> bool {
        disk::names(&self.upper).is_ok_and(|names| !names.is_empty())
    }

    /// What the real directory would have to do to look as the run left it. Sorted by path.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        // Each with whether the layer replaces it whole, and its depth.
        let mut waiting = vec![(self.real.0.clone(), false, 0)];
        while let Some((directory, is_replaced, depth)) = waiting.pop() {
            let mut compare = || {
                if depth > MAX_DEPTH {
                    return Err(io::Error::other("it is nested too deep"));
                }
                let upper = self.version_of(&directory).map_or(Ok(None), |upper| open(&upper))?;
                // A layer that is gone has no changes. It does not say that everything was removed.
                if upper.is_none() && depth == 0 {
                    return Ok(());
                }
                let is_replaced = is_replaced || upper.as_ref().is_none_or(is_opaque);
                let real = open(&directory)?;
                let mut names = BTreeSet::new();
                for dir in upper.iter().chain(real.iter().filter(|_| is_replaced)) {
                    names.extend(dir.names()?);
                }
                for name in names {
                    let find =
                        |dir: Option<&Dir>| dir.map_or(Ok(None), |dir| Entry::on_disk(dir, &name));
                    let is_whiteout = |dir: &&Dir| {
                        dir.stat(&name)
                            .is_ok_and(|stat| disk::kind(&stat) == FileType::CharacterDevice)
                    };
                    let old = find(real.as_ref())?;
                    let new = find(upper.as_ref().filter(|dir| !is_whiteout(dir)))?;
                    let change = Change { path: directory.join(&name), old, new };
                    if change.old.iter().chain(&change.new).any(Entry::is_dir) {
                        waiting.push((change.path.clone(), is_replaced, depth + 1));
                    }
                    let hash = |dir: &Option<Dir>, size| {
                        hash_of(&dir.as_ref()?.file(&name).ok()?.0, size).ok()
                    };
                    let is_same = match (&change.old, &change.new) {
                        (Some(old), Some(new))
                            if let Some((a, b)) = old.stamp().zip(new.stamp()) =>
                        {
                            (old.mode, a.size) == (new.mode, b.size)
                                && hash(&real, a.size) == hash(&upper, a.size)
                        }
                        (_, Some(Entry { node: Node::Special, .. })) => true,
                        _ => change.is_none(),
                    };
                    changes.extend((!is_same).then_some(change));
                }
                Ok(())
            };
            compare().map_err(Error::at(&directory))?;
        }
        changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(changes)
    }
}

/// The real tree as it will be once some of a layer's changes have landed.
pub struct Landing<'a> {
    pub layer: &'a Layer,
    /// Sorted by path.
    pub changes: &'a [Change],
}

impl Landing<'_> {
    fn change_at(&self, path: &Path) -> Option<&Change> {
        self.changes.get(self.changes.binary_search_by(|it| it.path.as_path().cmp(path)).ok()?)
    }

    /// What that means to the repositories whose refs or index are among the changes.
    pub fn git_edits(&self) -> Vec<state::Edit> {
        let is_git = |path: &Path| {
            ["HEAD", "objects"].iter().all(|it| self.names(path).contains(&it.into()))
                || self.read(&path.join("commondir")).is_some()
        };
        let holding = |change: &'_ Change| {
            let mut above = change.path.ancestors().skip(1);
            above
                .find(|git| {
                    change.path.strip_prefix(git).is_ok_and(state::holds_state) && is_git(git)
                })
                .map(Path::to_owned)
        };
        let repositories: BTreeSet<_> = self.changes.iter().filter_map(holding).collect();
        repositories.iter().flat_map(|git| state::edits_between(git, &Disk, self)).collect()
    }
}

impl Files for Landing<'_> {
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        match self.change_at(path) {
            Some(change) => {
                change.new.as_ref().and_then(|_| Disk.read(&self.layer.version_of(path)?))
            }
            None => Disk.read(path),
        }
    }

    fn names(&self, directory: &Path) -> Vec<OsString> {
        let in_layer = self.layer.version_of(directory).map(|version| Disk.names(&version));
        let all: BTreeSet<_> =
            Disk.names(directory).into_iter().chain(in_layer.unwrap_or_default()).collect();
        let will_be_there = |name: &OsString| {
            let path = directory.join(name);
            self.change_at(&path)
                .map_or_else(|| disk::stat(&path).is_ok(), |change| change.new.is_some())
        };
        all.into_iter().filter(will_be_there).collect()
    }
}

fn open(directory: &Path) -> io::Result<Option<Dir>> {
    match Dir::open(directory) {
        Err(error) if disk::is_absent(&error) => Ok(None),
        dir => dir.map(Some),
    }
}

/// How an overlay marks a directory that was removed and made again.
fn is_opaque(dir: &Dir) -> bool {
    let mut value = [0];
    fs::fgetxattr(dir, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}
