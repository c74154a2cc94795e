//! What a held change would run, and which changes belong together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pinfold_policy::places::{self, GIT_HOOKS, HeldKind};
use pinfold_policy::text::{listed, visible};

use super::role::{is_hook_name, is_hook_settings};
use super::{Content, HeldFile, Leads, Origin, Role, Treatment, held_file};
use crate::{Project, disk};

/// How many keys the line about a change names, and how much of each. The patch has the rest.
const MOST_KEYS: usize = 4;
const MOST_CHARACTERS: usize = 120;

/// A key, with its new value if it has one.
type Change = (String, Option<String>);

impl HeldFile {
    fn kind(&self) -> Option<(&'static HeldKind, &Path)> {
        places::held_kind(self.path()).filter(|_| self.suspect.role == Role::Setting)
    }

    /// The keys for whose sake it is held.
    fn changed_keys(&self) -> Option<Vec<Change>> {
        let [base, proposed] = [self.base.as_ref(), self.proposed.as_ref()];
        if self.suspect.role != Role::Config {
            let treatment = Treatment::of(self.path(), &Leads::default());
            let (old, new) = treatment.documents([base, proposed])?;
            return Some(old.risky_changes(&new));
        }
        let edits = Content::config(base)?.edits_to(&Content::config(proposed)?);
        let changes = edits.iter().map(|(key, values)| {
            let value = values.last().map(|value| value.as_deref().unwrap_or(b"true"));
            (key.dotted(), value.map(|value| String::from_utf8_lossy(value).into_owned()))
        });
        Some(changes.collect())
    }

    fn is_of_git_hooks(&self) -> bool {
        match (self.suspect.role, self.kind()) {
            (Role::Hook, _) => true,
            (Role::Pointer, _) => false,
            (Role::Config, _) => {
                self.changed_keys().iter().flatten().any(|(key, _)| key == "core.hookspath")
            }
            (Role::Setting, Some((kind, _))) => kind.tool == GIT_HOOKS,
            (Role::Setting, None) => is_hook_name(self.path()) || is_hook_settings(self.path()),
        }
    }

    /// Changes that have the same subject work only together.
    fn subject(&self) -> (&'static str, PathBuf) {
        match self.kind() {
            _ if self.is_of_git_hooks() => (GIT_HOOKS, PathBuf::new()),
            Some((kind, directory)) => (kind.tool, directory.to_owned()),
            None => ("", self.path().to_owned()),
        }
    }

    /// A line on what would run it, and when. It is safe to show.
    pub fn runs(&self) -> String {
        let what = match (self.suspect.role, self.kind()) {
            (_, Some((kind, _))) => kind.runs,
            (Role::Config, _) => "git obeys it in every command here",
            (Role::Pointer, _) => "git takes its hooks and config from where it leads",
            _ if is_hook_settings(self.path()) => "git's hooks run the commands that it names",
            _ if self.is_of_git_hooks() => "git runs it as the hook of that name",
            _ => "it is part of what a tool runs here, through a link",
        };
        if self.proposed.is_none() {
            return format!("removed, so this would end: {what}");
        }
        let describe = |(key, value): Change| {
            let change = match value {
                Some(value) => format!("{key} = {value}"),
                None => format!("{key} is removed"),
            };
            let more = if change.chars().count() > MOST_CHARACTERS { "…" } else { "" };
            visible(&format!("{change:.MOST_CHARACTERS$}{more}")).into_owned()
        };
        let keys: Vec<_> = self.changed_keys().into_iter().flatten().map(describe).collect();
        if keys.is_empty() {
            what.to_owned()
        } else {
            format!("{what}: {}", listed(&keys, MOST_KEYS))
        }
    }
}

impl Project {
    /// Sorts changes into those that one answer decides, and keeps their order.
    pub fn decisions(held: Vec<HeldFile>) -> Vec<Vec<HeldFile>> {
        let mut decisions: Vec<Vec<HeldFile>> = Vec::new();
        let mut positions = BTreeMap::new();
        let mut last_of_path = BTreeMap::new();
        for file in held {
            // What may be the user's own is not decided along with a run's work.
            let alone = (file.origin == Origin::Unknown).then(|| file.id());
            let position = positions
                .entry((file.run.clone(), file.subject(), alone))
                .or_insert(decisions.len());
            // A file's versions are decided from the oldest.
            if last_of_path.get(file.path()).is_some_and(|earlier| *earlier >= *position) {
                *position = decisions.len();
            }
            last_of_path.insert(file.path().to_owned(), *position);
            match decisions.get_mut(*position) {
                Some(decision) => decision.push(file),
                None => decisions.push(vec![file]),
            }
        }
        decisions
    }

    /// Files that the host already has, and that would begin to count: the settings that a new hook reads, and the
    /// hooks and config that a new key leads to. Each has its name, and its content as a patch.
    pub fn activated_by(&self, decision: &[HeldFile]) -> Vec<(String, String)> {
        let mut before = Leads::default();
        let mut after = Leads::default();
        for file in decision {
            for (leads, content) in [(&mut before, &file.base), (&mut after, &file.proposed)] {
                if let Some(content) = content {
                    leads.follow(&file.suspect, content, &self.workspace, &self.dirs.home);
                }
            }
        }
        let mut paths: Vec<_> = after.paths().map(Path::to_owned).collect();
        for directory in after.hook_directories() {
            let names = disk::names(directory).unwrap_or_default();
            paths.extend(
                names.iter().map(|name| directory.join(name)).filter(|it| is_hook_name(it)),
            );
        }
        // A link can lead to any file of the user's, which a review has no business printing.
        paths.retain(|path| path.starts_with(&self.workspace) && !before.reach(path));
        paths.retain(|path| decision.iter().all(|file| file.path() != path));
        let show = |path: PathBuf| {
            let name = self.name(&path);
            let patch = held_file::patch(&name, None, Some(&Content::at(&path)?));
            Some((name, patch))
        };
        paths.into_iter().filter_map(show).collect()
    }
}
