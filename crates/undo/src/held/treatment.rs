//! What the table of held files lets pass of a change to one.

use std::path::Path;

use pinfold_policy::places::{self, Passes, Settings};

use super::keys::Document;
use super::role::is_hook_settings;
use super::{Content, Leads, direnv};

pub struct Treatment<'a> {
    path: &'a Path,
    passes: Passes,
    is_removal_held: bool,
}

/// Whether a file of the workspace is one whose removal may be held. Deeper ones go with their directories.
pub fn is_restriction_at_top(within: &Path) -> bool {
    if places::held_kind(within).is_some() {
        return places::is_removal_held(within);
    }
    // A link can stand in for a whole directory of settings.
    places::can_hold_settings(within.as_os_str()) || is_hook_settings(within)
}

impl<'a> Treatment<'a> {
    pub fn of(path: &'a Path, leads: &Leads) -> Self {
        let kinds: Vec<_> = places::held_kinds(path).map(|(kind, _)| kind).collect();
        // What is harmless to one reader can be a script to another, which reaches it by a link or as a hook.
        let has_one_reader =
            |passes: &Passes| kinds.iter().all(|kind| kind.passes == *passes) && !leads.reach(path);
        let passes = kinds.first().map(|kind| kind.passes).filter(has_one_reader);
        let is_removal_held = passes.is_none() || kinds.iter().any(|kind| kind.restricts);
        Self { path, passes: passes.unwrap_or(Passes::Nothing), is_removal_held }
    }

    /// The kind of settings, if the file is held by key.
    pub fn settings(&self) -> Option<Settings> {
        match self.passes {
            Passes::HarmlessKeys(settings) => Some(settings),
            Passes::Nothing | Passes::WhereDirenvAsks => None,
        }
    }

    pub fn documents(&self, sides: [Option<&Content>; 2]) -> Option<(Document, Document)> {
        let settings = self.settings()?;
        let [old, new] = sides.map(|side| Document::read(settings, side));
        old.zip(new)
    }

    pub fn passes(
        &self,
        proposed: Option<&Content>,
        current: Option<&Content>,
        home: &Path,
    ) -> bool {
        if proposed.is_none() && !self.is_removal_held {
            return true;
        }
        if self.passes == Passes::WhereDirenvAsks {
            return !matches!(proposed, Some(Content::Unread { .. }))
                && !direnv::trusts(self.path, home);
        }
        self.documents([current, proposed]).is_some_and(|(old, new)| old.differs_harmlessly(&new))
    }

    /// What the host has, with the harmless keys of a change that is held. A removal waits as a whole.
    pub fn harmless_part(
        &self,
        proposed: Option<&Content>,
        current: Option<&Content>,
    ) -> Option<Content> {
        let (old, new) = self.documents([current, Some(proposed?)])?;
        Some(Content::file_like(current.or(proposed), old.with_harmless_part(&new)?.into_bytes()))
    }
}
