//! The project's own secrets: stand-ins in untracked `.env` files, and untracked private keys hidden.

mod exclusion;
mod memory;
mod survey;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pinfold_plumbing::lock;
use pinfold_policy::text::{shell_word, visible_path};
use pinfold_policy::{Action, Dirs, Policy, places};
use pinfold_sandbox::{Content, Inside, Mount};
use pinfold_undo::disk::Dir;
use pinfold_undo::{Mode, Session};
use pinfold_vault::dotenv;
use tempfile::TempDir;
use zeroize::Zeroizing;

use super::settings::git::GitSettings;
use crate::location::Additions;
use crate::{Location, RunError, say};
use memory::Memory;
use survey::{Cover, Survey};

/// In the state directory, how the name starts of a run's version of a masked file that could not be merged.
pub(crate) const KEPT_EDIT: &str = "edited-";

/// An editor's save is several changes, within this time.
const ONE_SAVE: Duration = Duration::from_secs(1);

pub(crate) struct Masks {
    location: Location,
    memory: Memory,
    masks: Mutex<Vec<Mask>>,
    /// The values that stay as they are, since tracked files hold them too.
    public: BTreeSet<String>,
    /// Holds the copies that the run can edit.
    copies: Option<TempDir>,
}

struct Mask {
    /// The run may rename a directory above the file, so the directory is held, and not its path.
    directory: Dir,
    name: OsString,
    /// Of the real file, when it was last masked.
    version: Option<Version>,
    copy: Option<EditableCopy>,
    /// When the user last heard of a save.
    told: Option<Instant>,
    /// Of the editor's copies that have been hidden.
    copies_hidden: BTreeSet<Version>,
}

/// An inode and the time of its last change.
type Version = (u64, i64, u64);

fn version_of(directory: &Dir, name: &OsStr) -> Option<Version> {
    directory.stat(name).ok().map(|stat| (stat.st_ino, stat.st_ctime, stat.st_ctime_nsec))
}

struct EditableCopy {
    path: PathBuf,
    /// The file as it was when the copy was made.
    real: Zeroizing<String>,
}

impl Mask {
    fn path(&self) -> io::Result<PathBuf> {
        Ok(fs::read_link(pinfold_plumbing::handle_path(&self.directory))?.join(&self.name))
    }

    /// An editor keeps the real text beside the file for as long as it is open.
    fn hide_if_editors_copy(&mut self, path: &Path, sandbox: &Inside) {
        let name = path.file_name().unwrap_or_default();
        if matches!(
            name.as_bytes().strip_prefix(self.name.as_bytes()),
            Some(b"~" | b".swp" | b".swo")
        ) && self.path().is_ok_and(|own| own.parent() == path.parent())
            && version_of(&self.directory, name).is_some_and(|new| self.copies_hidden.insert(new))
        {
            sandbox.mount_or_stop(&Mount::hidden(path), "an editor made a copy of a masked file");
        }
    }
}

impl Masks {
    /// Masks those of the files that the run's first walk `found` which need it.
    pub(super) fn prepare(
        location: &Location,
        policy: &Policy,
        (roots, found): (&[PathBuf], &[PathBuf]),
        git: &GitSettings,
        mode: Mode,
        additions: &mut Additions,
    ) -> Result<Self, RunError> {
        let memory = Memory::of(location)?;
        // A link stands for the file that it leads to.
        let real = found.iter().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        let mut found: BTreeSet<_> = real.chain(memory.paths().cloned()).collect();
        found.retain(|path| {
            roots.iter().any(|root| path.starts_with(root)) && !is_settled(policy, path)
        });
        let mut survey = Survey::of(found, roots, &memory);
        for notice in survey.notices(&location.workspace).iter() {
            location.notice(notice);
        }
        exclusion::keep_out_of_git(&survey.covered, git, additions);

        let mut masks = Vec::new();
        let mut copies = None;
        for (number, file) in survey.covered.iter().enumerate() {
            let (directory, name) =
                Dir::holding(&file.path).map_err(RunError::system("mask a file"))?;
            let mut mask = Mask {
                version: version_of(&directory, name),
                directory,
                name: name.into(),
                copy: None,
                told: None,
                copies_hidden: BTreeSet::new(),
            };
            let is_held =
                places::is_held(file.path.strip_prefix(&file.checkout).unwrap_or(&file.path));
            additions.mounts.push(match &file.cover {
                Cover::Masked { real, shown, .. } if mode != Mode::Preview && !is_held => {
                    let path = write_copy(&location.state(), &mut copies, number, shown)
                        .map_err(RunError::state(location.state()))?;
                    mask.copy = Some(EditableCopy { path: path.clone(), real: real.clone() });
                    Mount::new(&file.path, Content::Host { source: path, writable: true })
                }
                cover => cover.mount(&file.path),
            });
            masks.push(mask);
        }
        memory.keep(survey.covered.iter().map(|file| file.path.clone()), &survey.released)?;
        let public = std::mem::take(&mut survey.public);
        Ok(Self { location: location.clone(), memory, masks: Mutex::new(masks), public, copies })
    }

