//! The private copies: making them, and judging each version that the run leaves in one.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use pinfold_plumbing::handle_path;
use pinfold_sandbox::{Content as Shown, Mount};
use rustix::fs::FlockOperation;
use serde::{Deserialize, Serialize};

use super::Private;
use crate::disk::{self, Dir};
use crate::format::AnyPath;
use crate::held::{Content, Role, Suspect};
use crate::run::covers;
use crate::run::state::State;
use crate::track::{is_being_written, located};
use crate::{Error, Project, Result};

/// Past this many, the copies that the host has the same as are dropped.
const MANY_COPIES: usize = 400;

/// A held file of which the run sees a version of its own.
#[derive(Serialize, Deserialize)]
pub struct Copied {
    pub suspect: Suspect,
    pub copy: AnyPath,
    /// Of the version that was judged last.
    pub digest: [u8; 32],
    #[serde(skip)]
    live: Live,
}

/// What is not known after a crash.
#[derive(Default)]
struct Live {
    /// The host's version, from which the copy started.
    base: Option<Option<Content>>,
    /// The run may have written it since it was judged.
    is_unjudged: bool,
    is_held: bool,
    /// It was open before it became the copy, so no lock tells when that is closed.
    has_other_writers: bool,
}

impl Copied {
    /// For a version that is in the store of held changes.
    pub fn held(suspect: &Suspect, copy: &Path, version: &Content) -> Self {
        let digest = Content::digest(Some(version)).into();
        Self {
            suspect: suspect.clone(),
            copy: copy.into(),
            digest,
            live: Live { is_held: true, ..Live::default() },
        }
    }

    /// Each descriptor that the run is given for writing has a lock, which goes with its last close.
    fn is_open(&self) -> bool {
        let is_locked = |(file, _): (File, _)| {
            rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive).is_err()
        };
        disk::open_as_it_is(&self.copy).is_ok_and(is_locked)
            || (self.live.has_other_writers && is_being_written(&self.copy))
    }
}

impl State {
    /// What the host has at a path. A placeholder is nothing.
    pub(super) fn on_host(&self, path: &Path) -> Option<Content> {
        Content::at(path).filter(|content| !content.is_blank() || self.guard.known(path).is_some())
    }

    pub fn is_placeholder(&self, path: &Path) -> bool {
        self.copies.iter().any(|it| *it.suspect.path == *path)
            && Content::at(path).is_some()
            && self.on_host(path).is_none()
    }

    /// Notes that the host was given what the run wrote.
    pub(super) fn pass(&mut self, suspect: &Suspect, content: &Content) {
        let path = &*suspect.path;
        if suspect.role == Role::Config {
            let known = self.guard.known(path);
            let earlier = self
                .live
                .passed_configs
                .remove(path)
                .filter(|(_, last)| Some(last) == known.as_ref());
            let before = earlier.map_or(known, |(before, _)| before);
            self.live.passed_configs.insert(path.to_owned(), (before, content.clone()));
        }
        self.guard.know(path, Some(content.clone()));
    }

    /// Gives the host what it may have of a copy, by `write`, and shelves the rest.
    fn judge(
        &mut self,
        project: &Project,
        copied: &mut Copied,
        write: impl FnOnce(&mut Self, &Content) -> Result<()>,
    ) {
        let Copied { suspect, copy, digest, live } = copied;
        let path = &*suspect.path;
        live.is_unjudged = false;
        let Some(last) = Content::at(copy) else { return };
        let judged = std::mem::replace(digest, Content::digest(Some(&last)).into());
        if judged != *digest {
            let on_host = self.on_host(path);
            let base = live.base.get_or_insert_with(|| on_host.clone());
            let has_host_moved_on = !Content::is_same(base.as_ref(), on_host.as_ref());
            let is_harmless = (last.is_blank() && base.is_none())
                || self.guard.permits(project, suspect, Some(&last), base.as_ref());
            let is_no_change =
                [&*base, &on_host].iter().any(|it| Content::is_same(it.as_ref(), Some(&last)));
            live.is_held = !is_no_change && (has_host_moved_on || !is_harmless);
            let next = if live.is_held {
                self.guard.hold(project, suspect, Some(last.clone()), base.clone())
            } else {
                self.guard.release(project, path);
                Some(last.clone())
            };
            if let Some(next) =
                next.filter(|next| !has_host_moved_on && on_host.as_ref() != Some(next))
            {
                let written = write(self, &next);
                if self.guard.note(written).is_some() {
                    self.pass(suspect, &next);
                    *base = Some(next);
                }
            }
        }
        self.guard.marks.want(path, live.is_held.then_some(&last));
    }

