//! The mounts that put held files out of a run's reach, where the kernel allows one.
//!
//! A mount needs something to cover, and cannot be removed or renamed over from inside. So mounts guard the
//! workspace's own git directory and its directories of settings. The watcher guards the rest.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::places;

use super::layer::Layer;
use super::slot::Slot;
use super::state::{Copied, Shield, State};
use crate::git::Checkout;
use crate::held::{Content, Mask, PrivateConfig, Suspect};
use crate::{Error, Result, disk};

/// Where the slot's shared directory is inside.
const SHARED: &str = "/run/pinfold/held";
const CONFIGS: [&str; 2] = ["config", "config.worktree"];
/// Beyond this many, a held file is only moved aside.
const MAX_COPIES: usize = 100;

/// A mount for the sandbox to make.
#[derive(Clone, Debug)]
pub enum Cover {
    /// The host's directory `source`, writable, at `at`.
    Directory { source: PathBuf, at: PathBuf },
    /// What is there, so that it can be neither renamed nor removed.
    Pinned { at: PathBuf, writable: bool },
    /// A link over a file.
    Link { at: PathBuf, to: PathBuf },
    /// What the sandbox has at `source`, at `at` too.
    Again { source: PathBuf, at: PathBuf },
    /// The host's `at`, with changes going to `upper`.
    Overlay { at: PathBuf, upper: PathBuf, work: PathBuf },
}

/// Makes a mount and waits for it.
pub type Mounter = Arc<dyn Fn(Cover) -> io::Result<()> + Send + Sync>;

fn mode_of_directory(path: &Path) -> Option<u32> {
    let stat = disk::stat(path).ok().filter(|stat| disk::kind(stat).is_dir())?;
    Some(stat.st_mode & 0o7777)
}

fn inside(copy: &Path) -> PathBuf {
    Path::new(SHARED).join(copy.file_name().unwrap_or_default())
}

pub fn link_for(config: &PrivateConfig) -> Cover {
    Cover::Link { at: config.real.0.clone(), to: inside(&config.copy) }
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
    ) -> Result<Vec<Cover>> {
        let shared = slot.empty_directory("shared", 0o700, &CONFIGS)?;
        let mut covers = vec![Cover::Directory { source: shared.clone(), at: SHARED.into() }];
        if self.is_unapproved {
            for root in self.roots() {
                let mode = mode_of_directory(&root).ok_or(Error::NoPreviewOfFile(root.clone()))?;
                covers.push(self.overlay(slot, &root, mode)?);
            }
        }
        let Some(Checkout { git, common }) = checkout else { return Ok(covers) };
        if !self.is_unapproved {
            covers.push(if writable.iter().any(|root| common.starts_with(root)) {
                Cover::Pinned { at: common.clone(), writable: true }
            } else {
                Cover::Directory { source: common.clone(), at: common.clone() }
            });
        }
        for pointer in [workspace.join(".git"), git.join("commondir")] {
            if disk::stat(&pointer).is_ok_and(|stat| disk::kind(&stat).is_file()) {
                self.shields.all.extend(Shield::new(&pointer));
                covers.push(Cover::Pinned { at: pointer, writable: false });
            }
        }
        for (directory, name) in [common, git].into_iter().zip(CONFIGS) {
            let real = directory.join(name);
            if let Some(shield) = Shield::new(&real)
                && let Some(config) = PrivateConfig::new(&real, &shared.join(name), mask)?
            {
                covers.push(link_for(&config));
                self.shields.all.push(shield);
                self.configs.push(config);
            }
        }
        let hooks = common.join("hooks");
        if let Some(mode) = mode_of_directory(&hooks).filter(|_| !self.is_unapproved) {
            self.shields.all.extend(Shield::new(&hooks));
            covers.push(if has_hooks(&hooks) {
                // It stays so if an overlay cannot be had.
                Cover::Pinned { at: hooks, writable: false }
            } else {
                // An empty directory costs far less than an overlay.
                let source = self.add_layer(slot, &hooks, mode)?;
                Cover::Directory { source, at: hooks }
            });
        }
        Ok(covers)
    }

    /// Overlays the directories of settings and hooks that exist.
    pub fn later_covers(&mut self, slot: &Slot, workspace: &Path, mounter: &Mounter) -> Result<()> {
        let hooks =
            self.common.iter().map(|common| common.join("hooks")).filter(|hooks| has_hooks(hooks));
        let leads = self.guard.baseline.leads.hook_directories();
        let chosen = leads.filter(|hooks| hooks.starts_with(workspace) && *hooks != workspace);
        let settings = places::settings_directories().map(|name| workspace.join(name));
        let mut directories: Vec<_> = settings.filter(|path| path.is_dir()).chain(hooks).collect();
        directories.extend(chosen.map(Path::to_owned));
        for at in directories {
            let is_in_a_layer = self.layers.iter().any(|layer| at.starts_with(&*layer.real));
            let Some(mode) = mode_of_directory(&at).filter(|_| !is_in_a_layer) else { continue };
            let shield = Shield::new(&at);
            if mounter(self.overlay(slot, &at, mode)?).is_err() {
                self.layers.pop();
                continue;
            }
            self.shields.all.extend(shield);
            // Claude Code keeps whole checkouts here, which are ordinary work.
            let checkouts = at.join("worktrees");
            if at.ends_with(".claude") && mode_of_directory(&checkouts).is_some() {
                self.shields.gaps.push((&checkouts).into());
                let _ = mounter(Cover::Directory { source: checkouts.clone(), at: checkouts });
            }
        }
        Ok(())
    }

    fn add_layer(&mut self, slot: &Slot, real: &Path, mode: u32) -> Result<PathBuf> {
        let upper = slot.empty_directory(&format!("upper{}", self.layers.len()), mode, &[])?;
        self.layers.push(Layer { real: real.into(), upper: (&upper).into() });
        Ok(upper)
    }

    fn overlay(&mut self, slot: &Slot, real: &Path, mode: u32) -> Result<Cover> {
        let work = slot.empty_directory(&format!("work{}", self.layers.len()), 0o700, &[])?;
        Ok(Cover::Overlay { at: real.to_owned(), upper: self.add_layer(slot, real, mode)?, work })
    }

    /// Lets the run go on seeing its own version of a file that was held and put back.
    pub fn cover_with_copy(
        &mut self,
        slot: &Slot,
        suspect: &Suspect,
        version: &Content,
    ) -> Option<Cover> {
        let is_file = |content: &Content| matches!(content, Content::File { .. });
        let can_cover = is_file(version) && is_file(&Content::at(&suspect.path)?);
        let copy = slot.directory.join("shared").join(self.copies.len().to_string());
        (can_cover && self.copies.len() < MAX_COPIES).then_some(())?;
        Content::write(Some(version), &copy).ok()?;
        let digest = Content::digest(Some(version)).into();
        self.copies.push(Copied { suspect: suspect.clone(), copy: (&copy).into(), digest });
        Some(Cover::Again { source: inside(&copy), at: suspect.path.0.clone() })
    }
}

fn has_hooks(directory: &Path) -> bool {
    let names = disk::names(directory).unwrap_or_default();
    names.iter().any(|name| !name.as_encoded_bytes().ends_with(b".sample"))
}
