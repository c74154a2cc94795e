//! What the commits from before a run contain.
//!
//! A commit's date proves nothing, as its author picks it. A commit is older than the run if the refs
//! led to it when the run began.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::objects::{Id, Objects, entries, fields};
use super::{blob_ids, common_directory, directory_of, state};

/// The bytes of history that one run may have unpacked on its behalf.
const BUDGET: usize = 1 << 30;
/// How many commits are near the refs.
const NEAR: usize = 500;
/// How many trees are read to find a file that was moved.
const MOST_TREES: usize = 20_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Past {
    tips: BTreeSet<Id>,
    #[serde(skip)]
    spent: usize,
}

/// A version of a file in a checkout.
pub struct FileVersion<'a> {
    /// No checkout above this counts.
    pub root: &'a Path,
    pub path: &'a Path,
    /// As git writes it, such as `100644`.
    pub mode: &'a str,
    pub bytes: &'a [u8],
}

/// One of the project's own remotes.
pub struct Remote {
    /// What its branches and tags name.
    pub tips: BTreeSet<Id>,
    /// The commits that the run has pushed.
    pub pushed: Vec<Id>,
}

/// A file as a commit has it: its mode in octal, and its blob.
type Version = (Vec<u8>, Id);

impl Past {
    pub fn new(tips: impl IntoIterator<Item = Id>) -> Self {
        Self { tips: tips.into_iter().collect(), spent: 0 }
    }

    pub fn extend(&mut self, tips: impl IntoIterator<Item = Id>) {
        self.tips.extend(tips);
    }

    /// Whether an old commit of the checkout that holds the path has this there, or the newest ones anywhere.
    pub fn has(&mut self, wanted: &FileVersion<'_>, started: i64, may_be_elsewhere: bool) -> bool {
        let tips = self.tips.clone();
        self.search(wanted.root, wanted.path, |history| {
            let ids = history.stored(wanted)?;
            // What has only just been stored is not worth a search that grows with the history.
            let is_old = ids.iter().any(|id| history.objects.was_there_at(id, started));
            let is_there = |history: &mut History<'_>, most| {
                history.has_at_path(&tips, &[], wanted.mode, &ids, most)
            };
            is_there(history, NEAR)
                .or_else(|| {
                    (is_old && may_be_elsewhere)
                        .then(|| history.has_anywhere(&tips, wanted.mode, &ids))?
                })
                .or_else(|| is_old.then(|| is_there(history, usize::MAX))?)
        })
    }

    /// Whether this was ever added to git here.
    pub fn is_stored(&mut self, wanted: &FileVersion<'_>) -> bool {
        self.search(wanted.root, wanted.path, |history| history.stored(wanted).map(drop))
    }

    /// Whether a remote has this at the path, in a commit that is not the run's.
    pub fn is_on(&mut self, remote: &Remote, wanted: &FileVersion<'_>) -> bool {
        let is_there = self.search(wanted.root, wanted.path, |history| {
            let ids = history.stored(wanted)?;
            // A commit that somebody built on the run's has the run's files too.
            for pushed in &remote.pushed {
                let commit = history.objects.read("commit", pushed)?;
                let version = history.version(&commit, &mut HashSet::new())?;
                if version.is_some_and(|(_, id)| ids.contains(&id)) {
                    return None;
                }
            }
            history.has_at_path(&remote.tips, &remote.pushed, wanted.mode, &ids, NEAR)
        });
        if remote.pushed.is_empty() {
            self.tips.extend(remote.tips.iter().cloned());
        }
        is_there
    }

    /// Whether the checkout that holds `path` is on, or built on, an old commit with nothing there.
    pub fn lacks(&mut self, root: &Path, path: &Path) -> bool {
        let tips = self.tips.clone();
        self.search(root, path, |history| {
            let first_parent = |history: &mut History<'_>, id: &Id| {
                fields(&history.objects.read("commit", id)?, b"parent ").next()
            };
            let mut line = vec![state::head_commit(&history.git)?];
            while let Some(parent) = line.last().and_then(|id| first_parent(history, id))
                && line.len() < 1000
            {
                line.push(parent);
            }
            let mut base = line.len();
            history.find(&tips, &[], usize::MAX, |_, id, _| {
                base = line.iter().take(base).position(|on_line| on_line == id).unwrap_or(base);
                base == 0
            });
            let commit = history.objects.read("commit", line.get(base)?)?;
            history.version(&commit, &mut HashSet::new())?.is_none().then_some(())
        })
    }

    fn search(
        &mut self,
        root: &Path,
        path: &Path,
        search: impl FnOnce(&mut History<'_>) -> Option<()>,
    ) -> bool {
        let mut above = path.ancestors().skip(1).take_while(|top| top.starts_with(root));
        let Some((top, git)) = above.find_map(|top| Some((top, directory_of(top)?))) else {
            return false;
        };
        let common = common_directory(&git);
        let mut budget = BUDGET - self.spent;
        let path = path.strip_prefix(top).unwrap_or(path);
        let objects = Objects::open(&common, &mut budget);
        let found = search(&mut History { objects, git, path });
        self.spent = BUDGET - budget;
        found.is_some()
    }
}

