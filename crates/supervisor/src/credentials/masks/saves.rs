//! Noticing files that are saved from outside during a run. What the run writes itself is no secret from it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::places;
use pinfold_sandbox::{FileCall, Made};
use pinfold_undo::is_being_written;
use pinfold_vault::files::Format;
use rustix::fs::inotify::ReadFlags;
use rustix::fs::{FileType, Stat};

use super::directories::{Directories, Event, read_events};
use super::keeper::Keeper;
use super::mask::Version;
use super::survey::{Progress, behind_link};

/// A call that was let through has been carried out by then, or has failed.
const LONGEST_CALL: Duration = Duration::from_millis(200);
/// As many as the kernel queues by default.
const MOST_EVENTS: usize = 16_384;
/// As a time since which files have changed: all, or none.
const EVER: i64 = i64::MIN;
const NEVER: i64 = i64::MAX;

const ARRIVALS: ReadFlags = ReadFlags::CREATE.union(ReadFlags::MOVED_TO);

#[derive(Default)]
pub(super) struct Saves {
    /// In seconds, a time before the run's first search.
    began: i64,
    /// The directories of that search, until they are watched.
    searched: Option<Vec<PathBuf>>,
    /// The files that it had no time for.
    unread: Vec<PathBuf>,
    /// The version of each file that was last read, or that the run wrote.
    seen: HashMap<(u64, u64), Version>,
    /// The files whose contents are the run's.
    runs: HashSet<(u64, u64)>,
    /// The paths that the run is changing.
    changing: HashMap<PathBuf, Change>,
    pub watch_of_copies: Option<i32>,
}

struct Change {
    heard: Instant,
    is_rename: bool,
}

/// Whether a file is known to have changed, or only may have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    Event,
    Version,
}

impl Saves {
    pub fn new(began: i64, Progress { searched, read, unread }: Progress) -> Self {
        let seen = read.into_iter().map(|version| (version.file, version)).collect();
        Self { began, searched: Some(searched), unread, seen, ..Self::default() }
    }

    /// Whether it was the run that last wrote a file.
    pub fn is_runs(&self, path: &Path, stat: &Stat) -> bool {
        self.changing.contains_key(path) || self.runs.contains(&(stat.st_dev, stat.st_ino))
    }

    /// Whether a file has not changed since before the run, and so was found late and not saved.
    pub fn is_older_than_run(&self, path: &Path) -> bool {
        disk::stat(path).is_ok_and(|stat| stat.st_ctime < self.began)
    }

    /// Returns whether this version is new.
    fn see(&mut self, stat: &Stat) -> bool {
        Version::of_stat(stat).is_some_and(|now| self.seen.insert(now.file, now) != Some(now))
    }

    /// Takes what is at a path for the run's own.
    fn end_change(&mut self, path: &Path) {
        self.changing.remove(path);
        if let Ok(stat) = disk::stat(path) {
            self.see(&stat);
            self.runs.insert((stat.st_dev, stat.st_ino));
        }
    }
}

impl Keeper {
    /// Sees to all that has happened so far.
    pub fn catch_up(&mut self) {
        if let Some(searched) = self.saves.searched.take() {
            self.directories = Directories::new(searched, self.saves.began);
            for number in Vec::from_iter(self.masks.keys().copied()) {
                self.watch_mask(number);
                self.refresh_if_changed(number);
                self.carry_edit(number);
            }
        }
        let Some(inotify) = &self.directories.inotify else { return };
        for event in read_events(inotify, MOST_EVENTS) {
            self.hear(&event);
        }
    }

    /// Watches the directories of a later search, and looks at what it left unread or what has changed `since`.
    pub fn finish_search(&mut self, Progress { searched, read, unread }: Progress, since: i64) {
        self.saves.seen.extend(read.into_iter().map(|version| (version.file, version)));
        self.saves.unread.extend(unread);
        let children: Vec<_> = searched.iter().flat_map(|path| self.search(path, since)).collect();
        for child in children {
            if !self.directories.is_known(&child) {
                self.directories.search_later(child, EVER);
            }
        }
    }

    /// Does a little of what is not urgent. Returns whether there may be more.
    pub fn search_on(&mut self) -> bool {
        if let Some((path, since)) = self.directories.next_to_search(self.saves.began) {
            for child in self.search(&path, since) {
                if !self.directories.is_known(&child) {
                    self.directories.search_later(child, EVER);
                }
            }
            return true;
        }
        let Some(path) = self.saves.unread.pop() else { return false };
        self.look(&path, Evidence::Version);
        true
    }

    /// Makes up for the events that never come: of calls that failed, and where there is no watch.
    pub fn beat(&mut self) {
        let is_over = |(path, change): &(&PathBuf, &Change)| {
            change.heard.elapsed() > LONGEST_CALL && !is_being_written(path)
        };
        let over = self.saves.changing.iter().filter(is_over).map(|(path, _)| path.clone());
        for path in Vec::from_iter(over) {
            self.saves.end_change(&path);
        }
        let were_copies_watched = self.saves.watch_of_copies.is_some();
        self.watch_copies();
        let masks = self.masks.values();
        let unwatched = masks.filter(|mask| mask.watch.is_none() || !were_copies_watched);
        for number in Vec::from_iter(unwatched.map(|mask| mask.number)) {
            self.refresh_if_changed(number);
            self.carry_edit(number);
        }
        self.notice_staging();
    }

    pub fn refresh_if_changed(&mut self, number: usize) {
        if self.masks.get(&number).is_some_and(|mask| mask.version != mask.version_now()) {
            self.hold.extend();
            self.refresh(number);
        }
    }

