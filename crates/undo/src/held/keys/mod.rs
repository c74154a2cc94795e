//! Settings that are held key by key. Whatever here answers `None` leaves the file to be held whole.

mod dialect;
mod known;
mod syntax;
mod value;

use std::collections::{BTreeMap, BTreeSet};

use dialect::Dialect;
use pinfold_policy::places::Settings;
use syntax::Edit;
use value::{Key, Value};

use super::Content;

/// Comparing two files takes time that grows with the square of this.
const MAX_KEYS: usize = 2000;
/// Each key has its own copy of the names above it.
const MAX_NAME_BYTES: usize = 512;

/// One version of a file of settings.
pub struct Document {
    settings: Settings,
    text: String,
    top: Value,
}

/// A run's change, made to a file that somebody else has changed too.
pub struct Merged {
    pub document: Document,
    /// Whether it replaces a value of theirs.
    pub overwrites: bool,
}

/// How many values there are, if no name is too long.
fn count(value: &Value) -> Option<usize> {
    let Value::Table(entries) = value else { return Some(1) };
    let entry =
        |(name, value): &(String, Value)| count(value).filter(|_| name.len() <= MAX_NAME_BYTES);
    entries.iter().map(entry).sum::<Option<usize>>().map(|sum| sum + 1)
}

impl Document {
    /// No file at all is an empty one.
    pub fn read(settings: Settings, content: Option<&Content>) -> Option<Self> {
        match content {
            Some(Content::File { bytes, .. }) => Self::parse(settings, str::from_utf8(bytes).ok()?),
            Some(_) => None,
            None => Self::parse(settings, ""),
        }
    }

    fn parse(settings: Settings, text: &str) -> Option<Self> {
        let dialect = known::dialect(settings);
        let top = dialect.syntax.read(text)?;
        if count(&top)? > MAX_KEYS {
            return None;
        }
        let leaves = top.leaves();
        let spellings: BTreeSet<_> = leaves.iter().map(|(key, _)| dialect.names(key)).collect();
        if spellings.len() < leaves.len() {
            return None;
        }
        Some(Self { settings, text: text.to_owned(), top })
    }

    fn dialect(&self) -> &'static Dialect {
        known::dialect(self.settings)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.text.into_bytes()
    }

    /// The keys that are not known to be harmless, in order.
    fn risky(&self) -> Vec<(Key, &Value)> {
        let mut leaves = self.top.leaves();
        leaves.retain(|(key, value)| !self.dialect().is_harmless(key, value));
        leaves
    }

    pub fn differs_harmlessly(&self, new: &Self) -> bool {
        self.risky() == new.risky() && !self.dialect().syntax.minds_new_mark(&self.text, &new.text)
    }

    /// Whether both have the same keys and values, in any order.
    pub fn says_the_same(&self, other: &Self) -> bool {
        BTreeMap::from_iter(self.top.leaves()) == BTreeMap::from_iter(other.top.leaves())
    }

    fn edits_to(&self, new: &Self) -> Vec<Edit> {
        let mut edits = Vec::new();
        for (key, _) in self.top.leaves() {
            // A table that is gone goes as one, or an empty one would stay behind.
            let mut starts = (1..=key.len()).filter_map(|length| key.get(..length));
            let gone = starts.find(|start| new.top.get(start).is_none());
            edits.extend(gone.map(|gone| (gone.to_vec(), None)));
        }
        edits.dedup();
        for (key, value) in new.top.leaves() {
            if self.top.get(&key) != Some(value) {
                edits.push((key, Some(value.clone())));
            }
        }
        edits
    }

    fn edited(&self, edits: &[Edit]) -> Option<Self> {
        Self::parse(self.settings, &self.dialect().syntax.edited(&self.text, edits)?)
    }

    fn is_harmless(&self, (key, new): &Edit) -> bool {
        let is_harmless = |value: &Value| {
            let leaves = value.leaves();
            let is_harmless = |(rest, leaf): &(Key, &Value)| {
                self.dialect().is_harmless(&[key.as_slice(), rest].concat(), leaf)
            };
            if leaves.is_empty() {
                self.dialect().is_harmless(key, value)
            } else {
                leaves.iter().all(is_harmless)
            }
        };
        self.top.get(key).into_iter().chain(new).all(is_harmless)
    }

    /// This, with the harmless part of the change to `new`. `None` if there is no such part.
    pub fn with_harmless_part(&self, new: &Self) -> Option<Self> {
        let mut edits = self.edits_to(new);
        edits.retain(|edit| self.is_harmless(edit));
        if edits.is_empty() {
            return None;
        }
        self.edited(&edits).filter(|edited| self.differs_harmlessly(edited))
    }

    /// The rest of that change: each key, with its new value if it has one.
    pub fn risky_changes(&self, new: &Self) -> Vec<(String, Option<String>)> {
        let edits = self.edits_to(new).into_iter().filter(|edit| !self.is_harmless(edit));
        edits.map(|(key, value)| (key.join("."), value.as_ref().map(Value::to_string))).collect()
    }

    /// This, with the change from `base` to `proposed`.
    pub fn merged(&self, base: &Self, proposed: &Self) -> Option<Merged> {
        let mut edits = base.edits_to(proposed);
        let mut overwrites = false;
        for (key, new) in &mut edits {
            let was = base.top.get(key);
            let now = self.top.get(key);
            match with_both_additions(was, now, new.as_ref()) {
                Some(list) => *new = Some(list),
                None => overwrites |= now != was && now != new.as_ref(),
            }
            // So does making a table of what they made a value.
            let mut above = (1..key.len()).filter_map(|length| key.get(..length));
            overwrites |= above.any(|above| {
                let now = self.top.get(above);
                !matches!(now, None | Some(Value::Table(_))) && now != base.top.get(above)
            });
        }
        edits.retain(|(key, new)| self.top.get(key) != new.as_ref());
        let document = self.edited(&edits)?;
        let is_done = edits.iter().all(|(key, new)| document.top.get(key) == new.as_ref());
        is_done.then_some(Merged { document, overwrites })
    }
}

