//! What a walk looks out for on its way.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pinfold_policy::places;
use rustix::fs::{self, FileType, Stat};

use super::role::Leads;
use super::{Suspect, Watches};
use crate::disk::{self, Dir};
use crate::snapshot::Place;
use crate::{Project, clock, lock};

/// These are many and busy, and git takes no orders from them.
const GITS_DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];

/// Picks some of a directory's entries.
pub type Pick = fn(&[(OsString, FileType)]) -> Vec<(OsString, FileType)>;

/// A directory, and the entries that were picked from it.
pub struct Listed {
    /// Its resolved path.
    pub directory: PathBuf,
    /// Each with its kind, if the file system tells.
    pub entries: Vec<(OsString, FileType)>,
}

pub struct Survey<'a> {
    project: &'a Project,
    leads: Option<&'a Leads>,
    watches: Option<&'a Watches>,
    pick: Option<Pick>,
    /// Whether to look only at the entries whose names or kinds call for it.
    is_by_name: bool,
    /// At the end of a run: look into rebuildable trees too, for what changed since this time.
    since: Option<i64>,
    findings: Mutex<Findings>,
}

#[derive(Default)]
pub struct Findings {
    /// Each with the time of its last change.
    pub suspects: Vec<(Suspect, i64)>,
    pub listed: Vec<Listed>,
    /// Not those that are granted by name.
    pub sockets: Vec<PathBuf>,
    pub git_directories: Vec<PathBuf>,
    /// Setuid and setgid files, with the time of their last change.
    pub special: Vec<(PathBuf, i64)>,
    /// With their inodes.
    pub too_deep: Vec<(PathBuf, u64)>,
    /// The rebuildable trees that were written in.
    pub rebuilt: BTreeSet<PathBuf>,
    /// What cannot be read for a snapshot.
    pub gaps: Vec<PathBuf>,
    /// Files that Pinfold was still writing, with the time of their last change.
    pub drafts: Vec<(PathBuf, i64)>,
}

impl<'a> Survey<'a> {
    pub fn new(project: &'a Project) -> Self {
        let findings = Mutex::default();
        Self {
            project,
            leads: None,
            watches: None,
            pick: None,
            is_by_name: false,
            since: None,
            findings,
        }
    }

    pub fn for_held_files(self, leads: &'a Leads, watches: Option<&'a Watches>) -> Self {
        Self { leads: Some(leads), watches, ..self }
    }

    pub fn picking(self, pick: Pick) -> Self {
        Self { pick: Some(pick), ..self }
    }

    pub fn by_name(self) -> Self {
        Self { is_by_name: true, ..self }
    }

    pub fn since(self, time: i64) -> Self {
        Self { since: Some(time), ..self }
    }

    pub fn take(&self) -> Findings {
        std::mem::take(&mut lock(&self.findings))
    }

    /// Pinfold's own directories can lie in a writable root. No run sees them.
    pub(crate) fn is_private(&self, path: &Path) -> bool {
        let dirs = &self.project.dirs;
        [&dirs.data, &dirs.config].iter().any(|own| own.as_os_str() == path.as_os_str())
    }

    /// Whether a directory matters only to a snapshot. Half of a small repository's directories are such.
    pub(crate) fn can_skip(&self, place: &Place, name: &OsStr) -> bool {
        self.is_by_name && place.is_git_directory() && GITS_DATA.iter().any(|data| name == *data)
    }

    /// Whether an entry is worth a `stat`, when no snapshot is taken.
    pub(crate) fn must_look_at(&self, place: &Place, name: &OsStr, kind: FileType) -> bool {
        !self.is_by_name
            || kind != FileType::RegularFile
            || self.leads.is_some_and(|leads| leads.role(place, name, false).is_some())
    }

