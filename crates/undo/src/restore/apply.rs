//! Making the real tree go through a list of changes.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, RenameFlags, Uid};

use crate::disk::{self, Dir};
use crate::run::Layer;
use crate::snapshot::{Change, Entry, Node};
use crate::store::Pack;

/// Where the new content comes from.
pub enum Source<'a> {
    Store(&'a Pack),
    Layers(&'a [Layer]),
}

impl Source<'_> {
    /// Writes out the content of a file. After an error, what was written must be thrown away.
    pub fn copy(&self, path: &Path, entry: &Entry, out: &mut impl io::Write) -> io::Result<()> {
        match (self, &entry.node) {
            (Self::Store(pack), Node::File { content: Some(blob), .. }) => pack.copy_to(blob, out),
            (Self::Layers(layers), _)
                if let Some(at) = layers.iter().find_map(|l| l.version_of(path)) =>
            {
                let (dir, name) = Dir::holding(&at)?;
                io::copy(&mut dir.file(name)?.0, out).map(drop)
            }
            _ => Err(io::Error::other("no snapshot holds it")),
        }
    }
}

/// Goes through changes, sorted by path, and moves files `(from, to)`. Each file is replaced in one step, and only if
/// it is still as the change expects. Returns what failed.
pub fn apply(
    changes: &[Change],
    moves: &[(PathBuf, PathBuf)],
    source: &Source<'_>,
) -> Vec<(PathBuf, io::Error)> {
    let mut failures = Vec::new();
    let mut attempt = |path: &Path, result: io::Result<()>| {
        failures.extend(result.err().map(|error| (path.to_owned(), error)));
    };
    let is_in_the_way = |change: &&Change| {
        change
            .old
            .as_ref()
            .is_some_and(|old| change.new.as_ref().is_none_or(|new| new.is_dir() != old.is_dir()))
    };
    // A directory that a file is still to be moved out of has to wait.
    let waits = |change: &&Change| moves.iter().any(|(from, _)| from.starts_with(&change.path));
    let (objects, others): (Vec<_>, Vec<_>) = (changes.iter().rev().filter(is_in_the_way))
        .partition(|change| repository_of_object(change, changes).is_some());
    let (later, first): (Vec<_>, Vec<_>) = others.into_iter().partition(waits);

    first.iter().for_each(|change| attempt(&change.path, remove(change)));
    changes.iter().for_each(|change| attempt(&change.path, put(change, source)));
    moves.iter().for_each(|(from, to)| attempt(to, rename(from, to)));
    later.iter().for_each(|change| attempt(&change.path, remove(change)));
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
    failures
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
        _ => dir.remove(name),
    }
}

fn put(Change { path, old, new }: &Change, source: &Source<'_>) -> io::Result<()> {
    let Some(new) = new else { return Ok(()) };
    let (dir, name, now) = open_for_change(path)?;
    match &now {
        Some(now) if now.is_dir() && new.is_dir() => return Ok(()),
        Some(now) if !old.as_ref().is_some_and(|old| old.is_still(now, &dir, name)) => {
            return Err(changed_meanwhile());
        }
        // A file that is too large for a snapshot can still have its mode back.
        Some(now)
            if now
                .stamp()
                .zip(new.stamp())
                .is_some_and(|(a, b)| new.is_left_out() && a.is_same_file(b)) =>
        {
            return dir.set_mode(name, new.mode);
        }
        _ => {}
    }
    // Only root can give a file to another user, and only root's restore would take one away.
    let (user, group) = (Some(Uid::from_raw(new.owner.0)), Some(Gid::from_raw(new.owner.1)));
    let own = |name: &OsStr| _ = fs::chownat(&dir, name, user, group, AtFlags::SYMLINK_NOFOLLOW);
    match &new.node {
        Node::File { .. } => dir.put_file(name, new.mode, |file: &mut File| {
            let _ = fs::fchown(&*file, user, group);
            source.copy(path, new, file)
        }),
        Node::Link(target) => dir.put_link(name, target).map(|()| own(name)),
        Node::Fifo => dir.put(name, |draft| {
            fs::mknodat(&dir, draft, FileType::Fifo, Mode::RUSR, 0)?;
            own(draft);
            dir.set_mode(draft, new.mode)
        }),
        Node::Dir(_) => Ok(fs::mkdirat(&dir, name, Mode::RWXU).map(|()| own(name))?),
        Node::Special | Node::LeftOut(_) => Err(io::Error::other("no snapshot holds it")),
    }
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let ((from_dir, from, _), (to_dir, to, _)) = (open_for_change(from)?, open_for_change(to)?);
    Ok(fs::renameat_with(&from_dir, from, &to_dir, to, RenameFlags::NOREPLACE)?)
}

fn set_directory_mode(Change { path, new, .. }: &Change) -> io::Result<()> {
    let Some(new) = new.as_ref().filter(|new| new.is_dir()) else { return Ok(()) };
    let (dir, name) = Dir::holding(path)?;
    match Entry::on_disk(&dir, name)? {
        Some(now) if now.is_dir() && now.mode != new.mode => dir.set_mode(name, new.mode),
        _ => Ok(()),
    }
}
