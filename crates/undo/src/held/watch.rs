//! Hearing of a held file the moment that it is written.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::role::Leads;
use super::{Role, Survey, Suspect};
use crate::disk::{self, Dir};
use crate::snapshot::{Place, Walk};
use crate::{Project, git, lock};

/// A setting is left alone until it has been still this long, so that one written in pieces is held whole.
const STILL: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(100);
const BEAT: Duration = Duration::from_millis(500);
/// The user's editor needs watches too.
const MOST_WATCHES: usize = 700;

const APPEARS: WatchFlags = WatchFlags::CREATE.union(WatchFlags::MOVED_TO);
/// Watched on the file itself, which also catches a write through another hard link.
const CHANGES: WatchFlags =
    WatchFlags::MODIFY.union(WatchFlags::ATTRIB).union(WatchFlags::CLOSE_WRITE);

type Callback = Arc<dyn Fn() + Send + Sync>;

pub struct Watches {
    inotify: RwLock<Option<OwnedFd>>,
    stop: OwnedFd,
    /// Where a run's calls are heard, a directory is watched only once there is a reason to.
    is_for_every_directory: bool,
    /// Set when a watch that was wanted could not be had. The roots are then walked again and again instead.
    is_partial: AtomicBool,
    /// Whether that was the kernel's doing.
    was_refused: AtomicBool,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    all: HashSet<i32>,
    directories: HashMap<i32, Place>,
    files: HashMap<i32, Vec<(Place, OsString)>>,
    callbacks: Vec<(Option<i32>, Replaceable)>,
}

struct Replaceable {
    path: PathBuf,
    /// Keeps the inode's number from being used again.
    handle: Option<OwnedFd>,
    callback: Callback,
}

impl Watches {
    pub fn new(is_for_every_directory: bool) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let stop = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self {
            is_for_every_directory,
            is_partial: inotify.is_none().into(),
            was_refused: inotify.is_none().into(),
            inotify: inotify.into(),
            stop,
            table: Mutex::default(),
        })
    }

    fn inotify(&self) -> RwLockReadGuard<'_, Option<OwnedFd>> {
        self.inotify.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if there are `most` already.
    fn add(&self, handle: impl AsFd, events: WatchFlags, most: usize) -> Option<i32> {
        let inotify = self.inotify();
        let inotify = inotify.as_ref()?;
        let added = inotify::add_watch(inotify, pinfold_plumbing::handle_path(&handle), events);
        self.was_refused.fetch_or(added.is_err(), Relaxed);
        let watch = added.inspect_err(|_| self.look_everywhere()).ok()?;
        let all = &mut lock(&self.table).all;
        if all.len() >= most && !all.contains(&watch) {
            let _ = inotify::remove_watch(inotify, watch);
            self.look_everywhere();
            return None;
        }
        all.insert(watch);
        Some(watch)
    }

    pub(super) fn add_directory(&self, dir: &Dir) -> Option<i32> {
        // Some are left for the files that are found later.
        if self.is_partial() && lock(&self.table).all.len() >= MOST_WATCHES / 2 {
            return None;
        }
        self.add(dir, APPEARS, MOST_WATCHES / 2)
    }

    /// Watches a directory that is known to need it.
    pub fn add_place(&self, place: &Place, dir: &Dir) {
        if let Some(watch) = self.add(dir, APPEARS, MOST_WATCHES).filter(|_| place.tree.is_none()) {
            lock(&self.table).directories.entry(watch).or_insert_with(|| place.clone());
        }
    }

    /// Says what a watched directory turned out to be.
    pub(super) fn settle(&self, watch: i32, place: &Place) {
        let directories = &mut lock(&self.table).directories;
        match place.tree {
            None => directories.insert(watch, place.clone()),
            Some(_) => directories.remove(&watch),
        };
    }

    /// Takes in paths that were found to be led to after their directories were watched.
    pub(super) fn reconsider(&self, leads: &Leads) {
        if leads.paths().next().is_some() {
            let directories = &mut lock(&self.table).directories;
            for place in directories.values_mut() {
                place.is_near_held = leads.are_near(place);
            }
        }
    }

    pub(super) fn add_file(&self, place: &Place, dir: &Dir, name: &OsStr) {
        if !place.is_above_root() {
            self.add_place(place, dir);
        }
        if let Some(watch) =
            dir.handle(name).ok().and_then(|(file, _)| self.add(file, CHANGES, MOST_WATCHES))
        {
            let mut table = lock(&self.table);
            let names = table.files.entry(watch).or_default();
            names.retain(|(known, known_name)| known.path != place.path || known_name != name);
            names.push((place.clone(), name.to_owned()));
        }
    }

    /// Calls back, from the watching thread, whenever another file takes the place of the one at `path`.
    pub fn on_replaced(&self, path: &Path, callback: Callback) {
        let watch =
            Dir::holding(path).ok().and_then(|(dir, _)| self.add(&dir, APPEARS, usize::MAX));
        let replaceable = Replaceable { path: path.to_owned(), handle: disk::pin(path), callback };
        lock(&self.table).callbacks.push((watch, replaceable));
    }

    pub fn is_for_every_directory(&self) -> bool {
        self.is_for_every_directory
    }

    pub fn look_everywhere(&self) {
        self.is_partial.store(true, Relaxed);
    }

    pub fn was_refused(&self) -> bool {
        self.was_refused.load(Relaxed)
    }

    fn is_partial(&self) -> bool {
        self.is_partial.load(Relaxed)
    }

    pub fn stop(&self) {
        let _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
    }

    pub fn forget_stop(&self) {
        let _ = rustix::io::read(&self.stop, &mut [0; size_of::<u64>()]);
    }

    fn call_back(&self, may_be_it: impl Fn(Option<i32>, &Path) -> bool) {
        let mut due = Vec::new();
        for (watch, file) in &mut lock(&self.table).callbacks {
            if may_be_it(*watch, &file.path) && !disk::is_pinned(file.handle.as_ref(), &file.path) {
                file.handle = disk::pin(&file.path);
                due.extend(file.handle.is_some().then(|| file.callback.clone()));
            }
        }
        for callback in due.iter() {
            callback();
        }
    }

    pub fn close(&self) {
        let inotify = self.inotify.write().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(inotify) = inotify {
            close_later(inotify);
        }
    }
}

