//! Taking stashes out of their log, and putting them back where they were.

use std::collections::BTreeSet;

use super::{Refused, is_due};
use crate::git::state::reflog::{self, Move};
use crate::git::state::{Edit, Item, Stash, Value};

/// Edits the log of `refs/stash`, whose oldest entry is first.
pub fn change<'e>(log: &mut Vec<Move>, edits: &[&'e Edit]) -> Refused<'e> {
    let now = reflog::stashes(log);
    let mut refused = Refused::new();
    let mut changed = BTreeSet::new();
    let mut returning = Vec::new();
    for edit in edits {
        let Item::Stash(id) = &edit.item else { continue };
        match is_due(edit, now.get(&edit.item)) {
            Ok(true) => {
                changed.insert(id);
                if let Some(Value::Stash(stash)) = &edit.after {
                    returning.push((id, stash.as_ref()));
                }
            }
            Ok(false) => {}
            Err(error) => refused.push((*edit, error)),
        }
    }
    log.retain(|entry| !changed.contains(&entry.new));

    let mut absent: BTreeSet<_> = returning.iter().map(|(id, _)| *id).collect();
    while !returning.is_empty() {
        let is_ready = |(_, stash): &(_, &Stash)| {
            stash.older.as_ref().is_none_or(|older| !absent.contains(older))
        };
        let (id, stash) = returning.remove(returning.iter().position(is_ready).unwrap_or(0));
        absent.remove(id);
        log.insert(
            place_of(stash, log),
            Move { old: Vec::new(), new: id.clone(), note: stash.note.clone() },
        );
    }

    // Each entry starts where the one before ended, as after `git stash drop`.
    let mut last = None;
    for entry in log {
        entry.old = last.replace(entry.new.clone()).unwrap_or_else(|| vec![0; entry.new.len()]);
    }
    refused
}

/// After the stash that it followed, or by its time if that is gone.
fn place_of(stash: &Stash, log: &[Move]) -> usize {
    let Some(older) = &stash.older else { return 0 };
    let by_time = || log.iter().rposition(|entry| entry.note.seconds <= stash.note.seconds);
    log.iter().position(|entry| entry.new == *older).or_else(by_time).map_or(0, |place| place + 1)
}
