//! What stands between a run and the host's held files, and bringing in what the run left there.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layer::{Landing, Layer};
use crate::format::AnyPath;
use crate::held::{Content, Findings, Guard, Moment, PrivateConfig, Role, Suspect};
use crate::moved::Moved;
use crate::restore::{self, Source};
use crate::snapshot::{Change, Node, Place};
use crate::store::Landed;
use crate::{Error, Project, clock, disk};

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    pub guard: Guard,
    /// A preview leaves nothing behind until it is approved.
    pub is_unapproved: bool,
    pub common: Option<AnyPath>,
    pub configs: Vec<PrivateConfig>,
    pub layers: Vec<Layer>,
    /// Held files that the run goes on seeing its own version of.
    pub copies: Vec<Copied>,
    pub shields: Shields,
}

#[derive(Serialize, Deserialize)]
pub struct Copied {
    pub suspect: Suspect,
    pub copy: AnyPath,
    /// Of the version that was held.
    pub digest: [u8; 32],
}

/// A real path that has been under a mount since before the command started. Whatever changes there is
/// the host's doing. The mount is gone once the host puts something else at the path.
#[derive(Serialize, Deserialize)]
pub struct Shield {
    path: AnyPath,
    /// `None` after a crash, when the run is over anyway.
    #[serde(skip)]
    pin: Option<OwnedFd>,
}

impl Shield {
    /// Must come before the mount.
    pub fn new(path: &Path) -> Option<Self> {
        Some(Self { path: path.into(), pin: Some(disk::pin(path)?) })
    }

    pub fn is_intact(&self) -> bool {
        self.pin.is_none() || disk::is_pinned(self.pin.as_ref(), &self.path)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Shields {
    pub all: Vec<Shield>,
    /// Real directories that are mounted again inside a shield.
    pub gaps: Vec<AnyPath>,
}

impl Shields {
    /// For a process that was told of them while they were intact.
    pub fn pin_again(&mut self) {
        self.all = self.all.iter().filter_map(|shield| Shield::new(&shield.path)).collect();
    }

    pub fn are_over(&self, path: &Path) -> bool {
        self.all.iter().any(|shield| path.starts_with(&*shield.path) && shield.is_intact())
            && !self.gaps.iter().any(|gap| path.starts_with(&gap.0))
    }
}

impl State {
    pub fn rebase(&mut self, moved: &Moved<'_>) {
        self.guard.rebase(moved);
        let configs =
            self.configs.iter_mut().flat_map(|config| [&mut config.real, &mut config.copy]);
        let layers = self.layers.iter_mut().flat_map(|layer| [&mut layer.real, &mut layer.upper]);
        let copies =
            self.copies.iter_mut().flat_map(|copied| [&mut copied.suspect.path, &mut copied.copy]);
        let shields = self.shields.all.iter_mut().map(|shield| &mut shield.path);
        let paths = configs.chain(layers).chain(copies).chain(shields);
        paths
            .chain(&mut self.shields.gaps)
            .chain(&mut self.common)
            .for_each(|path| moved.follow(path));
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
        if self.shields.are_over(&suspect.path) {
            self.guard.adopt(&suspect.path);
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
        self.guard.inspect_removals(project, |path| self.shields.are_over(path));
        self.guard.disarm(project, findings);
    }

    /// Once nothing runs inside, gives the host what it may have of the run's private versions.
    /// What the host changed later than `until` stays.
    pub fn bring_in(&mut self, project: &Project, until: i64) {
        for layer in self.layers.clone() {
            let mut changes = self.guard.note(layer.changes()).unwrap_or_default();
            changes.retain(|change| !change.old.as_ref().is_some_and(|it| it.is_later_than(until)));
            self.land(project, &layer, changes);
        }
        for config in &self.configs {
            // Carrying back replaces the file, which ends its shield.
            if self.shields.are_over(&config.real) {
                self.guard.adopt(&config.real);
            }
            config.carry_back(&mut self.guard, project);
        }
        for Copied { suspect, copy, digest } in &self.copies {
            let (last, current) = (Content::at(copy), Content::at(&suspect.path));
            if last.is_none() || Content::digest(last.as_ref()) == *digest {
                continue;
            } else if self.guard.permits(project, suspect, last.as_ref(), current.as_ref()) {
                self.guard.held.remove(&*suspect.path);
                let written = self.guard.write(last.as_ref(), &suspect.path);
                let discard = |()| project.shelf().discard(&suspect.path, &self.guard.run);
                let discarded = written.and_then(discard);
                self.guard.note(discarded);
            } else {
                self.guard.hold(project, suspect, last, current);
            }
        }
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
            changes.iter().for_each(|change| tracker.end_own_change(&change.path));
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
