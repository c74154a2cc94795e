//! Changes to branches, tags, stashes and the index, as people read them.

use std::path::Path;

use serde::Serialize;

use super::Diff;
use crate::Project;
use crate::git::{Checkout, state};

/// One changed ref, stash or index. Its text is safe to show.
#[derive(Clone, Debug, Serialize)]
pub struct GitItem {
    /// The git directory, from the workspace.
    pub path: String,
    /// `added`, `deleted` or `modified`.
    pub change: &'static str,
    /// Always `ref`.
    pub kind: &'static str,
    /// Always true, as on the items of git's files.
    pub git: bool,
    /// Such as "branch main".
    pub what: String,
    pub detail: String,
    /// The commits that it comes to have, and those that it no longer has.
    pub gained: Vec<String>,
    pub lost: Vec<String>,
}

/// "branch main", with the repository if that is not the workspace's own.
pub fn git_name(project: &Project, git: &Path, what: &str) -> String {
    let own = Checkout::of(&project.workspace, &[]).ok().flatten();
    if own.is_some_and(|own| own.git == git || own.common == git) {
        what.to_owned()
    } else {
        format!("{what} in {}", project.name(git))
    }
}

impl GitItem {
    pub(super) fn lines(&self, is_plan: bool) -> Vec<String> {
        let mark = match (self.change, is_plan) {
            ("added", false) => "A",
            ("deleted", false) => "D",
            (_, false) => "M",
            ("added", true) if self.what.starts_with("refs/pinfold/") => "keep those commits as",
            ("added", true) => "restore",
            ("deleted", true) => "remove",
            (_, true) => "revert",
        };
        let detail =
            if self.detail.is_empty() { String::new() } else { format!(" ({})", self.detail) };
        let gained = self.gained.iter().map(|commit| format!("  + {commit}"));
        let lost = self.lost.iter().map(|commit| format!("  - {commit}"));
        [format!("{mark} {}{detail}", self.what)].into_iter().chain(gained).chain(lost).collect()
    }
}

impl Diff {
    pub fn git_items(&self) -> Vec<GitItem> {
        let item = |it: state::Description| GitItem {
            path: self.project.relative(&it.git).to_string_lossy().into_owned(),
            change: it.change,
            kind: "ref",
            git: true,
            what: git_name(&self.project, &it.git, &it.what),
            detail: it.detail,
            gained: it.gained,
            lost: it.lost,
        };
        state::describe(&self.git).into_iter().map(item).collect()
    }
}