/// A list to whose end both sides only added, such as one of permissions.
fn with_both_additions(
    was: Option<&Value>,
    now: Option<&Value>,
    new: Option<&Value>,
) -> Option<Value> {
    let (Value::List(was), Value::List(now), Value::List(new)) = (was?, now?, new?) else {
        return None;
    };
    let theirs = now.strip_prefix(was.as_slice())?;
    let added = new.strip_prefix(was.as_slice())?.iter().filter(|item| !theirs.contains(item));
    Some(Value::List(now.iter().chain(added).cloned().collect()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn awkward(
        start: &'static str,
        pieces: &'static [&str],
        end: &'static str,
    ) -> impl Strategy<Value = [String; 3]> {
        let text = prop::sample::subsequence(pieces, 0..5).prop_shuffle();
        prop::array::uniform3(
            text.prop_map(move |pieces| format!("{start}{}{end}", pieces.concat())),
        )
    }

    const JSON: &[&str] = &[
        r#""editor.tabSize": 2,"#,
        r#""editor.rulers": [1, /* a */ 2,],"#,
        r#""editor": {"fontSize": 1.5, "a": null},"#,
        r#""editor": {},"#,
        r#""editor": 1,"#,
        r#""git": {"path": "a\"b"},"#,
        r#""[c]": {"editor.tabSize": 8, "b": {}},"#,
        "// é\r\n",
        "/* b */",
        "\n\t",
    ];
    const TOML: &[&str] = &[
        "min_version = '1' # a\n",
        "tools = { node = '1', go = { b = 1.0 } }\n",
        "tools.node = ['2']\r\n",
        "tools = 1\n",
        "[tools]\n",
        "[tools.node]\n",
        "[[hooks]]\n",
        "node = '3'\n",
        "a = 2020-01-01\n",
    ];

    fn check(settings: Settings, texts: &[String; 3]) {
        let [Some(base), Some(now), Some(new)] =
            texts.each_ref().map(|text| Document::parse(settings, text))
        else {
            return;
        };
        let alone = base.merged(&base, &new).unwrap();
        assert!(alone.document.says_the_same(&new) && !alone.overwrites, "{}", alone.document.text);
        if let Some(part) = base.with_harmless_part(&new) {
            assert_eq!(part.risky(), base.risky());
        }
        // What they set since is still there, unless the merge owns up.
        let Some(merged) = now.merged(&base, &new).filter(|merged| !merged.overwrites) else {
            return;
        };
        for (key, value) in now.top.leaves() {
            if base.top.get(&key) != Some(value)
                && !matches!(value, Value::Table(_) | Value::List(_))
            {
                assert_eq!(merged.document.top.get(&key), Some(value));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn merging_json_gives_the_new_keys_and_loses_none(texts in awkward("{", JSON, "}")) {
            check(Settings::VsCode, &texts);
        }

        #[test]
        fn merging_toml_gives_the_new_keys_and_loses_none(texts in awkward("", TOML, "")) {
            check(Settings::Mise, &texts);
        }
    }
}
