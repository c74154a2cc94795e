//! Where each path stands that the run has changed.
//!
//! A call says that the run opens a file, but not when it is done with it. The kernel's events do: the run's
//! writers are counted, and whatever is written after the last has closed is somebody else's.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::disk::Dir;
use crate::snapshot::Entry;
use crate::store::{Journal, Note, Stored};
use crate::{Result, format};

/// Beyond this many directories with an open file, a file counts as the run's until the next step.
const MOST_WATCHES: usize = 200;
const EVENTS: WatchFlags = WatchFlags::MODIFY
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::MOVED_TO)
    .union(WatchFlags::EXCL_UNLINK);

/// What is at a path.
#[derive(Clone, Default)]
pub struct Version {
    pub entry: Option<Entry>,
    /// A file's content, if it is not in the store yet.
    pub bytes: Option<Arc<[u8]>>,
}

struct Track {
    step: usize,
    /// Changes whenever the run touches the path.
    turn: u64,
    state: State,
}

enum State {
    /// The run changes it in a way that gives no event to wait for.
    Unwatched,
    Open(Writing),
    /// The run is done, and how it left the file has yet to be read.
    Closed {
        since: Instant,
    },
    /// Somebody else wrote it before it was read.
    Mixed,
    Left {
        version: Version,
        is_expected: bool,
        is_disturbed: bool,
    },
}

pub struct Writing {
    writers: usize,
    /// An event that a call of the run's is about to cause.
    expected: ReadFlags,
    since: Instant,
}

/// A file to read, as long as the run has not touched it again.
pub struct Closed {
    pub path: PathBuf,
    pub turn: u64,
    pub opened: Instant,
}

pub struct Paths {
    journal: Journal,
    said_once: HashSet<Vec<u8>>,
    tracks: HashMap<PathBuf, Track>,
    /// Those that are open or closed.
    busy: HashSet<PathBuf>,
    closed: Vec<PathBuf>,
    /// Those whose content is only in memory, and how much that is.
    unsaved: HashMap<PathBuf, usize>,
    pub unsaved_bytes: usize,
    pub inotify: Option<Arc<OwnedFd>>,
    watches: HashMap<i32, PathBuf>,
    watched: HashSet<PathBuf>,
    step: usize,
    turn: u64,
    turn_at_step: Option<u64>,
}

/// Whether a file is still the one that the run left. Its change time moves with a rename or a new link.
fn is_as_left(left: &Option<Entry>, now: &Option<Entry>) -> bool {
    match (left, now) {
        (Some(left), Some(now)) => match left.stamp().zip(now.stamp()) {
            Some((was, is)) => was.is_same_file(is) && left.mode == now.mode,
            None => (left.is_dir() && now.is_dir()) || left.is_like(now),
        },
        (left, now) => left.is_none() && now.is_none(),
    }
}

impl Paths {
    pub fn new(journal: Journal) -> Self {
        Self {
            journal,
            said_once: HashSet::new(),
            tracks: HashMap::new(),
            busy: HashSet::new(),
            closed: Vec::new(),
            unsaved: HashMap::new(),
            unsaved_bytes: 0,
            inotify: None,
            watches: HashMap::new(),
            watched: HashSet::new(),
            step: 0,
            turn: 0,
            turn_at_step: None,
        }
    }

    pub fn note(&mut self, note: &Note) {
        self.journal.add(note);
    }

    pub fn note_once(&mut self, note: Note) {
        if self.said_once.insert(format::encode(&note)) {
            self.note(&note);
        }
    }

    /// On a full disk the notes stay in memory, which serves unless the run is cut off too.
    pub fn write_journal(&mut self) {
        let _ = self.journal.write();
    }

    pub fn notes(&self) -> Result<Vec<Note>> {
        self.journal.notes()
    }

    pub fn steps(&self) -> usize {
        self.step
    }

    /// Whether anything may have changed since the last step.
    pub fn has_news(&self) -> bool {
        self.turn_at_step != Some(self.turn) || !self.busy.is_empty()
    }

    pub fn step(&mut self) {
        self.step += 1;
        self.turn_at_step = Some(self.turn);
        self.note(&Note::Step);
    }

    pub fn open_files(&self) -> Vec<PathBuf> {
        self.busy.iter().cloned().collect()
    }

    /// Whether the run has ever changed a path.
    pub fn has(&self, path: &Path) -> bool {
        self.tracks.contains_key(path)
    }

    /// Goes on with the run's last change to a path, if nobody and no step has come in between.
    pub fn resume(&mut self, path: &Path, now: &Option<Entry>) -> Option<Version> {
        if self.tracks.get(path)?.step != self.step {
            return None;
        }
        self.take_events();
        let track = self.tracks.get(path)?;
        // A repository that is destroyed and made again must show as that.
        let is_new_head = now.is_none() && path.ends_with("HEAD");
        let unread = Version { entry: now.clone(), bytes: None };
        let version = match &track.state {
            State::Unwatched | State::Open(_) | State::Closed { .. } => unread,
            State::Left { version, is_disturbed: false, .. }
                if is_as_left(&version.entry, now) && !is_new_head =>
            {
                let content = version.entry.as_ref().map_or(Stored::Nothing, Entry::content);
                let entry = now.clone().map(|now| now.with_content(content));
                Version { entry, bytes: version.bytes.clone() }
            }
            State::Left { .. } | State::Mixed => return None,
        };
        self.note(&Note::Resume { path: path.into(), now: now.clone() });
        self.go_on(path);
        Some(version)
    }

