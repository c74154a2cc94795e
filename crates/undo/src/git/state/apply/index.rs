//! Changing what is staged.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::directory::GitDirectory;
use super::lock::Lock;
use super::{Failure, Refused, clashes, is_due, malformed, pruned};
use crate::disk;
use crate::git::Index;
use crate::git::index::file::IndexFile;
use crate::git::objects::Objects;
use crate::git::state::staged::{self, Changes};
use crate::git::state::{Disk, Edit, Item, Stage, Value, names};

/// A submodule's commit is in the submodule's own repository.
const SUBMODULE_MODE: u32 = 0o160000;

fn path_of(edit: &Edit) -> &[u8] {
    match &edit.item {
        Item::Staged(path) | Item::Ref(path) | Item::Stash(path) => path,
    }
}

fn stages_of(edit: &Edit) -> &[Stage] {
    match &edit.after {
        Some(Value::Staged(stages)) => stages,
        _ => &[],
    }
}

pub fn change<'e>(
    directory: &GitDirectory,
    edits: &[&'e Edit],
    objects: &mut Objects<'_>,
) -> io::Result<Refused<'e>> {
    let mut lock = Lock::take(directory, staged::FILE)?;
    let id_length =
        edits.iter().find_map(|edit| stages_of(edit).first()).map_or(20, |stage| stage.id.len());
    let index = read(&directory.path)?.unwrap_or(IndexFile::empty(id_length));
    let now = staged::values(&index, edits.iter().map(|edit| path_of(edit)));

    let mut refused = Refused::new();
    let mut changes = Changes::new();
    for edit in edits {
        let path = path_of(edit);
        match is_due(edit, now.get(path))
            .and_then(|is_due| check(edit, &index, objects).map(|()| is_due))
        {
            Ok(true) => _ = changes.insert(path, edit.after.as_ref()),
            Ok(false) => {}
            Err(error) => refused.push((*edit, error)),
        }
    }
    let clashing = staged::clashing(&index, &changes);
    changes.retain(|path, _| !clashing.contains(path));
    refused.extend(
        edits.iter().filter(|edit| clashing.contains(path_of(edit))).map(|edit| (*edit, clashes())),
    );
    if changes.is_empty() {
        return Ok(refused);
    }

    lock.write(&staged::rewritten(&index, &changes))?;
    // Git trusts the stat data only of files that are older than the index. A later time would have it trust
    // that of a file which changed in the moment in which it was staged.
    if let Ok(old) = directory.top.stat(staged::FILE.as_ref())
        && let Ok(seconds) = u64::try_from(old.st_mtime)
        && let Some(time) =
            SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, old.st_mtime_nsec as u32))
    {
        lock.file.set_modified(time)?;
    }
    lock.commit()?;
    Ok(refused)
}

/// `None` if there is no index, or only a damaged one. One that a later git wrote is not to be replaced.
fn read(git: &Path) -> io::Result<Option<IndexFile<'static>>> {
    let bytes = match disk::read(&git.join(staged::FILE), Index::MAX_BYTES) {
        Err(error) if disk::is_absent(&error) => return Ok(None),
        read => read?,
    };
    let is_of_later_version =
        matches!(bytes.as_slice(), [b'D', b'I', b'R', b'C', 0, 0, 0, 5..=255, ..]);
    let index = staged::parse(git, &Disk, bytes.into());
    let is_known = |signature: &[u8; 4]| matches!(signature, [b'A'..=b'Z', ..] | b"sdir");
    if is_of_later_version
        || index.iter().flat_map(IndexFile::extensions).any(|(signature, _)| !is_known(signature))
    {
        let why = "the index has a form that Pinfold cannot write; use `git restore --staged`";
        return Err(io::Error::new(io::ErrorKind::Unsupported, why));
    }
    Ok(index)
}

fn check(edit: &Edit, index: &IndexFile<'_>, objects: &mut Objects<'_>) -> io::Result<()> {
    let path = path_of(edit);
    let stages = stages_of(edit);
    let fits =
        |stage: &Stage| stage.id.len() == index.id_length() && matches!(stage.id.len(), 20 | 32);
    if path.is_empty() || path.contains(&0) || !stages.iter().all(fits) {
        return Err(malformed());
    }
    let mut stored =
        stages.iter().filter(|stage| stage.mode != SUBMODULE_MODE && !stage.intent_to_add);
    if stored.any(|stage| objects.lacks(&stage.id)) { Err(pruned()) } else { Ok(()) }
}

/// One for each reason, since a locked index refuses every path alike.
pub fn failures(git: &Path, refused: Refused<'_>) -> Vec<Failure> {
    let mut by_reason = BTreeMap::new();
    for (edit, error) in refused {
        by_reason.entry(error.to_string()).or_insert((error, Vec::new())).1.push(path_of(edit));
    }
    let failure = |(error, paths): (_, Vec<_>)| {
        (git.to_owned(), names::spoken_paths(paths.into_iter()), error)
    };
    by_reason.into_values().map(failure).collect()
}
