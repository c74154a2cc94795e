//! The one walk over the writable roots. It shows every entry to a [`Survey`], and may record a snapshot.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use pinfold_policy::places;
use rustix::fs::{self, FileType, Stat};

use super::{Entry, Listing, Node, Snapshot, Stamp, Why, find, listing};
use crate::disk::{self, Dir};
use crate::held::Survey;
use crate::store::Pack;
use crate::{Result, clock, format, git, lock};

/// Bounds the recursion and the open handles.
pub const MAX_DEPTH: usize = 256;
/// A tree with fewer entries is done before a second thread would have started.
const WORTH_A_THREAD: usize = 400;
const TMPFS: fs::FsWord = 0x0102_1994;

static HELPERS: LazyLock<isize> = LazyLock::new(|| {
    thread::available_parallelism().map_or(0, |cores| cores.get().min(3) as isize - 1)
});

/// A directory, and what it is part of.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: PathBuf,
    pub root: Arc<Path>,
    /// The nearest git directory at or above it.
    pub git: Option<Arc<Path>>,
    /// The rebuildable tree at or above it.
    pub tree: Option<Arc<Path>>,
    /// Whether a file in it may be held although its name alone does not say so.
    pub is_near_held: bool,
    depth: usize,
}

impl Place {
    /// The directory that holds a root.
    fn above(root: &Path) -> Self {
        let path = root.parent().unwrap_or(root).to_owned();
        Self { path, root: root.into(), git: None, tree: None, is_near_held: false, depth: 0 }
    }

    /// A place as far as the spelling of its path tells.
    pub fn spelt(path: &Path, root: &Path, git: Option<&Path>) -> Self {
        let named = path.ancestors().find(|above| above.ends_with(".git"));
        let git = git.filter(|git| path.starts_with(git)).or(named).map(Arc::from);
        let depth = path.strip_prefix(root).map_or(0, |within| within.iter().count() + 1);
        Self {
            path: path.to_owned(),
            root: root.into(),
            git,
            tree: None,
            is_near_held: true,
            depth,
        }
    }

    pub fn is_above_root(&self) -> bool {
        self.depth == 0
    }

    pub fn is_git_directory(&self) -> bool {
        self.git.as_ref().is_some_and(|git| git.as_os_str() == self.path.as_os_str())
    }
}

/// How to record a snapshot.
pub struct Recording<'a> {
    pub pack: &'a Pack,
    /// A file whose stat data is as in this snapshot is not read again.
    pub previous: &'a Snapshot,
    /// Whether a run has had the roots since `previous`, which the new snapshot is to be compared with.
    pub in_run: bool,
    /// Files larger than this are left out.
    pub max_file: u64,
    /// Told, now and then, how many entries were seen and how many bytes read.
    pub progress: Option<&'a (dyn Fn(usize, u64) + Sync)>,
}

pub struct Walk<'a> {
    survey: &'a Survey<'a>,
    recording: Option<Recording<'a>>,
    tick: i64,
    seen: AtomicUsize,
    read: AtomicU64,
    /// How many more threads are at work than the one that the walk began with.
    busy: AtomicIsize,
    newly_left_out: Mutex<Vec<PathBuf>>,
}

impl<'a> Walk<'a> {
    pub fn new(survey: &'a Survey<'a>, recording: Option<Recording<'a>>) -> Self {
        let (seen, read, busy, newly_left_out) = Default::default();
        Self { survey, recording, tick: clock::tick(), seen, read, busy, newly_left_out }
    }

