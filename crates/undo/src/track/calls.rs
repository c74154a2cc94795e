//! What each of a run's calls means for the journal.
//!
//! A call that is sure to fail is passed over. Any other is expected to succeed, and what is seen next at its path
//! shows if it did not.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinfold_policy::places;
use pinfold_sandbox::{FileCall, Inside, Made, Reply};
use rustix::fs::inotify::ReadFlags;
use rustix::fs::{self, AtFlags, FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::located::{Located, Mounted, open_in_view};
use super::paths::{Version, Writing};
use super::reading::is_being_written;
use super::{Known, MayLose, Tracker, places::is_tree};
use crate::disk::{self, Dir};
use crate::git::{Index, state};
use crate::snapshot::{Entry, MAX_DEPTH, Node, Why};
use crate::store::{Blob, Note};
use crate::{Result, lock};

/// One call, with all that answering it takes.
struct Answer<'a> {
    tracker: &'a Tracker,
    known: &'a mut Known,
    view: &'a OwnedFd,
    inside: &'a Inside,
    may_lose: &'a MayLose,
}

/// The call must not go ahead, as it would destroy what could not be kept.
struct Refused;

type Answered<T = Reply> = std::result::Result<T, Refused>;

/// One entry of what is being renamed.
struct Moved {
    /// From the top of that.
    within: PathBuf,
    version: Version,
    writing: Option<Writing>,
}

impl Tracker {
    pub fn answer(
        self: &Arc<Self>,
        call: &FileCall,
        view: &OwnedFd,
        inside: &Inside,
        may_lose: &MayLose,
    ) -> Reply {
        let mut known = lock(&self.known);
        let mut answer = Answer { tracker: self, known: &mut known, view, inside, may_lose };
        let reply = answer.to(call).unwrap_or(Reply::Return(Err(Errno::NOSPC)));
        lock(&self.paths).write_journal();
        self.wake_reader();
        reply
    }
}

fn beneath(top: &Path, within: &Path) -> PathBuf {
    if within.as_os_str().is_empty() { top.to_owned() } else { top.join(within) }
}

