//! The calls that concern a held file. Pinfold carries them out itself, so that none reaches the host's file.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use pinfold_plumbing::handle_path;
use pinfold_sandbox::{FileCall, Made, Opening, Reply};
use rustix::fs::{self, FileType, FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::Private;
use crate::held::{Content, Suspect};
use crate::run::Session;
use crate::track::located::{self, Located, Mounted};
use crate::{Error, Result, clock, disk};

pub(super) const DONE: Reply = Reply::Return(Ok(()));

/// What a call is told when Pinfold could not carry it out.
pub(super) fn failure(error: Error) -> Reply {
    Reply::Return(Err(match error {
        Error::Full(_) => Errno::NOSPC,
        Error::Io { source, .. } => Errno::from_io_error(&source).unwrap_or(Errno::IO),
        _ => Errno::IO,
    }))
}

impl Session {
    /// `None` if the call is an ordinary one.
    pub(in crate::run) fn answer_for_held_file(&self, call: &FileCall) -> Option<Reply> {
        let path = call.path();
        let is_link =
            |path: &Path| disk::stat(path).is_ok_and(|stat| disk::kind(&stat) == FileType::Symlink);
        let answered = match call {
            FileCall::Rename { from, to, flags } => return self.answer_rename(from, to, *flags),
            FileCall::Make { what: Made::HardLink(source), .. } => {
                let suspect = self.suspect_at(path, false);
                suspect.as_ref().map(drop).or(self.suspect_at(source, false).map(drop))?;
                self.private()?.link(source, path, suspect)
            }
            FileCall::Make { what: Made::Link(target), .. } => {
                let suspect = self.suspect_at(path, true)?;
                self.private()?.make(&suspect, Content::Link(target.clone()))
            }
            FileCall::Make { .. } => return None,
            // Taking git's lock must not meet Pinfold's, under which it marks the index.
            FileCall::Open { .. } if path.ends_with("index.lock") => {
                return self.private().and(None);
            }
            _ => {
                match self.suspect_at(path, true).and_then(|_| self.suspect_at(path, is_link(path)))
                {
                    Some(suspect) => self.private()?.change(call, &suspect),
                    None if self.has_linked_held_files.load(Relaxed)
                        && matches!(call, FileCall::Open { .. } | FileCall::Truncate { .. }) =>
                    {
                        self.private()?.part_from_twin(path).map(|()| None)
                    }
                    None => return None,
                }
            }
        };
        answered.unwrap_or_else(|error| Some(failure(error)))
    }
}

impl Private<'_> {
    /// What the run sees at a path.
    pub(super) fn seen_at(&self, path: &Path) -> Option<Content> {
        let file = self.shown_at(path).unwrap_or_else(|| path.to_owned());
        let stat = disk::stat(&file).ok()?;
        // Root can read what a run that it started cannot.
        if stat.st_uid != self.project.user
            && stat.st_mode & 0o004 == 0
            && !disk::kind(&stat).is_dir()
        {
            return Some(Content::Unread { inode: stat.st_ino, changed: clock::changed(&stat) });
        }
        Content::at(&file)
    }

    /// The real place of a name that the run sees, with or without a copy over it.
    pub(super) fn locate<'p>(&self, path: &'p Path) -> Option<Located<'p>> {
        match self.shown_at(path) {
            Some(_) => Located::beneath_copy(self.view, path),
            None => Located::at(self.view, path),
        }
    }

    fn change(&mut self, call: &FileCall, suspect: &Suspect) -> Result<Option<Reply>> {
        let path = &*suspect.path;
        self.catch_up();
        let Some(at) = self.locate(path).filter(|at| !at.is_directory()) else { return Ok(None) };
        let is_shown = self.shown_at(path).is_some();
        let seen = self.seen_at(path);
        if let Some(Content::Unread { .. }) = seen.as_ref().filter(|_| !is_shown) {
            self.unguard(path);
            return Ok(None);
        }
        let is_file = matches!(seen, Some(Content::File { .. } | Content::Unread { .. }));
        let may_write =
            if is_shown { located::may_write_in_view(self.view, path) } else { at.may_write() };
        Ok(Some(match call {
            FileCall::Open { how, .. } => match &seen {
                None if how.may_create() && at.can_change_name() => {
                    self.show(suspect, |copy| {
                        write_copy(&Content::File { mode: 0o600, bytes: Vec::new() }, copy)
                    })?;
                    self.open(path, how, Some(how.mode_of_new_file()))?
                }
                Some(_) if how.must_create() => Reply::Return(Err(Errno::EXIST)),
                Some(_) if is_file && may_write.is_err() => Reply::Return(may_write),
                Some(seen) if is_file => {
                    self.show_unless(is_shown, suspect, seen)?;
                    self.open(path, how, None)?
                }
                _ => Reply::Proceed,
            },
            FileCall::Truncate { length, .. }
                if let Some(seen) = seen.as_ref().filter(|_| is_file && may_write.is_ok()) =>
            {
                self.show_unless(is_shown, suspect, seen)?;
                let file = self.open_copy(path, OFlags::WRONLY)?;
                Reply::Return(fs::ftruncate(file, *length))
            }
            FileCall::SetMode { mode, .. }
                if let Some(seen) = seen.as_ref().filter(|_| is_file && at.can_change_name()) =>
            {
                self.show_unless(is_shown, suspect, seen)?;
                let file = self.open_copy(path, OFlags::PATH)?;
                Reply::Return(fs::chmod(handle_path(&file), Mode::from_raw_mode(mode & 0o777)))
            }
            FileCall::Remove { is_directory: false, .. }
                if seen.is_some() && at.can_change_name() =>
            {
                self.remove(path)?;
                DONE
            }
            // A held file's times and attributes are the host's.
            FileCall::SetAttributes { .. } if at.mounted == Mounted::Guard && !is_shown => DONE,
            FileCall::AskIfWritable { .. } if seen.is_some() => Reply::Return(may_write),
            _ => Reply::Proceed,
        }))
    }

    fn show_unless(&mut self, is_shown: bool, suspect: &Suspect, content: &Content) -> Result<()> {
        if !is_shown {
            self.show(suspect, |copy| write_copy(content, copy))?;
        }
        Ok(())
    }

    /// Through the view, so that the descriptor has the held file's path.
    fn open_copy(&mut self, path: &Path, how: OFlags) -> Result<OwnedFd> {
        self.touch_copy(path);
        let copy = self.shown_at(path).ok_or_else(|| Error::at(path)(Errno::STALE))?;
        let handle = located::open_in_view(self.view, path)
            .filter(|handle| located::is_handle_of(handle, &copy));
        // The run can put anything in the copy's place, and opening a FIFO would wait for ever.
        let handle =
            handle.filter(|handle| fs::fstat(handle).is_ok_and(|stat| disk::kind(&stat).is_file()));
        let handle = handle.ok_or_else(|| Error::at(path)(Errno::STALE))?;
        fs::open(handle_path(&handle), how | OFlags::CLOEXEC, Mode::empty())
            .map_err(Error::at(path))
    }

    fn open(&mut self, path: &Path, how: &Opening, new_mode: Option<u32>) -> Result<Reply> {
        let kept =
            OFlags::ACCMODE | OFlags::APPEND | OFlags::TRUNC | OFlags::SYNC | OFlags::NONBLOCK;
        let file = self.open_copy(path, how.flags & kept)?;
        let _ = fs::flock(&file, FlockOperation::NonBlockingLockShared);
        if let Some(mode) = new_mode {
            fs::fchmod(&file, Mode::from_raw_mode(mode & 0o777)).map_err(Error::at(path))?;
        }
        Ok(Reply::Descriptor { file, closes_on_exec: how.flags.contains(OFlags::CLOEXEC) })
    }

    pub(super) fn remove(&mut self, path: &Path) -> Result<()> {
        let was_placeholder = self.state.is_placeholder(path);
        if self.state.covered_paths.are_over(path) {
            self.state.adopt_if_hosts(path);
        }
        let was_guarded = self.state.covered_paths.remove(path);
        if was_guarded && !was_placeholder {
            self.save();
        }
        self.state.guard.write(None, path)?;
        self.drop_copy(path);
        self.state.guard.release(self.project, path);
        self.state.guard.marks.want(path, None);
        self.state.guard.mark_indexes(false);
        self.session.wake_judge();
        Ok(())
    }

    /// Gives a path this content, as far as the run can tell.
    pub(super) fn put(
        &mut self,
        path: &Path,
        suspect: Option<&Suspect>,
        content: &Content,
    ) -> Result<()> {
        let Some(suspect) = suspect else { return self.state.guard.write(Some(content), path) };
        self.vet(suspect);
        let on_host = self.state.on_host(path).or_else(|| self.state.guard.known(path));
        let is_harmless =
            self.state.guard.permits(self.project, suspect, Some(content), on_host.as_ref());
        if !is_harmless || self.shown_at(path).is_some() {
            self.show(suspect, |copy| write_copy(content, copy))?;
            self.touch_copy(path);
            self.judge_copies();
            return Ok(());
        }
        self.state.covered_paths.remove(path);
        self.state.guard.write(Some(content), path)?;
        self.state.pass(suspect, content);
        self.state.guard.marks.want(path, None);
        self.guard(vec![path.to_owned()])?;
        self.save();
        Ok(())
    }

    fn make(&mut self, suspect: &Suspect, content: Content) -> Result<Option<Reply>> {
        if !self.locate(&suspect.path).is_some_and(|at| at.stat.is_none() && at.can_change_name()) {
            return Ok(None);
        }
        self.put(&suspect.path, Some(suspect), &content).map(|()| Some(DONE))
    }

    /// A held file gets no second name, through which it could be written. The new name gets a copy.
    fn link(
        &mut self,
        source: &Path,
        path: &Path,
        suspect: Option<Suspect>,
    ) -> Result<Option<Reply>> {
        let places = self.locate(source).zip(self.locate(path));
        let will_link = places.is_some_and(|(from, to)| {
            to.stat.is_none() && to.can_change_name() && from.shares_mount_with(&to)
        });
        match self.seen_at(source).filter(|_| will_link) {
            Some(content @ Content::File { .. }) => {
                self.put(path, suspect.as_ref(), &content).map(|()| Some(DONE))
            }
            _ => Ok(Some(Reply::Proceed)),
        }
    }

    /// Before a write to another name of a held file, that file gets an inode of its own.
    fn part_from_twin(&mut self, twin: &Path) -> Result<()> {
        let Ok(stat) = disk::stat(twin) else { return Ok(()) };
        let held: Vec<_> =
            self.state.live.linked.extract_if(.., |(inode, _)| *inode == stat.st_ino).collect();
        for (_, path) in held {
            self.state.adopt_if_hosts(&path);
            if let Some(content @ Content::File { .. }) = Content::at(&path) {
                self.state.guard.write(Some(&content), &path)?;
                self.guard(vec![path])?;
            }
        }
        Ok(())
    }
}

pub(super) fn write_copy(content: &Content, copy: &Path) -> Result<bool> {
    Content::write(Some(content), copy).map(|()| false)
}
