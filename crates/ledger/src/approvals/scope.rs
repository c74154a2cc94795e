//! Where a lasting yes holds: in a repository with all its worktrees, or in every project.

use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use pinfold_policy::Action;

/// Stands in a grant for the workspace, if it holds in all of them.
pub const EVERYWHERE: &str = "*";
const LONGEST_POINTER: u64 = 4096;

/// The main checkout of a linked worktree, and any other workspace itself.
pub fn repository_of(workspace: &str) -> String {
    let main = main_checkout(Path::new(workspace));
    main.map_or_else(|| workspace.into(), |main| main.to_string_lossy().into())
}

/// A run can write its own `.git`, so the repository must name the worktree too, from outside it.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    if !worktree.is_absolute() {
        return None;
    }
    let pointer = worktree.join(".git");
    let own = follow(&pointer, "gitdir: ")?;
    let common = own.parent().filter(|above| above.ends_with("worktrees"))?.parent()?;
    if own.starts_with(worktree) || follow(&own.join("gitdir"), "")? != pointer {
        return None;
    }
    Some(if common.ends_with(".git") { common.parent()? } else { common }.to_owned())
}

fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = String::from_utf8(disk::read(file, LONGEST_POINTER).ok()?).ok()?;
    let path = text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n']);
    file.parent()?.join(path).canonicalize().ok()
}

/// The workspace under which "always" is stored. A review is of what one directory holds.
pub(super) fn project_for(action: Action, workspace: &str) -> String {
    match action {
        Action::McpAccept | Action::PackageEnable => workspace.into(),
        _ => repository_of(workspace),
    }
}

/// Whether such a request is the same in any project. A command or a server's entry may name the project's own code.
pub(super) fn is_same_everywhere(action: Action) -> bool {
    matches!(
        action,
        Action::NetConnect
            | Action::NetRequest
            | Action::NetPublish
            | Action::GitPush
            | Action::GitSign
            | Action::LoginUse
            | Action::DeskOpen
            | Action::FsRead
    )
}
