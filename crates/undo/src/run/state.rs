//! What stands between a run and the host's held files, and bringing in what the run left there.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::covered_path::CoveredPaths;
use super::layer::{Landing, Layer};
use super::private::Copied;
use crate::format::AnyPath;
use crate::held::{ChangeChecker, Content, Findings, Moment, PrivateConfig, Role, Suspect};
use crate::moved::Moved;
use crate::restore::{self, Source};
use crate::snapshot::{Change, Node, Place};
use crate::store::Landed;
use crate::{Error, Project, clock, disk};

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub guard: ChangeChecker,
    /// A preview leaves nothing behind until it is approved.
    pub is_unapproved: bool,
    pub common: Option<AnyPath>,
    pub configs: Vec<PrivateConfig>,
    pub layers: Vec<Layer>,
    /// Held files that the run goes on seeing its own version of.
    pub copies: Vec<Copied>,
    pub covered_paths: CoveredPaths,
    #[serde(skip)]
    pub live: Live,
}

/// What is lost in a crash.
#[derive(Default)]
pub struct Live {
    /// Held files that the host has written, and that have no guard yet.
    pub unguarded: Vec<PathBuf>,
    /// Held files that have no guard as they have several names, with their inodes.
    pub linked: Vec<(u64, PathBuf)>,
    pub copies_made: usize,
    /// Git config that the run wrote and that passed: what was there before, and what is now.
    pub passed_configs: BTreeMap<PathBuf, (Option<Content>, Content)>,
    pub is_over: bool,
}

impl State {
    pub fn rebase(&mut self, moved: &Moved<'_>) {
        self.guard.rebase(moved);
        let configs =
            self.configs.iter_mut().flat_map(|config| [&mut config.real, &mut config.copy]);
        let layers = self.layers.iter_mut().flat_map(|layer| [&mut layer.real, &mut layer.upper]);
        let copies =
            self.copies.iter_mut().flat_map(|copied| [&mut copied.suspect.path, &mut copied.copy]);
        let covered_paths = self.covered_paths.all.iter_mut().map(|covered| &mut covered.path);
        let paths = configs.chain(layers).chain(copies).chain(covered_paths);
        for path in paths.chain(&mut self.covered_paths.gaps).chain(&mut self.common) {
            moved.follow(path);
        }
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.guard.roots.iter().map(|root| root.0.clone()).collect()
    }

    /// Whether the run has changed one of its private versions.
    pub fn has_private_changes(&self) -> bool {
        self.layers.iter().any(Layer::is_used)
            || self
                .configs
                .iter()
                .any(|config| config.edits().is_none_or(|edits| !edits.is_empty()))
            || !self.copies.is_empty()
    }

    /// Judges a real file. Returns what was moved aside.
    pub fn inspect(
        &mut self,
        project: &Project,
        suspect: &Suspect,
        moment: Moment,
    ) -> Option<Content> {
        let path = &*suspect.path;
        // A path in either can come to lead elsewhere, through a link.
        let passed =
            self.live.passed_configs.get(path).filter(|(_, now)| {
                moment == Moment::Ended && Content::at(path).as_ref() == Some(now)
            });
        if let Some((before, _)) = passed {
            self.guard.know(path, before.clone());
        } else if self.is_placeholder(path)
            || (self.adopt_if_hosts(path) && suspect.role != Role::Pointer)
        {
            return None;
        }
        self.guard.inspect(project, suspect, moment)
    }

    /// Judges all that a walk after the run found, but for what changed later than `until`.
    pub fn sweep(&mut self, project: &Project, findings: &Findings, until: i64) {
        for (suspect, changed) in &findings.suspects {
            if *changed <= until || Content::at(&suspect.path).is_some_and(|it| it.is_blank()) {
                self.inspect(project, suspect, Moment::Ended);
            }
        }
        self.guard.inspect_removals(project, |path| self.covered_paths.are_over(path));
        self.guard.disarm(project, findings);
        self.guard.mark_held_files(project);
    }

