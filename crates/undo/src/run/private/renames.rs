//! Renames that make a file a held one, move one, or make one an ordinary file.

use std::path::{Path, PathBuf};

use pinfold_policy::places;
use pinfold_sandbox::{FileCall, Reply};
use rustix::fs::{self, FileType, RenameFlags};
use rustix::io::Errno;

use super::Private;
use super::calls::{DONE, failure, write_copy};
use super::copies::take_over;
use crate::Result;
use crate::disk::{self, Dir};
use crate::held::{Content, Suspect};
use crate::run::Session;
use crate::snapshot::MAX_DEPTH;
use crate::track::{is_being_written, will_rename};

impl Session {
    pub(super) fn answer_rename(
        &self,
        from: &Path,
        to: &Path,
        flags: RenameFlags,
    ) -> Option<Reply> {
        let kind = disk::kind(&disk::stat(from).ok()?);
        let answered = if kind.is_dir() {
            self.private()?.rename_directory(from, to, flags)
        } else if from.ends_with("index.lock") && to.ends_with("index") {
            self.private()?.mark_next_index(to.parent()?);
            return None;
        } else {
            // A link that the run sees can lie over a placeholder that is a file.
            let may_be_held = [from, to].iter().any(|path| self.suspect_at(path, true).is_some());
            self.private().filter(|_| may_be_held)?.rename_file(from, to, flags)
        };
        answered.unwrap_or_else(|error| Some(failure(error)))
    }
}