/// Closing an inotify instance makes a process wait for the kernel to sweep up, for 10 ms or more.
/// So the last reference is left in a socket that only holds itself, which the kernel collects later.
pub fn close_later(inotify: OwnedFd) {
    let Ok((sender, keeper)) = UnixDatagram::pair() else { return };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let both = [inotify.as_fd(), keeper.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&both));
    let _ = rustix::net::sendmsg(&sender, &[IoSlice::new(b"-")], &mut control, SendFlags::empty());
    // Collecting starts when a socket is closed, so the sender goes last.
    drop((inotify, keeper, sender));
}

/// The watching thread's view of a run.
pub struct Watcher<'a> {
    pub project: &'a Project,
    pub roots: &'a [PathBuf],
    pub leads: &'a Leads,
    pub watches: &'a Watches,
}

impl Watcher<'_> {
    /// Until stopped, hands each held file that is written to `judge`, and calls `beat` twice a second.
    pub fn run(&self, judge: impl Fn(&Suspect), beat: impl Fn()) {
        let survey = Survey::new(self.project).for_held_files(self.leads, Some(self.watches));
        let survey = survey.by_name();
        let mut waiting = BTreeMap::<PathBuf, (Suspect, Instant, Instant)>::new();
        let mut next_beat = Instant::now() + BEAT;
        let mut next_walk = Instant::now();
        loop {
            let due = waiting.values().map(|(_, due, _)| *due).chain([next_beat]).min();
            let (is_stopped, has_events) = self.wait(due.unwrap_or(next_beat));
            let mut has_missed = has_events && !self.look_at_events(&survey);
            if Instant::now() >= next_beat {
                beat();
                has_missed |= self.watches.is_partial() && Instant::now() >= next_walk;
                next_beat = Instant::now() + BEAT;
            }
            if has_missed {
                self.watches.call_back(|_, _| true);
                let began = Instant::now();
                let _ = Walk::new(&survey, None).roots(self.roots);
                // Walking takes at most a tenth of the time.
                next_walk = began + began.elapsed() * 10;
            }
            let findings = survey.take();
            let now = Instant::now();
            for (suspect, _) in findings.suspects {
                let timeout = if suspect.role == Role::Setting { STILL } else { Duration::ZERO };
                let first = (suspect.clone(), now, now + LONGEST_WAIT);
                let (_, due, latest) = waiting.entry(suspect.path.0).or_insert(first);
                *due = (now + timeout).min(*latest);
            }
            let ripe = waiting.extract_if(.., |_, (_, due, _)| is_stopped || *due <= now);
            for (_, (suspect, ..)) in ripe {
                judge(&suspect);
            }
            if is_stopped {
                return;
            }
        }
    }

    /// Returns whether it is time to stop, and whether there are events.
    fn wait(&self, until: Instant) -> (bool, bool) {
        let stop = &self.watches.stop;
        let inotify = self.watches.inotify();
        let mut sources =
            [stop, inotify.as_ref().unwrap_or(stop)].map(|fd| PollFd::new(fd, PollFlags::IN));
        let timeout = Timespec::try_from(until.saturating_duration_since(Instant::now())).ok();
        let _ = rustix::event::poll(&mut sources, timeout.as_ref());
        sources.map(|source| !source.revents().is_empty()).into()
    }

    /// Walks whatever one batch of events points at. Returns false if events were lost.
    fn look_at_events(&self, survey: &Survey<'_>) -> bool {
        let Some(inotify) = &*self.watches.inotify() else { return true };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(inotify, &mut buffer);
        let walk = Walk::new(survey, None);
        loop {
            let event = match reader.next() {
                Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => event,
                Err(Errno::AGAIN | Errno::INTR) => return true,
                _ => return false,
            };
            let watch = event.wd();
            let events = event.events();
            match event.file_name().map(|name| OsStr::from_bytes(name.to_bytes())) {
                Some(name) => self.appeared(&walk, watch, name, events.contains(ReadFlags::ISDIR)),
                None if events.contains(ReadFlags::IGNORED) => {
                    let mut table = lock(&self.watches.table);
                    table.all.remove(&watch);
                    table.directories.remove(&watch);
                    table.files.remove(&watch);
                }
                None => {
                    let names = lock(&self.watches.table).files.get(&watch).cloned();
                    for (place, name) in names.iter().flatten() {
                        walk.revisit(place, name);
                    }
                }
            }
            if reader.is_buffer_empty() {
                return true;
            }
        }
    }

    fn appeared(&self, walk: &Walk<'_>, watch: i32, name: &OsStr, is_dir: bool) {
        self.watches.call_back(|on, path| on == Some(watch) && path.file_name() == Some(name));
        let Some(place) = lock(&self.watches.table).directories.get(&watch).cloned() else {
            return;
        };
        if !place.is_git_directory()
            && git::MARKS.iter().any(|mark| name.eq_ignore_ascii_case(mark))
        {
            walk.revisit_all(&place);
        } else if is_dir || self.leads.role(&place, name, true).is_some() {
            walk.revisit(&place, name);
        }
    }
}
