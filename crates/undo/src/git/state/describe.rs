//! Edits in words, with the commits that they concern.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use pinfold_policy::text;

use super::graph::{BUDGET, Graph};
use super::names::{KEPT, abbreviated, short, spoken, visible};
use super::repository::{Repository, by_repository};
use super::{Disk, Edit, Item, Value, net};
use crate::git::objects::{Id, Objects};

const MOST_COMMITS: usize = 10;
const MOST_PATHS: usize = 3;

/// What happens to a ref, a stash or an index. The text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// The git directory.
    pub git: PathBuf,
    /// Such as "branch main" or "3 staged files".
    pub what: String,
    /// "added", "deleted" or "modified".
    pub change: &'static str,
    /// Such as "a1b2c3d → e4f5a6b", "main → topic", a stash's message or the first staged paths.
    pub detail: String,
    /// The commits that the ref gains, as "a1b2c3d subject", newest first. A long list ends in "and N more".
    /// For a new ref, they are those that no ref had.
    pub gained: Vec<String>,
    /// Likewise those that it loses. For a deleted ref, they are those that no other ref has.
    pub lost: Vec<String>,
}

/// One description for each ref and stash that the edits change in the end, and one for each index.
pub fn describe(edits: &[Edit]) -> Vec<Description> {
    let mut descriptions = Vec::new();
    for (common, edits) in by_repository(&net(edits)) {
        let mut staged: BTreeMap<&Path, Vec<String>> = BTreeMap::new();
        let mut refs = Vec::new();
        for edit in edits {
            match &edit.item {
                Item::Staged(path) => {
                    staged.entry(edit.directory()).or_default().push(visible(path))
                }
                Item::Ref(_) | Item::Stash(_) => refs.push(edit),
            }
        }
        if !refs.is_empty() {
            refs.sort_by_key(|edit| (edit.directory(), &edit.item));
            descriptions.extend(describe_refs(common, &refs));
        }
        descriptions.extend(staged.into_iter().map(|(git, paths)| Description {
            git: git.to_owned(),
            what: text::counted(paths.len(), "staged file"),
            change: "modified",
            detail: text::listed(&paths, MOST_PATHS),
            gained: Vec::new(),
            lost: Vec::new(),
        }));
    }
    descriptions
}

fn is_kept(item: &Item) -> bool {
    matches!(item, Item::Ref(name) if name.starts_with(KEPT.as_bytes()))
}

fn id_in(value: &Option<Value>) -> Option<&Id> {
    match value {
        Some(Value::Id(id)) => Some(id),
        _ => None,
    }
}

fn describe_refs(common: &Path, edits: &[&Edit]) -> Vec<Description> {
    let mut budget = BUDGET;
    let mut graph = Graph::new(Objects::open(common, &mut budget));
    let mut before = Repository::read(common, &Disk);
    let mut after = before.clone();
    for edit in edits {
        before.set(edit.directory(), &edit.item, edit.before.as_ref());
        // Commits that only such a ref keeps are lost to the branch all the same.
        if !is_kept(&edit.item) {
            after.set(edit.directory(), &edit.item, edit.after.as_ref());
        }
    }
    let added = edits.iter().filter(|edit| id_in(&edit.before).is_none());
    let new = graph.only_from(added.filter_map(|edit| id_in(&edit.after)), before.lasting_tips());
    let deleted = edits.iter().filter(|edit| id_in(&edit.after).is_none());
    let dropped =
        graph.only_from(deleted.filter_map(|edit| id_in(&edit.before)), after.lasting_tips());

    let describe = |edit: &&Edit| Description {
        git: edit.directory().to_owned(),
        what: spoken(&edit.item),
        change: match (&edit.before, &edit.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "modified",
        },
        detail: edit.before.iter().chain(&edit.after).map(in_words).collect::<Vec<_>>().join(" → "),
        gained: commits(&mut graph, id_in(&edit.after), id_in(&edit.before), &new),
        lost: commits(&mut graph, id_in(&edit.before), id_in(&edit.after), &dropped),
    };
    edits.iter().map(describe).collect()
}

fn in_words(value: &Value) -> String {
    match value {
        Value::Id(id) => abbreviated(id),
        Value::Symbolic(target) => short(target),
        Value::Stash(stash) => visible(&stash.note.message),
        Value::Staged(_) => String::new(),
    }
}

/// The commits of `tip` that `other` lacks, or with no `other` those that are `unshared`.
fn commits(
    graph: &mut Graph<'_>,
    tip: Option<&Id>,
    other: Option<&Id>,
    unshared: &HashSet<Id>,
) -> Vec<String> {
    let Some(tip) = tip else { return Vec::new() };
    let apart = other.map(|other| graph.only_from([tip], [other]));
    let mut ids = graph.beneath(tip, apart.as_ref().unwrap_or(unshared));
    ids.retain(|id| graph.node(id).is_commit);
    let line = |id: &Id| format!("{} {}", abbreviated(id), visible(&graph.node(id).subject));
    let mut lines: Vec<_> = ids.iter().take(MOST_COMMITS).map(line).collect();
    if ids.len() > MOST_COMMITS {
        lines.push(format!("and {} more", ids.len() - MOST_COMMITS));
    }
    lines
}
