//! Taking one edit out of a file that somebody else has changed too.

use similar::TextMerge;

use crate::Result;
use crate::git::config::Config;
use crate::snapshot::{Entry, Node, Stamp};
use crate::store::Pack;
use crate::work::Edit;

/// A larger file is not merged.
pub const MOST_MERGED: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub enum Merge {
    Lines,
    /// Git's config.
    Keys,
}

/// `current` without what `edit` did to it. `None` if that is not clean.
pub fn taken_out(
    pack: &Pack,
    edit: &Edit,
    current: &Option<Entry>,
    how: Option<Merge>,
) -> Result<Option<Entry>> {
    let (Some(how), Some(before), Some(after), Some(current)) =
        (how, &edit.before, &edit.after, current)
    else {
        return Ok(None);
    };
    if [before, after, current].iter().any(|entry| entry.stamp().is_none()) {
        return Ok(None);
    }
    let mode = if current.mode == after.mode { before.mode } else { current.mode };
    if before.holds_the_same(after) {
        return Ok(Some(Entry { mode, ..current.clone() }));
    } else if current.holds_the_same(after) {
        return Ok(Some(Entry { mode, ..before.clone() }));
    }
    // A damaged version fails when it is restored, where the error names the file.
    let read = |entry: &Entry| pack.read(&entry.content(), MOST_MERGED).ok().flatten();
    let (Some(before), Some(after), Some(text)) = (read(before), read(after), read(current)) else {
        return Ok(None);
    };
    let merged = match how {
        Merge::Lines => by_lines(&before, &after, &text),
        Merge::Keys => by_keys(&before, &after, &text),
    };
    let Some(merged) = merged else { return Ok(None) };
    let node = Node::File {
        stamp: Stamp::unwritten(merged.len() as u64),
        content: pack.put_bytes(&merged)?,
    };
    Ok(Some(Entry { mode, owner: current.owner, node }))
}

fn by_lines(before: &[u8], after: &[u8], current: &[u8]) -> Option<Vec<u8>> {
    if [before, after, current].iter().any(|bytes| bytes.contains(&0)) {
        return None;
    }
    // One character a byte, so that text in any encoding comes back as it was.
    let [before, after, current] = [before, after, current]
        .map(|bytes| bytes.iter().copied().map(char::from).collect::<String>());
    let merge = TextMerge::from_lines(after.as_str(), current.as_str(), before.as_str());
    (!merge.is_conflicted()).then(|| merge.to_string().chars().map(|byte| byte as u8).collect())
}

/// A key that somebody else has set since stays.
fn by_keys(before: &[u8], after: &[u8], current: &[u8]) -> Option<Vec<u8>> {
    let before = Config::parse(before).ok()?;
    let after = Config::parse(after).ok()?;
    let current = Config::parse(current).ok()?;
    let since = after.edits_to(&current);
    let mut back = after.edits_to(&before);
    back.retain(|key, _| !since.contains_key(key));
    Some(current.edited(&back))
}