    pub fn roots(&self, roots: &[PathBuf]) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        for root in roots {
            let Ok((dir, name)) = Dir::holding(root) else { continue };
            let previous =
                self.recording.as_ref().and_then(|r| r.previous.roots.get(root.as_path()));
            let entry =
                self.entry(&Place::above(root), &dir, name, previous, &mut Worker::default())?;
            snapshot.roots.extend(entry.map(|entry| (root.into(), entry)));
        }
        Ok(snapshot)
    }

    /// Walks one entry of a directory that an earlier walk saw.
    pub fn revisit(&self, place: &Place, name: &OsStr) {
        if let Ok(dir) = Dir::open(&place.path) {
            let _ = self.entry(place, &dir, name, None, &mut Worker::default());
        }
    }

    /// Walks a directory that an earlier walk saw.
    pub fn revisit_all(&self, place: &Place) {
        if let Ok(dir) = Dir::open(&place.path) {
            let _ = self.directory(place.clone(), &dir, None, &mut Worker::default());
        }
    }

    /// What this snapshot leaves out and the previous one did not.
    pub fn newly_left_out(self) -> Vec<PathBuf> {
        std::mem::take(&mut lock(&self.newly_left_out))
    }

    /// `None` if it is gone, or if nothing is being recorded here.
    fn entry(
        &self,
        place: &Place,
        dir: &Dir,
        name: &OsStr,
        previous: Option<&Entry>,
        worker: &mut Worker,
    ) -> Result<Option<Entry>> {
        let entry = self.read(place, dir, name, previous, worker)?;
        if entry.as_ref().is_some_and(Entry::is_left_out)
            && !previous.is_some_and(Entry::is_left_out)
        {
            lock(&self.newly_left_out).push(place.path.join(name));
        }
        Ok(entry)
    }

    fn read(
        &self,
        place: &Place,
        dir: &Dir,
        name: &OsStr,
        previous: Option<&Entry>,
        worker: &mut Worker,
    ) -> Result<Option<Entry>> {
        let Ok(stat) = dir.stat(name) else { return Ok(None) };
        self.survey.entry(place, dir, name, &stat);
        let recording = self.recording.as_ref().filter(|_| place.tree.is_none());
        let node = match (disk::kind(&stat), recording) {
            (FileType::Directory, _) => {
                let inner =
                    Place { path: place.path.join(name), depth: place.depth + 1, ..place.clone() };
                let is_needless = recording.is_none() && self.survey.can_skip(place, name);
                if is_needless || self.survey.is_private(&inner.path) {
                    return Ok(None);
                } else if inner.depth > MAX_DEPTH {
                    self.survey.too_deep(&inner.path, &stat);
                    Node::LeftOut(Why::TooDeep)
                } else {
                    match dir.child(name) {
                        Ok(child) => self.directory(inner, &child, previous, worker)?,
                        Err(error) if disk::is_absent(&error) => return Ok(None),
                        Err(_) => self.unreadable(inner.path),
                    }
                }
            }
            (_, None) => return Ok(None),
            (FileType::RegularFile, Some(recording)) => {
                return self.file(recording, dir, name, stat, previous, worker);
            }
            (_, Some(_)) => return Ok(Entry::unread(dir, name, &stat).ok()),
        };
        Ok(recording.map(|_| Entry::new(&stat, node)))
    }

    fn unreadable(&self, path: PathBuf) -> Node {
        self.survey.gap(path);
        Node::LeftOut(Why::Unreadable)
    }

    fn file(
        &self,
        recording: &Recording<'_>,
        dir: &Dir,
        name: &OsStr,
        stat: Stat,
        previous: Option<&Entry>,
        worker: &mut Worker,
    ) -> Result<Option<Entry>> {
        let entry = |stat: &Stat, content| {
            Some(Entry::new(stat, Node::File { stamp: Stamp::of(stat, self.tick), content }))
        };
        let mut like = None;
        if let Some(Node::File { stamp, content: Some(blob) }) = previous.map(|entry| &entry.node) {
            // On tmpfs a write through a memory mapping leaves no trace in the stat data.
            let is_trusted = stamp.settled && !(recording.in_run && worker.is_on_tmpfs(dir, &stat));
            if is_trusted && stamp.is_untouched(&Stamp::of(&stat, self.tick)) {
                return Ok(entry(&stat, Some(*blob)));
            }
            like = Some(*blob);
        }
        if stat.st_size as u64 > recording.max_file {
            return Ok(entry(&stat, None));
        }
        let (file, stat) = match dir.file(name) {
            Ok(opened) => opened,
            Err(error) => return Ok(entry(&stat, None).filter(|_| !disk::is_absent(&error))),
        };
        let size = stat.st_size as u64;
        if size > recording.max_file {
            return Ok(entry(&stat, None));
        }
        let content = recording.pack.put_file(&file, size, like, &mut worker.buffer)?;
        let read = self.read.fetch_add(size, Relaxed) + size;
        if let Some(progress) = recording.progress {
            progress(self.seen.load(Relaxed), read);
        }
        Ok(entry(&stat, content))
    }

    fn directory(
        &self,
        mut place: Place,
        dir: &Dir,
        previous: Option<&Entry>,
        worker: &mut Worker,
    ) -> Result<Node> {
        let watch = self.survey.watch(&place, dir);
        let Ok(names) = dir.names() else { return Ok(self.unreadable(place.path)) };
        let recording = self.recording.as_ref();
        let (blob, old) = match (previous.map(|entry| &entry.node), recording) {
            (Some(Node::Dir(blob)), Some(recording)) => {
                (Some(*blob), listing(recording.pack, blob)?)
            }
            _ => (None, Listing::new()),
        };
        let name = place.path.file_name().unwrap_or_default();
        // A run cannot take a directory out of its own snapshot by making it look rebuildable, nor put one in.
        let is_rebuildable = match previous.filter(|_| recording.is_some_and(|r| r.in_run)) {
            Some(entry) if entry.node == Node::LeftOut(Why::Rebuildable) => true,
            Some(_) if !old.is_empty() => false,
            _ if place.depth == 1 => self.survey.is_cache(&place.path, &names),
            _ => places::is_rebuildable(name, names.iter().map(AsRef::as_ref)),
        };
        if git::is_git_directory(name, &names) {
            place.git = Some(place.path.as_path().into());
        } else if is_rebuildable && place.tree.is_none() && place.git.is_none() {
            place.tree = Some(place.path.as_path().into());
        }
        if !self.survey.directory(&mut place, dir, watch) {
            return Ok(Node::LeftOut(Why::Rebuildable));
        }

        let entries = self.entries(&place, dir, &names, &old, worker)?;
        let Some(recording) = recording.filter(|_| place.tree.is_none()) else {
            return Ok(Node::LeftOut(Why::Rebuildable));
        };
        let new: Listing =
            names.into_iter().zip(entries).filter_map(|(n, e)| Some((n, e?))).collect();
        match blob.filter(|_| new == old) {
            Some(same) => Ok(Node::Dir(same)),
            None => recording.pack.put(&format::encode(&new), None).map(Node::Dir),
        }
    }

    /// Works through a directory's entries, and shares those that are left whenever a core is idle.
    fn entries(
        &self,
        place: &Place,
        dir: &Dir,
        names: &[OsString],
        old: &Listing,
        worker: &mut Worker,
    ) -> Result<Vec<Option<Entry>>> {
        let is_big = self.seen.fetch_add(names.len(), Relaxed) + names.len() > WORTH_A_THREAD;
        let next = AtomicUsize::new(0);
        let work = |worker: &mut Worker, between: &mut dyn FnMut(usize)| {
            let mut done = Vec::new();
            loop {
                let position = next.fetch_add(1, Relaxed);
                let Some(name) = names.get(position) else { return Ok(done) };
                let seen = self.seen.load(Relaxed);
                let entry = self.entry(place, dir, name, find(old, name), worker);
                done.push((position, entry.inspect_err(|_| next.store(names.len(), Relaxed))?));
                // Guess that the rest are as big as this one was.
                let rest = names.len().saturating_sub(next.load(Relaxed));
                let is_dir = done.last().is_some_and(|(_, e)| e.as_ref().is_none_or(Entry::is_dir));
                between(rest * if is_dir { 1 + self.seen.load(Relaxed) - seen } else { 1 });
            }
        };
        let mut done = thread::scope(|scope| -> Result<_> {
            let mut helpers = Vec::new();
            let done = work(worker, &mut |rest| {
                let is_big = is_big || self.seen.load(Relaxed) > WORTH_A_THREAD;
                let claim = |busy| (busy < *HELPERS).then_some(busy + 1);
                if is_big && rest > 100 && self.busy.fetch_update(Relaxed, Relaxed, claim).is_ok() {
                    let helper =
                        thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, || {
                            let done = work(&mut Worker::default(), &mut |_| ());
                            self.busy.fetch_sub(1, Relaxed);
                            done
                        });
                    helpers.extend(helper.ok());
                }
            });
            let mut done = done?;
            for helper in helpers {
                // While this thread waits, its core is free for the helper to use.
                self.busy.fetch_sub(1, Relaxed);
                let theirs = helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                self.busy.fetch_add(1, Relaxed);
                done.extend(theirs?);
            }
            Ok(done)
        })?;
        done.sort_by_key(|(position, _)| *position);
        Ok(done.into_iter().map(|(_, entry)| entry).collect())
    }
}

/// What one thread keeps from file to file.
#[derive(Default)]
struct Worker {
    buffer: Vec<u8>,
    /// The last device seen, and whether it is a tmpfs.
    device: Option<(u64, bool)>,
}

impl Worker {
    fn is_on_tmpfs(&mut self, dir: &Dir, stat: &Stat) -> bool {
        self.device.take_if(|(device, _)| *device != stat.st_dev);
        let is_tmpfs = || fs::fstatfs(dir).is_ok_and(|system| system.f_type == TMPFS);
        self.device.get_or_insert_with(|| (stat.st_dev, is_tmpfs())).1
    }
}