    /// Masks files again when they are saved from outside. The kernel drops a mount whose file is replaced.
    pub(super) fn keep_up(self: &Arc<Self>, session: &Session, sandbox: Inside) {
        let masks = Arc::clone(self);
        let again = move |path: &Path| masks.mask_again(path, &sandbox);
        // The first is the quicker. The second also hears of writes, and of directories that have moved.
        for path in lock(&self.masks).iter().filter_map(|mask| mask.path().ok()) {
            let again = again.clone();
            let replaced = path.clone();
            session.on_replaced(&path, move || again(&replaced));
        }
        session.on_wanted(again);
    }

    fn mask_again(&self, path: &Path, sandbox: &Inside) {
        let mut masks = lock(&self.masks);
        let is_it = |mask: &&mut Mask| {
            path.file_name() == Some(&mask.name) && mask.path().is_ok_and(|it| it == path)
        };
        let Some(mask) = masks.iter_mut().find(is_it) else {
            for mask in masks.iter_mut() {
                mask.hide_if_editors_copy(path, sandbox);
            }
            return;
        };
        let version = version_of(&mask.directory, &mask.name);
        if std::mem::replace(&mut mask.version, version) == version {
            return;
        }
        // Even with no secret in it yet: the editor may be half way through.
        let cover = Cover::of(path, &|value| self.public.contains(value));
        let saved = format!("{} was saved from outside", shown(path, &self.location.workspace));
        let is_masked = cover.is_some_and(|cover| sandbox.mount(&cover.mount(path)).is_ok());
        if !is_masked {
            // If a directory above it has just moved, it is found again under its new path.
            mask.version = None;
            if !sandbox.mount_or_stop(&Mount::hidden(path), &saved) {
                return;
            }
        }
        let is_same_save =
            mask.told.replace(Instant::now()).is_some_and(|told| told.elapsed() < ONE_SAVE);
        if !is_same_save {
            self.location.notice(format_args!(
                "{saved} and is masked again; it may have been readable for an instant"
            ));
        }
    }

    /// Once the run is over: brings its edits back, and notes where the masked files now are.
    pub fn finish(&self, session: &Session) -> Result<(), RunError> {
        let masks = std::mem::take(&mut *lock(&self.masks));
        self.memory.keep(masks.iter().filter_map(|mask| mask.path().ok()), &[])?;
        let saved = masks.iter().try_for_each(|mask| self.bring_back(mask, session));
        saved.map_err(RunError::system("save the run's edit of a masked file"))?;
        // The watcher may hold on to these masks until the process ends.
        let _ = self.copies.as_ref().map(fs::remove_dir_all);
        Ok(())
    }

    fn bring_back(&self, mask: &Mask, session: &Session) -> io::Result<()> {
        let Some(EditableCopy { path: copy, real }) = &mask.copy else { return Ok(()) };
        let masked = dotenv::mask(real, |value| self.public.contains(value));
        let edited = survey::text_at(copy).ok();
        if edited.as_ref().is_some_and(|edited| **edited == masked.text) {
            return Ok(());
        }
        let path = mask.path()?;
        let is_as_it_was = survey::text_at(&path).is_ok_and(|now| now == *real);
        let merged = edited
            .filter(|_| is_as_it_was)
            .and_then(|edited| dotenv::unmask(real, &masked, &edited));
        if let Some(merged) = merged.map(Zeroizing::new) {
            let (directory, name) = Dir::holding(&path)?;
            let mode = directory.stat(name)?.st_mode & 0o777;
            let write = |file: &mut fs::File| file.write_all(merged.as_bytes());
            return session
                .change_for_run(&path, || directory.writable()?.put_file(name, mode, write));
        }
        let (_, kept) = tempfile::Builder::new()
            .prefix(KEPT_EDIT)
            .tempfile_in(self.location.state())?
            .keep()?;
        fs::rename(copy, &kept)?;
        let why = if is_as_it_was {
            "would lose or uncover a secret"
        } else {
            "met a change from outside"
        };
        let name = shown(&path, &self.location.workspace);
        say(format!(
            "{name} is left as you had it: the run's edit {why}. The run's version is {}",
            visible_path(kept)
        ));
        Ok(())
    }
}

/// Has the list of masked files follow a workspace that was at `old`.
pub(crate) fn rebase_masks(location: &Location, old: &Path) -> Result<(), RunError> {
    Memory::of(location)?.rebase(old, &location.workspace)
}

/// Whether the policy shows this very file, or hides it altogether.
fn is_settled(policy: &Policy, path: &Path) -> bool {
    let mut hidden = policy.hidden.iter().cloned().chain(policy.denied_trees(Action::FsRead));
    policy.readable.iter().chain(&policy.writable).any(|granted| granted.value == path)
        || hidden.any(|tree| path.starts_with(tree.value))
}

fn write_copy(
    state: &Path,
    copies: &mut Option<TempDir>,
    number: usize,
    text: &str,
) -> io::Result<PathBuf> {
    let directory = match copies {
        Some(directory) => directory,
        None => {
            Dirs::create(state)?;
            copies.insert(tempfile::Builder::new().prefix("masks-").tempdir_in(state)?)
        }
    };
    let path = directory.path().join(number.to_string());
    fs::write(&path, text).map(|()| path)
}

/// A path as the user would type it.
fn shown(path: &Path, workspace: &Path) -> String {
    shell_word(&visible_path(path.strip_prefix(workspace).unwrap_or(path))).into_owned()
}