    /// Once nothing runs inside, gives the host what it may have of the run's private versions.
    /// What the host changed later than `until` stays.
    pub fn bring_in(&mut self, project: &Project, until: i64) {
        self.notice_replacements();
        for layer in self.layers.clone() {
            let mut changes = self.guard.note(layer.changes()).unwrap_or_default();
            changes.retain(|change| !change.old.as_ref().is_some_and(|it| it.is_later_than(until)));
            self.land(project, &layer, changes);
        }
        for config in self.configs.clone() {
            self.adopt_if_hosts(&config.real);
            let was_known = Content::at(&config.real) == self.guard.known(&config.real);
            config.carry_back(&mut self.guard, project);
            if let Some(now) = Content::at(&config.real)
                .filter(|now| was_known && Some(now) != self.guard.known(&config.real).as_ref())
            {
                self.live
                    .passed_configs
                    .insert(config.real.0.clone(), (self.guard.known(&config.real), now));
            }
        }
        self.bring_in_copies(project);
    }

    /// The single files that [`State::bring_in`] may write, and that the host has not since `time`.
    pub fn untouched_since(&self, time: i64) -> Landed {
        let configs = self.configs.iter().map(|config| &config.real);
        let paths = configs.chain(self.copies.iter().map(|copied| &copied.suspect.path));
        let is_untouched =
            |path: &&AnyPath| disk::stat(path).is_ok_and(|stat| clock::changed(&stat) <= time);
        paths.filter(is_untouched).cloned().collect()
    }

    fn land(&mut self, project: &Project, layer: &Layer, mut changes: Vec<Change>) {
        changes.retain(|change| self.admit(project, layer, change));
        for new in changes.iter_mut().filter_map(|change| change.new.as_mut()) {
            if matches!(new.node, Node::File { .. }) {
                new.mode &= 0o1777;
            }
        }
        let tracker = self.guard.tracker.clone();
        if let Some(tracker) = &tracker {
            let kept = changes.iter().try_for_each(|change| tracker.begin_own_change(&change.path));
            if self.guard.note(kept).is_none() && self.guard.full.is_some() {
                return;
            }
            tracker.note_git_edits(Landing { layer, changes: &changes }.git_edits());
        }
        let failures = restore::apply(&changes, &Source::Layer(layer), &*project.screen);
        if let Some(tracker) = &tracker {
            for change in changes.iter() {
                tracker.end_own_change(&change.path);
            }
        }
        for (path, error) in failures {
            // A directory stays for the sake of a held file in it.
            if error.kind() != std::io::ErrorKind::DirectoryNotEmpty {
                self.guard.note::<()>(Err(Error::at(&path)(error)));
            }
        }
    }

    /// Whether a layer's change goes to the host. If not, it is held.
    fn admit(&mut self, project: &Project, layer: &Layer, change: &Change) -> bool {
        let path = &change.path;
        let root = self.guard.roots.iter().find(|root| path.starts_with(&root.0));
        let Some(((root, parent), name)) = root.zip(path.parent()).zip(path.file_name()) else {
            return false;
        };
        let place = Place::spelt(parent, root, self.common.as_deref());
        let is_link = change.old.iter().chain(&change.new).any(|e| matches!(e.node, Node::Link(_)));
        let role = self.guard.baseline.leads.role(&place, name, is_link);
        // A nested repository's config and pointers are judged by the sweep, once all of it is in place.
        let is_whole = |role: &Role| matches!(role, Role::Setting | Role::Hook);
        let role = role.filter(|role| is_whole(role) && !change.is_of_directory());
        // Under a whole root, removals are judged as they are in any run.
        let is_left_to_sweep = change.new.is_none() && layer.real == *root;
        let is_rebuildable = || {
            layer.version_of(path).is_some_and(|version| {
                pinfold_policy::places::in_rebuildable_tree(&version, &layer.upper)
            })
        };
        let Some(role) = role.filter(|_| !is_left_to_sweep && !is_rebuildable()) else {
            return true;
        };

        let suspect = Suspect { path: path.into(), role };
        let proposed =
            change.new.as_ref().and(layer.version_of(path)).and_then(|at| Content::at(&at));
        let current = Content::at(path);
        if self.guard.permits(project, &suspect, proposed.as_ref(), current.as_ref()) {
            return true;
        }
        self.guard.hold(project, &suspect, proposed, current);
        false
    }
}