    /// How the run left a path, if that is how it is `now`.
    pub fn trusted_entry(&self, path: &Path, now: &Option<Entry>) -> Option<Entry> {
        match &self.tracks.get(path)?.state {
            State::Left { version, is_disturbed: false, .. } if is_as_left(&version.entry, now) => {
                version.entry.clone()
            }
            _ => None,
        }
    }

    /// A file that the run has open stays so.
    fn go_on(&mut self, path: &Path) {
        let writing = self.take_writing(path);
        self.set(path, writing.map_or(State::Unwatched, State::Open));
    }

    /// Starts a new change.
    pub fn begin(&mut self, path: &Path, before: Option<Entry>) {
        self.note(&Note::Begin { path: path.into(), before });
        self.go_on(path);
        if let Some(track) = self.tracks.get_mut(path) {
            track.step = self.step;
        }
    }

    /// Begins at a path that is absent, or that a rename is about to clear.
    pub fn begin_after_removal(&mut self, path: &Path) {
        if self.resume(path, &None).is_none() {
            self.begin(path, None);
        }
    }

    /// Goes on with the last change to a path, whatever has come in between.
    pub fn go_on_unwatched(&mut self, path: &Path) {
        if self.is_left(path) {
            self.note(&Note::Resume { path: path.into(), now: None });
        }
        self.set(path, State::Unwatched);
    }

    pub fn is_left(&self, path: &Path) -> bool {
        self.tracks.get(path).is_some_and(|track| matches!(track.state, State::Left { .. }))
    }

    pub fn leave(&mut self, path: &Path, version: Version, is_expected: bool) {
        self.note(&Note::Leave { path: path.into(), after: version.entry.clone(), is_expected });
        self.set(path, State::Left { version, is_expected, is_disturbed: false });
    }

    pub fn mix(&mut self, path: &Path) {
        self.note(&Note::Mixed { path: path.into() });
        self.set(path, State::Mixed);
    }

    fn set(&mut self, path: &Path, state: State) {
        self.turn += 1;
        self.unsaved_bytes -= self.unsaved.remove(path).unwrap_or(0);
        if let State::Left { version: Version { bytes: Some(bytes), .. }, .. } = &state {
            self.unsaved.insert(path.to_owned(), bytes.len());
            self.unsaved_bytes += bytes.len();
        }
        if matches!(state, State::Open(_) | State::Closed { .. }) {
            self.busy.insert(path.to_owned());
        } else {
            self.busy.remove(path);
        }
        match self.tracks.get_mut(path) {
            Some(track) => {
                track.turn = self.turn;
                track.state = state;
            }
            None => {
                _ = self
                    .tracks
                    .insert(path.to_owned(), Track { step: self.step, turn: self.turn, state })
            }
        }
    }

    pub fn is_open(&self, path: &Path) -> bool {
        self.tracks.get(path).is_some_and(|track| matches!(track.state, State::Open(_)))
    }

    pub fn take_writing(&mut self, path: &Path) -> Option<Writing> {
        let track =
            self.tracks.get_mut(path).filter(|track| matches!(track.state, State::Open(_)))?;
        match std::mem::replace(&mut track.state, State::Unwatched) {
            State::Open(writing) => Some(writing),
            _ => None,
        }
    }

    /// The run is about to open a file in `dir` so many times, or to cause an event on it.
    pub fn write(&mut self, path: &Path, dir: &Dir, writers: usize, expected: ReadFlags) {
        if !self.watch(path.parent().unwrap_or(path), dir) {
            return;
        }
        let fresh = Writing { writers: 0, expected, since: Instant::now() };
        let mut writing = self.take_writing(path).unwrap_or(fresh);
        writing.writers += writers;
        writing.expected |= expected;
        self.set(path, State::Open(writing));
    }

    /// An open file is about to get this name, by its own rename if its new `dir` is given.
    pub fn carry(&mut self, path: &Path, dir: Option<&Dir>, writing: Writing) {
        match dir {
            Some(dir) => self.write(path, dir, writing.writers, ReadFlags::MOVED_TO),
            None => self.set(path, State::Open(writing)),
        }
    }

    /// A watch stays with its directory when that is renamed.
    pub fn rename_watches(&mut self, from: &Path, to: &Path) {
        for path in self.watches.values_mut() {
            if let Ok(within) = path.strip_prefix(from) {
                *path = to.join(within).components().collect();
            }
        }
        self.watched = self.watches.values().cloned().collect();
    }

