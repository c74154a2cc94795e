//! Which version one path goes back to.
//!
//! That depends only on the edits and on what is there now, so an undo that was cut off is finished by running it again.

use std::ffi::OsStr;
use std::path::Path;

use super::merge::{self, MOST_MERGED, Merge};
use crate::disk::Dir;
use crate::snapshot::{Entry, Node, Stamp, are_alike};
use crate::store::{Pack, Stored};
use crate::work::Edit;
use crate::{Error, Result};

pub const CHANGED_SINCE: &str = "changed since the run";
const CHANGED_BY_BOTH: &str = "somebody else changed it too, and the changes do not merge";

/// What is at a path now.
pub struct CurrentFile<'a> {
    pub entry: Option<Entry>,
    place: Option<(Dir, &'a OsStr)>,
}

/// How a path goes back.
pub struct Rules {
    /// Also over what others did to it.
    pub force: bool,
    /// Also where the run and somebody else wrote it at the same time.
    pub takes_mixed: bool,
    /// An undo that was cut off was half way through this path.
    pub is_half_done: bool,
    pub merge: Option<Merge>,
}

#[derive(Default)]
pub struct Wanted {
    /// `None` if it stays as it is.
    pub version: Option<Option<Entry>>,
    pub is_merged: bool,
    /// Why it does not go all the way back.
    pub kept: Option<&'static str>,
}

impl<'a> CurrentFile<'a> {
    pub fn at(path: &'a Path) -> Result<Self> {
        let place = Dir::holding(path).ok();
        let entry = place.as_ref().map(|(dir, name)| Entry::on_disk(dir, name));
        Ok(Self { entry: entry.transpose().map_err(Error::at(path))?.flatten(), place })
    }

    pub fn is_directory(&self) -> bool {
        self.entry.as_ref().is_some_and(Entry::is_dir)
    }

    fn is(&self, version: &Option<Entry>) -> bool {
        match (version, &self.entry, &self.place) {
            (Some(version), Some(now), Some((dir, name))) => version.is_still(now, dir, name),
            (version, now, _) => version.is_none() && now.is_none(),
        }
    }

    /// A large file that an undo has copied back has another inode.
    fn is_copy_of(&self, version: &Option<Entry>) -> bool {
        let facts =
            |entry: &Entry| entry.stamp().map(|stamp| (entry.mode, stamp.size, stamp.modified));
        let large = version.as_ref().filter(|version| version.is_left_out()).and_then(facts);
        large.is_some() && large == self.entry.as_ref().and_then(facts)
    }

    /// With its content in the store, so that the undo can be taken back, unless that is over `limit` bytes.
    pub fn stored(&self, pack: &Pack, limit: u64) -> Result<Option<Entry>> {
        let is_file = self.entry.as_ref().and_then(Entry::stamp).is_some();
        let opened =
            self.place.as_ref().filter(|_| is_file).and_then(|(dir, name)| dir.file(name).ok());
        let Some((file, stat)) =
            opened.filter(|(_, stat)| limit > 0 && crate::disk::weight(stat) <= limit)
        else {
            return Ok(self.entry.clone());
        };
        let content =
            pack.put_file(&file, stat.st_size as u64, Stored::Nothing, &mut Vec::new(), &|_| {
                Ok(())
            })?;
        Ok(Some(Entry::new(&stat, Node::File { stamp: Stamp::of(&stat, 0), content })))
    }
}

/// Goes backwards through a path's edits, from the latest that the path is at.
pub fn wanted(
    pack: &Pack,
    now: &CurrentFile<'_>,
    edits: &[&Edit],
    rules: &Rules,
) -> Result<Wanted> {
    let is_at = |edit: &&Edit| now.is(&edit.after) || now.is(&edit.before);
    let exact = edits.iter().rposition(is_at);
    let is_now =
        |version: &Option<Entry>| now.is(version) || (exact.is_none() && now.is_copy_of(version));
    let latest = exact
        .or_else(|| edits.iter().rposition(|edit| is_now(&edit.after) || is_now(&edit.before)));
    let cancel_out = edits
        .first()
        .zip(edits.last())
        .is_some_and(|(first, last)| are_alike(&first.before, &last.after));
    let mut wanted = Wanted::default();
    if latest.is_none() && cancel_out {
        return Ok(wanted);
    }

    let count = latest.map_or(edits.len(), |latest| latest + 1);
    for edit in edits.iter().take(count).rev() {
        let is = |version: &Option<Entry>| match &wanted.version {
            Some(reached) => are_alike(reached, version) || are_directories(reached, version),
            None => is_now(version),
        };
        let is_half_done = rules.is_half_done
            && wanted.version.is_none()
            && (now.entry.is_none() || now.is_directory());
        let is_as_left = is(&edit.after) || is_half_done;
        if !is_as_left && is(&edit.before) {
            continue;
        } else if edit.is_mixed && !rules.takes_mixed {
            wanted.kept = Some("somebody else wrote it at the same time as the run");
            break;
        } else if is_as_left || rules.force {
            wanted.version = Some(edit.before.clone());
            continue;
        }
        let current = match &wanted.version {
            Some(reached) => reached.clone(),
            None => now.stored(pack, MOST_MERGED)?,
        };
        match merge::taken_out(pack, edit, &current, rules.merge)? {
            Some(merged) => {
                wanted.version = Some(Some(merged));
                wanted.is_merged = true;
            }
            None => {
                wanted.kept =
                    Some(if wanted.version.is_some() { CHANGED_BY_BOTH } else { CHANGED_SINCE });
                break;
            }
        }
    }
    let has_other_mode = |version: &Option<Entry>| {
        version.as_ref().map(|it| it.mode) != now.entry.as_ref().map(|it| it.mode)
    };
    wanted.version.take_if(|version| now.is(version) && !has_other_mode(version));
    Ok(wanted)
}

fn are_directories(one: &Option<Entry>, other: &Option<Entry>) -> bool {
    [one, other].iter().all(|entry| entry.as_ref().is_some_and(Entry::is_dir))
}
