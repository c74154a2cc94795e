//! Following one item's edits backwards from the value that it has now.

use crate::git::state::Value;
use crate::git::state::edit::History;

/// How often to start again from a value that a later edit also had.
const MAX_ROUNDS: usize = 16;

pub const CHANGED_SINCE: &str = "somebody else has changed it since";
pub const CHANGED_MEANWHILE: &str = "somebody else changed it in between";

pub struct Trail<'a> {
    /// From the value now to the one to go back to.
    pub values: Vec<Option<&'a Value>>,
    /// Why the trail does not lead to before the first edit, or would not without force.
    pub obstacle: Option<&'static str>,
}

impl<'a> Trail<'a> {
    pub fn new(history: &History<'a>, now: Option<&'a Value>, force: bool) -> Self {
        let mut trail = Self { values: vec![now], obstacle: None };
        // Going on until nothing changes is what makes a second plan find nothing left to do.
        for _ in 0..MAX_ROUNDS {
            let from = trail.end();
            trail.step_back(history);
            if trail.end() == from {
                break;
            }
        }
        if trail.end() == history.first.before.as_ref() {
            trail.obstacle = None;
        } else if force {
            trail.values.extend(history.edits.iter().rev().map(|edit| edit.before.as_ref()));
        }
        trail
    }

    pub fn end(&self) -> Option<&'a Value> {
        self.values.last().copied().flatten()
    }

    fn step_back(&mut self, history: &History<'a>) {
        let from = self.end();
        let mut earlier = history.edits.iter().rev();
        let Some(latest) =
            earlier.find(|edit| edit.after.as_ref() == from || edit.before.as_ref() == from)
        else {
            self.obstacle = Some(CHANGED_SINCE);
            return;
        };
        self.values.push(latest.before.as_ref());
        for edit in earlier {
            if edit.after.as_ref() != self.end() {
                self.obstacle = Some(CHANGED_MEANWHILE);
                return;
            }
            self.values.push(edit.before.as_ref());
        }
    }
}
