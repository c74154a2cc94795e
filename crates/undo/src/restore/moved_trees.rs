//! Rebuildable trees that went along when a directory above them was renamed. No snapshot holds one, so it is moved back.

use std::io;
use std::path::{Path, PathBuf};

use crate::disk::{self, Dir};
use crate::snapshot::{Change, Entry, Node, Why};

pub struct MovedTree {
    pub from: PathBuf,
    pub to: PathBuf,
}

fn is_tree(entry: &Option<Entry>) -> bool {
    entry.as_ref().is_some_and(|entry| entry.node == Node::LeftOut(Why::Rebuildable))
}

fn shared_ending(one: &Path, other: &Path) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one == other).count()
}

/// Pairs each tree that is to come with the one tree that is to go and whose path ends most alike.
pub fn among<'a>(changes: impl Iterator<Item = &'a Change> + Clone) -> Vec<MovedTree> {
    let going = changes.clone().filter(|change| is_tree(&change.old) && change.new.is_none());
    let coming = changes.filter(|change| is_tree(&change.new) && change.old.is_none());
    let mut going: Vec<_> = going.map(|change| change.path.as_path()).collect();
    let mut coming: Vec<_> = coming.map(|change| change.path.as_path()).collect();
    let closest = |path: &Path, others: &[&'a Path]| {
        let most =
            others.iter().map(|other| shared_ending(path, other)).max().filter(|most| *most > 0)?;
        let mut best = others.iter().filter(|other| shared_ending(path, other) == most);
        best.next().filter(|_| best.next().is_none()).copied()
    };
    let mut moved = Vec::new();
    // A pair that is taken out can settle a tie between others.
    while let Some((from, to)) = coming.iter().find_map(|to| {
        Some((closest(to, &going).filter(|from| closest(from, &coming) == Some(to))?, *to))
    }) {
        going.retain(|other| *other != from);
        coming.retain(|other| *other != to);
        moved.push(MovedTree { from: from.to_owned(), to: to.to_owned() });
    }
    moved
}

impl MovedTree {
    pub fn move_back(&self) -> io::Result<()> {
        disk::make_directories(self.to.parent().unwrap_or(&self.to))?;
        let (from, name) = Dir::holding(&self.from)?;
        let (to, new_name) = Dir::holding(&self.to)?;
        Ok(rustix::fs::renameat(&from.writable()?, name, &to.writable()?, new_name)?)
    }
}
