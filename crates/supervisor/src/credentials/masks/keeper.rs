//! The masks of a live run: making them, and keeping them right when the user saves a file.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pinfold_gate::Credentials;
use pinfold_plumbing::disk::Dir;
use pinfold_sandbox::{Inside, Mount};
use pinfold_undo::Session;
use pinfold_undo::git::{Index, directory_of};
use pinfold_vault::files::Format;

use super::cover::{Cover, Past, is_evident};
use super::directories::Directories;
use super::edits::Departed;
use super::exclusion::{Excluded, Exclusion};
use super::hold::Hold;
use super::mask::{COPIES, Mask, Version, open_in_view};
use super::memory::Memory;
use super::public::Public;
use super::saves::Saves;
use super::scope::Scope;
use super::shown;
use super::strays::Strays;
use super::survey::{index_of, is_tracked, is_worth_naming, tracked_notice};
use crate::credentials::logins::Logins;
use crate::{Location, RunError};

/// A lock on git's index that is older than this was left behind.
const LONGEST_CHECKOUT: Duration = Duration::from_secs(30);
/// The run can rename a directory between the look at a file's path and the mount.
const MOST_TRIES: usize = 20;

pub(super) struct Keeper {
    pub location: Location,
    pub scope: Scope,
    pub session: Arc<Session>,
    pub inside: Inside,
    pub credentials: Credentials,
    pub logins: Arc<Logins>,
    pub memory: Memory,
    pub exclusion: Exclusion,
    pub public: Public,
    /// The sandbox's root, once there has been a mask. The copies can be read through it after the run.
    pub view: Option<Arc<OwnedFd>>,
    /// By the number of each one's copy.
    pub masks: BTreeMap<usize, Mask>,
    pub copies_made: usize,
    pub departed: Vec<Departed>,
    pub strays: Strays,
    pub directories: Directories,
    pub saves: Saves,
    pub hold: Hold,
    /// The masks whose files were saved from outside, and which [`review`](Self::review) has yet to see.
    pub unreviewed: BTreeMap<usize, Saved>,
    /// What the user last heard about each file.
    pub told: HashMap<PathBuf, String>,
    /// The version of each checkout's index that was last searched for masked files.
    pub indexes: HashMap<PathBuf, Option<Version>>,
}

#[derive(Clone, Copy)]
pub(super) struct Saved {
    at: Instant,
    past: Past,
}

impl Keeper {
    pub fn number_at(&self, path: &Path) -> Option<usize> {
        self.masks.values().find(|mask| mask.is_at(path)).map(|mask| mask.number)
    }

    pub fn name_of(&self, path: &Path) -> String {
        shown(path, &self.location.workspace)
    }

    fn open_view(&mut self) -> io::Result<()> {
        if self.view.is_none() {
            self.view = Some(self.inside.root()?.into());
        }
        Ok(())
    }

    /// Takes the masks that a run starts with, and returns the steps that make them.
    pub fn begin(&mut self, masks: Vec<Mask>) -> Result<Vec<Mount>, RunError> {
        let mut mounts = Vec::new();
        for mut mask in masks {
            self.open_view().map_err(RunError::system("mask a file"))?;
            let path = mask.first_path.clone();
            self.copies_made += 1;
            mounts.push(mask.make_copy(self.copies_made, self.scope.is_editable(&path)));
            // What is out of init's reach in a read-only directory stays out of the run's.
            let optional = !self.scope.is_in_writable_root(&path);
            mounts.push(Mount { optional, ..mask.mount(&path) });
            self.masks.insert(mask.number, mask);
            self.withhold(self.copies_made, |_| true);
        }
        let excluded = self.excluded();
        mounts.extend(self.exclusion.change_to(excluded));
        Ok(mounts)
    }

    /// Tells the gate and the logins of a mask's values, and has written files searched for their stand-ins.
    fn withhold(&mut self, number: usize, is_sure: impl Fn(&str) -> bool) {
        let Some(mask) = self.masks.get(&number) else { return };
        for secret in mask.cover.secrets().iter().filter(|secret| is_sure(&secret.value)) {
            self.credentials.withhold(&secret.name, &secret.value, &secret.stand_in);
            self.strays.add_stand_in(secret);
        }
        self.logins.add_masked(&self.name_of(&mask.path()), mask.cover.secrets());
    }

    fn excluded(&self) -> Excluded {
        let mut excluded = Excluded::new();
        for path in self.masks.values().filter(|it| it.cover.hides_something()).map(Mask::path) {
            if self.scope.is_in_writable_root(&path) {
                excluded.entry(self.scope.checkout_of(&path).into()).or_default().insert(path);
            }
        }
        excluded
    }

