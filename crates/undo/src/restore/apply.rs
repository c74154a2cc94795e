//! Making the real tree go through a list of changes.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, Uid};

use super::moved_trees;
use crate::disk::{self, Dir};
use crate::progress::{Progress, Screen};
use crate::run::Layer;
use crate::snapshot::{Change, Entry, Node, Stamp};
use crate::store::{LargeFiles, Pack};

/// Where the new content comes from.
pub enum Source<'a> {
    Store(ContentSources<'a>),
    Layer(&'a Layer),
}

pub struct ContentSources<'a> {
    pub pack: &'a Pack,
    pub large: &'a LargeFiles,
    /// A larger file is known by its time, and so gets that back.
    pub large_from: u64,
    /// Whether a file may go although there is no room to keep it.
    pub may_discard: bool,
    pub links: RefCell<Links>,
}

/// The inode that a file with several names had, its mode, and what it held.
type LinkKey = (u64, u32, Option<([u8; 32], u64)>);
/// A name that each such file has on the disk.
pub type Links = HashMap<LinkKey, PathBuf>;

pub fn link_key(entry: &Entry) -> Option<LinkKey> {
    let stamp = entry.stamp().filter(|stamp| stamp.is_linked())?;
    Some((stamp.inode, entry.mode, entry.content().identity()))
}

/// The stamp of a file whose content is not in the pack.
fn unstored(entry: &Option<Entry>) -> Option<&Stamp> {
    entry.as_ref().filter(|entry| entry.is_left_out())?.stamp()
}

fn is_only_chmod(change: &Change) -> bool {
    let stamps = change.old.as_ref().and_then(Entry::stamp).zip(unstored(&change.new));
    stamps.is_some_and(|(old, new)| old.is_same_file(new))
}

/// Goes through changes, sorted by path. Each file is replaced in one step, and only if it is still as the change
/// expects. Returns what failed.
pub fn apply(
    changes: &[Change],
    source: &Source<'_>,
    screen: &dyn Screen,
) -> Vec<(PathBuf, io::Error)> {
    let mut failures: Vec<(PathBuf, io::Error)> = Vec::new();
    let progress = Progress::new(screen);
    if let Source::Store(sources) = source {
        failures = Progress::new(screen)
            .during("keeping large files for a redo", || sources.keep_large_files(changes));
    }
    let mut passed_over: HashSet<_> = failures.iter().map(|(path, _)| path.clone()).collect();
    for tree in moved_trees::among(changes.iter()) {
        failures.extend(tree.move_back().err().map(|error| (tree.to.clone(), error)));
        passed_over.extend([tree.from, tree.to]);
    }
    let doable = || changes.iter().filter(|change| !passed_over.contains(&change.path));
    let mut done = 0;
    let mut attempt = |change: &Change, result: io::Result<()>| {
        done += 1;
        progress.show(|| format!("restoring: {} of {}", done.min(changes.len()), changes.len()));
        failures.extend(result.err().map(|error| (change.path.clone(), error)));
    };
    let is_in_the_way = |change: &&Change| {
        change
            .old
            .as_ref()
            .is_some_and(|old| change.new.as_ref().is_none_or(|new| new.is_dir() != old.is_dir()))
    };
    let (objects, others): (Vec<_>, Vec<_>) = (doable().rev().filter(is_in_the_way))
        .partition(|change| repository_of_object(change, changes).is_some());

    for change in others.iter() {
        attempt(change, remove(change));
    }
    for change in doable().filter(|change| change.new.is_some()) {
        attempt(change, put(change, source));
    }
    // Until the refs and the index are in place they need their objects, so a repository that is cut off still works.
    for change in objects {
        let git = repository_of_object(change, changes).unwrap_or(&change.path);
        if !failures
            .iter()
            .any(|(path, error)| path.starts_with(git) && disk::is_out_of_room(error))
        {
            failures.extend(remove(change).err().map(|error| (change.path.clone(), error)));
        }
    }
    // Last, and from the inside out, since a mode can lock the door.
    for change in changes.iter().rev() {
        failures.extend(set_directory_mode(change).err().map(|error| (change.path.clone(), error)));
    }
    failures.sort_by(|a, b| a.0.cmp(&b.0));
    failures.dedup_by(|a, b| a.0 == b.0);
    if let Source::Store(sources) = source {
        let has_failed = |change: &&Change| {
            failures.binary_search_by(|(path, _)| path.cmp(&change.path)).is_ok()
        };
        let needed: HashSet<_> = changes
            .iter()
            .filter(has_failed)
            .filter_map(|it| unstored(&it.new))
            .map(Stamp::file_id)
            .collect();
        let restored = changes.iter().filter_map(|change| unstored(&change.new));
        for stamp in restored.filter(|stamp| !needed.contains(&stamp.file_id())) {
            sources.large.forget(stamp);
        }
    }
    failures
}