    fn watch(&mut self, path: &Path, dir: &Dir) -> bool {
        self.take_events();
        if self.watched.contains(path) {
            return true;
        }
        if self.inotify.is_none() {
            self.inotify =
                inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Arc::new);
        }
        let Some(inotify) = self.inotify.clone() else { return false };
        if self.watches.len() >= MOST_WATCHES {
            let in_use: HashSet<_> = self.busy.iter().filter_map(|path| path.parent()).collect();
            for (watch, path) in self.watches.extract_if(|_, path| !in_use.contains(path.as_path()))
            {
                let _ = inotify::remove_watch(&inotify, watch);
                self.watched.remove(&path);
            }
        }
        let add = || inotify::add_watch(&inotify, pinfold_plumbing::handle_path(dir), EVENTS).ok();
        let Some(watch) = (self.watches.len() < MOST_WATCHES).then(add).flatten() else {
            return false;
        };
        if let Some(old_name) = self.watches.insert(watch, path.to_owned()) {
            self.watched.remove(&old_name);
        }
        self.watched.insert(path.to_owned());
        true
    }

    pub fn take_events(&mut self) {
        let Some(inotify) = self.inotify.clone() else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let events = event.events();
            if events.contains(ReadFlags::QUEUE_OVERFLOW) {
                for path in self.open_files().iter() {
                    self.set(path, State::Unwatched);
                }
            } else if events.contains(ReadFlags::IGNORED) {
                let gone = self.watches.remove(&event.wd());
                gone.map(|path| self.watched.remove(&path));
            } else if let Some((directory, name)) =
                self.watches.get(&event.wd()).zip(event.file_name())
            {
                self.take_event(directory.join(OsStr::from_bytes(name.to_bytes())), events);
            }
        }
    }

    fn take_event(&mut self, path: PathBuf, event: ReadFlags) {
        let Some(track) = self.tracks.get_mut(&path) else { return };
        let is_replaced = event.contains(ReadFlags::MOVED_TO);
        match &mut track.state {
            State::Open(writing)
                if is_replaced && !writing.expected.contains(ReadFlags::MOVED_TO) =>
            {
                self.mix(&path)
            }
            State::Open(writing) => {
                writing.expected -= event;
                if event.contains(ReadFlags::CLOSE_WRITE) {
                    writing.writers = writing.writers.saturating_sub(1);
                }
                if writing.writers == 0 && writing.expected.is_empty() {
                    track.state = State::Closed { since: writing.since };
                    self.closed.push(path);
                }
            }
            State::Closed { .. } => self.mix(&path),
            State::Left { is_disturbed, .. } => *is_disturbed |= !is_replaced,
            State::Unwatched | State::Mixed => {}
        }
    }

    pub fn has_closed(&self) -> bool {
        !self.closed.is_empty()
    }

    pub fn take_closed(&mut self) -> Vec<Closed> {
        self.take_events();
        let still_closed = |path: PathBuf| match self.tracks.get(&path)? {
            Track { state: State::Closed { since }, turn, .. } => {
                Some(Closed { turn: *turn, opened: *since, path })
            }
            _ => None,
        };
        std::mem::take(&mut self.closed).into_iter().filter_map(still_closed).collect()
    }

    /// Takes what was read of a closed file, unless anybody has touched it since. `None` if it could not be read.
    pub fn take_reading(&mut self, closed: &Closed, version: Option<Version>) {
        if self.is_at_turn(&closed.path, closed.turn) {
            let turn = self.turn;
            match version {
                Some(version) => self.leave(&closed.path, version, false),
                None => self.set(&closed.path, State::Unwatched),
            }
            // Reading is no news.
            if self.turn_at_step == Some(turn) {
                self.turn_at_step = Some(self.turn);
            }
        }
    }

    pub fn is_at_turn(&self, path: &Path, turn: u64) -> bool {
        self.tracks.get(path).is_some_and(|track| track.turn == turn)
    }

    /// The content that is only in memory: of one path, or of all.
    pub fn unsaved(&self, only: Option<&Path>) -> Vec<(PathBuf, u64, Arc<[u8]>)> {
        let content_of = |path: &Path| match self.tracks.get(path)? {
            Track { state: State::Left { version, .. }, turn, .. } => {
                Some((path.to_owned(), *turn, version.bytes.clone()?))
            }
            _ => None,
        };
        match only {
            Some(path) => Vec::from_iter(content_of(path)),
            None => self.unsaved.keys().filter_map(|path| content_of(path)).collect(),
        }
    }

    pub fn saved(&mut self, path: &Path, turn: u64, content: Stored) {
        if let Some(Track { state: State::Left { version, is_expected, .. }, .. }) =
            self.tracks.get_mut(path).filter(|track| track.turn == turn)
        {
            version.entry = version.entry.take().map(|entry| entry.with_content(content));
            version.bytes = None;
            let after = version.entry.clone();
            self.journal.add(&Note::Leave { path: path.into(), after, is_expected: *is_expected });
            self.unsaved_bytes -= self.unsaved.remove(path).unwrap_or(0);
        }
    }
}
