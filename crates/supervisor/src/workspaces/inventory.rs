//! Listing the state directories, and freeing one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_ledger::{Filter, Kind, Ledger};
use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::Dirs;
use pinfold_undo::{Project, Unfinished};
use serde::Serialize;

use super::marker::{self, Identity, MarkerFile};
use super::{Part, Presence, Sizes};
use crate::RunError;
use crate::credentials::KEPT_EDIT;

/// What a part is called while it is being removed, since half of one would count as damaged.
const BEING_FREED: &str = "being-freed";

/// Work that is in a state directory and nowhere else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Waiting {
    /// Changes that wait for review.
    pub held_files: usize,
    /// Runs that were cut off, and that no command has closed yet.
    pub cut_off_runs: usize,
    /// Runs' edits to masked files that could not be merged.
    pub kept_edits: usize,
}

impl Waiting {
    /// Whether removing the directory would lose no work.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// One workspace's state directory.
#[derive(Clone, Debug)]
pub struct Stored {
    pub directory: PathBuf,
    /// `None` if nothing on record says where it was.
    pub workspace: Option<PathBuf>,
    /// What has become of the workspace.
    pub presence: Presence,
    /// By a run, or by a command such as `pinfold undo`.
    pub is_in_use: bool,
    /// The work that is here and nowhere else.
    pub waiting: Waiting,
    /// The disk that each part uses.
    pub sizes: Sizes,
    identity: Option<Identity>,
}

/// What goes when a state directory is freed.
#[derive(Debug, PartialEq, Eq)]
pub struct Freed {
    /// The parts that are removed.
    pub parts: Vec<Part>,
    /// Whether the directory itself goes, with all that Pinfold remembers of the workspace.
    pub is_everything: bool,
    /// The disk that this gives back.
    pub bytes: u64,
}

impl Stored {
    /// Every state directory, by the path of its workspace. `measuring` is told of each before it is measured.
    pub fn all(dirs: &Dirs, mut measuring: impl FnMut(&Self)) -> Result<Vec<Self>, RunError> {
        let names = match disk::names(&dirs.workspaces()) {
            Err(error) if disk::is_absent(&error) => Vec::new(),
            names => names.map_err(RunError::system("list the workspaces' state"))?,
        };
        let mut in_ledger = None;
        let mut all = Vec::new();
        for directory in names.iter().map(|name| dirs.workspaces().join(name)) {
            if !directory.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                continue;
            }
            let file = MarkerFile::open(&directory).ok();
            let marker = file.as_ref().map(MarkerFile::read).transpose()?.flatten();
            let is_claimed = file.is_some_and(|file| file.is_locked());
            let workspace = match &marker {
                Some(marker) => Some(marker.path.clone()),
                None => {
                    let named =
                        in_ledger.get_or_insert_with(|| workspaces_in_ledger(dirs)).get(&directory);
                    named.cloned().or_else(|| Project::workspace_of_state(dirs, &directory))
                }
            };
            let mut stored =
                Self::inspect(directory, workspace, marker.map(|marker| marker.identity));
            stored.is_in_use |= is_claimed;
            measuring(&stored);
            all.push(Self { sizes: Sizes::measure(&stored.directory), ..stored });
        }
        all.sort_by(|a, b| a.workspace.cmp(&b.workspace));
        Ok(all)
    }

    fn inspect(directory: PathBuf, workspace: Option<PathBuf>, identity: Option<Identity>) -> Self {
        let Unfinished { live_runs, cut_off_runs, held_files } = Unfinished::in_state(&directory);
        let names = disk::names(&directory).unwrap_or_default();
        let kept_edits =
            names.iter().filter(|name| name.as_bytes().starts_with(KEPT_EDIT.as_bytes())).count();
        Self {
            presence: workspace
                .as_ref()
                .map_or(Presence::Unknown, |path| Presence::of(path, identity.as_ref())),
            is_in_use: live_runs > 0,
            waiting: Waiting { held_files, cut_off_runs, kept_edits },
            sizes: Sizes::default(),
            directory,
            workspace,
            identity,
        }
    }