impl ContentSources<'_> {
    /// Before anything is removed, since a file that goes from one place may be wanted in another.
    fn keep_large_files(&self, changes: &[Change]) -> Vec<(PathBuf, io::Error)> {
        let wanted: HashSet<_> =
            changes.iter().filter_map(|it| unstored(&it.new)).map(Stamp::file_id).collect();
        let keep = |change: &Change| {
            let Some(stamp) =
                change.old.as_ref().and_then(Entry::stamp).filter(|_| !is_only_chmod(change))
            else {
                return Ok(());
            };
            let place = || Dir::holding(&change.path);
            if wanted.contains(&stamp.file_id()) {
                place().and_then(|(dir, name)| self.large.keep_nearby(&dir, name, stamp))
            } else if unstored(&change.old).is_none() {
                Ok(())
            } else {
                let kept = place().and_then(|(dir, name)| self.large.keep(&dir, name, stamp));
                kept.or_else(|error| match error {
                    _ if self.may_discard || disk::is_absent(&error) => Ok(()),
                    error => Err(io::Error::other(format!(
                        "what is there now could not be kept for a redo ({error}); --clean goes ahead without"
                    ))),
                })
            }
        };
        changes
            .iter()
            .filter_map(|change| Some((change.path.clone(), keep(change).err()?)))
            .collect()
    }

    fn put_file(&self, path: &Path, dir: &Dir, name: &OsStr, new: &Entry) -> io::Result<()> {
        let Node::File { stamp, content } = &new.node else { return Ok(()) };
        let link = |other: &PathBuf| {
            let (from, other) = Dir::holding(other)?;
            dir.put(name, |draft| Ok(fs::linkat(&from, other, dir, draft, AtFlags::empty())?))
        };
        let key = link_key(new);
        if key.is_some_and(|key| {
            self.links.borrow().get(&key).is_some_and(|other| link(other).is_ok())
        }) {
            return Ok(());
        }
        if content.is_nothing() {
            self.large.put_back(stamp, dir, name, new.mode)?;
            give_to_owner(dir, name, new);
        } else {
            dir.put_file(name, new.mode, |file: &mut File| {
                let _ = std::os::unix::fs::fchown(&*file, Some(new.owner.0), Some(new.owner.1));
                self.pack.write_file(content, file)?;
                let modified = UNIX_EPOCH + Duration::from_nanos(stamp.modified.max(0) as u64);
                if stamp.size > self.large_from { file.set_modified(modified) } else { Ok(()) }
            })?;
        }
        self.links.borrow_mut().extend(key.map(|key| (key, path.to_owned())));
        Ok(())
    }
}

/// Only root can give a file to another user, and only root's restore would take one away.
fn give_to_owner(dir: &Dir, name: &OsStr, entry: &Entry) {
    let (user, group) = entry.owner;
    let _ = fs::chownat(
        dir,
        name,
        Some(Uid::from_raw(user)),
        Some(Gid::from_raw(group)),
        AtFlags::SYMLINK_NOFOLLOW,
    );
}

