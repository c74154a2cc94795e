//! Looking paths up in one commit.

use std::collections::HashMap;

use crate::git::objects::{Id, Objects, fields};
use crate::git::state::{Value, staged};
use crate::git::take_until;

const DIRECTORY_MODE: u32 = 0o040000;

/// The mode and the id of each name in a tree.
type Listing = HashMap<Vec<u8>, (u32, Id)>;

pub struct Trees<'o, 'b> {
    objects: &'o mut Objects<'b>,
    root: Option<Id>,
    listings: HashMap<Id, Option<Listing>>,
}

/// What a commit has at a path.
pub struct Committed(Option<(u32, Id)>);

impl Committed {
    /// Whether git shows nothing as staged while the index has this.
    pub fn is(&self, value: Option<&Value>) -> bool {
        match (&self.0, staged::merged(value)) {
            (Some((mode, id)), Some(stage)) => {
                stage.mode == *mode && stage.id == *id && !stage.intent_to_add
            }
            (committed, _) => committed.is_none() && value.is_none(),
        }
    }
}

impl<'o, 'b> Trees<'o, 'b> {
    pub fn of(commit: &Id, objects: &'o mut Objects<'b>) -> Self {
        let root =
            objects.read("commit", commit).and_then(|commit| fields(&commit, b"tree ").next());
        Self { objects, root, listings: HashMap::new() }
    }

    /// `None` if it cannot be read. A path that ends in a slash asks for a directory, as in a sparse index.
    pub fn at(&mut self, path: &[u8]) -> Option<Committed> {
        let mut entry = (DIRECTORY_MODE, self.root.clone()?);
        for name in path.split(|byte| *byte == b'/').filter(|name| !name.is_empty()) {
            let (DIRECTORY_MODE, id) = entry else { return Some(Committed(None)) };
            let listing = self.listings.entry(id).or_insert_with_key(|id| list(self.objects, id));
            let Some(found) = listing.as_ref()?.get(name) else { return Some(Committed(None)) };
            entry = found.clone();
        }
        let is_of_that_kind = (entry.0 == DIRECTORY_MODE) == path.ends_with(b"/");
        Some(Committed(is_of_that_kind.then_some(entry)))
    }
}

fn list(objects: &mut Objects<'_>, id: &Id) -> Option<Listing> {
    let tree = objects.read("tree", id)?;
    let mut rest = &*tree;
    let mut listing = Listing::new();
    while !rest.is_empty() {
        let mode =
            u32::from_str_radix(str::from_utf8(take_until(&mut rest, b' ')?).ok()?, 8).ok()?;
        let name = take_until(&mut rest, 0)?;
        listing.insert(name.to_vec(), (mode, rest.split_off(..id.len())?.to_vec()));
    }
    Some(listing)
}
