//! Items, their values, and changes to them. These are stored: new variants go at the end.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A part of git's state that changes by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Item {
    /// `HEAD` or a name beneath `refs/`, but not `refs/stash`.
    Ref(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A stash, by the id of its commit.
    Stash(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A path in the index.
    Staged(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// What an [`Item`] is set to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Value {
    /// A ref that names an object.
    Id(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A ref that names another ref.
    Symbolic(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A stash's entry in the log of `refs/stash`.
    Stash(Box<Stash>),
    /// A path's entries in the index: one, or in a conflict up to three.
    Staged(Vec<Stage>),
}

/// What `git stash list` knows of a stash.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Stash {
    pub(super) note: Note,
    /// The stash that was next older, which tells where to put this one back. It is no part of the value,
    /// since dropping that stash does not change this one.
    pub(super) older: Option<Vec<u8>>,
}

impl PartialEq for Stash {
    fn eq(&self, other: &Self) -> bool {
        self.note == other.note
    }
}

/// Who moved a ref, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Note {
    pub name: Vec<u8>,
    pub email: Vec<u8>,
    pub seconds: u64,
    /// As the repository's backend has it.
    pub zone: i16,
    pub message: Vec<u8>,
}

/// One entry of the index, without its stat data.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Stage {
    /// 0, or in a conflict 1 for the base, 2 for ours and 3 for theirs.
    pub(super) number: u8,
    pub(super) mode: u32,
    #[serde(with = "serde_bytes")]
    pub(super) id: Vec<u8>,
    pub(super) intent_to_add: bool,
    pub(super) skip_worktree: bool,
    pub(super) assume_unchanged: bool,
}

/// Pinfold itself sets and clears `assume_unchanged` while a held file waits, so that is nobody's change.
impl PartialEq for Stage {
    fn eq(&self, other: &Self) -> bool {
        let meaning = |it: &Self| (it.number, it.mode, it.intent_to_add, it.skip_worktree);
        meaning(self) == meaning(other) && self.id == other.id
    }
}

/// A change to one item. `None` means that the item does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    #[serde(with = "serde_bytes")]
    git: Vec<u8>,
    pub item: Item,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Item {
    pub(super) fn head() -> Self {
        Self::Ref(b"HEAD".to_vec())
    }

    pub(super) fn is_head(&self) -> bool {
        matches!(self, Self::Ref(name) if name == b"HEAD")
    }

    /// The object that the item keeps from being pruned while it has this value.
    pub(super) fn tip<'a>(&'a self, value: Option<&'a Value>) -> Option<&'a Vec<u8>> {
        match (self, value?) {
            (Self::Ref(_), Value::Id(id)) | (Self::Stash(id), _) => Some(id),
            _ => None,
        }
    }
}

impl Edit {
    /// A change to an item of the git directory `git`.
    pub fn new(git: &Path, item: Item, before: Option<Value>, after: Option<Value>) -> Self {
        Self { git: git.as_os_str().as_bytes().to_vec(), item, before, after }
    }

    /// The git directory that stores the item: a linked worktree's own for its `HEAD` and index, and the
    /// common one for branches.
    pub fn directory(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.git))
    }

    /// For a repository that has moved.
    pub fn set_directory(&mut self, git: PathBuf) {
        self.git = git.into_os_string().into_vec();
    }
}

/// The edits of each item, with the items in the order of their first edits.
pub(super) fn histories<'a>(edits: impl IntoIterator<Item = &'a Edit>) -> Vec<History<'a>> {
    let mut places = BTreeMap::new();
    let mut histories: Vec<History<'a>> = Vec::new();
    for edit in edits {
        let place = *places.entry((&edit.git, &edit.item)).or_insert(histories.len());
        match histories.get_mut(place) {
            Some(history) => history.edits.push(edit),
            None => histories.push(History { first: edit, edits: vec![edit] }),
        }
    }
    histories
}

/// The edits of one item, oldest first.
pub(super) struct History<'a> {
    pub first: &'a Edit,
    pub edits: Vec<&'a Edit>,
}

impl History<'_> {
    /// An edit of this item, unless the two values are the same.
    fn change(&self, before: &Option<Value>, after: &Option<Value>) -> Option<Edit> {
        let Self { first, .. } = self;
        (before != after).then(|| {
            Edit::new(first.directory(), first.item.clone(), before.clone(), after.clone())
        })
    }
}

/// One edit for each item, from its first `before` to its last `after`, without those that cancel out.
pub fn net(edits: &[Edit]) -> Vec<Edit> {
    let whole =
        |history: &History<'_>| history.change(&history.first.before, &history.edits.last()?.after);
    histories(edits).iter().filter_map(whole).collect()
}

/// What others did during a run, given its `own` edits in order and the `overall` difference between its
/// start and its end.
pub fn edits_of_others(own: &[Edit], overall: &[Edit]) -> Vec<Edit> {
    let mut untouched: BTreeMap<_, _> =
        overall.iter().map(|edit| ((&edit.git, &edit.item), edit)).collect();
    let mut others = Vec::new();
    for history in histories(own) {
        let first = history.first;
        // An item that ended as it began is taken to have begun as the run found it.
        let (mut value, end) = match untouched.remove(&(&first.git, &first.item)) {
            Some(whole) => (&whole.before, &whole.after),
            None => (&first.before, &first.before),
        };
        for edit in &history.edits {
            others.extend(history.change(value, &edit.before));
            value = &edit.after;
        }
        others.extend(history.change(value, end));
    }
    others.extend(untouched.into_values().cloned());
    others
}
