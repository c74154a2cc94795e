//! Working out how to take edits back, and leave what others did.
//!
//! A plan depends only on the edits and on what is there now. So an undo that was cut short is finished by
//! planning again, and a redo is a plan over the undo's own edits.

mod index;
mod refs;
mod rescue;
mod trail;
mod trees;

use std::collections::BTreeMap;
use std::path::PathBuf;

use self::refs::RefPlan;
use super::edit::histories;
use super::graph::{BUDGET, Graph};
use super::repository::{Repository, by_repository};
use super::{Disk, Edit, Files, Item};
use crate::git::objects::Objects;

/// What to take back.
pub struct Request<'a> {
    /// Oldest first, of any number of git directories.
    pub edits: &'a [Edit],
    /// If not, they are others' or of unknown origin, and no commit may become unreachable.
    pub are_the_runs: bool,
    /// Also takes back the items that others have changed.
    pub force: bool,
    /// The files as they were before the first of the edits. With none, nothing else has changed since.
    pub start: Option<&'a dyn Files>,
    /// Commits that must stay reachable get refs beneath `refs/pinfold/kept/` and this.
    pub undo_id: &'a str,
}

/// What an undo will do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reversal {
    /// From what is there now to what is wanted.
    pub edits: Vec<Edit>,
    /// What does not go all the way back: its git directory, its name such as "branch main", and why.
    pub kept: Vec<(PathBuf, String, String)>,
}

/// Reads the disk, and changes nothing.
pub fn plan(request: &Request<'_>) -> Reversal {
    let mut reversal = Reversal::default();
    for (common, edits) in by_repository(request.edits) {
        let mut of_refs = Vec::new();
        let mut of_indexes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for history in histories(edits.iter().copied()) {
            match history.first.item {
                Item::Staged(_) => {
                    of_indexes.entry(history.first.directory()).or_default().push(history)
                }
                Item::Ref(_) | Item::Stash(_) => of_refs.push(history),
            }
        }
        let now = Repository::read(common, &Disk);
        let start =
            request.start.map(|files| Repository::read(common, files)).unwrap_or_else(|| {
                let mut start = now.clone();
                let of_refs =
                    edits.iter().rev().filter(|edit| !matches!(edit.item, Item::Staged(_)));
                for edit in of_refs {
                    start.set(edit.directory(), &edit.item, edit.before.as_ref());
                }
                start
            });
        let mut budget = BUDGET;
        let mut graph = Graph::new(Objects::open(common, &mut budget));

        let refs = RefPlan::new(&of_refs, &now, &start, request.force);
        reversal.edits.extend(rescue::edits(&refs, request, &mut graph));
        reversal.edits.extend(refs.edits());
        reversal.kept.extend(refs.kept());
        for (git, histories) in of_indexes {
            let head =
                refs.wanted.head_commit(git).filter(|head| Some(*head) != start.head_commit(git));
            let committed = head.map(|head| trees::Trees::of(head, &mut graph.objects));
            index::plan(git, &histories, committed, request.force, &mut reversal);
        }
    }
    reversal
}
