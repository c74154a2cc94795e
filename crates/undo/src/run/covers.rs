//! The mounts that put held files out of a run's reach, where the kernel allows one.
//!
//! A mount needs something to cover, and cannot be removed or renamed over from inside. So these guard the
//! workspace's own git directory. The rest is left to `private`, or in a run that is not heard to the watcher.

use std::path::{Path, PathBuf};

use pinfold_policy::places;
use pinfold_sandbox::{Content as Shown, Inside, Mount};

use super::covered_path::CoveredPath;
use super::layer::Layer;
use super::private::Copied;
use super::slot::Slot;
use super::state::State;
use crate::git::Checkout;
use crate::held::{Content, Mask, Origin, PrivateConfig, Suspect, vouch_for_copy};
use crate::{Error, Project, Result, disk};

/// Where the slot's shared directory is inside.
const SHARED: &str = "/run/pinfold/held";
const CONFIGS: [&str; 2] = ["config", "config.worktree"];
/// Beyond this many, a held file is only moved aside.
const MAX_COPIES: usize = 100;

fn directory(source: &Path, at: &Path) -> Mount {
    Mount::new(at, Shown::Host { source: source.to_owned(), writable: true })
}

fn pinned(at: &Path, writable: bool) -> Mount {
    Mount::new(at, Shown::Pinned { writable })
}

fn mode_of_directory(path: &Path) -> Option<u32> {
    let stat = disk::stat(path).ok().filter(|stat| disk::kind(stat).is_dir())?;
    Some(stat.st_mode & 0o7777)
}

pub fn inside(copy: &Path) -> PathBuf {
    Path::new(SHARED).join(copy.file_name().unwrap_or_default())
}

pub fn link_for(config: &PrivateConfig) -> Mount {
    Mount::new(&*config.real, Shown::Link(inside(&config.copy)))
}

impl State {
    /// The mounts that are known before the walk.
    pub fn first_covers(
        &mut self,
        slot: &Slot,
        workspace: &Path,
        checkout: Option<&Checkout>,
        writable: &[PathBuf],
        mask: Mask,
    ) -> Result<Vec<Mount>> {
        let shared = slot.empty_directory("shared", 0o700, &CONFIGS)?;
        let mut covers = vec![directory(&shared, SHARED.as_ref())];
        if self.is_unapproved {
            for root in self.roots() {
                let mode = mode_of_directory(&root).ok_or(Error::NoPreviewOfFile(root.clone()))?;
                covers.push(self.overlay(slot, &root, mode)?);
            }
        }
        let Some(Checkout { git, common }) = checkout else { return Ok(covers) };
        if !self.is_unapproved {
            covers.push(if writable.iter().any(|root| common.starts_with(root)) {
                pinned(common, true)
            } else {
                directory(common, common)
            });
        }
        for pointer in [workspace.join(".git"), git.join("commondir")] {
            if disk::stat(&pointer).is_ok_and(|stat| disk::kind(&stat).is_file()) {
                self.covered_paths.all.extend(CoveredPath::new(&pointer));
                covers.push(pinned(&pointer, false));
            }
        }
        for (holder, name) in [common, git].into_iter().zip(CONFIGS) {
            let real = holder.join(name);
            if let Some(covered) = CoveredPath::new(&real)
                && let Some(config) = PrivateConfig::new(&real, &shared.join(name), mask)?
            {
                covers.push(link_for(&config));
                self.covered_paths.all.push(covered);
                self.configs.push(config);
            }
        }
        let hooks = common.join("hooks");
        if let Some(mode) = mode_of_directory(&hooks).filter(|_| !self.is_unapproved) {
            self.covered_paths.all.extend(CoveredPath::new(&hooks));
            covers.push(if has_hooks(&hooks) {
                // It stays so if an overlay cannot be had.
                pinned(&hooks, false)
            } else {
                // An empty directory costs far less than an overlay.
                let source = self.add_layer(slot, &hooks, mode)?;
                directory(&source, &hooks)
            });
        }
        Ok(covers)
    }

