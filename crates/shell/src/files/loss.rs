//! Looking at a target, to learn whether removing it would lose anything.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::paths::without_sweep;
use super::{Access, Files, Machine, Target, names};
use crate::value::is_known;
use crate::words::{has_wildcard, wildcard};

/// The most entries of one directory that are looked at.
const MOST_ENTRIES: usize = 4096;

impl Files<'_> {
    /// Whether all that a target names is absent, or is the agent's own.
    pub fn has_nothing_to_lose(&self, target: &Target, access: Access) -> bool {
        let Some((directory, name)) = target.path.rsplit_once('/') else { return false };
        if !target.in_roots || !is_known(&target.path) || without_sweep(&target.path) != target.path
        {
            return false;
        }
        // Where an agent's `src` is not there, its shell is likely in another directory than it says.
        let is_misplaced = names::is_main_directory(name)
            || access != Access::Delete && !self.directory("/", directory, &Machine::Local).1;
        if is_misplaced || has_wildcard(directory) {
            return false;
        }
        if !has_wildcard(name) {
            return self.is_expendable(Path::new(&target.path));
        }
        let matches = |path: &&PathBuf| {
            path.file_name().is_none_or(|found| wildcard(name, &found.to_string_lossy()))
        };
        !name.contains(['?', '[', '('])
            && entries(Path::new(directory))
                .is_some_and(|all| all.iter().filter(matches).all(|path| self.is_expendable(path)))
    }

    fn is_expendable(&self, path: &Path) -> bool {
        if !self.may_ask() {
            return false;
        }
        let surroundings = self.context.surroundings;
        match fs::symlink_metadata(path) {
            Err(error) => error.kind() == ErrorKind::NotFound,
            Ok(found) if found.is_dir() => {
                surroundings.agent_made(path)
                    && entries(path).is_some_and(|all| all.iter().all(|it| self.is_expendable(it)))
            }
            Ok(_) => surroundings.agent_made(path),
        }
    }
}

fn entries(directory: &Path) -> Option<Vec<PathBuf>> {
    let listed = fs::read_dir(directory).ok()?.take(MOST_ENTRIES);
    let paths: Vec<_> = listed.map(|entry| Some(entry.ok()?.path())).collect::<Option<_>>()?;
    (paths.len() < MOST_ENTRIES).then_some(paths)
}
