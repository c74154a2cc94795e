//! The index as values: comparing two, looking paths up, and writing one with other values.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::Path;

use super::names::directories_above;
use super::{Edit, Files, Item, Stage, Value};
use crate::git::index::file::{
    ASSUME_UNCHANGED, Cursor, INTENT_TO_ADD, IndexFile, MODE, Record, SKIP_WORKTREE, STAGE_SHIFT,
};
use crate::git::index::write::Writer;

pub const FILE: &str = "index";

/// The new value of each path that changes.
pub type Changes<'a> = BTreeMap<&'a [u8], Option<&'a Value>>;

/// The index with this content, unless git could not read it either.
pub fn parse<'a>(git: &Path, files: &dyn Files, bytes: Cow<'a, [u8]>) -> Option<IndexFile<'a>> {
    IndexFile::parse(bytes)?.joined(|name| files.read(&git.join(name)))
}

/// An index that is missing or malformed has no entries.
pub fn parse_or_empty<'a>(
    git: &Path,
    files: &dyn Files,
    bytes: Option<Cow<'a, [u8]>>,
) -> IndexFile<'a> {
    bytes.and_then(|bytes| parse(git, files, bytes)).unwrap_or(IndexFile::empty(20))
}

pub fn read(git: &Path, files: &dyn Files) -> IndexFile<'static> {
    parse_or_empty(git, files, files.read(&git.join(FILE)).map(Cow::Owned))
}

/// Moves past the entries for `path`, if the cursor is on them, and gives their value.
fn take_value(cursor: &mut Cursor<'_>, path: &[u8]) -> Option<Value> {
    let mut stages = Vec::new();
    while let Some(record) = cursor.record.filter(|_| cursor.path == path) {
        stages.push(Stage {
            number: record.stage(),
            mode: record.mode(),
            id: record.id.to_vec(),
            intent_to_add: record.extended_flags & INTENT_TO_ADD != 0,
            skip_worktree: record.extended_flags & SKIP_WORKTREE != 0,
            assume_unchanged: record.flags & ASSUME_UNCHANGED != 0,
        });
        cursor.advance();
    }
    (!stages.is_empty()).then_some(Value::Staged(stages))
}

pub fn differences(git: &Path, old: &IndexFile<'_>, new: &IndexFile<'_>) -> Vec<Edit> {
    let mut edits = Vec::new();
    let mut old = old.cursor();
    let mut new = new.cursor();
    loop {
        if let (Some(was), Some(is)) = (old.record, new.record)
            && was.stage() == 0
            && was.is_like(&is)
            && old.path == new.path
        {
            old.advance();
            new.advance();
            continue;
        }
        let Some(path) = old.current_path().into_iter().chain(new.current_path()).min() else {
            return edits;
        };
        let path = path.to_vec();
        let before = take_value(&mut old, &path);
        let after = take_value(&mut new, &path);
        if before != after {
            edits.push(Edit::new(git, Item::Staged(path), before, after));
        }
    }
}

/// The values of those of `paths` that are in the index.
pub fn values<'p>(
    index: &IndexFile<'_>,
    paths: impl Iterator<Item = &'p [u8]>,
) -> BTreeMap<&'p [u8], Value> {
    let mut cursor = index.cursor();
    let look_up = |path| {
        while cursor.current_path().is_some_and(|current| current < path) {
            cursor.advance();
        }
        Some((path, take_value(&mut cursor, path)?))
    };
    paths.collect::<BTreeSet<_>>().into_iter().filter_map(look_up).collect()
}

/// The one entry of a path that is in no conflict.
pub fn merged(value: Option<&Value>) -> Option<&Stage> {
    match value? {
        Value::Staged(stages) => stages.first().filter(|stage| stage.number == 0),
        _ => None,
    }
}

