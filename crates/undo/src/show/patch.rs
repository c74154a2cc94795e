//! Unified diffs of untrusted text.

use std::fmt::Write;
use std::time::Duration;

use pinfold_policy::text::{size, visible_lines};
use similar::TextDiff;

/// After this long, the search for the shortest diff settles for a longer one.
const TIMEOUT: Duration = Duration::from_secs(1);

pub struct Side {
    /// With the bits for its kind, as git prints it.
    pub mode: u32,
    /// `None` if it is too large to show.
    pub bytes: Option<Vec<u8>>,
    pub size: u64,
}

/// Bytes that are not UTF-8 are written as escapes, so that no two contents look alike.
fn text_of(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// With `always_as_text`, a NUL does not make a file binary: a shell would still run the rest.
pub fn patch(name: &str, old: Option<Side>, new: Option<Side>, always_as_text: bool) -> String {
    let mut out = format!("diff --git a/{name} b/{name}\n");
    let _ = match (&old, &new) {
        (None, None) => return String::new(),
        (None, Some(new)) => writeln!(out, "new file mode {:o}", new.mode),
        (Some(old), None) => writeln!(out, "deleted file mode {:o}", old.mode),
        (Some(old), Some(new)) if old.mode == new.mode => Ok(()),
        (Some(old), Some(new)) => writeln!(out, "old mode {:o}\nnew mode {:o}", old.mode, new.mode),
    };
    let bytes =
        [&old, &new].map(|side| side.as_ref().map_or(Some(&[][..]), |side| side.bytes.as_deref()));
    let [old_size, new_size] =
        [&old, &new].map(|side| size(side.as_ref().map_or(0, |side| side.size)));
    let _ = match bytes {
        [Some(a), Some(b)] if a == b => Ok(()),
        [Some(a), Some(b)] if always_as_text || !(a.contains(&0) || b.contains(&0)) => {
            let label = |side: &Option<Side>, letter| {
                side.as_ref().map_or("/dev/null".into(), |_| format!("{letter}/{name}"))
            };
            // Escaping comes first, or a lone carriage return would start a line with no mark.
            let [a, b] = [a, b].map(|bytes| visible_lines(&text_of(bytes)).into_owned());
            let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(&a, &b);
            write!(out, "{}", diff.unified_diff().header(&label(&old, 'a'), &label(&new, 'b')))
        }
        [Some(_), Some(_)] => writeln!(out, "Binary file, {old_size} → {new_size}"),
        _ => writeln!(out, "Not shown, {old_size} → {new_size}"),
    };
    out
}
