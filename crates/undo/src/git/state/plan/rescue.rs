//! Giving refs to the commits of others that an undo would leave unreachable.

use std::collections::{BTreeMap, HashSet};

use super::Request;
use super::refs::RefPlan;
use crate::git::objects::Id;
use crate::git::state::edit::History;
use crate::git::state::graph::Graph;
use crate::git::state::names::{self, KEPT};
use crate::git::state::{Edit, Item, Value, refs};

/// The edits that make those refs.
pub fn edits(plan: &RefPlan<'_>, request: &Request<'_>, graph: &mut Graph<'_>) -> Vec<Edit> {
    let mut theirs = Vec::new();
    let mut the_runs = Vec::new();
    let mut overwritten = Vec::new();
    for history in plan.changing() {
        let git = history.first.directory();
        let item = &history.first.item;
        let tip = item.tip(plan.now.get(git, item)).map(|id| (item, id));
        let is_forced = plan.forced.contains(&(git, item));
        if is_forced || !request.are_the_runs {
            theirs.extend(tip)
        } else {
            the_runs.extend(tip)
        }
        if is_forced {
            overwritten.extend(set_by_others(history).map(|id| (item, id)));
        }
    }
    let staying = || plan.wanted.lasting_tips();
    let lost = graph.only_from(theirs.iter().chain(&the_runs).map(|(_, id)| *id), staying());
    the_runs.retain(|(_, id)| lost.contains(*id));
    let foreign = foreign_commits(plan, &the_runs, &lost, graph);
    if !foreign.is_empty() {
        the_runs.retain(|(_, id)| graph.beneath(id, &lost).iter().any(|id| foreign.contains(id)));
        theirs.extend(the_runs);
    }
    theirs.retain(|(_, id)| lost.contains(*id));

    let rescued = theirs.iter().map(|(_, id)| *id);
    let still_lost =
        graph.only_from(overwritten.iter().map(|(_, id)| *id), staying().chain(rescued));
    theirs.extend(overwritten.into_iter().filter(|(_, id)| still_lost.contains(*id)));
    named(plan, request.undo_id, theirs)
}

/// The ids that others gave an item between two of its edits.
fn set_by_others<'a>(history: &'a History<'a>) -> impl Iterator<Item = &'a Id> {
    let pairs = history.edits.iter().zip(history.edits.iter().skip(1));
    let gaps = pairs.filter(|(earlier, later)| earlier.after != later.before);
    gaps.filter_map(|(_, later)| later.item.tip(later.before.as_ref()))
}

/// Those of the `lost` commits that the run built on but did not make. Its own tips can be all that is left of
/// somebody's branch, if that was deleted because the run had merged it.
fn foreign_commits(
    plan: &RefPlan<'_>,
    tips: &[(&Item, &Id)],
    lost: &HashSet<Id>,
    graph: &mut Graph<'_>,
) -> HashSet<Id> {
    if tips.is_empty() {
        return HashSet::new();
    }
    let tips = tips.iter().map(|(_, id)| *id);
    let newer = graph.only_from(tips, plan.wanted.lasting_tips().chain(plan.start.lasting_tips()));
    let mut set_by_run = HashSet::new();
    let mut made_elsewhere = HashSet::new();
    for edit in plan.histories.iter().flat_map(|history| &history.edits) {
        let tip = edit.item.tip(edit.after.as_ref());
        set_by_run.extend(tip);
        // The further parents of a stash, or of what was fetched, are no branch that the run merged.
        if !matches!(&edit.item, Item::Ref(name) if name == names::HEAD || name.starts_with(b"refs/heads/"))
        {
            made_elsewhere.extend(tip);
        }
    }

    let mut foreign: HashSet<_> =
        lost.difference(&newer).filter(|id| graph.node(id).is_commit).cloned().collect();
    for id in set_by_run.difference(&made_elsewhere).filter(|id| newer.contains(**id)) {
        let node = graph.node(id);
        let merged = node.parents.iter().skip(1);
        foreign
            .extend(merged.filter(|id| newer.contains(*id) && !set_by_run.contains(id)).cloned());
    }
    foreign
}

fn named(plan: &RefPlan<'_>, undo_id: &str, tips: Vec<(&Item, &Id)>) -> Vec<Edit> {
    let common = &plan.wanted.common;
    let start = format!("{KEPT}{undo_id}/");
    let mut made = BTreeMap::new();
    for (item, id) in tips {
        let by_id = format!("{start}{}", hex::encode(id)).into_bytes();
        let by_name = match item {
            Item::Ref(name) => {
                [start.as_bytes(), name.strip_prefix(b"refs/").unwrap_or(name)].concat()
            }
            _ => format!("{start}stash-{}", names::abbreviated(id)).into_bytes(),
        };
        let item = Item::Ref(by_name.clone());
        let is_free = names::is_valid(&by_name)
            && plan.wanted.get(common, &item).is_none()
            && !plan.wanted.has_clash(common, &by_name)
            && !made.contains_key(&item)
            && !refs::has_clash(&made, &by_name);
        made.insert(if is_free { item } else { Item::Ref(by_id) }, id);
    }
    made.into_iter()
        .map(|(item, id)| Edit::new(common, item, None, Some(Value::Id(id.clone()))))
        .collect()
}
