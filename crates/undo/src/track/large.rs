//! Keeping a large file at the last moment: it is not copied until a run is about to change it.

use std::ffi::OsStr;
use std::path::Path;

use pinfold_policy::text::size;
use rustix::fs;

use super::located::{Located, Mounted};
use super::{Known, Tracker};
use crate::disk::Dir;
use crate::open_files::OpenFiles;
use crate::progress::Progress;
use crate::snapshot::{Entry, Stamp};
use crate::store::{Note, Store, Stored};
use crate::{Error, Result};

/// Asks whether the run may change a file although undo cannot keep it, and says why it cannot.
pub type MayLose = dyn Fn(&Path, &Error) -> bool + Send + Sync;

fn uncopied<'a>(known: &Known, entry: &'a Option<Entry>) -> Option<&'a Stamp> {
    entry.as_ref()?.stamp().filter(|stamp| known.uncopied.contains(&stamp.file_id()))
}

impl Tracker {
    /// Before a file loses its name. On one file system the store takes it over as it is.
    pub(super) fn keep_before_removal(
        &self,
        known: &mut Known,
        path: &Path,
        dir: &Dir,
        name: &OsStr,
        entry: &Option<Entry>,
    ) -> Result<()> {
        let Some(stamp) = uncopied(known, entry) else { return Ok(()) };
        // Through another name it could still be changed.
        if stamp.is_linked() || !self.take_over(dir, name, stamp)? {
            return self.copy_large(known, path, dir, name, entry);
        }
        self.keep_budget(known)
    }

    fn take_over(&self, dir: &Dir, name: &OsStr, stamp: &Stamp) -> Result<bool> {
        self.with_store(|store| Ok(store.large.link(dir, name, stamp).is_ok()), |_, _| ())
    }

    /// Before a file is emptied. If nothing could tell, the store takes it over and an empty one takes its place.
    /// Returns whether it did.
    pub(super) fn swap_for_empty(
        &self,
        known: &mut Known,
        at: &Located<'_>,
        entry: &Option<Entry>,
    ) -> Result<bool> {
        let Some((stamp, stat)) = uncopied(known, entry).zip(at.stat) else { return Ok(false) };
        let has_attributes = || {
            let mut names = [0; 64];
            let listed = at
                .dir
                .file(at.name)
                .ok()
                .and_then(|(file, _)| fs::flistxattr(file, &mut names).ok());
            !matches!(
                listed.and_then(|count| names.get(..count)),
                Some(b"" | b"security.selinux\0")
            )
        };
        let could_tell = at.mounted != Mounted::Guard
            || stat.st_nlink > 1
            || stat.st_uid != self.project.user
            || !at.can_change_name()
            || has_attributes()
            || OpenFiles::in_any_way().holder_of(&stat).is_some();
        if could_tell || !self.take_over(&at.dir, at.name, stamp)? {
            return Ok(false);
        }
        let keep_group =
            |file: &mut std::fs::File| std::os::unix::fs::fchown(file, None, Some(stat.st_gid));
        let is_swapped = at.dir.put_file(at.name, stat.st_mode & 0o777, keep_group).is_ok();
        self.keep_budget(known).map(|()| is_swapped)
    }

    /// Before a file is changed in place. Only the pieces that the store lacks take room.
    pub(super) fn copy_large(
        &self,
        known: &mut Known,
        path: &Path,
        dir: &Dir,
        name: &OsStr,
        entry: &Option<Entry>,
    ) -> Result<()> {
        let Some(stamp) = uncopied(known, entry) else { return Ok(()) };
        let (file, _) = dir.file(name).map_err(Error::at(path))?;
        let progress = Progress::new(&*self.project.screen);
        let done = std::cell::Cell::new(0);
        let report = |bytes| {
            done.set(done.get() + bytes);
            progress.show(|| {
                format!(
                    "keeping {} for undo: {} of {}",
                    self.project.name(path),
                    size(done.get()),
                    size(stamp.size)
                )
            });
            Ok(())
        };
        let put = |store: &mut Store| {
            store.pack.put_file(&file, stamp.size, Stored::Nothing, &mut Vec::new(), &report)
        };
        self.with_store(put, |paths, content| {
            paths.note(&Note::Copied { file: stamp.file_id(), content: *content })
        })?;
        known.uncopied.remove(&stamp.file_id());
        drop(progress);
        self.keep_budget(known)
    }
}