/// The changes that must be left out, or the index would have one name as a file and as a directory.
/// In a sparse index, `name/` stands for all that is beneath it, and so clashes with that too.
pub fn clashing<'a>(index: &IndexFile<'_>, changes: &Changes<'a>) -> BTreeSet<&'a [u8]> {
    let set = changes.iter().filter(|(_, value)| merged(**value).is_some());
    let set: BTreeSet<&'a [u8]> = set.map(|(path, _)| *path).collect();
    let mut clashing = BTreeSet::new();
    let mut directory = Vec::new();
    let mut check = |path: &[u8]| {
        let name = path.strip_suffix(b"/").unwrap_or(path);
        name.clone_into(&mut directory);
        directory.push(b'/');
        let from = set.range::<[u8], _>((Bound::Included(directory.as_slice()), Bound::Unbounded));
        let beneath = from.take_while(|other| other.starts_with(&directory));
        let above =
            directories_above(path).flat_map(|above| [Some(above), path.get(..=above.len())]);
        let above = above.filter_map(|above| set.get(above?));
        clashing.extend(beneath.chain(above).copied().filter(|other| *other != path));
    };
    let mut cursor = index.cursor();
    while let Some(record) = cursor.record.filter(|_| !set.is_empty()) {
        if record.stage() == 0 && !changes.contains_key(cursor.path.as_slice()) {
            check(&cursor.path);
        }
        cursor.advance();
    }
    for path in set.iter() {
        check(path);
    }

    // If a directory cannot be folded into one entry, what is in it must keep its own.
    let unfolded: Vec<_> = clashing.iter().copied().filter(|path| path.ends_with(b"/")).collect();
    for directory in unfolded {
        let from = changes
            .range::<&[u8], _>(directory..)
            .take_while(|(path, _)| path.starts_with(directory));
        clashing.extend(from.filter(|(_, value)| value.is_none()).map(|(path, _)| *path));
    }
    clashing
}

/// The file of an index with these changes. It is not split, which git does again if it is set to.
pub fn rewritten(index: &IndexFile<'_>, changes: &Changes<'_>) -> Vec<u8> {
    let mut writer = Writer::new(index.version(), index.id_length());
    let mut cursor = index.cursor();
    let mut is_sparse = index.extension(b"sdir").is_some();
    for (path, value) in changes {
        while let Some(record) = cursor.record.filter(|_| cursor.path.as_slice() <= *path) {
            if cursor.path != *path {
                writer.push(&cursor.path, record);
            }
            cursor.advance();
        }
        if let Some(Value::Staged(stages)) = value {
            is_sparse |= path.ends_with(b"/");
            for stage in stages.iter() {
                push_stage(&mut writer, path, stage);
            }
        }
    }
    while let Some(record) = cursor.record {
        writer.push(&cursor.path, record);
        cursor.advance();
    }
    // The record of resolved conflicts is the only optional extension that is no cache.
    if let Some(resolved) = index.extension(b"REUC") {
        writer.push_extension(b"REUC", resolved);
    }
    if is_sparse {
        writer.push_extension(b"sdir", b"");
    }
    writer.finish()
}

/// With no stat data, git compares the file's content the next time that it looks.
fn push_stage(writer: &mut Writer, path: &[u8], stage: &Stage) {
    let mut stat = [0; 40];
    if let Some(mode) = stat.get_mut(MODE) {
        mode.copy_from_slice(&stage.mode.to_be_bytes());
    }
    let flag = |is_set: bool, bit: u16| if is_set { bit } else { 0 };
    let flags =
        u16::from(stage.number & 3) << STAGE_SHIFT | flag(stage.assume_unchanged, ASSUME_UNCHANGED);
    let extended_flags =
        flag(stage.intent_to_add, INTENT_TO_ADD) | flag(stage.skip_worktree, SKIP_WORKTREE);
    writer.push(path, Record { stat: &stat, id: &stage.id, flags, extended_flags });
}

/// The blob that the index has at a path, unless that is in conflict.
pub fn staged_blob(git: &Path, path: &[u8]) -> Option<Vec<u8>> {
    let values = values(&read(git, &super::Disk), [path].into_iter());
    merged(values.get(path)).map(|stage| stage.id.clone())
}