/// If a change removes one of git's objects from a repository that stays, that repository.
fn repository_of_object<'a>(change: &'a Change, all: &[Change]) -> Option<&'a Path> {
    let objects = change.path.ancestors().skip(1).find(|above| above.ends_with("objects"))?;
    let find = |path: &Path| all.get(all.binary_search_by(|it| it.path.as_path().cmp(path)).ok()?);
    // What is in the way of something new cannot wait.
    let mut up_to_objects = change.path.ancestors().take_while(|above| *above != objects);
    let can_wait = find(objects).is_none()
        && up_to_objects.all(|path| find(path).is_none_or(|it| it.new.is_none()));
    objects.parent().filter(|git| can_wait && git.iter().any(|name| name == ".git"))
}

fn open_for_change(path: &Path) -> io::Result<(Dir, &OsStr, Option<Entry>)> {
    let (dir, name) = Dir::holding(path)?;
    let now = Entry::on_disk(&dir, name)?;
    Ok((dir.writable()?, name, now))
}

fn changed_meanwhile() -> io::Error {
    io::Error::other("it has just changed")
}

fn remove(Change { path, old, .. }: &Change) -> io::Result<()> {
    let (dir, name, now) = match open_for_change(path) {
        Err(error) if disk::is_absent(&error) => return Ok(()),
        opened => opened?,
    };
    match old.as_ref().zip(now) {
        Some((old, now)) if !old.is_still(&now, &dir, name) => Err(changed_meanwhile()),
        Some((Entry { node: Node::LeftOut(_), .. }, _)) => dir.remove_tree(name),
        Some((old, _)) if old.is_dir() => {
            // What a killed undo left would keep the directory from going.
            let inner = dir.child(name)?.writable()?;
            inner
                .names()?
                .iter()
                .filter(|name| disk::is_draft(name))
                .try_for_each(|it| inner.remove(it))?;
            drop(inner);
            dir.remove(name)
        }
        _ => dir.remove(name),
    }
}

fn put(change: &Change, source: &Source<'_>) -> io::Result<()> {
    let Change { path, old, new: Some(new) } = change else { return Ok(()) };
    let (dir, name, now) = open_for_change(path)?;
    match &now {
        Some(now) if now.is_dir() && new.is_dir() => return Ok(()),
        Some(now) if !old.as_ref().is_some_and(|old| old.is_still(now, &dir, name)) => {
            return Err(changed_meanwhile());
        }
        Some(_) if is_only_chmod(change) => return dir.set_mode(name, new.mode),
        _ => {}
    }
    let own = |name: &OsStr| give_to_owner(&dir, name, new);
    match (&new.node, source) {
        (Node::File { .. }, Source::Store(sources)) => sources.put_file(path, &dir, name, new),
        (Node::File { .. }, Source::Layer(layer)) => {
            dir.put_file(name, new.mode, |file: &mut File| {
                let _ = std::os::unix::fs::fchown(&*file, Some(new.owner.0), Some(new.owner.1));
                let version = layer.version_of(path).ok_or(io::ErrorKind::NotFound)?;
                let (dir, name) = Dir::holding(&version)?;
                io::copy(&mut dir.file(name)?.0, file).map(drop)
            })
        }
        (Node::Link(target), _) => dir.put_link(name, target).map(|()| own(name)),
        (Node::Fifo, _) => dir.put(name, |draft| {
            fs::mknodat(&dir, draft, FileType::Fifo, Mode::RUSR, 0)?;
            own(draft);
            dir.set_mode(draft, new.mode)
        }),
        (Node::Dir(_), _) => Ok(fs::mkdirat(&dir, name, Mode::RWXU).map(|()| own(name))?),
        (Node::Special | Node::LeftOut(_), _) => Err(io::Error::other("no snapshot holds it")),
    }
}

fn set_directory_mode(Change { path, new, .. }: &Change) -> io::Result<()> {
    let Some(new) = new.as_ref().filter(|new| new.is_dir()) else { return Ok(()) };
    let (dir, name) = Dir::holding(path)?;
    match Entry::on_disk(&dir, name)? {
        Some(now) if now.is_dir() && now.mode != new.mode => dir.set_mode(name, new.mode),
        _ => Ok(()),
    }
}
