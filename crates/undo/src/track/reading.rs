//! Reading each file the moment that the run is done with it. That version is the base from which undo merges,
//! should somebody else change the file later.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

use super::Tracker;
use super::paths::{Closed, Version};
use crate::disk::{self, Dir};
use crate::open_files::OpenFiles;
use crate::restore::MOST_MERGED;
use crate::snapshot::{Entry, Node, Stamp};
use crate::store::{Store, Stored};
use crate::{Error, Result, clock, lock};

/// What was read goes into the store after this long, or when it is this much.
const SAVE_AFTER: Duration = Duration::from_millis(250);
const MOST_UNSAVED: usize = 8 << 20;
/// Every `write` is an event, and the kernel joins those that pile up.
const REST: Duration = Duration::from_micros(300);
/// In this time somebody else may have opened the file too, and the close that was counted may be theirs.
const LONG_OPEN: Duration = Duration::from_millis(200);
/// How long a writer that has just closed a file may still count as one.
const CLOSING: Duration = Duration::from_millis(50);

/// The thread that reads.
pub(super) struct Reader {
    thread: std::thread::JoinHandle<()>,
    /// Counts wake-ups. `STOP` is added to end the thread.
    wakeup: Arc<OwnedFd>,
}

const STOP: u64 = 1 << 60;

impl Tracker {
    /// Sees to it that the reader looks at what a call has left for it.
    pub(super) fn wake_reader(self: &Arc<Self>) {
        let (inotify, has_work) = {
            let paths = lock(&self.paths);
            (paths.inotify.clone(), paths.has_closed() || paths.unsaved_bytes > MOST_UNSAVED)
        };
        let mut reader = lock(&self.reader);
        if let Some(reader) = reader.as_ref().filter(|_| has_work) {
            let _ = rustix::io::write(&reader.wakeup, &1u64.to_ne_bytes());
        }
        // Without it, files are read at the next step or at the end.
        if let Some(inotify) = inotify.filter(|_| reader.is_none())
            && let Ok(wakeup) =
                rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
        {
            let wakeup = Arc::new(wakeup);
            let this = self.clone();
            let own_wakeup = wakeup.clone();
            let thread = std::thread::Builder::new()
                .spawn(move || this.read_until_stopped(&inotify, &own_wakeup));
            *reader = thread.ok().map(|thread| Reader { thread, wakeup });
        }
    }

    pub(super) fn stop_reading(&self) {
        if let Some(Reader { thread, wakeup }) = lock(&self.reader).take() {
            let _ = rustix::io::write(&wakeup, &STOP.to_ne_bytes());
            let _ = thread.join();
        }
    }

    fn read_until_stopped(&self, inotify: &OwnedFd, wakeup: &OwnedFd) {
        let mut save_at: Option<Instant> = None;
        loop {
            let mut sources = [inotify, wakeup].map(|source| PollFd::new(source, PollFlags::IN));
            let timeout = save_at.map(|at| at.saturating_duration_since(Instant::now()));
            let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
            let _ = rustix::event::poll(&mut sources, timeout.as_ref());
            let mut count = [0; 8];
            if rustix::io::read(wakeup, &mut count).is_ok() && u64::from_ne_bytes(count) >= STOP {
                return;
            }
            self.read_closed_files();

            let unsaved = lock(&self.paths).unsaved_bytes;
            if unsaved > MOST_UNSAVED || save_at.is_some_and(|at| at <= Instant::now()) {
                save_at = None;
                if self.store_unsaved(None).is_err() {
                    self.forget_unsaved();
                }
                if let Ok(mut known) = self.known.try_lock() {
                    let _ = self.keep_budget(&mut known);
                }
            } else if unsaved > 0 {
                save_at.get_or_insert_with(|| Instant::now() + SAVE_AFTER);
            }
            std::thread::sleep(REST);
        }
    }

    pub(super) fn read_closed_files(&self) {
        let closed = lock(&self.paths).take_closed();
        for batch in closed.chunks(16) {
            let read = |closed: &Closed| {
                let version = self.read_now(&closed.path);
                let is_shared = closed.opened.elapsed() > LONG_OPEN && stays_open(&closed.path);
                (version, is_shared)
            };
            let readings: Vec<_> = batch.iter().map(read).collect();
            let mut paths = lock(&self.paths);
            paths.take_events();
            for (closed, (version, is_shared)) in batch.iter().zip(readings) {
                if is_shared && paths.is_at_turn(&closed.path, closed.turn) {
                    paths.mix(&closed.path);
                }
                paths.take_reading(closed, version);
            }
            paths.write_journal();
        }
    }

    /// `None` if it cannot be read.
    pub(super) fn read_now(&self, path: &Path) -> Option<Version> {
        let tick = clock::tick();
        let (file, stat) = match disk::open_as_it_is(path) {
            Ok(opened) => opened,
            Err(error) if disk::is_absent(&error) => {
                let on_disk = |(dir, name): (Dir, _)| Entry::on_disk(&dir, name).ok().flatten();
                return Some(Version {
                    entry: Dir::holding(path).ok().and_then(on_disk),
                    bytes: None,
                });
            }
            Err(_) => return None,
        };
        let node = Node::File { stamp: Stamp::of(&stat, tick), content: Stored::Nothing };
        let size = stat.st_size as u64;
        let mut bytes = Vec::new();
        if size <= MOST_MERGED {
            bytes.resize(size as usize, 0);
            (&file).read_exact(&mut bytes).ok()?;
        }
        Some(Version {
            entry: Some(Entry::new(&stat, node)),
            bytes: (size <= MOST_MERGED).then(|| bytes.into()),
        })
    }

    /// Stores what was read of one path, or of all.
    pub(super) fn store_unsaved(&self, only: Option<&Path>) -> Result<()> {
        let unsaved = lock(&self.paths).unsaved(only);
        if unsaved.is_empty() {
            return Ok(());
        }
        let put = |store: &mut Store| {
            unsaved
                .iter()
                .map(|(.., bytes)| store.pack.put_bytes(bytes))
                .collect::<Result<Vec<_>, Error>>()
        };
        let stored = self.with_store(put, |paths, contents| {
            for ((path, turn, _), content) in unsaved.iter().zip(contents) {
                paths.saved(path, *turn, *content);
            }
        });
        stored.map(drop)
    }

    fn forget_unsaved(&self) {
        let mut paths = lock(&self.paths);
        for (path, turn, _) in paths.unsaved(None) {
            paths.saved(&path, turn, Stored::Nothing);
        }
    }
}

/// The kernel reports a close before it stops counting that writer, so one look can take the run for somebody else.
fn stays_open(path: &Path) -> bool {
    let deadline = Instant::now() + CLOSING;
    while is_being_written(path) {
        if Instant::now() >= deadline {
            return true;
        }
        std::thread::sleep(REST);
    }
    false
}

pub fn is_being_written(path: &Path) -> bool {
    // The kernel tells only a file's owner, and not on every file system.
    let look = |stat| OpenFiles::for_writing().holder_of(&stat).is_some();
    disk::open_as_it_is(path)
        .is_ok_and(|(file, stat)| pinfold_sandbox::has_writers(file).unwrap_or_else(|_| look(stat)))
}
