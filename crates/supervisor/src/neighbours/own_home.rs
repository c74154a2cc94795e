//! What a run leaves at the top of its own home directory, where the user would not look for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pinfold_plumbing::lock;
use pinfold_policy::text::{listed, visible_path};

use super::surroundings::{is_for_a_tool, is_hidden};
use crate::Location;
use crate::view::PrivateHome;

const MOST_NAMES: usize = 100;

#[derive(Default)]
pub(super) struct NewInOwnHome(Mutex<BTreeSet<PathBuf>>);

impl NewInOwnHome {
    /// For a path that the run is about to create, if it is not there.
    pub fn note(&self, path: &Path, location: &Location) {
        let Ok(name) = path.strip_prefix(&location.dirs.home) else { return };
        if name.iter().count() != 1 || is_hidden(name) || is_for_a_tool(name) {
            return;
        }
        let mut names = lock(&self.0);
        if names.len() < MOST_NAMES && !is_there(name, location) {
            names.insert(name.to_owned());
        }
    }

    /// For the summary, if any of it is still there.
    pub fn line(&self, location: &Location) -> Option<String> {
        let names = lock(&self.0);
        let left = names.iter().filter(|name| is_there(name, location));
        let left: Vec<_> = left.map(|name| format!("~/{}", visible_path(name))).collect();
        let home = visible_path(PrivateHome::path_for(location));
        let line = format!("made {} in the run's own home directory, {home}", listed(&left, 3));
        (!left.is_empty()).then_some(line)
    }
}

fn is_there(name: &Path, location: &Location) -> bool {
    PrivateHome::path_for(location).join(name).symlink_metadata().is_ok()
}
