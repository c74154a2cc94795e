//! What each path of one index is to be.

use std::collections::BTreeMap;
use std::path::Path;

use super::Reversal;
use super::trail::Trail;
use super::trees::Trees;
use crate::git::state::edit::History;
use crate::git::state::staged::{self, Changes};
use crate::git::state::{Disk, Edit, Item, names};

const COMMITTED: &str = "a commit that stays has the same";
const CLASHING: &str = "a staged file or directory of the same name stays";

/// `committed` is the commit that `HEAD` will be on, if that is not the one from the start.
pub fn plan(
    git: &Path,
    histories: &[History<'_>],
    mut committed: Option<Trees<'_, '_>>,
    force: bool,
    reversal: &mut Reversal,
) {
    let by_path = histories.iter().filter_map(|history| match &history.first.item {
        Item::Staged(path) => Some((path.as_slice(), history)),
        Item::Ref(_) | Item::Stash(_) => None,
    });
    let index = staged::read(git, &Disk);
    let values = staged::values(&index, by_path.clone().map(|(path, _)| path));
    let mut changes = Changes::new();
    let mut kept = BTreeMap::new();
    for (path, history) in by_path {
        let now = values.get(path);
        let trail = Trail::new(history, now, force);
        let mut wanted = trail.end();
        kept.extend(trail.obstacle.filter(|_| !force).map(|obstacle| (path, obstacle)));
        // Going back past what is committed would stage a change that nobody staged.
        if wanted != now
            && let Some(entry) = committed.as_mut().and_then(|trees| trees.at(path))
            && let Some(value) = trail.values.iter().rfind(|value| entry.is(**value))
            && *value != wanted
        {
            wanted = *value;
            kept.insert(path, COMMITTED);
        }
        if wanted != now {
            changes.insert(path, wanted);
        }
    }
    for path in staged::clashing(&index, &changes) {
        changes.remove(path);
        kept.insert(path, CLASHING);
    }

    for (path, wanted) in changes {
        let item = Item::Staged(path.to_vec());
        reversal.edits.push(Edit::new(git, item, values.get(path).cloned(), wanted.cloned()));
    }
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, why) in kept {
        by_reason.entry(why).or_default().push(path);
    }
    for (why, paths) in by_reason {
        reversal.kept.push((
            git.to_owned(),
            names::spoken_paths(paths.into_iter()),
            why.to_owned(),
        ));
    }
}
