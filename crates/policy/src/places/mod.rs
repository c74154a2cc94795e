//! Places on disk that mean something to Pinfold.

mod credentials;
mod databases;
mod dirs;
mod held;
mod homes;
mod rebuildable;
mod workspace;

use std::path::{Component, Path, PathBuf};

pub use credentials::{HOME_CREDENTIALS, SYSTEM_CREDENTIALS, is_credential};
pub use databases::{DATABASE_MARKS, database_of, is_database};
pub use dirs::{Dirs, NoHome};
pub use held::{
    GIT_HOOKS, HeldKind, Passes, Settings, can_hold_settings, held_kind, held_kinds, is_held,
    is_held_setting, is_removal_held, settings_directories,
};
pub use homes::{holds_windows_homes, is_a_home, reaches_other_credentials};
pub use rebuildable::{in_rebuildable_tree, is_rebuildable, marks_rebuildable, rebuildable_tree};
pub use workspace::{workspace_id, workspace_of};

/// Makes a path absolute, with `~` as `home`, and follows the links in as much of it as exists.
pub fn resolve(path: &Path, base: &Path, home: &Path) -> PathBuf {
    let path = path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest));
    let real = path
        .ancestors()
        .find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
    let Some((mut resolved, missing)) = real else { return path };
    for component in missing.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
    }
    resolved
}
