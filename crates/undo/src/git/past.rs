//! What the commits from before a run contain.
//!
//! A commit's date proves nothing, as its author picks it. A commit is older than the run if the refs
//! led to it when the run began.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::objects::{Id, Objects, fields, id_of};
use super::{common_directory, directory_of, state, take_until};

/// The bytes of history that one run may have unpacked on its behalf.
const BUDGET: usize = 1 << 30;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Past {
    tips: BTreeSet<Id>,
    #[serde(skip)]
    spent: usize,
}

/// A file as a commit has it: its mode in octal, and its blob.
type Version = (Vec<u8>, Id);

impl Past {
    pub fn new(tips: impl IntoIterator<Item = Id>) -> Self {
        Self { tips: tips.into_iter().collect(), spent: 0 }
    }

    /// Whether an old commit of the checkout that holds `path` has this there.
    /// `mode` is as git writes it, such as `100644`.
    pub fn has(&mut self, root: &Path, path: &Path, mode: &str, bytes: &[u8]) -> bool {
        // Git may have turned line feeds into CRLF on the way out.
        let pairs = bytes.iter().zip(bytes.iter().skip(1).map(Some).chain([None]));
        let plain: Vec<u8> =
            pairs.filter(|pair| *pair != (&b'\r', Some(&b'\n'))).map(|(byte, _)| *byte).collect();
        let forms = [(bytes, 20), (&plain, 20), (bytes, 32), (&plain, 32)];
        self.search(root, path, |history| {
            let mut ids: Vec<_> = forms.map(|(form, length)| id_of("blob", form, length)).into();
            // What was never added to git is known at once, with no search.
            ids.retain(|id| history.objects.read("blob", id).is_some());
            ids.first()?;
            let mut seen_trees = HashSet::new();
            history.find(|history, _, commit| {
                let version = history.version(commit, &mut seen_trees).flatten();
                version.is_some_and(|(found, id)| found == mode.as_bytes() && ids.contains(&id))
            })
        })
    }

    /// Whether the checkout that holds `path` is on, or built on, an old commit with nothing there.
    pub fn lacks(&mut self, root: &Path, path: &Path) -> bool {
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
            history.find(|_, id, _| {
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
        let (common, mut budget) = (common_directory(&git), BUDGET - self.spent);
        let path = path.strip_prefix(top).unwrap_or(path);
        let objects = Objects::open(&common, &mut budget);
        let found = search(&mut History { objects, tips: &self.tips, git, path });
        self.spent = BUDGET - budget;
        found.is_some()
    }
}

/// The history of one path in one repository.
struct History<'a> {
    objects: Objects<'a>,
    tips: &'a BTreeSet<Id>,
    git: PathBuf,
    path: &'a Path,
}

impl History<'_> {
    /// Goes through the old commits, nearest the refs first, until one is `wanted`.
    fn find(&mut self, mut wanted: impl FnMut(&mut Self, &Id, &[u8]) -> bool) -> Option<()> {
        let mut waiting: VecDeque<_> = self.tips.iter().cloned().collect();
        let mut seen: HashSet<_> = waiting.iter().cloned().collect();
        while let Some(id) = waiting.pop_front() {
            let next: Vec<_> = match self.objects.read("commit", &id) {
                Some(commit) if wanted(self, &id, &commit) => return Some(()),
                Some(commit) => fields(&commit, b"parent ").collect(),
                None => {
                    fields(&self.objects.read("tag", &id).unwrap_or_default(), b"object ").collect()
                }
            };
            waiting.extend(next.into_iter().filter(|id| seen.insert(id.clone())));
        }
        None
    }

    /// What a commit has at the path. `None` if that cannot be read, or lies in a tree already `seen`.
    fn version(
        &mut self,
        commit: &[u8],
        seen: &mut HashSet<(usize, Id)>,
    ) -> Option<Option<Version>> {
        let (mut mode, mut id) = (Vec::new(), fields(commit, b"tree ").next()?);
        'names: for (depth, name) in self.path.iter().enumerate() {
            seen.insert((depth, id.clone())).then_some(())?;
            let tree = self.objects.read("tree", &id)?;
            let mut rest = &*tree;
            while !rest.is_empty() {
                let entry = (take_until(&mut rest, b' ')?, take_until(&mut rest, 0)?);
                let entry_id = rest.split_off(..id.len())?;
                if entry.1 == name.as_bytes() {
                    (mode, id) = (entry.0.to_vec(), entry_id.to_vec());
                    continue 'names;
                }
            }
            return Some(None);
        }
        Some(Some((mode, id)))
    }
}
