//! Bringing a run's edits of masked files to the real ones, with each secret back in its place.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::{self, Dir};
use pinfold_plumbing::handle_path;
use pinfold_policy::Dirs;
use pinfold_policy::text::visible_path;
use pinfold_vault::files::{self, Format};
use zeroize::Zeroizing;

use super::KEPT_EDIT;
use super::cover::Cover;
use super::keeper::Keeper;
use super::mask::{Carried, Mask, read_most};
use crate::{RunError, say};

const LOSES_SECRET: &str = "would lose or uncover a secret";
const MET_CHANGE: &str = "met a change from outside";
const NOT_GRANTED: &str = "is of a file that it may not change";

/// A masked file that the run removed or renamed. Editors do that, and then write a new one in its place.
pub(super) struct Departed {
    pub path: PathBuf,
    pub format: Format,
    pub cover: Cover,
    /// What the real file last held.
    pub real: Zeroizing<String>,
    pub mode: u32,
    /// The number of its mask, if it lives on under another name.
    pub moved: Option<usize>,
}

impl Keeper {
    /// An edit with the real values in it, or else why there is none.
    fn merge(&self, cover: &Cover, edited: &[u8]) -> Result<Carried, &'static str> {
        let Cover::Masked { real, masked } = cover else { return Err(LOSES_SECRET) };
        let edited = files::text_of(edited).or(Err(LOSES_SECRET))?;
        // After `cp .env.test .env` the stand-ins look the same, and stand for other values.
        let is_of_another = |other: &Mask| {
            other.cover.text() == *edited && *edited != masked.text && other.cover.hides_something()
        };
        if cover.hides_something() && self.masks.values().any(is_of_another) {
            return Err(LOSES_SECRET);
        }
        let real = files::unmask(real, masked, &edited).ok_or(LOSES_SECRET)?;
        Ok(Carried { edited, real })
    }

    fn merge_into(&self, mask: &Mask, edited: &[u8]) -> Result<Carried, &'static str> {
        if !self.scope.is_editable(&mask.path()) {
            return Err(NOT_GRANTED);
        }
        if !mask.read_real().is_ok_and(|now| mask.real() == Some(&now)) {
            return Err(MET_CHANGE);
        }
        self.merge(&mask.cover, edited)
    }

    /// Lets the user see an edit at once. What cannot be done now is left to [`finish`](Self::finish).
    pub fn carry_edit(&mut self, number: usize) {
        let Some((mask, view)) = self.masks.get(&number).zip(self.view.as_ref()) else { return };
        let Ok((Some(edited), _)) = mask.edit(view) else { return };
        let path = mask.path();
        let Ok(carried) = self.merge_into(mask, &edited) else { return };
        if !self.session.is_held(&path)
            && self.session.change_for_run(&path, || write_in_place(mask, &carried.real)).is_ok()
            && let Some(mask) = self.masks.get_mut(&number)
        {
            mask.version = mask.version_now();
            mask.carried = Some(carried);
        }
    }

    /// Keeps aside an edit that has not reached a file which the user has since changed.
    pub fn give_up_edit(&self, number: usize) {
        let Some((mask, view)) = self.masks.get(&number).zip(self.view.as_ref()) else { return };
        if let Ok((Some(edited), _)) = mask.edit(view)
            && let Err(error) = self.keep_aside(&mask.path(), &edited, MET_CHANGE)
        {
            say(format!("cannot keep the run's edit of {}: {error}", self.name_of(&mask.path())));
        }
    }

    fn keep_aside(&self, path: &Path, edited: &[u8], why: &str) -> io::Result<()> {
        let state = self.location.state();
        Dirs::create(&state)?;
        let mut file = tempfile::Builder::new().prefix(KEPT_EDIT).tempfile_in(state)?;
        file.write_all(edited)?;
        let (_, kept) = file.keep()?;
        say(format!(
            "{} is left as you had it: the run's edit {why}. The run's version is {}",
            self.name_of(path),
            visible_path(kept)
        ));
        Ok(())
    }

    /// Once the run is over: brings its edits back, and notes where the masked files now are.
    pub fn finish(&mut self) -> Result<(), RunError> {
        for number in std::mem::take(&mut self.unreviewed).into_keys() {
            self.tell_of_save(number);
        }
        let mut result = self.remember(&[]);
        let failure = || RunError::system("save the run's edit of a masked file");
        for mask in self.masks.values() {
            result = result.and(self.bring_back(mask).map_err(failure()));
        }
        let mut restored = Vec::new();
        for departed in std::mem::take(&mut self.departed) {
            let Some(edited) = self.successor_of(&departed) else { continue };
            result = result
                .and(self.memory.keep([(departed.path.clone(), departed.format)], &[]))
                .and_then(|()| self.restore(&departed, &edited).map_err(failure()));
            restored.push(departed.path);
        }
        let is_masked = |path: &Path| restored.iter().any(|it| it == path);
        if let Some(notice) = self.strays.notice(&self.location.workspace, |path| {
            is_masked(path) || self.number_at(path).is_some()
        }) {
            say(notice);
        }
        result
    }

    fn bring_back(&self, mask: &Mask) -> io::Result<()> {
        let Some(view) = &self.view else { return Ok(()) };
        let (edited, mode) = mask.edit(view)?;
        if edited.is_none() && mode == mask.mode {
            return Ok(());
        }
        let path = mask.path();
        if let Some(edited) = edited {
            match self.merge_into(mask, &edited) {
                Ok(Carried { real, .. }) => {
                    self.replace(&path, &real, mask.directory.stat(&mask.name)?.st_mode)?;
                }
                Err(why) => return self.keep_aside(&path, &edited, why),
            }
        }
        let is_mode_changed =
            mode != mask.mode && mask.real().is_some() && mask.version_now().is_some();
        if is_mode_changed && self.scope.is_editable(&path) && !self.session.is_held(&path) {
            self.session.change_for_run(&path, || mask.directory.set_mode(&mask.name, mode))?;
        }
        Ok(())
    }

    fn replace(&self, path: &Path, text: &str, mode: u32) -> io::Result<()> {
        let bytes = files::bytes_of(text);
        if self.session.hold_for_run(path, &bytes) {
            return Ok(());
        }
        let (directory, name) = Dir::holding(path)?;
        let write = |file: &mut File| file.write_all(&bytes);
        self.session
            .change_for_run(path, || directory.writable()?.put_file(name, mode & 0o777, write))
    }

    /// What the run has written in the place of a file, if that is a new version of it.
    fn successor_of(&self, departed: &Departed) -> Option<Vec<u8>> {
        if self.number_at(&departed.path).is_some() || self.session.is_held(&departed.path) {
            return None;
        }
        let (directory, name) = Dir::holding(&departed.path).ok()?;
        let (file, stat) = directory.file(name).ok()?;
        let edited = read_most(file).ok()?;
        let text = String::from_utf8_lossy(&edited);
        let has_stand_in = departed.cover.secrets().iter().any(|it| text.contains(&it.stand_in));
        let lives_on = departed.moved.is_some_and(|number| self.masks.contains_key(&number));
        let is_in_its_place = !lives_on && self.saves.is_runs(&departed.path, &stat);
        (has_stand_in || is_in_its_place).then_some(edited)
    }

    /// Only a new file gets the real values, since the run may have kept the old one open or linked.
    fn restore(&self, departed: &Departed, edited: &[u8]) -> io::Result<()> {
        match self.merge(&departed.cover, edited) {
            Ok(Carried { real, .. }) => self.replace(&departed.path, &real, departed.mode),
            Err(why) => {
                self.keep_aside(&departed.path, edited, why)?;
                self.replace(&departed.path, &departed.real, departed.mode)
            }
        }
    }
}

/// Replacing the file would take its mask away.
fn write_in_place(mask: &Mask, text: &str) -> io::Result<()> {
    let (handle, stat) = mask.directory.handle(&mask.name)?;
    if stat.st_nlink > 1 || !disk::kind(&stat).is_file() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let file = File::options().write(true).open(handle_path(&handle))?;
    let write = |text: &str| {
        let mut bytes = files::bytes_of(text);
        let length = bytes.len();
        // A kill before the file is cut short then leaves empty lines, and no piece of the old text.
        bytes.resize(length.max(stat.st_size as usize), b'\n');
        file.write_all_at(&bytes, 0)?;
        file.set_len(length as u64)
    };
    write(text).inspect_err(|_| _ = mask.real().map(write))
}
