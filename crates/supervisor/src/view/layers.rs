//! The user's toolchains and caches as overlays: a run can change them, for its workspace alone.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pinfold_plumbing::debug;
use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::Dirs;
use pinfold_sandbox::{Content, Layer, Layers, Mount};
use rustix::time::{ClockId, clock_gettime};

use crate::trusted_host::TrustedHost;
use crate::{Location, RunError};

/// Holds the changes to each directory, at that directory's whole path.
const CHANGES: &str = "upper";
/// The kernel's. It exists only while a run has the slot, or if that run was cut off.
const WORK: &str = "work";
/// Below this depth, one slot's directory replaces the other's.
const DEEPEST_MERGE: usize = 64;

/// The directories that are to be overlaid.
pub(super) struct Choice<'a> {
    pub location: &'a Location,
    pub trusted_host: &'a TrustedHost,
    pub layers: Vec<Layer>,
}

impl Choice<'_> {
    /// Returns whether the directory is now overlaid.
    pub fn add(&mut self, source: &Path, target: &Path, is_needed: bool) -> bool {
        // Changing a file copies it up with its owner, which only works for the user's own.
        let user = rustix::process::geteuid().as_raw();
        let is_own = fs::metadata(source).is_ok_and(|it| it.is_dir() && it.uid() == user);
        let mut kept = self.trusted_host.writable.iter().chain([&self.location.dirs.data]);
        let is_apart = !self.trusted_host.is_in_a_root(target)
            && !kept.any(|root| root.starts_with(source) || root.starts_with(target));
        if !is_own || !is_apart {
            debug!("not overlaying {}: it is another user's, or meets a grant", source.display());
            return false;
        }
        if let Some(outer) = self.layers.iter().find(|outer| source.starts_with(&outer.source)) {
            return outer.source == outer.target && source == target;
        }
        self.layers.retain(|inner| !inner.source.starts_with(source));
        self.layers.push(Layer {
            source: source.into(),
            target: target.into(),
            below: None,
            is_needed,
        });
        true
    }
}

/// Where one live run's changes go. Two mounts of one upper directory misbehave, so each run locks a slot of its own.
/// A run that gets the first slot takes over the changes in the others.
pub(super) struct Slot {
    path: PathBuf,
    _lock: File,
}

impl Slot {
    /// Returns the mount that shows `wanted`.
    pub fn take(location: &Location, mut wanted: Vec<Layer>) -> Result<(Self, Mount), RunError> {
        let slots = location.private().join("caches");
        let slot = Self::first_free(&slots).map_err(RunError::state(&slots))?;
        let first = Self::layers_in(&slots.join("0"));
        let mut layers = Self::layers_in(&slot.path);
        if layers == first {
            take_over_others(&slots);
        } else {
            // What the project has installed is in the first slot.
            for layer in wanted.iter_mut().filter(|layer| layer.is_needed) {
                let changes = first.changes_to(&layer.source);
                let has_changes = disk::names(&changes).is_ok_and(|names| !names.is_empty());
                layer.below = has_changes.then(|| changes.into());
            }
        }
        Dirs::create(&layers.work).map_err(RunError::state(&layers.work))?;
        for layer in &wanted {
            let changes = layers.changes_to(&layer.source);
            let in_home = layer.target.strip_prefix(&location.dirs.home);
            // An earlier run may have left a link on the way. Init then reports the layer as missing.
            if let Err(error) = slot.prepare(&changes, in_home.unwrap_or(&layer.target)) {
                debug!("cannot make {}: {error}", changes.display());
            }
        }
        layers.all = wanted;
        Ok((slot, Mount::new(&location.dirs.home, Content::Layers(layers))))
    }

    fn layers_in(slot: &Path) -> Layers {
        Layers { changes: slot.join(CHANGES), work: slot.join(WORK), all: Vec::new() }
    }

    fn first_free(slots: &Path) -> io::Result<Self> {
        let mut number = 0;
        loop {
            let path = slots.join(number.to_string());
            Dirs::create(&path)?;
            match Self::lock(path)? {
                Some(slot) => return Ok(slot),
                None => number += 1,
            }
        }
    }

    /// `None` if a live run has it.
    fn lock(path: PathBuf) -> io::Result<Option<Self>> {
        let lock = File::open(&path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        if let Ok(work) = fs::symlink_metadata(path.join(WORK)) {
            // Nothing in an overlay is synced, so a machine that went down may have written half of it.
            let since_boot = Duration::try_from(clock_gettime(ClockId::Boottime));
            if work.modified()?.elapsed().unwrap_or_default() > since_boot.unwrap_or_default() {
                remove_tree(&path.join(CHANGES))?;
            }
            remove_tree(&path.join(WORK))?;
        }
        Ok(Some(Self { path, _lock: lock }))
    }

    /// Makes the directory for one layer's changes.
    fn prepare(&self, changes: &Path, target: &Path) -> io::Result<()> {
        if changes.symlink_metadata().is_ok() {
            return Ok(());
        }
        disk::make_directories(changes)?;
        // Version 0.1 had a directory for each cache, named after its place in the home directory.
        let old =
            self.path.join(target.to_string_lossy().trim_start_matches('.').replace('/', "-"));
        if old.join(CHANGES).is_dir() {
            move_entries(&Dir::open(&old.join(CHANGES))?, &Dir::open(changes)?, 0)?;
            remove_tree(&old)?;
        }
        Ok(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path.join(WORK));
    }
}

/// Moves the changes of the slots that no run has into the first.
fn take_over_others(slots: &Path) {
    let take_over = |other: PathBuf| {
        let changes = other.join(CHANGES);
        if changes.exists()
            && let Some(_locked) = Slot::lock(other)?
        {
            let first = slots.join("0").join(CHANGES);
            Dirs::create(&first)?;
            move_entries(&Dir::open(&changes)?, &Dir::open(&first)?, 0)?;
            remove_tree(&changes)?;
        }
        io::Result::Ok(())
    };
    let others = (1..).map(|number: usize| slots.join(number.to_string()));
    for other in others.take_while(|other| other.exists()) {
        if let Err(error) = take_over(other) {
            debug!("cannot take over what another run installed: {error}");
        }
    }
}

/// Where both have an entry, that of `from` wins.
fn move_entries(from: &Dir, to: &Dir, depth: usize) -> io::Result<()> {
    for name in from.names()? {
        // Moving a directory changes it, and Go makes its own read-only.
        let moved = from.child(&name).and_then(Dir::writable).ok();
        if let Some(moved) = moved.as_ref().filter(|it| depth < DEEPEST_MERGE && !is_opaque(it))
            && let Ok(present) = to.child(&name)
        {
            move_entries(moved, &present.writable()?, depth + 1)?;
        } else {
            replace(from, to, &name)?;
        }
    }
    Ok(())
}

fn replace(from: &Dir, to: &Dir, name: &OsStr) -> io::Result<()> {
    to.remove_tree(name)?;
    Ok(rustix::fs::renameat(from, name, to, name)?)
}

/// Whether a run made it after removing the host's directory of that name.
fn is_opaque(directory: &Dir) -> bool {
    let mut value = [0];
    rustix::fs::fgetxattr(directory, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

fn remove_tree(tree: &Path) -> io::Result<()> {
    Dir::holding(tree).and_then(|(directory, name)| directory.remove_tree(name))
}