    pub fn update_exclusion(&mut self) {
        let excluded = self.excluded();
        for mount in self.exclusion.change_to(excluded) {
            self.inside.mount_or_stop(&mount, "git must be kept from adding a masked file");
        }
    }

    /// Notes for later runs where the masked files now are.
    pub fn remember(&mut self, released: &[PathBuf]) -> Result<(), RunError> {
        let masks = self.masks.values().filter(|mask| mask.version_now().is_some());
        self.memory.keep(masks.map(|mask| (mask.path(), mask.format)), released)
    }

    /// Watches what a mask needs watched, wherever its directory is or goes.
    pub fn watch_mask(&mut self, number: usize) {
        if let Some(mask) = self.masks.get_mut(&number) {
            mask.watch = self.directories.add_watch(&mask.directory);
        }
        self.watch_copies();
    }

    /// It does nothing until the sandbox has made the directory of the copies.
    pub fn watch_copies(&mut self) {
        if self.saves.watch_of_copies.is_none()
            && let Some(view) = &self.view
            && let Ok(copies) = open_in_view(view, COPIES.as_ref())
        {
            self.saves.watch_of_copies = self.directories.add_watch(&copies);
        }
    }

    /// Masks a file that has none, if it needs one.
    pub fn mask_if_needed(&mut self, path: &Path, format: Format) {
        let Ok((directory, name)) = Dir::holding(path) else { return };
        let remembered = self.memory.format_of(path);
        let past = if remembered.is_some() { Past::Masked } else { Past::Unmasked };
        let format = remembered.unwrap_or(format);
        let version = Version::of(&directory, name);
        let cover = Cover::of(&directory, name, format, past, &self.public);
        let Some(cover) = cover.filter(|cover| cover.is_needed(format)) else { return };
        let checkout = self.scope.checkout_of(path);
        if is_tracked(&index_of(checkout), checkout, path, past) {
            if is_worth_naming(path, format, &cover) {
                self.tell(path, tracked_notice(&self.name_of(path)));
            }
            return;
        }
        // It fails only if the sandbox has ended.
        if self.open_view().is_err() {
            return;
        }
        let mut mask = Mask::new(directory, path, format, cover, version);
        self.copies_made += 1;
        let number = self.copies_made;
        let copy = mask.make_copy(number, self.scope.is_editable(path));
        if self.inside.mount_or_stop(&copy, self.saved(path)) {
            self.masks.insert(number, mask);
            self.show(number);
            self.watch_mask(number);
            self.note_save(number, past);
        }
    }

    fn saved(&self, path: &Path) -> String {
        format!("{} was saved from outside", self.name_of(path))
    }

    /// Puts a copy over its file. Returns whether it was not there: the kernel drops a mount whose file is replaced.
    fn show(&self, number: usize) -> bool {
        let Some((mask, view)) = self.masks.get(&number).zip(self.view.as_ref()) else {
            return false;
        };
        for tries in 0..MOST_TRIES {
            let path = mask.path();
            if mask.is_shown(view, &path)
                || mask.version_now().is_none()
                || !self.inside.mount_or_stop(&mask.mount(&path).optional(), self.saved(&path))
            {
                return tries > 0;
            }
        }
        true
    }

    /// Brings a mask up to date with its file.
    pub fn refresh(&mut self, number: usize) {
        // The old copy goes back first, which takes no reading.
        let was_dropped = self.show(number);
        let Some(mask) = self.masks.get_mut(&number) else { return };
        mask.version = mask.version_now();
        let cover = Cover::of(&mask.directory, &mask.name, mask.format, Past::Masked, &self.public);
        let is_news = match &cover {
            Some(Cover::Masked { real, .. }) => mask.real() != Some(real),
            Some(Cover::Whole(_)) => mask.real().is_some(),
            None => false,
        };
        if let Some(cover) = cover.filter(|_| is_news) {
            self.give_up_edit(number);
            if let Some(mask) = self.masks.get_mut(&number) {
                mask.cover = cover;
            }
            self.reset_copy(number);
        }
        if is_news || was_dropped {
            self.note_save(number, Past::Masked);
        }
    }

    fn reset_copy(&mut self, number: usize) {
        let Some((mask, view)) = self.masks.get_mut(&number).zip(self.view.as_ref()) else {
            return;
        };
        let path = mask.path();
        if let Err(error) = mask.reset_copy(view, self.scope.is_editable(&path)) {
            let saved = self.saved(&path);
            self.inside.stop(format_args!("{saved}, and its mask cannot be written: {error}"));
        }
    }

