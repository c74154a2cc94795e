//! The differences between two snapshots.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Entry, Node, Snapshot, listing};
use crate::Result;
use crate::store::Pack;

#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// Sorted by path, so a directory comes before what is in it. Only roots that both have are compared.
pub fn changes(pack: &Pack, old: &Snapshot, new: &Snapshot) -> Result<Vec<Change>> {
    let shared = old.roots.iter().rev().filter_map(|(root, old)| {
        let new = Some(new.roots.get(root)?.clone());
        Some(Change { path: root.0.clone(), old: Some(old.clone()), new })
    });
    compare(pack, shared.collect(), |_| true)
}

/// The entries at and beneath `path` that `wanted` picks.
pub fn contents(
    pack: &Pack,
    path: &Path,
    entry: &Entry,
    wanted: impl Fn(&Entry) -> bool,
) -> Result<Vec<(PathBuf, Entry)>> {
    let top = Change { path: path.to_owned(), old: None, new: Some(entry.clone()) };
    let found = compare(pack, vec![top], |change| change.new.as_ref().is_some_and(&wanted))?;
    Ok(found.into_iter().filter_map(|change| Some((change.path, change.new?))).collect())
}

fn compare(
    pack: &Pack,
    mut waiting: Vec<Change>,
    wanted: impl Fn(&Change) -> bool,
) -> Result<Vec<Change>> {
    let mut found = Vec::new();
    while let Some(pair) = waiting.pop() {
        let mut children = BTreeMap::<OsString, [Option<Entry>; 2]>::new();
        let nodes = [&pair.old, &pair.new].map(|side| side.as_ref().map(|entry| &entry.node));
        // What a left-out directory holds is unknown, which is not the same as nothing.
        let is_unknown = matches!(nodes, [Some(Node::LeftOut(_)), _] | [_, Some(Node::LeftOut(_))]);
        if let [old, new] = nodes
            && old != new
            && !is_unknown
        {
            if let Some(Node::Dir(blob)) = old {
                children
                    .extend(listing(pack, blob)?.into_iter().map(|(n, e)| (n, [Some(e), None])));
            }
            if let Some(Node::Dir(blob)) = new {
                for (name, entry) in listing(pack, blob)? {
                    let [_, new] = children.entry(name).or_default();
                    *new = Some(entry);
                }
            }
        }
        let differing = children.into_iter().rev().filter(|(_, [old, new])| old != new);
        waiting.extend(differing.map(|(name, [old, new])| Change {
            path: pair.path.join(name),
            old,
            new,
        }));
        if !pair.is_none() && wanted(&pair) {
            found.push(pair);
        }
    }
    Ok(found)
}

pub fn are_alike(a: &Option<Entry>, b: &Option<Entry>) -> bool {
    a.as_ref().zip(b.as_ref()).map_or(a.is_none() && b.is_none(), |(a, b)| a.is_like(b))
}

impl Change {
    /// Whether the two sides are alike.
    pub fn is_none(&self) -> bool {
        are_alike(&self.old, &self.new)
    }

    /// Whether neither side is anything but a directory with its contents on record.
    pub fn is_of_directory(&self) -> bool {
        self.old.iter().chain(&self.new).all(|entry| matches!(entry.node, Node::Dir(_)))
    }
}