    /// Notes that the run is about to make or write a file that has no mask.
    pub fn expect(&mut self, call: &FileCall) {
        let is_rename = matches!(call, FileCall::Rename { .. });
        let path = call.path();
        let is_of_interest = match call {
            FileCall::Rename { .. } | FileCall::Make { what: Made::Directory, .. } => true,
            FileCall::Open { .. } | FileCall::Truncate { .. } | FileCall::Make { .. } => {
                has_format(path)
            }
            _ => false,
        };
        if is_of_interest && !self.directories.is_left_out(path) {
            // Or the events of earlier calls would be taken for this one's.
            self.catch_up();
            if self.number_at(path).is_none() {
                self.saves
                    .changing
                    .insert(path.into(), Change { heard: Instant::now(), is_rename });
            }
        }
    }

    /// Sees to a change before one of the run's watchers hears of it.
    pub fn look_before_run(&mut self, path: &Path, kind: ReadFlags) {
        if let Some(number) = self.number_at(path) {
            return self.refresh_if_changed(number);
        }
        let is_searched = self.scope.root_of(path).is_some() && !self.directories.is_left_out(path);
        if !is_searched || kind == ReadFlags::ATTRIB {
            return;
        }
        if !kind.contains(ReadFlags::ISDIR) {
            self.look(path, Evidence::Version);
        } else if kind.intersects(ARRIVALS) && !self.directories.is_known(path) {
            self.directory_arrived(path);
        }
    }

    fn hear(&mut self, Event { watch, kind, name, .. }: &Event) {
        let Some(name) = name else {
            if kind.contains(ReadFlags::IGNORED) {
                self.directories.forget_watch(*watch);
            } else if kind.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.directories.search_all_later(self.saves.began);
                for number in Vec::from_iter(self.masks.keys().copied()) {
                    self.refresh_if_changed(number);
                }
            }
            return;
        };
        if Some(*watch) == self.saves.watch_of_copies {
            if let Some(number) = name.to_str().and_then(|name| name.parse().ok()) {
                self.carry_edit(number);
            }
            return;
        }
        let mask = self.masks.values().find(|it| it.watch == Some(*watch) && it.name == *name);
        if let Some(number) = mask.map(|mask| mask.number) {
            self.refresh(number);
            // What has taken the file's place can be a link or a directory.
            if self.masks.get(&number).is_some_and(|mask| mask.version.is_some()) {
                return;
            }
        }
        let Some(directory) = self.directories.path_of(*watch).map(Path::to_owned) else { return };
        let path = directory.join(name);
        if self.directories.is_left_out(&path) {
            return;
        }
        if kind.intersects(ARRIVALS) && places::marks_rebuildable(name) {
            self.search(&directory, NEVER);
        }
        if kind.contains(ReadFlags::ISDIR) {
            return self.directory_arrived(&path);
        }
        match self.saves.changing.get(&path) {
            Some(change) if change.is_rename == kind.contains(ReadFlags::MOVED_TO) => {
                if !kind.contains(ReadFlags::CREATE) {
                    self.saves.end_change(&path);
                }
            }
            _ => {
                self.saves.changing.remove(&path);
                self.look(&path, Evidence::Event);
            }
        }
    }

    fn directory_arrived(&mut self, top: &Path) {
        if self.directories.is_left_out(top) {
            return;
        }
        let change = self.saves.changing.remove(top);
        if change.is_none() {
            self.hold.begin();
        }
        let since = if change.is_some_and(|change| change.is_rename) { NEVER } else { EVER };
        let mut waiting = vec![top.to_owned()];
        while let Some(path) = waiting.pop() {
            waiting.extend(self.search(&path, since));
        }
    }

    /// Watches a directory, looks at its files that have changed `since`, and returns the directories in it.
    fn search(&mut self, path: &Path, since: i64) -> Vec<PathBuf> {
        let Ok(directory) = Dir::open(path) else {
            self.directories.forget(path);
            return Vec::new();
        };
        self.directories.watch(path, &directory);
        let Some(listing) = self.scope.list(path, directory) else {
            self.directories.leave_out(path);
            return Vec::new();
        };
        for (name, _) in &listing.picked {
            if listing.directory.stat(name).is_ok_and(|stat| stat.st_ctime >= since) {
                self.look(&path.join(name), Evidence::Version);
            }
        }
        listing.children
    }

    /// Masks a file if somebody else has put a secret in it.
    fn look(&mut self, path: &Path, evidence: Evidence) {
        if !has_format(path) || self.saves.changing.contains_key(path) {
            return;
        }
        let Some(format) = self.scope.format_of(path) else { return };
        if evidence == Evidence::Event {
            self.hold.begin();
        }
        let is_link = |stat: Stat| disk::kind(&stat) == FileType::Symlink;
        let found = if disk::stat(path).is_ok_and(is_link) {
            behind_link(path, format, &self.scope)
        } else {
            Some((path.to_owned(), format))
        };
        let Some((path, format)) = found else { return };
        if let Some(number) = self.number_at(&path) {
            return self.refresh_if_changed(number);
        }
        let Ok(stat) = disk::stat(&path) else { return };
        let is_new = self.saves.see(&stat);
        // Where the run's calls are not heard it may be the run's own, so only a name can make it a suspect.
        let may_be_own = !self.session.is_heard() && self.scope.is_editable(&path);
        if (is_new || evidence == Evidence::Event)
            && !(may_be_own && matches!(format, Format::Settings(_)))
        {
            self.saves.runs.remove(&(stat.st_dev, stat.st_ino));
            self.hold.begin();
            self.mask_if_needed(&path, format);
        }
    }
}

fn has_format(path: &Path) -> bool {
    path.file_name().map(OsStr::as_bytes).and_then(Format::of).is_some()
}