    /// Once nothing runs inside.
    pub fn bring_in_copies(&mut self, project: &Project) {
        let mut copies = std::mem::take(&mut self.copies);
        for copied in &mut copies {
            let path = copied.suspect.path.clone();
            self.judge(project, copied, |state, next| state.guard.write(Some(next), &path));
            if Content::at(&path).is_some() && self.on_host(&path).is_none() {
                let removed = self.guard.write(None, &path);
                self.guard.note(removed);
            }
        }
        self.copies = copies;
    }
}

/// Replacing the file would take the copy's mount away, and git inside would see its stat data change in mid-command.
fn write_in_place(path: &Path, content: &Content) -> std::io::Result<()> {
    let Content::File { mode, bytes } = content else {
        return Err(std::io::ErrorKind::Unsupported.into());
    };
    let (file, stat) = disk::open_as_it_is(path)?;
    if stat.st_nlink > 1 {
        return Err(std::io::ErrorKind::Unsupported.into());
    }
    File::create(handle_path(&file))?.write_all(bytes)?;
    Ok(rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(*mode))?)
}

impl Private<'_> {
    fn number_of(&self, path: &Path) -> Option<usize> {
        self.state.copies.iter().position(|copied| *copied.suspect.path == *path)
    }

    /// The copy that the run sees at a path.
    pub(super) fn shown_at(&self, path: &Path) -> Option<PathBuf> {
        let copy = self.copy_of(path)?;
        let seen = located::open_in_view(self.view, path)?;
        located::is_handle_of(&seen, &copy).then_some(copy)
    }

    pub(super) fn copies_beneath(&self, directory: &Path) -> Vec<PathBuf> {
        let paths = self.state.copies.iter().map(|copied| copied.suspect.path.0.clone());
        paths.filter(|path| path.starts_with(directory)).collect()
    }

    /// Judges the real file, which a copy must not start from if a call got past to it.
    pub(super) fn vet(&mut self, suspect: &Suspect) {
        self.session.inspect_in(&mut self.state, suspect);
    }

    /// Has the run see a new copy at a path. `fill` makes the file, and says whether anything has it open.
    pub(super) fn show(
        &mut self,
        suspect: &Suspect,
        fill: impl FnOnce(&Path) -> Result<bool>,
    ) -> Result<PathBuf> {
        let path = &*suspect.path;
        self.vet(suspect);
        self.state.live.copies_made += 1;
        let copy = self
            .session
            .slot
            .directory
            .join("shared")
            .join(format!("copy{}", self.state.live.copies_made));
        let has_other_writers = fill(&copy)?;
        let base = self.drop_copy(path).and_then(|earlier| earlier.live.base);
        // While git replaces a file, the host goes on with the version that it had.
        let base = base
            .unwrap_or_else(|| self.state.on_host(path).or_else(|| self.state.guard.known(path)));
        let live =
            Live { base: Some(base.clone()), is_unjudged: true, is_held: false, has_other_writers };
        self.state.copies.push(Copied {
            suspect: suspect.clone(),
            copy: (&copy).into(),
            digest: [0; 32],
            live,
        });
        self.save();
        if disk::stat(path).is_err() {
            self.state
                .guard
                .write(Some(&base.unwrap_or(Content::file_like(None, Vec::new()))), path)?;
        }
        self.mount_copy(path, &copy)?;
        self.session.wake_judge();
        Ok(copy)
    }

    pub(super) fn mount_copy(&mut self, path: &Path, copy: &Path) -> Result<()> {
        // Beneath the copy, so that the host's file is still guarded when that is dropped.
        self.guard(vec![path.to_owned()])?;
        Ok(self.inside.mount(&Mount::new(path, Shown::Again(covers::inside(copy))))?)
    }

    pub(super) fn copy_of(&self, path: &Path) -> Option<PathBuf> {
        Some(self.state.copies.get(self.number_of(path)?)?.copy.0.clone())
    }

    /// Has the run see the host's file again.
    pub(super) fn drop_copy(&mut self, path: &Path) -> Option<Copied> {
        if self.shown_at(path).is_some() {
            let _ = self.inside.unmount(path);
        }
        let number = self.number_of(path)?;
        let copied = self.state.copies.remove(number);
        let _ = disk::remove(&copied.copy);
        Some(copied)
    }

    /// The run is about to change its copy.
    pub(super) fn touch_copy(&mut self, path: &Path) {
        if let Some(copied) =
            self.number_of(path).and_then(|number| self.state.copies.get_mut(number))
        {
            copied.live.is_unjudged = true;
        }
        self.state.guard.marks.want(path, None);
        self.state.guard.mark_indexes(false);
        self.session.wake_judge();
    }

    /// A directory above a copy has been renamed. Its mount went along, and so did the host's version.
    pub(super) fn rename_copy(&mut self, from: &Path, to: Suspect, on_host: &Option<Content>) {
        self.state.guard.release(self.project, from);
        if let Some(copied) =
            self.number_of(from).and_then(|number| self.state.copies.get_mut(number))
        {
            copied.suspect = to;
            copied.digest = [0; 32];
            copied.live = Live {
                base: Some(on_host.clone()),
                is_unjudged: true,
                is_held: false,
                ..copied.live
            };
        }
        self.session.wake_judge();
    }

    /// Judges the copies that the run has written and closed.
    pub fn judge_copies(&mut self) {
        let mut copies = std::mem::take(&mut self.state.copies);
        let mut replaced = Vec::new();
        let mut has_judged = false;
        for copied in
            copies.iter_mut().filter(|copied| copied.live.is_unjudged && !copied.is_open())
        {
            let path = copied.suspect.path.clone();
            let copy = copied.copy.clone();
            has_judged = true;
            self.state.judge(self.project, copied, |state, next| {
                if state.guard.change(&path, || write_in_place(&path, next)).is_ok() {
                    return Ok(());
                }
                state.covered_paths.remove(&path);
                replaced.push((path.clone(), copy));
                state.guard.write(Some(next), &path)
            });
        }
        self.state.copies = copies;
        for (path, copy) in replaced {
            let mounted = self.mount_copy(&path, &copy);
            self.state.guard.note(mounted);
        }
        if has_judged {
            self.follow_the_host();
            self.save();
        }
    }

    pub(super) fn has_work_left(&self) -> bool {
        self.state.copies.iter().any(|copied| copied.live.is_unjudged)
            || self.state.guard.marks.are_stale()
    }

    /// Lets the run see what the host has done to a file, unless the run's own version still waits.
    pub(super) fn follow_the_host(&mut self) {
        let has_many = self.state.copies.len() > MANY_COPIES;
        for path in self.copies_beneath(Path::new("/")) {
            let Some(copied) =
                self.number_of(&path).and_then(|number| self.state.copies.get(number))
            else {
                continue;
            };
            let copy = copied.copy.clone();
            let on_host = self.state.on_host(&path);
            let is_shown = self.shown_at(&path).is_some();
            let has_moved_on = !is_shown
                || copied
                    .live
                    .base
                    .as_ref()
                    .is_some_and(|base| !Content::is_same(base.as_ref(), on_host.as_ref()));
            let is_the_same = || Content::is_same(on_host.as_ref(), Content::at(&copy).as_ref());
            let waits = copied.live.is_unjudged || (copied.live.is_held && !is_the_same());
            if !waits && (has_moved_on || has_many) {
                self.drop_copy(&path);
                self.state.guard.marks.want(&path, None);
            } else if waits && !is_shown && disk::stat(&path).is_ok() {
                let mounted = self.mount_copy(&path, &copy);
                self.state.guard.note(mounted);
            }
        }
    }
}

/// Makes `copy` another name for a file that is still being written, or else a copy of it.
pub(super) fn take_over(file: &Path, copy: &Path) -> Result<bool> {
    let link = || -> std::io::Result<()> {
        let (from, name) = Dir::holding(file)?;
        let (to, copy) = Dir::holding(copy)?;
        Ok(rustix::fs::linkat(&from, name, &to, copy, rustix::fs::AtFlags::empty())?)
    };
    if link().is_ok() {
        return Ok(true);
    }
    let content = Content::at(file).ok_or_else(|| Error::at(file)(std::io::ErrorKind::NotFound))?;
    Content::write(Some(&content), copy).map(|()| false)
}