impl Private<'_> {
    fn mark_next_index(&mut self, git: &Path) {
        self.judge_copies();
        let marked = self.state.guard.marks.mark_next_index(git);
        self.state.guard.note(marked);
    }

    fn will_rename(&self, from: &Path, to: &Path, flags: RenameFlags) -> bool {
        self.locate(from)
            .zip(self.locate(to))
            .is_some_and(|(from, to)| will_rename(&from, &to, flags))
    }

    fn rename_file(&mut self, from: &Path, to: &Path, flags: RenameFlags) -> Result<Option<Reply>> {
        self.catch_up();
        let Some(content) = self.seen_at(from).filter(|_| self.will_rename(from, to, flags)) else {
            return Ok(Some(Reply::Proceed));
        };
        let is_link = matches!(content, Content::Link(_));
        let suspect = self.session.suspect_at(to, is_link);
        let shown = self.shown_at(from);
        if flags.contains(RenameFlags::EXCHANGE) {
            return Ok(Some(Reply::Return(Err(Errno::INVAL))));
        } else if matches!(content, Content::Unread { .. })
            || (suspect.is_none() && shown.is_none())
        {
            self.drop_copy(to);
            self.unguard(from);
            self.unguard(to);
            self.state.guard.marks.want(from, None);
            self.state.guard.mark_indexes(false);
            return Ok(None);
        }
        let source = shown.as_deref().unwrap_or(from);
        match suspect.as_ref().filter(|_| !is_link && is_being_written(source)) {
            Some(suspect) => {
                self.show(suspect, |copy| take_over(source, copy))?;
                self.touch_copy(to);
            }
            None => self.put(to, suspect.as_ref(), &content)?,
        }
        self.remove(from).map(|()| Some(DONE))
    }

    /// The files beneath a directory that will be held once it is at `to`, each by its path from the directory.
    fn held_after_rename(&self, from: &Path, to: &Path) -> Vec<(PathBuf, Suspect)> {
        let mut held = Vec::new();
        let mut waiting = vec![PathBuf::new()];
        while let Some(directory) = waiting.pop() {
            let entries =
                Dir::open(&from.join(&directory)).and_then(|dir| dir.entries()).unwrap_or_default();
            let names = entries.iter().map(|(name, _)| name.as_os_str());
            let name =
                to.join(&directory).components().next_back().map(|it| it.as_os_str().to_owned());
            if directory.iter().count() > MAX_DEPTH
                || places::is_rebuildable(&name.unwrap_or_default(), names)
            {
                continue;
            }
            for (name, kind) in entries {
                let within = directory.join(name);
                let look =
                    || disk::stat(&from.join(&within)).map_or(kind, |stat| disk::kind(&stat));
                match if kind == FileType::Unknown { look() } else { kind } {
                    FileType::Directory => waiting.push(within),
                    kind => {
                        let suspect =
                            self.session.suspect_at(&to.join(&within), kind == FileType::Symlink);
                        held.extend(suspect.map(|suspect| (within, suspect)));
                    }
                }
            }
        }
        held
    }

    fn rename_directory(
        &mut self,
        from: &Path,
        to: &Path,
        flags: RenameFlags,
    ) -> Result<Option<Reply>> {
        let held = self.held_after_rename(from, to);
        self.state.notice_replacements();
        let guarded = self.state.covered_paths.beneath(from);
        let copies = self.copies_beneath(from);
        if (held.is_empty() && guarded.is_empty() && copies.is_empty())
            || !self.will_rename(from, to, flags)
        {
            return Ok(None);
        } else if flags.contains(RenameFlags::EXCHANGE) {
            return Ok(Some(Reply::Return(Err(Errno::INVAL))));
        }
        let mut on_host = Vec::new();
        for (within, suspect) in &held {
            on_host.push(self.prepare_to_arrive(&from.join(within), suspect)?);
        }
        for path in guarded.iter() {
            let _ = self.state.covered_paths.remove(path);
        }
        self.save();

        let call = FileCall::Rename { from: from.to_owned(), to: to.to_owned(), flags };
        let renamed =
            match self.session.track_call(self.state.guard.tracker.as_ref(), &call, self.view) {
                Reply::Return(result) => result,
                _ => {
                    let places = self.locate(from).zip(self.locate(to)).ok_or(Errno::NOENT);
                    places.and_then(|(from, to)| {
                        fs::renameat_with(&from.dir, from.name, &to.dir, to.name, flags)
                    })
                }
            };
        if renamed.is_err() {
            return self.guard(guarded).map(|()| Some(Reply::Return(renamed)));
        }
        let at_new_place = |path: &Path| to.join(path.strip_prefix(from).unwrap_or(path));
        let is_still_held = |path: &Path| held.iter().any(|(within, _)| from.join(within) == path);
        for path in copies.iter().filter(|path| !is_still_held(path)) {
            let content = self.copy_of(path).and_then(|copy| Content::at(&copy));
            self.drop_copy(path);
            self.state.guard.release(self.project, path);
            self.state.guard.write(content.as_ref(), &at_new_place(path))?;
        }
        for path in guarded.iter().filter(|path| !is_still_held(path)) {
            self.unguard(&at_new_place(path));
        }
        for ((within, suspect), on_host) in held.iter().zip(on_host) {
            self.state.guard.know(&suspect.path, on_host.clone());
            self.rename_copy(&from.join(within), suspect.clone(), &on_host);
        }
        for path in guarded.iter().chain(&copies) {
            self.state.guard.marks.want(path, None);
        }
        self.state.guard.mark_indexes(false);
        self.guard(held.into_iter().map(|(_, suspect)| suspect.path.0).collect())?;
        self.save();
        Ok(Some(DONE))
    }

    /// Takes from the host what it may not have at a file's next path. Returns what it is left with.
    fn prepare_to_arrive(&mut self, path: &Path, next: &Suspect) -> Result<Option<Content>> {
        // What a mask or a hidden path covers must not get into a copy.
        if self.locate(path).is_none() {
            return Ok(None);
        }
        let is_shown = self.shown_at(path).is_some();
        let on_host = if is_shown { self.state.on_host(path) } else { Content::at(path) };
        let known = self.state.guard.known(&next.path);
        let Some(content) = on_host.filter(|it| !matches!(it, Content::Unread { .. })) else {
            return Ok(None);
        };
        // A repository's own files mean what they did, wherever it is.
        if self.state.covered_paths.are_over(path) {
            self.state.adopt_if_hosts(path);
        }
        let is_as_it_was = Content::is_same(self.state.guard.known(path).as_ref(), Some(&content));
        if is_as_it_was
            || self.state.guard.permits(self.project, next, Some(&content), known.as_ref())
        {
            return Ok(Some(content));
        }
        let here = Suspect { path: path.into(), role: next.role };
        // Or showing it would judge the file where it is now.
        self.state.guard.know(path, Some(content.clone()));
        let copy = self.show(&here, |copy| write_copy(&content, copy))?;
        self.state.covered_paths.remove(path);
        self.state
            .guard
            .write(Some(known.as_ref().unwrap_or(&Content::file_like(None, Vec::new()))), path)?;
        self.state.guard.know(path, known.clone());
        self.mount_copy(path, &copy)?;
        Ok(known)
    }
}
