//! Untrusted text, made safe to show.

use std::borrow::Cow;
use std::fmt::Write;

/// Makes untrusted text one inert line: control, bidi and invisible characters are written as escapes.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden)
}

/// Like [`visible`], but keeps line feeds and tabs.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_hidden(c) && !matches!(c, '\n' | '\t'))
}

/// [`visible`] for a path, whatever its bytes.
pub fn visible_path(path: impl AsRef<std::path::Path>) -> String {
    visible(&path.as_ref().to_string_lossy()).into_owned()
}

fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&needs_escape) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        let _ = if needs_escape(c) {
            write!(shown, "{}", c.escape_default())
        } else {
            shown.write_char(c)
        };
    }
    shown.into()
}
