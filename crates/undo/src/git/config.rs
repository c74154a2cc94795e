//! Git's config syntax, read exactly as git reads it, and edited in place.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each setting has its own copy of its section's name, so a small file could spell out gigabytes.
const MAX_KEY_BYTES: usize = 32 << 20;

/// `section.subsection.name`. The section and the name are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub name: String,
}

/// `None` is a key with no `=`, which means true.
pub type Value = Option<Vec<u8>>;

#[derive(Clone, Debug)]
pub struct ConfigEntry {
    pub key: Key,
    pub value: Value,
    span: Range<usize>,
}

/// The new values of each key that changed. An empty list removes the key.
pub type Edits = BTreeMap<Key, Vec<Value>>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not valid git config")]
pub struct SyntaxError {
    pub line: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    text: Vec<u8>,
    settings: Vec<ConfigEntry>,
}

impl Key {
    /// The key as `git config` spells it.
    pub fn dotted(&self) -> String {
        let Self { section, subsection, name } = self;
        match subsection {
            Some(subsection) => format!("{section}.{}.{name}", String::from_utf8_lossy(subsection)),
            None => format!("{section}.{name}"),
        }
    }

    fn shares_section(&self, other: &Self) -> bool {
        (&self.section, &self.subsection) == (&other.section, &other.subsection)
    }
}

impl Config {
    pub fn parse(text: &[u8]) -> Result<Self, SyntaxError> {
        let start = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        let mut reader = Reader { text, at: start };
        let settings = reader.settings().ok_or_else(|| {
            let read = text.iter().take(reader.at.saturating_sub(1));
            SyntaxError { line: 1 + read.filter(|byte| **byte == b'\n').count() }
        })?;
        Ok(Self { text: text.to_vec(), settings })
    }

    /// In the order of the file.
    pub fn settings(&self) -> &[ConfigEntry] {
        &self.settings
    }

    /// The value that counts for a key with no subsection: the last.
    pub fn get(&self, section: &str, name: &str) -> Option<&[u8]> {
        let is_it = |ConfigEntry { key, .. }: &&ConfigEntry| {
            key.section == section && key.name == name && key.subsection.is_none()
        };
        self.settings.iter().rfind(is_it)?.value.as_deref()
    }

    fn by_key(&self) -> Edits {
        let mut values = Edits::new();
        for ConfigEntry { key, value, .. } in &self.settings {
            values.entry(key.clone()).or_default().push(value.clone());
        }
        values
    }

    /// What turns this config into `new`.
    pub fn edits_to(&self, new: &Self) -> Edits {
        let mut edits = new.by_key();
        for (key, old) in self.by_key() {
            if *edits.entry(key.clone()).or_default() == old {
                edits.remove(&key);
            }
        }
        edits
    }

    /// The text with these edits. Comments and other keys stay as they are.
    pub fn edited(&self, edits: &Edits) -> Vec<u8> {
        let mut left: BTreeMap<_, _> = edits.iter().collect();
        let mut text = Vec::new();
        let mut copied = 0;
        for ConfigEntry { key, span, .. } in
            self.settings.iter().filter(|s| edits.contains_key(&s.key))
        {
            let before = self.text.get(copied..span.start).unwrap_or_default();
            let indent = before.iter().rev().take_while(|byte| b" \t".contains(byte)).count();
            text.extend(before.iter().take(before.len() - indent));
            end_line(&mut text);
            for value in left.remove(key).into_iter().flatten() {
                write_setting(&mut text, key, value);
            }
            copied = span.end;
        }
        text.extend(self.text.get(copied..).unwrap_or_default());

        let last = self.settings.last().filter(|last| last.span.end == self.text.len());
        let mut section = last.map(|last| &last.key);
        left.retain(|_, values| !values.is_empty());
        if !left.is_empty() && text.trim_ascii_end().ends_with(b"\\") {
            // Or the last value would run on into what is added.
            text.extend(b"\n\n");
        }
        for (key, values) in left {
            end_line(&mut text);
            if !section.is_some_and(|open| open.shares_section(key)) {
                write_section(&mut text, key);
            }
            section = Some(key);
            for value in values.iter() {
                write_setting(&mut text, key, value);
            }
        }
        text
    }
}