    fn note_save(&mut self, number: usize, past: Past) {
        self.hold.extend();
        self.withhold(number, is_evident);
        self.unreviewed.entry(number).or_insert(Saved { at: Instant::now(), past });
    }

    /// Has the masked files reviewed that the user has added to git. With their masks on, git inside cannot commit.
    pub fn notice_staging(&mut self) {
        for (checkout, files) in self.excluded() {
            let git = directory_of(&checkout).and_then(|git| Dir::open(&git).ok());
            let version = git.and_then(|git| Version::of(&git, "index".as_ref()));
            if version.is_none() || self.indexes.insert(checkout.clone(), version) == Some(version)
            {
                continue;
            }
            let index = index_of(&checkout);
            for path in files {
                if is_tracked(&index, &checkout, &path, Past::Masked)
                    && let Some(number) = self.number_at(&path)
                {
                    let saved = Saved { at: Instant::now(), past: Past::Masked };
                    self.unreviewed.entry(number).or_insert(saved);
                }
            }
        }
    }

    /// Does what can wait until a save is over: an editor's drafts are gone by then, and git has written its index.
    pub fn review(&mut self) {
        let unreviewed = std::mem::take(&mut self.unreviewed);
        if unreviewed.is_empty() {
            return;
        }
        let mut released = Vec::new();
        for (number, saved) in unreviewed {
            released.extend(self.review_one(number, saved));
        }
        self.update_exclusion();
        if let Err(error) = self.remember(&released) {
            self.inside.stop(error);
        }
    }

    /// Returns the file's path if git now tracks it.
    fn review_one(&mut self, number: usize, saved: Saved) -> Option<PathBuf> {
        let mask = self.masks.get(&number)?;
        if mask.version_now().is_none() {
            self.forget(number);
            return None;
        }
        let path = mask.path();
        let checkout = self.scope.checkout_of(&path);
        if Index::is_locked(checkout) && saved.at.elapsed() < LONGEST_CHECKOUT {
            self.unreviewed.insert(number, saved);
            return None;
        }
        let index = index_of(checkout);
        // The run may have staged something by that name meanwhile, so only the real contents count.
        if is_tracked(&index, checkout, &path, Past::Masked) {
            self.release(number);
            return self.memory.holds(&path).then_some(path);
        }
        let values = || mask.cover.secrets().iter().map(|secret| secret.value.as_str());
        self.public.search(checkout, &index, values(), |path| {
            self.masks.values().any(|mask| mask.is_at(path))
        });
        if values().any(|value| self.public.holds(value)) {
            self.give_up_edit(number);
            let mask = self.masks.get_mut(&number)?;
            let name = &mask.name;
            mask.cover = Cover::of(&mask.directory, name, mask.format, Past::Masked, &self.public)?;
            self.reset_copy(number);
        }
        self.withhold(number, |_| true);

        let mask = self.masks.get(&number)?;
        if saved.past == Past::Unmasked && !mask.cover.is_needed(mask.format) {
            self.release(number);
        }
        self.tell_of_save(number);
        None
    }

    pub fn tell_of_save(&mut self, number: usize) {
        let Some(mask) = self.masks.get(&number) else { return };
        let is_there = mask.version_now().is_some();
        if is_there && mask.cover.hides_something() && mask.format != Format::Swap {
            let path = mask.path();
            let hidden = mask.cover.describe();
            let notice = if self.saves.is_older_than_run(&path) {
                format!("masked {} ({hidden})", self.name_of(&path))
            } else {
                format!("{}, and is masked ({hidden})", self.saved(&path))
            };
            self.tell(&path, notice);
        }
    }

    fn tell(&mut self, path: &Path, notice: String) {
        if self.told.get(path) != Some(&notice) {
            self.location.notice(&notice);
            self.told.insert(path.into(), notice);
        }
    }

    /// Lets the run see the real file.
    fn release(&mut self, number: usize) {
        self.carry_edit(number);
        if let Some((mask, view)) = self.masks.get(&number).zip(self.view.as_ref()) {
            let path = mask.path();
            while mask.is_shown(view, &path) && self.inside.unmount(&path).is_ok() {}
        }
        self.forget(number);
    }

    /// For a mask that no longer covers anything.
    pub fn forget(&mut self, number: usize) {
        self.give_up_edit(number);
        self.masks.remove(&number);
    }
}
