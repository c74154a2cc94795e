//! The refs and stashes of one git directory, from whichever backend has them.

use std::collections::BTreeMap;
use std::path::Path;

use super::names::{self, HEAD, STASH};
use super::reflog::{self, STASH_LOG};
use super::reftable::{self, Stack};
use super::repository::common_of;
use super::{Files, Item, Value, loose, packed};
use crate::git::config::Config;

/// For the content of all loose refs together.
const MAX_LOOSE_BYTES: usize = 1 << 30;

pub type Refs = BTreeMap<Item, Value>;

/// The repository's `extensions.NAME`: `None` with no config to read, and empty if it is not set.
pub fn extension(git: &Path, files: &dyn Files, name: &str) -> Option<Vec<u8>> {
    let config = Config::parse(&files.read(&common_of(git).join("config"))?).ok()?;
    Some(config.get("extensions", name).unwrap_or_default().to_vec())
}

/// The config decides, as it does for git, so that a planted table cannot hide the real refs.
pub fn uses_reftable(git: &Path, files: &dyn Files) -> bool {
    match extension(git, files, "refstorage") {
        Some(storage) => storage.starts_with(b"reftable"),
        None => files.read(&git.join(reftable::LIST)).is_some(),
    }
}

pub fn read(git: &Path, files: &dyn Files) -> Refs {
    let (mut refs, stash_log) = if uses_reftable(git, files) {
        let stack = Stack::read(git, files);
        (stack.refs(|_| true), stack.stash_log())
    } else {
        let log = files.read(&git.join(STASH_LOG)).unwrap_or_default();
        (read_files(git, files), reflog::parse(&log))
    };
    refs.remove(&Item::Ref(STASH.to_vec()));
    refs.extend(reflog::stashes(&stash_log));
    refs
}

/// The refs that `packed-refs` has.
pub fn in_packed(text: &[u8]) -> Refs {
    let entries = packed::entries(text);
    entries.filter_map(|(name, id)| Some((Item::Ref(name.to_vec()), loose::parse(id)?))).collect()
}

fn read_files(git: &Path, files: &dyn Files) -> Refs {
    // Git packs a ref before it removes its file, so reading in the other order misses none.
    let mut own_files = Vec::new();
    let mut read_bytes = 0;
    for name in [HEAD.to_vec()].into_iter().chain(loose::list(git, files)) {
        if names::is_valid(&name)
            && read_bytes < MAX_LOOSE_BYTES
            && let Some(text) = files.read(&git.join(names::as_path(&name)))
        {
            read_bytes += text.len();
            own_files.push((Item::Ref(name), loose::parse(&text)));
        }
    }
    let mut refs = in_packed(&files.read(&git.join(packed::FILE)).unwrap_or_default());
    for (item, value) in own_files {
        set(&mut refs, item, value);
    }
    refs
}

/// One ref of the files backend, given what its own file has.
pub fn loose_or_packed(git: &Path, name: &[u8], text: Option<&[u8]>) -> Option<Value> {
    match text {
        Some(text) => loose::parse(text),
        None => packed::find(git, name),
    }
}

pub fn set(refs: &mut Refs, item: Item, value: Option<Value>) {
    match value {
        Some(value) => refs.insert(item, value),
        None => refs.remove(&item),
    };
}

/// Whether a ref cannot exist because another has the name of its directory, or lies beneath it.
pub fn has_clash<T>(refs: &BTreeMap<Item, T>, name: &[u8]) -> bool {
    let directory = [name, b"/"].concat();
    let next = refs.range(Item::Ref(directory.clone())..).next();
    matches!(next, Some((Item::Ref(next), _)) if next.starts_with(&directory))
        || names::directories_above(name).any(|above| refs.contains_key(&Item::Ref(above.to_vec())))
}