fn end_line(text: &mut Vec<u8>) {
    if text.last().is_some_and(|last| *last != b'\n') {
        text.push(b'\n');
    }
}

fn write_section(text: &mut Vec<u8>, key: &Key) {
    text.push(b'[');
    text.extend(key.section.bytes());
    if let Some(subsection) = &key.subsection {
        text.extend(b" \"");
        for &byte in subsection {
            text.extend(b"\"\\".contains(&byte).then_some(b'\\'));
            text.push(byte);
        }
        text.push(b'"');
    }
    text.extend(b"]\n");
}

fn write_setting(text: &mut Vec<u8>, key: &Key, value: &Value) {
    text.push(b'\t');
    text.extend(key.name.bytes());
    if let Some(value) = value {
        let needs_quotes = value.iter().any(|byte| b" #;\r".contains(byte));
        text.extend(b" = ");
        text.extend(needs_quotes.then_some(b'"'));
        for &byte in value {
            match byte {
                b'\n' => text.extend(b"\\n"),
                b'\t' => text.extend(b"\\t"),
                b'"' | b'\\' => text.extend([b'\\', byte]),
                _ => text.push(byte),
            }
        }
        text.extend(needs_quotes.then_some(b'"'));
    }
    text.push(b'\n');
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
}

/// Git's own idea of white space, which leaves out form feed and vertical tab.
fn is_space(byte: u8) -> bool {
    b" \t\r\n".contains(&byte)
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

impl Reader<'_> {
    /// CRLF reads as one line feed, and so does the end.
    fn next(&mut self) -> u8 {
        let (byte, length) = match self.text.get(self.at..) {
            Some([b'\r', b'\n', ..]) => (b'\n', 2),
            Some([byte, ..]) => (*byte, 1),
            _ => (b'\n', 0),
        };
        self.at += length;
        byte
    }

    fn settings(&mut self) -> Option<Vec<ConfigEntry>> {
        // Git cuts a name or value at a NUL, so such a file has two readings.
        if let Some(nul) = self.text.iter().position(|byte| *byte == 0) {
            self.at = nul + 1;
            return None;
        }
        let mut settings = Vec::new();
        let mut section = None;
        let mut room = MAX_KEY_BYTES;
        while self.at < self.text.len() {
            let start = self.at;
            match self.next() {
                b'#' | b';' => while self.next() != b'\n' {},
                b'[' => section = Some(self.section()?),
                byte if is_space(byte) => {}
                first if first.is_ascii_alphabetic() => {
                    let (name, value) = self.setting(first)?;
                    let key = Key { name, ..section.clone()? };
                    room = room.checked_sub(
                        key.section.len() + key.subsection.as_ref().map_or(0, Vec::len),
                    )?;
                    settings.push(ConfigEntry { key, value, span: start..self.at });
                }
                _ => return None,
            }
        }
        Some(settings)
    }

    fn section(&mut self) -> Option<Key> {
        let mut base = Vec::new();
        let mut byte = self.next();
        while is_in_name(byte) || byte == b'.' {
            base.push(byte.to_ascii_lowercase());
            byte = self.next();
        }
        if is_space(byte) {
            while is_space(byte) {
                if byte == b'\n' {
                    return None;
                }
                byte = self.next();
            }
            if byte != b'"' {
                return None;
            }
            base.push(b'.');
            loop {
                match self.next() {
                    b'"' => break,
                    b'\\' => base.push(Some(self.next()).filter(|byte| *byte != b'\n')?),
                    b'\n' => return None,
                    other => base.push(other),
                }
            }
            byte = self.next();
        }
        let mut parts = base.splitn(2, |byte| *byte == b'.');
        let section = String::from_utf8(parts.next()?.to_vec()).ok()?;
        let subsection = parts.next().map(<[u8]>::to_vec);
        (byte == b']' && !section.is_empty()).then(|| Key { section, subsection, ..Key::default() })
    }

    fn setting(&mut self, first: u8) -> Option<(String, Value)> {
        let mut name = String::new();
        let mut byte = first;
        while is_in_name(byte) {
            name.push(char::from(byte.to_ascii_lowercase()));
            byte = self.next();
        }
        while b" \t".contains(&byte) {
            byte = self.next();
        }
        match byte {
            b'\n' => Some((name, None)),
            b'=' => Some((name, Some(self.value()?))),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        let mut kept = 0;
        let mut quoted = false;
        loop {
            match self.next() {
                b'\n' if quoted => return None,
                b'\n' => break,
                b'#' | b';' if !quoted => {
                    while self.next() != b'\n' {}
                    break;
                }
                space if is_space(space) && !quoted => {
                    value.extend((!value.is_empty()).then_some(space));
                    continue;
                }
                b'\\' => match self.next() {
                    b'\n' => {}
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    b'n' => value.push(b'\n'),
                    itself @ (b'\\' | b'"') => value.push(itself),
                    _ => return None,
                },
                b'"' => quoted = !quoted,
                other => value.push(other),
            }
            kept = value.len();
        }
        value.truncate(kept);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What `git config --list -z` prints, or `None` where git refuses the file.
    fn listed_by_git(text: &[u8]) -> Option<Vec<u8>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        // Older ones turn the tabs and carriage returns inside a value into spaces.
        let mut git = Command::new(crate::git::recent_git_directory().join("git"));
        let output = git.args(["config", "--list", "-z", "--file"]).arg(file.path()).output();
        Some(output.unwrap()).filter(|output| output.status.success()).map(|output| output.stdout)
    }

    fn listed(config: &Config) -> Vec<u8> {
        let line = |ConfigEntry { key, value, .. }: &ConfigEntry| {
            let value = value.iter().flat_map(|value| [b"\n", &value[..]].concat());
            key.dotted().into_bytes().into_iter().chain(value).chain([0]).collect::<Vec<_>>()
        };
        config.settings.iter().flat_map(line).collect()
    }

    fn awkward_text() -> impl Strategy<Value = Vec<u8>> {
        const PIECES: &[&str] = &[
            "[core]",
            "[a \"B\\\"\"]",
            "[a.B]",
            "\n",
            "\n",
            "\nk = ",
            "\nPager=",
            "x",
            "y z",
            " ",
            "\"q #\"",
            "\"",
            "\\\n",
            "\\n",
            "\\",
            "#",
            ";",
            "\r\n",
            "\r",
            "\t",
        ];
        prop::collection::vec(prop::sample::select(PIECES), 0..10)
            .prop_map(|pieces| format!("[s]\nk = {}", pieces.concat()).into_bytes())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 300,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn reads_what_git_reads(text in awkward_text()) {
            prop_assert_eq!(Config::parse(&text).ok().map(|c| listed(&c)), listed_by_git(&text));
        }

        #[test]
        fn edits_give_exactly_the_new_values(old in awkward_text(), new in awkward_text()) {
            if let (Ok(old), Ok(new)) = (Config::parse(&old), Config::parse(&new)) {
                let edited = Config::parse(&old.edited(&old.edits_to(&new))).unwrap();
                prop_assert_eq!(edited.by_key(), new.by_key());
            }
        }
    }

    #[test]
    fn an_edit_keeps_comments_and_neighbours() {
        let old = Config::parse(b"\xef\xbb\xbf# mine\r\n[user]\r\n\tname = A\r\n\temail = a@b\r\n");
        let new = Config::parse(b"[user]\nname = B\nemail = a@b\n[x \"y\"]\nz").unwrap();
        let edited = old.as_ref().unwrap().edited(&old.as_ref().unwrap().edits_to(&new));
        let expected = "\u{feff}# mine\r\n[user]\r\n\tname = B\n\temail = a@b\r\n[x \"y\"]\n\tz\n";
        assert_eq!(String::from_utf8(edited).unwrap(), expected);
    }

    #[test]
    fn a_long_section_name_is_not_copied_without_end() {
        let with_keys = |count| format!("[a \"{}\"]\n{}", "b".repeat(100_000), "k\n".repeat(count));
        assert!(Config::parse(with_keys(10).as_bytes()).is_ok());
        assert!(Config::parse(with_keys(1000).as_bytes()).is_err());
    }
}
