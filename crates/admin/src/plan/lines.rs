//! Editing a file line by line, leaving every other byte as it is.

/// The text without the lines that `is_it` picks.
pub fn without(text: &str, is_it: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n').filter(|line| !is_it(line.trim())).collect()
}

/// The text with `new` in place of the lines that `is_it` picks, or else at its end.
pub fn with(text: &str, new: &str, is_it: impl Fn(&str) -> bool) -> String {
    let mut edited = String::new();
    let mut new = Some(format!("{new}\n"));
    for line in text.split_inclusive('\n') {
        if is_it(line.trim()) {
            edited.extend(new.take());
        } else {
            edited += line;
        }
    }
    if new.is_some() && !edited.is_empty() && !edited.ends_with('\n') {
        edited.push('\n');
    }
    edited.extend(new);
    edited
}

/// The text with each line of `settings` in place of those that set the same key.
pub fn with_settings(text: &str, settings: &str) -> String {
    settings.lines().fold(text.into(), |text, line| with(&text, line, setting(key_of(line))))
}

/// Picks the lines that set `key`, as `key value` or `key = value`.
pub fn setting(key: &str) -> impl Fn(&str) -> bool {
    move |line| key_of(line).eq_ignore_ascii_case(key)
}

fn key_of(line: &str) -> &str {
    line.split(['=', ' ', '\t']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_picked_lines_change() {
        let text = "# a = 0\r\n  A = 1\r\nab=2\r\n\r\na 3\nlast";
        assert_eq!(with(text, "a=9", setting("a")), "# a = 0\r\na=9\nab=2\r\n\r\nlast");
        assert_eq!(with(text, "b=9", setting("b")), format!("{text}\nb=9\n"));
        assert_eq!(without(text, setting("a")), "# a = 0\r\nab=2\r\n\r\nlast");
        assert_eq!(with("", "b=9", setting("b")), "b=9\n");
    }
}