impl Answer<'_> {
    fn to(&mut self, call: &FileCall) -> Answered {
        if let FileCall::Rename { from, to, flags } = call {
            return self.rename(from, to, *flags);
        }
        let granted;
        let at = if self.is_followed(call.path()) {
            Located::at(self.view, call.path())
        } else {
            granted = self.known.places.granted_files();
            let file = granted.first().and_then(|_| open_in_view(self.view, call.path()));
            file.and_then(|file| granted.iter().find_map(|path| Located::granted(path, &file)))
        };
        if let FileCall::Make { what: Made::HardLink(source), .. } = call {
            self.release(source)?;
        }
        let Some(at) = at else { return Ok(Reply::Proceed) };
        match call {
            FileCall::Open { how, .. } => {
                let will_open = match at.kind() {
                    None => how.may_create() && at.can_change_name(),
                    Some(FileType::RegularFile) => !how.must_create() && at.may_write().is_ok(),
                    Some(_) => false,
                };
                if will_open {
                    self.write(&at, how.flags.contains(OFlags::TRUNC), 1, ReadFlags::empty())?;
                }
            }
            FileCall::Truncate { .. }
                if at.kind() == Some(FileType::RegularFile) && at.may_write().is_ok() =>
            {
                self.write(&at, false, 0, ReadFlags::MODIFY)?;
            }
            FileCall::Remove { is_directory, .. }
                if at.stat.is_some()
                    && at.is_directory() == *is_directory
                    && at.can_change_name() =>
            {
                return self.remove(&at);
            }
            FileCall::Make { what, .. } if at.stat.is_none() && at.can_change_name() => {
                self.make(&at, what)?
            }
            FileCall::SetMode { mode, .. } => return self.set_mode(&at, *mode),
            // Git touches a pack only to show that it is in use, which is not worth a copy.
            FileCall::SetAttributes { .. }
                if at.mounted == Mounted::Guard && self.is_git_object(at.path) =>
            {
                return Ok(Reply::Return(Ok(())));
            }
            FileCall::SetAttributes { .. } => self.set_attributes(&at)?,
            FileCall::AskIfWritable { .. } if at.mounted == Mounted::Guard => {
                return Ok(Reply::Return(at.may_write()));
            }
            _ => {}
        }
        Ok(Reply::Proceed)
    }

    fn is_followed(&mut self, path: &Path) -> bool {
        let Known { places, start, .. } = self.known;
        places.is_followed(start, path, &mut lock(&self.tracker.paths)).unwrap_or(true)
    }

    fn note(&self, note: Note) {
        lock(&self.tracker.paths).note_once(note);
    }

    fn leave(&self, path: &Path, version: Version) {
        lock(&self.tracker.paths).leave(path, version, true);
    }

    /// What could not be kept is lost only if the user says so.
    fn or_ask<T: Default>(&self, path: &Path, kept: Result<T>) -> Answered<T> {
        match kept {
            Ok(kept) => Ok(kept),
            Err(why) if (self.may_lose)(path, &why) => Ok(T::default()),
            Err(_) => Err(Refused),
        }
    }

    fn begin(&mut self, path: &Path, dir: &Dir) -> Answered<Version> {
        let name = path.file_name().unwrap_or_default();
        self.tracker.begin(self.known, path, dir, name).or_else(|why| {
            self.or_ask::<()>(path, Err(why))?;
            let entry = Entry::on_disk(dir, name).unwrap_or_default();
            lock(&self.tracker.paths).begin(path, entry.clone());
            Ok(Version { entry, bytes: None })
        })
    }

    fn is_git_object(&self, path: &Path) -> bool {
        self.known.places.in_git(path).is_some_and(|(_, within)| within.starts_with("objects"))
    }

    /// Git's refs, index and logs are undone by what they mean, so only the first version of each file is kept, and
    /// of a new object nothing. Returns whether the path is such.
    fn begin_gits_own(&mut self, path: &Path, dir: &Dir) -> Answered<bool> {
        let Some((git, within)) = self.known.places.in_git(path) else { return Ok(false) };
        let is_lock = within.extension().is_some_and(|ending| ending == "lock");
        if within.starts_with("objects") {
            self.note(Note::Tree { path: (&git.join("objects")).into() });
            if self.known.start.exactly(path).is_ok_and(|entry| entry.is_none()) {
                return Ok(true);
            }
        } else if within == "HEAD"
            || !(is_lock || within.starts_with("logs") || state::holds_state(within))
        {
            return Ok(false);
        }
        if lock(&self.tracker.paths).has(path) {
            lock(&self.tracker.paths).go_on_unwatched(path);
        } else {
            self.begin(path, dir)?;
        }
        Ok(true)
    }

    /// Notes what it means to git if a file gets the content of `source`, or with none is removed.
    fn note_git_edits(&self, path: &Path, source: Option<&Path>) {
        let in_git = self.known.places.in_git(path);
        let Some((git, within)) = in_git.filter(|(_, within)| state::holds_state(within)) else {
            return;
        };
        let Ok(content) = source.map(|source| disk::read(source, Index::MAX_BYTES)).transpose()
        else {
            return self.note(Note::Missed { git: Some(git.into()) });
        };
        self.tracker.note_git_edits(state::edits_if_replaced(git, within, content.as_deref()));
    }

    /// Git itself changes its refs and its index only by renaming and removing.
    fn note_if_unlike_git(&self, path: &Path) {
        if let Some((git, within)) = self.known.places.in_git(path)
            && within.extension().is_none_or(|ending| ending != "lock")
            && (within.starts_with("refs")
                || ["HEAD", "index", "packed-refs", "reftable/tables.list"]
                    .iter()
                    .any(|it| within == *it))
        {
            self.note(Note::Missed { git: Some(git.into()) });
        }
    }

    fn write(
        &mut self,
        at: &Located<'_>,
        truncates: bool,
        writers: usize,
        event: ReadFlags,
    ) -> Answered<()> {
        self.note_if_unlike_git(at.path);
        self.known.places.reconsider_directory_of(at.path);
        let is_first = !lock(&self.tracker.paths).has(at.path);
        if self.begin_gits_own(at.path, &at.dir)? {
            return self.copy_and_lift(at, &Entry::on_disk(&at.dir, at.name).unwrap_or_default());
        }
        let version = self.begin(at.path, &at.dir)?;
        let swapped = if truncates {
            self.tracker.swap_for_empty(self.known, at, &version.entry)
        } else {
            Ok(false)
        };
        if !swapped.unwrap_or(false) {
            self.copy_and_lift(at, &version.entry)?;
        }
        self.note_other_names(at);
        let is_shared_database = is_first
            && at.stat.is_some()
            && places::is_database(at.path)
            && is_being_written(at.path);
        let mut paths = lock(&self.tracker.paths);
        if is_shared_database {
            paths.mix(at.path);
        } else {
            paths.write(at.path, &at.dir, writers, event);
        }
        Ok(())
    }

    fn note_other_names(&self, at: &Located<'_>) {
        if let Some(stat) = at.stat.filter(|stat| stat.st_nlink > 1 && !at.is_directory()) {
            self.note(Note::Linked { inode: stat.st_ino });
        }
    }

    fn copy_and_lift(&mut self, at: &Located<'_>, entry: &Option<Entry>) -> Answered<()> {
        let copied = self.tracker.copy_large(self.known, at.path, &at.dir, at.name, entry);
        self.or_ask(at.path, copied)?;
        if at.mounted == Mounted::Guard {
            // If this fails the file stays read-only, and the call says so.
            let _ = self.inside.lift_guard(at.path);
        }
        Ok(())
    }

    /// Lifts the guard from a file that is about to get a name which has none.
    fn release(&mut self, path: &Path) -> Answered<()> {
        match self.is_followed(path).then(|| Located::at(self.view, path)).flatten() {
            Some(at) if at.mounted == Mounted::Guard => {
                let version = self.begin(path, &at.dir)?;
                self.copy_and_lift(&at, &version.entry)?;
                self.leave(path, version);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Keeps what is about to lose its name.
    fn begin_removal(&mut self, at: &Located<'_>) -> Answered<()> {
        // An object that the run made may be all that a step has of a commit.
        let is_draft = at.name.as_encoded_bytes().starts_with(b"tmp_");
        if is_draft && self.begin_gits_own(at.path, &at.dir)? {
            return Ok(());
        }
        let version = self.begin(at.path, &at.dir)?;
        let kept =
            self.tracker.keep_before_removal(self.known, at.path, &at.dir, at.name, &version.entry);
        self.or_ask(at.path, kept)
    }

    fn remove(&mut self, at: &Located<'_>) -> Answered {
        if at.is_directory() {
            if !at
                .dir
                .child(at.name)
                .and_then(|dir| dir.entries())
                .is_ok_and(|names| names.is_empty())
            {
                return Ok(Reply::Proceed);
            }
            self.known.places.forget(at.path);
        } else {
            self.note_git_edits(at.path, None);
        }
        self.begin_removal(at)?;
        if lock(&self.tracker.paths).has(at.path) {
            self.leave(at.path, Version::default());
        }
        // The run cannot remove a mount point, and lifting the guard would let it write the file that is kept.
        Ok(match at.mounted {
            Mounted::Guard => Reply::Return(fs::unlinkat(&at.dir, at.name, AtFlags::empty())),
            _ => Reply::Proceed,
        })
    }

    fn make(&mut self, at: &Located<'_>, what: &Made) -> Answered<()> {
        self.known.places.reconsider_directory_of(at.path);
        if self.begin_gits_own(at.path, &at.dir)? {
            return Ok(());
        }
        self.begin(at.path, &at.dir)?;
        let owner = (self.tracker.project.user, rustix::process::getegid().as_raw());
        let made =
            |mode, node| Some(Version { entry: Some(Entry { mode, owner, node }), bytes: None });
        let expected = match what {
            Made::Directory => made(0o755, Node::Dir(Blob::default())),
            Made::Link(target) => made(0o777, Node::Link(target.clone())),
            Made::HardLink(source) if !lock(&self.tracker.paths).is_open(source) => {
                Located::at(self.view, source).and_then(|_| self.tracker.read_now(source))
            }
            Made::HardLink(_) | Made::Special => None,
        };
        if let Some(version) = expected {
            self.leave(at.path, version);
        }
        Ok(())
    }

    fn set_mode(&mut self, at: &Located<'_>, mode: u32) -> Answered {
        let will_change = at.stat.is_some_and(|stat| stat.st_mode & 0o7777 != mode);
        if will_change
            && at.kind() != Some(FileType::Symlink)
            && !self.begin_gits_own(at.path, &at.dir)?
        {
            let version = self.begin(at.path, &at.dir)?;
            let mut version = self.with_content(at.path, version);
            if let Some(entry) = &mut version.entry {
                entry.mode = mode;
            }
            self.note_other_names(at);
            if !lock(&self.tracker.paths).is_open(at.path) {
                self.leave(at.path, version);
            }
        }
        let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::PERM);
        Ok(match at.mounted {
            Mounted::Guard => Reply::Return(at.dir.set_mode(at.name, mode & 0o1777).map_err(errno)),
            _ => Reply::Proceed,
        })
    }

    /// Times and attributes are no change to undo. But a file whose content is not stored is known by its time.
    fn set_attributes(&mut self, at: &Located<'_>) -> Answered<()> {
        let is_large =
            at.stat.is_some_and(|stat| stat.st_size as u64 > crate::restore::MOST_MERGED);
        if is_large && at.kind() == Some(FileType::RegularFile) && !self.is_git_object(at.path) {
            let version = self.begin(at.path, &at.dir)?;
            self.copy_and_lift(at, &version.entry)?;
        }
        Ok(())
    }

    /// Reads a file that the run has just closed.
    fn with_content(&self, path: &Path, version: Version) -> Version {
        let is_unread = version.bytes.is_none()
            && version.entry.as_ref().is_some_and(|it| it.stamp().is_some() && it.is_left_out());
        let is_worth_reading = is_unread && !lock(&self.tracker.paths).is_open(path);
        is_worth_reading.then(|| self.tracker.read_now(path)).flatten().unwrap_or(version)
    }

    fn rename(&mut self, from: &Path, to: &Path, flags: RenameFlags) -> Answered {
        if from == to || !(self.is_followed(from) | self.is_followed(to)) {
            return Ok(Reply::Proceed);
        }
        let Some((source, target)) = Located::at(self.view, from).zip(Located::at(self.view, to))
        else {
            return Ok(Reply::Proceed);
        };
        let is_exchange = flags.contains(RenameFlags::EXCHANGE);
        if !will_rename(&source, &target, flags) {
            return Ok(Reply::Proceed);
        }
        if !source.is_directory() {
            self.note_git_edits(to, Some(from));
            self.note_git_edits(from, None);
        }
        let forth = self.take_away(&source, to)?;
        let back = if is_exchange { self.take_away(&target, from)? } else { Vec::new() };
        if !is_exchange && target.stat.is_some() && self.is_followed(to) {
            let is_gits_own =
                target.mounted != Mounted::Guard && self.begin_gits_own(to, &target.dir)?;
            if !is_gits_own {
                self.begin_removal(&target)?;
            }
        }
        self.put_down(forth, &target, from)?;
        self.put_down(back, &source, to)?;
        if source.is_directory() {
            lock(&self.tracker.paths).rename_watches(from, to);
        }
        // Seen from here a guard is no mount point, and it moves with its file.
        Ok(if [source.mounted, target.mounted].contains(&Mounted::Guard) {
            Reply::Return(fs::renameat_with(
                &source.dir,
                source.name,
                &target.dir,
                target.name,
                flags,
            ))
        } else {
            Reply::Proceed
        })
    }

    /// Notes that all at and beneath `source` goes, on its way `to` another name. Directories come before their entries.
    fn take_away(&mut self, source: &Located<'_>, to: &Path) -> Answered<Vec<Moved>> {
        let goes_out_of_sight = !self.is_followed(to);
        let mut moved = Vec::new();
        let mut waiting = vec![PathBuf::new()];
        while let Some(within) = waiting.pop() {
            let path = beneath(source.path, &within);
            let Ok((dir, name)) = Dir::holding(&path) else { continue };
            let is_draft =
                within.as_os_str().is_empty() && !source.is_directory() && self.is_git_draft(&path);
            if goes_out_of_sight {
                self.release(&path)?;
            }
            let is_followed = !is_draft && self.is_followed(&path);
            let mut version = if is_followed {
                self.begin(&path, &dir)?
            } else {
                Version { entry: Entry::on_disk(&dir, name).unwrap_or_default(), bytes: None }
            };
            if let Some(entry) = version.entry.as_mut().filter(|entry| entry.is_dir()) {
                let is_rebuildable =
                    is_followed && is_tree(&mut self.known.start, &path).unwrap_or(false);
                if is_rebuildable || within.iter().count() > MAX_DEPTH {
                    entry.node = Node::LeftOut(Why::Rebuildable);
                } else {
                    let names = dir.child(name).and_then(|dir| dir.names()).unwrap_or_default();
                    waiting.extend(names.into_iter().map(|name| within.join(name)));
                }
            } else if !is_draft || !self.is_git_draft(to) {
                version = self.with_content(&path, version);
            }
            let mut paths = lock(&self.tracker.paths);
            let writing = paths.take_writing(&path);
            if is_followed || paths.has(&path) {
                paths.leave(&path, Version::default(), true);
            }
            moved.push(Moved { within, version, writing });
        }
        for Moved { within, .. } in
            moved.iter().filter(|it| it.version.entry.as_ref().is_some_and(Entry::is_dir))
        {
            self.known.places.forget(&beneath(source.path, within));
        }
        Ok(moved)
    }

    /// Whether git wrote a file only to rename it, or takes it for one of its objects, logs or refs.
    fn is_git_draft(&self, path: &Path) -> bool {
        self.known.places.in_git(path).is_some_and(|(_, within)| {
            within.extension().is_some_and(|ending| ending == "lock")
                || within == "index"
                || (within.starts_with("objects") && !lock(&self.tracker.paths).has(path))
        })
    }

    /// Notes that what was taken away `from` a path arrives at `target`.
    fn put_down(&mut self, moved: Vec<Moved>, target: &Located<'_>, from: &Path) -> Answered<()> {
        if !self.is_followed(target.path) {
            return Ok(());
        }
        self.known.places.forget(target.path);
        self.known.places.reconsider_directory_of(target.path);
        for Moved { within, version, writing } in moved {
            let path = beneath(target.path, &within);
            let is_top = within.as_os_str().is_empty();
            if !is_top && within.ends_with("HEAD") {
                for side in [from, target.path] {
                    self.note(Note::Missed { git: side.join(&within).parent().map(Into::into) });
                }
            }
            if is_top {
                let is_file = !version.entry.as_ref().is_some_and(Entry::is_dir);
                if is_file && self.begin_gits_own(&path, &target.dir)? {
                    continue;
                }
                if !is_file {
                    self.note_if_unlike_git(&path);
                    self.note_if_unlike_git(from);
                }
                if target.stat.is_none() {
                    self.begin(&path, &target.dir)?;
                }
            }
            let mut paths = lock(&self.tracker.paths);
            if !is_top || paths.is_left(&path) {
                paths.begin_after_removal(&path);
            }
            if version.entry.as_ref().is_some_and(|entry| matches!(entry.node, Node::LeftOut(_))) {
                paths.note_once(Note::Tree { path: (&path).into() });
            }
            match writing {
                Some(writing) => paths.carry(&path, is_top.then_some(&target.dir), writing),
                None => paths.leave(&path, version, true),
            }
        }
        Ok(())
    }
}

pub fn will_rename(source: &Located<'_>, target: &Located<'_>, flags: RenameFlags) -> bool {
    let is_empty = || {
        target
            .dir
            .child(target.name)
            .and_then(|dir| dir.entries())
            .is_ok_and(|names| names.is_empty())
    };
    let fits = match (&source.stat, &target.stat) {
        (None, _) => false,
        (Some(_), None) => !flags.contains(RenameFlags::EXCHANGE),
        (Some(one), Some(other)) if (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino) => {
            false
        }
        _ if flags.contains(RenameFlags::EXCHANGE) => !source.path.starts_with(target.path),
        _ if flags.contains(RenameFlags::NOREPLACE) => false,
        _ if source.is_directory() => target.is_directory() && is_empty(),
        _ => !target.is_directory(),
    };
    // A directory that gets another parent has its `..` written.
    let is_stuck = source.is_directory()
        && source.path.parent() != target.path.parent()
        && source.may_write().is_err();
    fits && !is_stuck
        && !flags.contains(RenameFlags::WHITEOUT)
        && !target.path.starts_with(source.path)
        && source.shares_mount_with(target)
        && source.can_change_name()
        && target.can_change_name()
}