    /// What [`free`](Self::free) would remove of these parts. Work that waits goes only by `force`.
    pub fn to_free(&self, parts: &[Part], force: bool) -> Freed {
        let mut parts = if self.is_in_use { Vec::new() } else { parts.to_vec() };
        // Closing a run that was cut off takes its snapshots.
        parts.retain(|part| *part != Part::Undo || self.waiting.cut_off_runs == 0 || force);
        // The rest keeps secrets masked and tools pinned, so it stays for as long as its workspace is known to.
        let is_everything = !matches!(self.presence, Presence::Exists | Presence::Renamed(_))
            && Part::ALL.iter().all(|part| parts.contains(part))
            && (self.waiting.is_empty() || force);
        let of_parts: u64 = parts.iter().map(|part| self.sizes.of(*part)).sum();
        Freed {
            parts,
            is_everything,
            bytes: of_parts + if is_everything { self.sizes.other } else { 0 },
        }
    }

    /// Removes nothing, and returns `None`, if the state has come into use or its workspace or waiting work
    /// has changed since it was listed.
    pub fn free(&self, parts: &[Part], force: bool) -> io::Result<Option<Freed>> {
        let file = match MarkerFile::open_or_create(&self.directory) {
            Err(error) if disk::is_absent(&error) => return Ok(None),
            opened => opened?,
        };
        if file.is_locked() || !file.is_in_place() {
            return Ok(None);
        }
        let now = Self::inspect(self.directory.clone(), self.workspace.clone(), self.identity);
        if now.is_in_use || now.presence != self.presence || now.waiting != self.waiting {
            return Ok(None);
        }

        let freed = self.to_free(parts, force);
        let state = Dir::open(&self.directory)?;
        state.remove_tree(BEING_FREED.as_ref())?;
        for directory in freed.parts.iter().flat_map(|part| part.directories(&self.directory)) {
            set_aside(&directory, &state)?;
            state.remove_tree(BEING_FREED.as_ref())?;
        }
        if freed.is_everything {
            // The marker goes last, so that a directory that is left half removed is still known for what it is.
            let names = disk::names(&self.directory)?;
            names
                .iter()
                .filter(|name| *name != marker::FILE)
                .try_for_each(|name| state.remove_tree(name))?;
            state.remove(marker::FILE.as_ref())?;
            match std::fs::remove_dir(&self.directory) {
                // A run has begun anew in it.
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                removed => removed?,
            }
        }
        Ok(Some(freed))
    }
}

fn set_aside(directory: &Path, state: &Dir) -> io::Result<()> {
    let moved = Dir::holding(directory).and_then(|(parent, name)| {
        // A run can take the permissions off its home, and moving a directory writes to it.
        parent.set_mode(name, 0o700)?;
        Ok(rustix::fs::renameat(&parent, name, state, OsStr::new(BEING_FREED))?)
    });
    moved.or_else(|error| if disk::is_absent(&error) { Ok(()) } else { Err(error) })
}

/// The workspace that one state directory is about.
pub(super) fn workspace_of_state(dirs: &Dirs, state: &Path) -> Option<PathBuf> {
    let marker = MarkerFile::open(state).ok().and_then(|file| file.read().ok().flatten());
    marker.map(|marker| marker.path).or_else(|| workspaces_in_ledger(dirs).remove(state))
}

/// The workspaces in which runs have started, by their state directories. Version 0.1.0 wrote no markers.
fn workspaces_in_ledger(dirs: &Dirs) -> BTreeMap<PathBuf, PathBuf> {
    let mut paths = BTreeSet::new();
    if let Ok(ledger) = Ledger::of_user(dirs) {
        let starts = Filter { kind: Some(Kind::Start), ..Filter::default() };
        // The snapshots may still name what a damaged ledger does not.
        let _ = ledger.each(&starts, |entry| {
            paths.extend(entry.workspace.map(PathBuf::from));
            ControlFlow::Continue(())
        });
    }
    paths.into_iter().map(|path| (dirs.for_workspace(&path), path)).collect()
}
