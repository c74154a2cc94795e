//! The directories that are searched for secrets during a run, and the watches on them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pinfold_plumbing::handle_path;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

const EVENTS: WatchFlags =
    WatchFlags::CREATE.union(WatchFlags::MOVED_TO).union(WatchFlags::CLOSE_WRITE);
/// The user's editor needs watches too, and so do other runs.
const MOST_WATCHES: usize = 600;
/// Directories with no watch are searched again after this pause, or after this many times as long as that takes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_FACTOR: u32 = 30;

/// One of inotify's events.
#[derive(PartialEq, Eq)]
pub(super) struct Event {
    pub watch: i32,
    pub kind: ReadFlags,
    pub cookie: u32,
    pub name: Option<OsString>,
}

/// Reads what is there, and stops soon after `most` events.
pub(super) fn read_events(inotify: &OwnedFd, most: usize) -> Vec<Event> {
    let mut buffer = [MaybeUninit::uninit(); 16 << 10];
    let mut reader = inotify::Reader::new(inotify, &mut buffer);
    let mut events = Vec::new();
    while events.len() < most || !reader.is_buffer_empty() {
        let Ok(event) = reader.next() else { break };
        events.push(Event {
            watch: event.wd(),
            kind: event.events(),
            cookie: event.cookie(),
            name: event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into()),
        });
    }
    events
}

/// Lets go of an instance with no wait for the kernel.
pub(super) fn close(inotify: Arc<OwnedFd>) {
    if let Some(inotify) = Arc::into_inner(inotify) {
        pinfold_undo::close_later(inotify);
    }
}

#[derive(Default)]
pub(super) struct Directories {
    pub inotify: Option<Arc<OwnedFd>>,
    by_watch: HashMap<i32, PathBuf>,
    known: HashSet<PathBuf>,
    /// The tops of the trees that are not searched.
    left_out: HashSet<PathBuf>,
    unwatched: HashSet<PathBuf>,
    /// Those that are to be searched, each for what has changed since a time.
    waiting: VecDeque<(PathBuf, i64)>,
    /// When the search of those with no watch began, if one is under way.
    round: Option<Instant>,
    next_round: Option<Instant>,
}

impl Directories {
    /// `searched` are to be searched again, for what has changed `since`.
    pub fn new(mut searched: Vec<PathBuf>, since: i64) -> Self {
        // If there are too few watches, the shallowest get them.
        searched.sort_by_cached_key(|path| path.components().count());
        Self {
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Arc::new),
            known: searched.iter().cloned().collect(),
            waiting: searched.into_iter().map(|path| (path, since)).collect(),
            ..Self::default()
        }
    }

    /// Watches a directory whatever the limit.
    pub fn add_watch(&self, directory: &impl AsFd) -> Option<i32> {
        inotify::add_watch(self.inotify.as_ref()?, handle_path(directory), EVENTS).ok()
    }

    /// Comes before a directory is listed, so that nothing appears between the two unseen.
    pub fn watch(&mut self, path: &Path, directory: &impl AsFd) -> Option<i32> {
        self.known.insert(path.into());
        self.left_out.remove(path);
        let has_room =
            self.by_watch.len() < MOST_WATCHES || self.by_watch.values().any(|it| it == path);
        let watch = if has_room { self.add_watch(directory) } else { None };
        if let Some(watch) = watch {
            self.by_watch.insert(watch, path.into());
            self.unwatched.remove(path);
        } else {
            self.unwatched.insert(path.into());
        }
        watch
    }

    pub fn leave_out(&mut self, path: &Path) {
        self.unwatched.remove(path);
        self.left_out.insert(path.into());
    }

    pub fn forget(&mut self, path: &Path) {
        self.unwatched.remove(path);
        self.known.remove(path);
    }

    pub fn forget_watch(&mut self, watch: i32) {
        if let Some(path) = self.by_watch.remove(&watch) {
            self.known.remove(&path);
        }
    }

    pub fn path_of(&self, watch: i32) -> Option<&Path> {
        self.by_watch.get(&watch).map(PathBuf::as_path)
    }

    pub fn is_known(&self, path: &Path) -> bool {
        self.known.contains(path)
    }

    /// Whether something lies in a tree that is not searched.
    pub fn is_left_out(&self, path: &Path) -> bool {
        let is_top = |above: &Path| above.ends_with(".git") || self.left_out.contains(above);
        path.ancestors().skip(1).any(is_top)
    }

    pub fn search_later(&mut self, path: PathBuf, since: i64) {
        self.waiting.push_back((path, since));
    }

    /// For when events were lost.
    pub fn search_all_later(&mut self, since: i64) {
        self.waiting.extend(self.known.iter().map(|path| (path.clone(), since)));
    }

    /// The next one to search. Those with no watch take turns, for what has changed `since`.
    pub fn next_to_search(&mut self, since: i64) -> Option<(PathBuf, i64)> {
        if self.waiting.is_empty() && !self.unwatched.is_empty() {
            let now = Instant::now();
            if let Some(began) = self.round.take() {
                self.next_round = Some(now + SHORTEST_PAUSE.max((now - began) * PAUSE_FACTOR));
            } else if self.next_round.is_none_or(|next| next <= now) {
                self.round = Some(now);
                self.waiting.extend(self.unwatched.iter().map(|path| (path.clone(), since)));
            }
        }
        self.waiting.pop_front()
    }
}