    /// Whether a whole root is a cache.
    pub(crate) fn is_cache<'n>(
        &self,
        root: &Path,
        names: impl Iterator<Item = &'n OsStr> + Clone,
    ) -> bool {
        let name = root.file_name().unwrap_or_default();
        root != self.project.workspace
            && (names.clone().any(|name| name == "CACHEDIR.TAG")
                || root.iter().any(|name| name == ".cache")
                || places::is_rebuildable(name, names))
    }

    /// Comes before a directory is listed, so that nothing appears between the two unseen.
    pub(crate) fn watch(&self, place: &Place, dir: &Dir) -> Option<i32> {
        let watches = self.watches?;
        let is_wanted = match place.within_git() {
            Some(within) => !GITS_DATA.iter().any(|data| within.starts_with(data)),
            None if watches.is_for_every_directory() || place.depth == 1 => true,
            None => {
                place.path.ends_with(".git") || self.leads.is_some_and(|leads| leads.are_in(place))
            }
        };
        if is_wanted { watches.add_directory(dir) } else { None }
    }

    /// Returns whether to go in.
    pub(crate) fn directory(&self, place: &mut Place, dir: &Dir, watch: Option<i32>) -> bool {
        place.is_near_held = self.leads.is_some_and(|leads| leads.are_near(place));
        if let Some((watches, watch)) = self.watches.zip(watch) {
            watches.settle(watch, place);
        }
        if place.is_git_directory() {
            if let Some(watches) = self.watches {
                watches.add_place(place, dir);
            }
            lock(&self.findings).git_directories.push(place.path.clone());
        }
        if place.is_left_out && place.tree.as_deref() == Some(&place.path) {
            self.note_change_in_tree(place, fs::fstat(dir).ok().as_ref());
        }
        place.tree.is_none() || self.since.is_some()
    }

    pub(crate) fn too_deep(&self, path: &Path, stat: &Stat) {
        lock(&self.findings).too_deep.push((path.to_owned(), stat.st_ino));
        self.gap(path.to_owned());
    }

    pub(crate) fn gap(&self, path: PathBuf) {
        lock(&self.findings).gaps.push(path);
    }

    fn is_recent(&self, stat: Option<&Stat>) -> bool {
        stat.zip(self.since).is_some_and(|(stat, since)| clock::changed(stat) >= since)
    }

    fn note_change_in_tree(&self, place: &Place, stat: Option<&Stat>) {
        if let Some(tree) =
            place.tree.as_deref().filter(|_| place.is_left_out && self.is_recent(stat))
        {
            let rebuilt = &mut lock(&self.findings).rebuilt;
            if !rebuilt.contains(tree) {
                rebuilt.insert(tree.to_owned());
            }
        }
    }

    pub(crate) fn entry(&self, place: &Place, dir: &Dir, name: &OsStr, stat: &Stat) {
        self.note_change_in_tree(place, Some(stat));
        let kind = disk::kind(stat);
        let path = || place.path.join(name);
        match kind {
            FileType::Directory => return,
            FileType::RegularFile => self.file(place, name, stat),
            FileType::Socket if !place.is_above_root() => lock(&self.findings).sockets.push(path()),
            _ => {}
        }
        if self.is_recent(Some(stat)) && disk::is_draft(name) {
            lock(&self.findings).drafts.push((path(), clock::changed(stat)));
        }
        // A single file that is granted by name is meant to be written.
        let leads = self.leads.filter(|_| !place.is_above_root());
        let Some(role) = leads.and_then(|leads| leads.role(place, name, kind == FileType::Symlink))
        else {
            return;
        };
        // What a rebuildable tree held before the run is not known, so only what is new there counts.
        let git = || place.git.as_deref().and_then(|git| disk::stat(git).ok());
        if place.tree.is_none() || self.is_recent(Some(stat)) || self.is_recent(git().as_ref()) {
            if let Some(watches) = self.watches {
                watches.add_file(place, dir, name);
            }
            let suspect = Suspect { path: (&path()).into(), role };
            lock(&self.findings).suspects.push((suspect, clock::changed(stat)));
        }
    }

    fn file(&self, place: &Place, name: &OsStr, stat: &Stat) {
        if stat.st_mode & 0o6000 != 0 {
            lock(&self.findings).special.push((place.path.join(name), clock::changed(stat)));
        }
        let is_shut = stat.st_mode & 0o004 == 0 && ![0, stat.st_uid].contains(&self.project.user);
        if is_shut && !place.is_left_out {
            self.gap(place.path.join(name));
        }
    }

    pub(crate) fn list(&self, place: &Place, entries: &[(OsString, FileType)]) {
        if let Some(pick) = self.pick.filter(|_| place.tree.is_none() && place.git.is_none()) {
            let listed = Listed { directory: place.path.clone(), entries: pick(entries) };
            lock(&self.findings).listed.push(listed);
        }
    }
}
