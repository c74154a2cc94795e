//! Making a held change to a file that has changed since.

use similar::TextMerge;

use super::keys::Document;
use super::{Content, HeldFile, Leads, Role, Treatment};

/// Merging has no time limit, and can take the square of this.
const MAX_LINES: usize = 10_000;

/// What accepting a change comes to.
pub struct Outcome {
    pub content: Option<Content>,
    /// Whether something that the host has got since would be gone.
    pub overwrites: bool,
}

pub fn outcome(held: &HeldFile, now: Option<&Content>) -> Outcome {
    let base = held.base.as_ref();
    let proposed = held.proposed.as_ref();
    let is_unchanged = Content::is_same(now, base) || Content::is_same(now, proposed);
    let merged = match held.suspect.role {
        Role::Config => by_config_key(base, now, proposed),
        _ if is_unchanged => None,
        Role::Pointer => None,
        Role::Setting | Role::Hook => by_key_or_line(held, now),
    };
    let Some((bytes, overwrites)) = merged else {
        return Outcome { content: held.proposed.clone(), overwrites: !is_unchanged };
    };
    let is_mode_proposed = base.map(Content::git_mode) != proposed.map(Content::git_mode);
    let like = if is_mode_proposed { proposed.or(now) } else { now.or(proposed) };
    Outcome { content: Some(Content::file_like(like, bytes)), overwrites }
}

fn by_config_key(
    base: Option<&Content>,
    now: Option<&Content>,
    proposed: Option<&Content>,
) -> Option<(Vec<u8>, bool)> {
    let base = Content::config(base)?;
    let now = Content::config(now)?;
    let ours = base.edits_to(&Content::config(proposed)?);
    let theirs = base.edits_to(&now);
    let overwrites = ours.iter().any(|(key, new)| theirs.get(key).is_some_and(|now| now != new));
    Some((now.edited(&ours), overwrites))
}

fn by_key_or_line(held: &HeldFile, now: Option<&Content>) -> Option<(Vec<u8>, bool)> {
    let base = held.base.as_ref();
    let proposed = held.proposed.as_ref()?;
    let now = now?;
    let by_line = by_line(base.map_or(Some(""), text)?, text(now)?, text(proposed)?);
    let treatment = Treatment::of(held.path(), &Leads::default());
    let by_key = || {
        let settings = treatment.settings()?;
        let (base, proposed) = treatment.documents([base, Some(proposed)])?;
        let merged = Document::read(settings, Some(now))?.merged(&base, &proposed)?;
        // Merging lines brings the run's comments too, but can give a key twice.
        let by_line = by_line.clone().map(|bytes| Content::file_like(None, bytes));
        let by_line = by_line.and_then(|content| Document::read(settings, Some(&content)));
        let document = by_line.filter(|document| document.says_the_same(&merged.document));
        Some((document.unwrap_or(merged.document).into_bytes(), merged.overwrites))
    };
    by_key().or_else(|| Some((by_line.clone()?, false)))
}

fn text(content: &Content) -> Option<&str> {
    let Content::File { bytes, .. } = content else { return None };
    str::from_utf8(bytes).ok().filter(|text| text.split(['\n', '\r']).count() <= MAX_LINES)
}

fn by_line(base: &str, now: &str, proposed: &str) -> Option<Vec<u8>> {
    let merge = TextMerge::from_lines(base, now, proposed);
    if merge.is_conflicted() {
        return with_both_endings(base, now, proposed).map(String::into_bytes);
    }
    let mut merged = Vec::new();
    merge.to_writer(&mut merged).ok()?;
    Some(merged)
}

/// Lines that both sides appended conflict only in their order.
fn with_both_endings(base: &str, now: &str, proposed: &str) -> Option<String> {
    if !now.ends_with('\n') {
        return None;
    }
    if proposed.starts_with(now) && now.starts_with(base) {
        return Some(proposed.to_owned());
    }
    if !base.ends_with('\n') {
        return None;
    }
    let theirs = now.strip_prefix(base)?;
    let ours = proposed.strip_prefix(base)?;
    let has_ours = theirs.ends_with(&format!("\n{ours}"));
    Some(if has_ours { now.to_owned() } else { format!("{now}{ours}") })
}
