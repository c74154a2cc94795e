//! Telling the host's changes to held files from the run's.
//!
//! The run's go to a private copy, so a change to a real file is the host's, or else comes from a call that changed its
//! path to get past. That can be ruled out in two ways: the file was guarded, or no call was under way.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use pinfold_sandbox::Activity;

use super::Private;
use crate::held::Content;
use crate::run::covered_path::CoveredPath;
use crate::run::state::State;
use crate::track::is_being_written;
use crate::track::located::{Located, Mounted};
use crate::{Result, clock, disk};

/// Each takes a mount.
const MOST_GUARDED: usize = 1000;

/// Whether no call of the run's could have made a file what it is.
fn is_beyond_doubt(activity: &Activity, path: &Path, started: i64) -> bool {
    let Ok(stat) = disk::stat(path) else { return false };
    let changed = clock::changed(&stat);
    // An older one came with a directory that was renamed, at any time.
    let until = if changed < started { i64::MAX } else { changed };
    let born = disk::pin(path).and_then(clock::born).unwrap_or(started);
    !activity.had(born.max(started), until)
}

impl State {
    /// Takes what is at a path for the host's own, if it is known to be. Returns whether it is.
    pub fn adopt_if_hosts(&mut self, path: &Path) -> bool {
        let is_covered = self.covered_paths.are_over(path);
        let is_hosts = is_covered
            || self
                .guard
                .activity
                .as_ref()
                .is_some_and(|activity| is_beyond_doubt(activity, path, self.guard.started));
        if is_hosts && !self.is_placeholder(path) {
            self.guard.adopt(path);
        }
        if is_hosts && !is_covered {
            self.live.unguarded.push(path.to_owned());
        }
        is_hosts
    }

    /// Takes in what the host has done to guarded files, and forgets the covers that are gone.
    pub fn notice_replacements(&mut self) {
        let ended: Vec<_> =
            self.covered_paths.all.extract_if(.., |covered| !covered.is_intact()).collect();
        for covered in ended {
            if disk::stat(&covered.path).is_ok() {
                self.adopt_if_hosts(&covered.path);
            } else if covered.was_ended_by_host() {
                self.guard.adopt(&covered.path);
            }
        }
    }

    /// For a path that has just been put under a mount. What was opened before that could still be written.
    pub fn can_be_covered(&self, path: &Path) -> bool {
        let is_known = || {
            self.is_placeholder(path)
                || Content::is_same(Content::at(path).as_ref(), self.guard.known(path).as_ref())
        };
        !is_being_written(path) && is_known()
    }
}

impl Private<'_> {
    /// Mounts guards over held files.
    pub(super) fn guard(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        self.guard_with(paths, Vec::new())
    }

    /// Makes the roots writable, but for the held files and these `large` ones.
    pub fn thaw(&mut self, large: Vec<PathBuf>) -> Result<()> {
        for held in self.project.held().unwrap_or_default() {
            for content in held.proposed.iter() {
                self.state.guard.marks.inherit(held.path(), content);
            }
        }
        let paths = self.state.guard.known_paths();
        for path in paths.iter() {
            self.state.guard.adopt(path);
        }
        self.state.live.unguarded.clear();
        self.guard_with(paths.into_iter().collect(), large)?;
        self.save();
        Ok(())
    }

    /// Shows a staged root, and does the same for it as [`thaw`](Self::thaw).
    pub fn reveal(&mut self, root: &Path, large: Vec<PathBuf>) -> Result<()> {
        self.inside.reveal()?;
        let known = self.state.guard.known_paths().into_iter();
        let paths: Vec<_> = known.filter(|path| path.starts_with(root)).collect();
        for path in &paths {
            self.state.guard.adopt(path);
        }
        self.guard_with(paths, large)?;
        self.save();
        Ok(())
    }

    fn guard_with(&mut self, mut paths: Vec<PathBuf>, mut large: Vec<PathBuf>) -> Result<()> {
        paths.retain(|path| !self.state.covered_paths.are_over(path));
        let mut covered_paths = Vec::new();
        for path in paths {
            match disk::stat(&path) {
                // Through another name it could be written all the same.
                Ok(stat) if stat.st_nlink > 1 => self.state.live.linked.push((stat.st_ino, path)),
                Ok(_)
                    if self.state.covered_paths.all.len() + covered_paths.len() < MOST_GUARDED =>
                {
                    covered_paths.extend(CoveredPath::new(&path))
                }
                _ => {}
            }
        }
        self.session.has_linked_held_files.store(!self.state.live.linked.is_empty(), Relaxed);

        large.extend(covered_paths.iter().map(|covered| covered.path.0.clone()));
        self.inside.thaw(large)?;
        for covered in covered_paths {
            let is_guarded = Located::at(self.view, &covered.path)
                .is_some_and(|at| at.mounted == Mounted::Guard);
            let has_one_name = disk::stat(&covered.path).is_ok_and(|stat| stat.st_nlink == 1);
            if is_guarded && has_one_name && self.state.can_be_covered(&covered.path) {
                self.state.covered_paths.all.push(covered);
            } else if is_guarded {
                self.inside.lift_guard(&covered.path)?;
            }
        }
        Ok(())
    }

    /// From here on a change to the file is not known to be the host's.
    pub fn forget_cover(&mut self, path: &Path) {
        if self.state.covered_paths.remove(path) {
            self.save();
        }
    }

    pub(super) fn unguard(&mut self, path: &Path) {
        self.forget_cover(path);
        let _ = self.inside.lift_guard(path);
    }

    /// Guards what the host has written, and lets the run see it.
    pub fn catch_up(&mut self) {
        self.state.notice_replacements();
        let mut unguarded = std::mem::take(&mut self.state.live.unguarded);
        unguarded.sort();
        unguarded.dedup();
        let has_news = !unguarded.is_empty();
        if has_news {
            // If the sandbox has ended, there is nothing to guard against.
            let _ = self.guard(unguarded);
        }
        self.follow_the_host();
        if has_news {
            self.save();
        }
    }
}