    /// Overlays git's hooks, and for a run that is not heard the other directories of held files.
    /// Returns what to tell the user.
    pub fn later_covers(
        &mut self,
        slot: &Slot,
        project: &Project,
        sandbox: &Inside,
        is_heard: bool,
    ) -> Result<Vec<String>> {
        let workspace = project.workspace.as_path();
        let mut notices = Vec::new();
        let hooks = self
            .common
            .as_ref()
            .map(|common| common.join("hooks"))
            .filter(|hooks| has_hooks(hooks));
        let leads = self.guard.baseline.leads.hook_directories();
        let chosen = leads.filter(|hooks| hooks.starts_with(workspace) && *hooks != workspace);
        let settings = places::settings_directories().map(|name| workspace.join(name));
        let mut directories = Vec::from_iter(hooks);
        let others = settings.filter(|path| path.is_dir()).chain(chosen.map(Path::to_owned));
        directories.extend(others.filter(|_| !is_heard));
        for at in directories {
            let is_in_a_layer = self.layers.iter().any(|layer| at.starts_with(&*layer.real));
            let Some(mode) = mode_of_directory(&at).filter(|_| !is_in_a_layer) else { continue };
            let covered = CoveredPath::new(&at);
            if let Err(error) = sandbox.mount(&self.overlay(slot, &at, mode)?) {
                self.layers.pop();
                sandbox.mount(&pinned(&at, false))?;
                notices.push(format!(
                    "{} is read-only in this run, as no overlay can hold its changes for review ({error}); \
                     set PINFOLD_HOME to a place on a local disk",
                    project.name(&at)
                ));
            }
            self.covered_paths.all.extend(covered);
            // Claude Code keeps whole checkouts here, which are ordinary work.
            let checkouts = at.join("worktrees");
            if at.ends_with(".claude") && mode_of_directory(&checkouts).is_some() {
                self.covered_paths.gaps.push((&checkouts).into());
                sandbox.mount(&directory(&checkouts, &checkouts))?;
            }
        }
        Ok(notices)
    }

    fn add_layer(&mut self, slot: &Slot, real: &Path, mode: u32) -> Result<PathBuf> {
        let upper = slot.empty_directory(&format!("upper{}", self.layers.len()), mode, &[])?;
        self.layers.push(Layer { real: real.into(), upper: (&upper).into() });
        Ok(upper)
    }

    fn overlay(&mut self, slot: &Slot, real: &Path, mode: u32) -> Result<Mount> {
        let work = slot.empty_directory(&format!("work{}", self.layers.len()), 0o700, &[])?;
        let upper = self.add_layer(slot, real, mode)?;
        Ok(Mount::new(real, Shown::Overlay { lower: real.to_owned(), upper, work }))
    }

    /// Lets the run see what an earlier one staged and is still held. Or its next commit would take that back.
    pub fn covers_of_staged_versions(&mut self, slot: &Slot, project: &Project) -> Vec<Mount> {
        let mut covers = Vec::new();
        for held in project.held().unwrap_or_default() {
            let is_in_a_layer =
                self.layers.iter().any(|layer| held.path().starts_with(&*layer.real));
            let is_as_it_was =
                Content::is_same(Content::at(held.path()).as_ref(), held.base.as_ref());
            if let Some(version) = &held.proposed
                && held.origin == Origin::Run
                && is_as_it_was
                && !is_in_a_layer
                && held.is_staged()
                && let Some(cover) = self.cover_with_copy(slot, &held.suspect, version)
            {
                covers.push(cover);
                let vouched =
                    self.copies.last().map(|last| vouch_for_copy(held.path(), &last.copy));
                self.guard.note(vouched.transpose());
            }
        }
        covers
    }

    /// Lets the run go on seeing its own version of a file that was held and put back.
    pub fn cover_with_copy(
        &mut self,
        slot: &Slot,
        suspect: &Suspect,
        version: &Content,
    ) -> Option<Mount> {
        let is_file = |content: &Content| matches!(content, Content::File { .. });
        let can_cover = is_file(version) && is_file(&Content::at(&suspect.path)?);
        let copy = slot.directory.join("shared").join(self.copies.len().to_string());
        if !can_cover || self.copies.len() >= MAX_COPIES {
            return None;
        }
        Content::write(Some(version), &copy).ok()?;
        self.copies.push(Copied::held(suspect, &copy, version));
        Some(Mount::new(&*suspect.path, Shown::Again(inside(&copy))))
    }
}

fn has_hooks(directory: &Path) -> bool {
    let names = disk::names(directory).unwrap_or_default();
    names.iter().any(|name| !name.as_encoded_bytes().ends_with(b".sample"))
}
