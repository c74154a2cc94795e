//! The one walk over the writable roots. It shows every entry to a [`Survey`], and may record a snapshot.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::thread;

use pinfold_policy::places;
use rustix::fs::FileType;

use super::recording::Worker;
use super::{Entry, Listing, Node, Place, Recording, Snapshot, Why, find, listing};
use crate::disk::{self, Dir};
use crate::held::Survey;
use crate::{Result, format, git};

/// Bounds the recursion and the open handles.
pub const MAX_DEPTH: usize = 256;
/// A tree with fewer entries is done before a second thread would have started.
const WORTH_A_THREAD: usize = 400;

static HELPERS: LazyLock<isize> = LazyLock::new(|| {
    thread::available_parallelism().map_or(0, |cores| cores.get().min(3) as isize - 1)
});

pub struct Walk<'a> {
    survey: &'a Survey<'a>,
    recording: Option<&'a Recording<'a>>,
    seen: AtomicUsize,
    /// How many more threads are at work than the one that the walk began with.
    busy: AtomicIsize,
}

impl<'a> Walk<'a> {
    pub fn new(survey: &'a Survey<'a>, recording: Option<&'a Recording<'a>>) -> Self {
        Self { survey, recording, seen: AtomicUsize::new(0), busy: AtomicIsize::new(0) }
    }

    pub fn roots(&self, roots: &[PathBuf]) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        for root in roots {
            let Ok((dir, name)) = Dir::holding(root) else { continue };
            let previous = self.recording.and_then(|it| it.previous.roots.get(root.as_path()));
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

    /// `None` if it is gone, or if nothing is being recorded here.
    fn entry(
        &self,
        place: &Place,
        dir: &Dir,
        name: &OsStr,
        previous: Option<&Entry>,
        worker: &mut Worker,
    ) -> Result<Option<Entry>> {
        let Ok(stat) = dir.stat(name) else { return Ok(None) };
        self.survey.entry(place, dir, name, &stat);
        let recording = self.recording.filter(|_| !place.is_left_out);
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
                return recording.file(place, dir, name, stat, previous, worker);
            }
            (_, Some(_)) => return Ok(Entry::seen(dir, name, &stat, 0).ok()),
        };
        Ok(recording.map(|_| Entry::new(&stat, node)))
    }

    fn unreadable(&self, path: PathBuf) -> Node {
        self.survey.gap(path);
        Node::LeftOut(Why::Unreadable)
    }

    fn directory(
        &self,
        mut place: Place,
        dir: &Dir,
        previous: Option<&Entry>,
        worker: &mut Worker,
    ) -> Result<Node> {
        let watch = self.survey.watch(&place, dir);
        let Ok(mut found) = dir.entries() else { return Ok(self.unreadable(place.path)) };
        let (blob, old) = match (previous.map(|entry| &entry.node), self.recording) {
            (Some(Node::Dir(blob)), Some(recording)) => {
                (Some(*blob), listing(recording.pack, blob)?)
            }
            _ => (None, Listing::new()),
        };
        self.classify(&mut place, found.iter().map(|(name, _)| name.as_os_str()), previous, &old);
        let is_recorded = self.recording.is_some() && !place.is_left_out;
        if !self.survey.directory(&mut place, dir, watch) && !is_recorded {
            return Ok(Node::LeftOut(Why::Rebuildable));
        }
        self.survey.list(&place, &found);
        self.seen.fetch_add(found.len(), Relaxed);
        if let Some(recording) = self.recording {
            recording.count_entries(found.len())?;
        } else {
            found.retain(|(name, kind)| self.survey.must_look_at(&place, name, *kind));
        }
        let mut names: Vec<OsString> = found.into_iter().map(|(name, _)| name).collect();
        names.sort_unstable();

        let entries = self.entries(&place, dir, &names, &old, worker)?;
        let Some(recording) = self.recording.filter(|_| is_recorded) else {
            return Ok(Node::LeftOut(Why::Rebuildable));
        };
        let new: Listing =
            names.into_iter().zip(entries).filter_map(|(n, e)| Some((n, e?))).collect();
        match blob.filter(|_| new == old) {
            Some(same) => Ok(Node::Dir(same)),
            None => recording.pack.put(&format::encode(&new), None).map(Node::Dir),
        }
    }

    /// Finds out whether a directory is git's, or the top of a rebuildable tree.
    fn classify<'n>(
        &self,
        place: &mut Place,
        names: impl Iterator<Item = &'n OsStr> + Clone,
        previous: Option<&Entry>,
        old: &Listing,
    ) {
        let name = place.path.file_name().unwrap_or_default();
        let marks =
            names.clone().filter(|name| git::MARKS.iter().any(|it| name.eq_ignore_ascii_case(it)));
        if git::is_git_directory(name, &Vec::from_iter(marks.map(OsStr::to_owned))) {
            place.git = Some(place.path.as_path().into());
            return;
        } else if place.is_left_out || place.git.is_some() {
            return;
        }
        let looks_rebuildable = match place.depth {
            1 => self.survey.is_cache(&place.path, names),
            _ => places::is_rebuildable(name, names),
        };
        let is_tracked = || self.recording.is_some_and(|it| it.git_tracks_something_in(place));
        // A run cannot take a directory out of its own snapshot by making it look rebuildable, nor put one in.
        let (is_tree, is_left_out) =
            match previous.filter(|_| self.recording.is_some_and(|it| it.in_run)) {
                Some(entry) if entry.node == Node::LeftOut(Why::Rebuildable) => (true, true),
                Some(_) if !old.is_empty() => {
                    let was = old.iter().map(|(name, _)| name.as_os_str());
                    (place.depth > 1 && places::is_rebuildable(name, was), false)
                }
                _ => (looks_rebuildable, looks_rebuildable && !is_tracked()),
            };
        place.is_left_out = is_left_out;
        if is_tree && (is_left_out || place.tree.is_none()) {
            place.tree = Some(place.path.as_path().into());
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
        let next = AtomicUsize::new(0);
        let work = |worker: &mut Worker, between: &mut dyn FnMut(usize)| -> Result<_> {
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
                let is_big = self.seen.load(Relaxed) > WORTH_A_THREAD;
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
