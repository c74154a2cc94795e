//! Removing and renaming masked files. The kernel refuses the run that for a mount point, so Pinfold does it.

use std::fs::File;
use std::io;
use std::path::Path;

use pinfold_plumbing::disk::{self, Dir};
use pinfold_plumbing::handle_path;
use pinfold_policy::places;
use pinfold_sandbox::{FileCall, Reply};
use pinfold_vault::files;
use rustix::fs::{Access, AtFlags, RenameFlags};
use rustix::io::Errno;
use zeroize::Zeroizing;

use super::cover::Cover;
use super::edits::Departed;
use super::keeper::Keeper;
use super::mask::{open_in_view, read_most};

impl Keeper {
    /// `None` leaves the call to undo and the kernel.
    pub fn answer(&mut self, call: &FileCall) -> Option<Reply> {
        self.strays.hear(call);
        let done = match call {
            FileCall::Remove { path, is_directory: false } => {
                let number = self.live_number_at(path)?;
                let relative = path.strip_prefix(&self.location.workspace).unwrap_or(path);
                let may_remove = self.may_change_name(path) && !places::is_removal_held(relative);
                may_remove.then(|| self.remove(number, path))
            }
            FileCall::Rename { from, to, flags } => self.rename(from, to, *flags),
            FileCall::Open { path, .. } | FileCall::Make { path, .. } => {
                self.live_number_at(path);
                None
            }
            _ => None,
        };
        let Some(done) = done else {
            self.expect(call);
            return None;
        };
        Some(Reply::Return(done.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))))
    }

    /// The mask at a path, brought up to date. One whose file the user has removed is forgotten.
    fn live_number_at(&mut self, path: &Path) -> Option<usize> {
        self.number_at(path)?;
        self.catch_up();
        let number = self.number_at(path)?;
        if self.masks.get(&number)?.version_now().is_none() {
            self.forget(number);
            return None;
        }
        Some(number)
    }

    /// Whether the run could add or remove a name, were nothing mounted on it.
    fn may_change_name(&self, path: &Path) -> bool {
        let may_write = || {
            let directory = open_in_view(self.view.as_ref()?, path.parent()?).ok()?;
            rustix::fs::accessat(&directory, ".", Access::WRITE_OK, AtFlags::empty()).ok()?;
            let real = rustix::fs::fstat(Dir::open(path.parent()?).ok()?).ok()?;
            let seen = rustix::fs::fstat(&directory).ok()?;
            let is_real = (seen.st_dev, seen.st_ino) == (real.st_dev, real.st_ino);
            Some(is_real && super::has_permission(&seen, 0o2))
        };
        self.scope.is_editable(path) && may_write() == Some(true)
    }

    fn remove(&mut self, number: usize, path: &Path) -> io::Result<()> {
        self.depart(number, None, |keeper| {
            let (directory, name) = Dir::holding(path)?;
            keeper.session.change_for_run(path, || directory.remove(name))
        })?;
        self.masks.remove(&number);
        Ok(())
    }

    /// Has `change` take a masked file from its path, and keeps what a new version there would need.
    fn depart(
        &mut self,
        number: usize,
        moved: Option<usize>,
        change: impl FnOnce(&Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let mask = self.masks.get(&number).ok_or(Errno::NOENT)?;
        let path = mask.path();
        let mode = mask.directory.stat(&mask.name)?.st_mode;
        change(self)?;
        if let Cover::Masked { real, masked } = &mask.cover
            && mask.cover.hides_something()
        {
            let cover = Cover::Masked { real: real.clone(), masked: masked.clone() };
            let real = Zeroizing::new(mask.real().unwrap_or_default().to_owned());
            self.departed.retain(|earlier| earlier.path != path);
            self.departed.push(Departed { path, format: mask.format, cover, real, mode, moved });
        }
        Ok(())
    }

    fn rename(&mut self, from: &Path, to: &Path, flags: RenameFlags) -> Option<io::Result<()>> {
        let source = self.live_number_at(from);
        let target = self.live_number_at(to);
        let is_plain = flags.is_empty() || (flags == RenameFlags::NOREPLACE && target.is_none());
        if source == target
            || !is_plain
            || !self.may_change_name(from)
            || !self.may_change_name(to)
            || self.session.is_held(from)
        {
            return None;
        }
        match source {
            Some(_) if self.session.is_held(to) => None,
            Some(source) => Some(self.move_mask(source, from, to, flags)),
            None => self.save_over(target?, from),
        }
    }

    /// The mount goes along with the real file.
    fn move_mask(
        &mut self,
        number: usize,
        from: &Path,
        to: &Path,
        flags: RenameFlags,
    ) -> io::Result<()> {
        let (directory, name) = Dir::holding(to)?;
        let replaced = self.number_at(to);
        let format = self.masks.get(&number).ok_or(Errno::NOENT)?.format;
        // First, since no search may find it under its new name.
        self.memory.keep([(to.to_owned(), format)], &[]).map_err(io::Error::other)?;
        self.depart(number, Some(number), |keeper| {
            let mask = keeper.masks.get(&number).ok_or(Errno::NOENT)?;
            let rename =
                || rustix::fs::renameat_with(&mask.directory, &mask.name, &directory, name, flags);
            let session = &keeper.session;
            Ok(session.change_for_run(from, || session.change_for_run(to, rename))?)
        })?;
        self.masks.retain(|other, _| Some(*other) != replaced);
        if let Some(mask) = self.masks.get_mut(&number) {
            mask.name = name.into();
            mask.directory = directory;
        }
        self.watch_mask(number);
        self.update_exclusion();
        Ok(())
    }

    /// Takes a draft that is renamed over a masked file as an edit of it, as `sed -i` means it.
    fn save_over(&mut self, number: usize, draft: &Path) -> Option<io::Result<()>> {
        let view = self.view.as_ref()?;
        let mask = self.masks.get(&number).filter(|mask| mask.real().is_some())?;
        let handle = open_in_view(view, draft).ok()?;
        let stat = rustix::fs::fstat(&handle).ok()?;
        let is_real = disk::stat(draft).is_ok_and(|real| real.st_ino == stat.st_ino);
        let is_small = stat.st_size as u64 <= files::MAX_BYTES;
        if !(disk::kind(&stat).is_file()
            && is_real
            && is_small
            && super::has_permission(&stat, 0o4))
        {
            return None;
        }
        let save = || {
            // Its mode is not carried, as a draft's is mostly stricter than the file's by chance.
            let (_, mode) = mask.edit(view)?;
            mask.write_copy(view, &read_most(File::open(handle_path(&handle))?)?, mode)?;
            let (directory, name) = Dir::holding(draft)?;
            self.session.change_for_run(draft, || directory.remove(name))
        };
        let saved = save();
        self.carry_edit(number);
        Some(saved)
    }
}