/// The history of one path in one repository.
struct History<'a> {
    objects: Objects<'a>,
    git: PathBuf,
    path: &'a Path,
}

impl History<'_> {
    /// The ids of the content's blob, if git has one. What was never added is so known at once, with no search.
    fn stored(&mut self, wanted: &FileVersion<'_>) -> Option<Vec<Id>> {
        let mut ids = blob_ids(wanted.bytes);
        ids.retain(|id| self.objects.read("blob", id).is_some());
        (!ids.is_empty()).then_some(ids)
    }

    fn has_at_path(
        &mut self,
        tips: &BTreeSet<Id>,
        ends: &[Id],
        mode: &str,
        ids: &[Id],
        most: usize,
    ) -> Option<()> {
        let mut seen_trees = HashSet::new();
        self.find(tips, ends, most, |history, _, commit| {
            let version = history.version(commit, &mut seen_trees).flatten();
            version.is_some_and(|(found, id)| found == mode.as_bytes() && ids.contains(&id))
        })
    }

    fn has_anywhere(&mut self, tips: &BTreeSet<Id>, mode: &str, ids: &[Id]) -> Option<()> {
        let head = state::head_commit(&self.git).filter(|head| tips.contains(head));
        let commits = tips.iter().chain(&head).filter_map(|id| self.objects.read("commit", id));
        let mut waiting: Vec<Id> =
            commits.filter_map(|commit| fields(&commit, b"tree ").next()).collect();
        let mut seen = HashSet::new();
        while let Some(tree) = waiting.pop().filter(|_| seen.len() < MOST_TREES) {
            let id_length = tree.len();
            let Some(tree) =
                seen.insert(tree.clone()).then(|| self.objects.read("tree", &tree)).flatten()
            else {
                continue;
            };
            for (found, _, id) in entries(&tree, id_length) {
                if found == b"40000" {
                    waiting.push(id.to_vec());
                } else if found == mode.as_bytes() && ids.iter().any(|it| it == id) {
                    return Some(());
                }
            }
        }
        None
    }

    /// Goes from `tips` through `most` commits beyond them, nearest first, until one is `wanted`. It stops short of `ends`.
    fn find(
        &mut self,
        tips: &BTreeSet<Id>,
        ends: &[Id],
        most: usize,
        mut wanted: impl FnMut(&mut Self, &Id, &[u8]) -> bool,
    ) -> Option<()> {
        let mut seen: HashSet<_> = ends.iter().cloned().collect();
        let mut waiting: VecDeque<_> =
            tips.iter().filter(|id| seen.insert(id.to_vec())).cloned().collect();
        let most = most.saturating_add(seen.len());
        while let Some(id) = waiting.pop_front() {
            let next: Vec<_> = match self.objects.read("commit", &id) {
                Some(commit) if wanted(self, &id, &commit) => return Some(()),
                Some(commit) => fields(&commit, b"parent ").collect(),
                None => {
                    fields(&self.objects.read("tag", &id).unwrap_or_default(), b"object ").collect()
                }
            };
            waiting
                .extend(next.into_iter().filter(|id| seen.len() < most && seen.insert(id.clone())));
        }
        None
    }

    /// What a commit has at the path. `None` if that cannot be read, or lies in a tree already `seen`.
    fn version(
        &mut self,
        commit: &[u8],
        seen: &mut HashSet<(usize, Id)>,
    ) -> Option<Option<Version>> {
        let mut mode = Vec::new();
        let mut id = fields(commit, b"tree ").next()?;
        for (depth, name) in self.path.iter().enumerate() {
            if !seen.insert((depth, id.clone())) {
                return None;
            }
            let tree = self.objects.read("tree", &id)?;
            let Some(entry) = entries(&tree, id.len()).find(|entry| entry.1 == name.as_bytes())
            else {
                return Some(None);
            };
            (mode, id) = (entry.0.to_vec(), entry.2.to_vec());
        }
        Some(Some((mode, id)))
    }
}
